package intake

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab"
)

const checkInterval = 3 * time.Second

var (
	emptyScan = gitlab.Answer{LongPolling: true, Version: "v1"}
	doorbell  = gitlab.Answer{LongPolling: true}
	assigned  = gitlab.Answer{LongPolling: true, Job: &gitlab.Payload{}}
	lostRace  = gitlab.Answer{LongPolling: true, Contended: true}
)

func refusal(code int, retryAfter string) error {
	answer := httptest.NewRecorder()
	answer.Header().Set("Retry-After", retryAfter)
	answer.WriteHeader(code)
	response := answer.Result()
	defer response.Body.Close()
	response.Request = httptest.NewRequest(http.MethodPost, "/", nil)
	return gitlab.NewStatusError(response)
}

func TestPacerChoosesTheNextRequest(t *testing.T) {
	type next struct {
		Version string
		Holding bool
		Wait    time.Duration
	}
	for _, test := range []struct {
		name    string
		answers []gitlab.Answer
		want    next
	}{
		{"a hold follows an empty scan at once", []gitlab.Answer{emptyScan}, next{Version: "v1", Holding: true}},
		{"a scan follows the doorbell at once", []gitlab.Answer{emptyScan, doorbell}, next{}},
		{"a scan follows a job at once", []gitlab.Answer{emptyScan, assigned}, next{}},
		{"an empty scan with no version to hold on waits check_interval", []gitlab.Answer{doorbell}, next{Wait: checkInterval}},
		{"without long polling the version is kept", []gitlab.Answer{{Version: "v1"}, {}}, next{Version: "v1", Wait: checkInterval}},
		{"without long polling a job makes the next request a scan", []gitlab.Answer{{Version: "v1"}, {Job: &gitlab.Payload{}}}, next{}},
	} {
		t.Run(test.name, func(t *testing.T) {
			pace, now, wait := newPacer(checkInterval, &turns{}), time.Now(), time.Duration(0)
			for _, answer := range test.answers {
				now = now.Add(wait)
				wait = pace.after(answer, nil, now)
			}
			if diff := cmp.Diff(test.want, next{pace.version, pace.holding, wait}); diff != "" {
				t.Errorf("next request (-want +got):\n%s", diff)
			}
		})
	}
}

func TestPacerBoundsRequestsThatAreAnsweredAtOnce(t *testing.T) {
	for _, test := range []struct {
		name        string
		cycle       []gitlab.Answer
		err         error
		least, most int // in a minute
	}{
		{name: "holds that end at once", cycle: []gitlab.Answer{emptyScan, doorbell}, least: 240, most: 290},
		{name: "lost races", cycle: []gitlab.Answer{lostRace}, least: 120, most: 145},
		{name: "a paused runner", cycle: []gitlab.Answer{doorbell}, least: 20, most: 20},
		{name: "an outage", cycle: []gitlab.Answer{{}}, err: refusal(http.StatusBadGateway, ""), least: 15, most: 36},
		{name: "Retry-After", cycle: []gitlab.Answer{{}}, err: refusal(http.StatusTooManyRequests, "25"), least: 3, most: 3},
		{name: "a revoked token", cycle: []gitlab.Answer{{}}, err: refusal(http.StatusForbidden, ""), least: 6, most: 6},
	} {
		t.Run(test.name, func(t *testing.T) {
			pace, start, requests := newPacer(checkInterval, &turns{}), time.Now(), 0
			for now := start; now.Sub(start) < time.Minute && requests <= test.most; requests++ {
				now = now.Add(pace.after(test.cycle[requests%len(test.cycle)], test.err, now))
			}
			if requests < test.least || requests > test.most {
				t.Errorf("%d requests in a minute, want %d to %d", requests, test.least, test.most)
			}
		})
	}
}

func TestPacerNeverDelaysDoorbellsThatBringJobs(t *testing.T) {
	pace, now := newPacer(checkInterval, &turns{}), time.Now()
	for round := range 10 * fruitlessBurst {
		for _, answer := range []gitlab.Answer{emptyScan, doorbell, assigned} {
			if wait := pace.after(answer, nil, now); wait != 0 {
				t.Fatalf("job %d waits %s", round, wait)
			}
		}
	}
}

func TestPacerForgetsAnOutageOnceItIsOver(t *testing.T) {
	pace, now, outage := newPacer(checkInterval, &turns{}), time.Now(), refusal(http.StatusBadGateway, "")
	for range 10 {
		pace.after(gitlab.Answer{}, outage, now)
	}
	pace.after(emptyScan, nil, now)
	if wait := pace.after(gitlab.Answer{}, outage, now); wait > time.Second || pace.holding {
		t.Errorf("after one new error: wait %s, holding %t; want a scan within a second", wait, pace.holding)
	}
}

func TestIdlePollsOfOneEntryShareItsCheckInterval(t *testing.T) {
	shared, now := &turns{}, time.Now()
	var got []time.Duration
	for range 3 {
		got = append(got, newPacer(checkInterval, shared).after(gitlab.Answer{}, nil, now))
	}
	if diff := cmp.Diff([]time.Duration{checkInterval, 2 * checkInterval, 3 * checkInterval}, got); diff != "" {
		t.Errorf("waits (-want +got):\n%s", diff)
	}
}
