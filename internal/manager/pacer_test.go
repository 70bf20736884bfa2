package manager

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/test/figure"
)

const ms = time.Millisecond

func TestIdleRequestsAndPickup(t *testing.T) {
	const atOnce = 100 * ms
	for _, test := range []struct {
		name   string
		server fakeServer
		// most is the requests in an idle minute, with 1 poller and with 17.
		most   [2]int
		pickup time.Duration
		// searches is true if an idle runner makes Rails search the queue.
		searches bool
	}{
		{name: "no long polling", most: [2]int{20, 20}, pickup: checkInterval + atOnce},
		{name: "Workhorse's default", server: fakeServer{longPoll: workhorseDefault}, most: [2]int{20, 20}, pickup: checkInterval + atOnce},
		{name: "long polls of 5 ms", server: fakeServer{longPoll: 5 * ms}, most: [2]int{20, 20}, pickup: checkInterval + atOnce},
		{name: "long polls of 500 ms", server: fakeServer{longPoll: 500 * ms}, most: [2]int{20, 20}, pickup: checkInterval + atOnce},
		{name: "long polls of 1 s", server: fakeServer{longPoll: time.Second}, most: [2]int{60, 60}, pickup: atOnce},
		{name: "long polls of 2 s", server: fakeServer{longPoll: 2 * time.Second}, most: [2]int{30, 30}, pickup: atOnce},
		{name: "long polls of 5 s", server: fakeServer{longPoll: 5 * time.Second}, most: [2]int{12, 20}, pickup: atOnce},
		{name: "long polls of 50 s", server: fakeServer{longPoll: usualLongPoll}, most: [2]int{3, 41}, pickup: atOnce, searches: true},
		{name: "a slow Rails", server: fakeServer{longPoll: workhorseDefault, search: 4 * time.Second}, most: [2]int{20, 20}, pickup: checkInterval + 4*time.Second + atOnce},
		{name: "a slow network", server: fakeServer{longPoll: workhorseDefault, latency: 2 * time.Second}, most: [2]int{12, 20}, pickup: checkInterval + 2*time.Second + atOnce},
	} {
		for i, pollers := range []int{1, 17} {
			t.Run(fmt.Sprint(test.name, "/", pollers), func(t *testing.T) {
				server := test.server
				server.latency += 5 * ms
				server.search += 20 * ms
				simulate(t, pollers, server, func(t *testing.T, q *fakeQueue) {
					time.Sleep(20 * time.Second)
					const minutes = 10
					idle := q.measure(minutes * time.Minute)
					figure.Record(t, "Requests a minute from an idle entry", test.name, fmt.Sprint("request_concurrency = ", pollers),
						"%.1f, of which %.1f search the queue", float64(idle.requests)/minutes, float64(idle.searches)/minutes)
					if idle.requests > test.most[i]*minutes {
						t.Errorf("%d requests in %d minutes, want at most %d in each", idle.requests, minutes, test.most[i])
					}
					if !test.searches && idle.searches+idle.withoutVersion > 0 {
						t.Errorf("an idle runner did not send the current version: %+v", idle)
					}
					const jobs = 40
					for n := range jobs {
						q.enqueueIn(time.Duration(n+1)*14321*ms, 1)
					}
					busy := q.measure(minutes * time.Minute)
					if busy.jobs != jobs || busy.jobsWithoutRoom > 0 || busy.longestPickup > test.pickup {
						t.Errorf("got %+v, want %d jobs, each with room and within %s", busy, jobs, test.pickup)
					}
					if q.warnings() > 0 {
						t.Error("a warning was logged")
					}
				})
			})
		}
	}
}

func TestABacklogSoonHasEveryPoller(t *testing.T) {
	for _, longPoll := range []time.Duration{0, workhorseDefault, 2 * time.Second, usualLongPoll} {
		simulate(t, 17, fakeServer{longPoll: longPoll, search: 100 * ms}, func(t *testing.T, q *fakeQueue) {
			time.Sleep(time.Minute)
			q.enqueueIn(ms, 340) // 20 rounds
			if got := q.measure(checkInterval + 25*100*ms); got.jobs != 340 {
				t.Errorf("with long polls of %s, %d jobs were taken", longPoll, got.jobs)
			}
		})
	}
}

func TestASingleJobDoesNotWakeEveryPoller(t *testing.T) {
	simulate(t, 17, fakeServer{longPoll: workhorseDefault, search: 20 * ms}, func(t *testing.T, q *fakeQueue) {
		time.Sleep(time.Minute)
		q.enqueueIn(ms, 1)
		if got := q.measure(time.Minute); got.jobs != 1 || got.requests > 22 {
			t.Errorf("got %+v", got)
		}
	})
}

func TestLongPollsAreUsedAgainAfterARestart(t *testing.T) {
	for name, restart := range map[string]func(*fakeQueue){
		"that releases them": func(q *fakeQueue) { q.edit(q.endLongPollsLocked) },
		"that releases them twice": func(q *fakeQueue) {
			q.edit(q.endLongPollsLocked)
			time.Sleep(100 * ms)
			q.edit(q.endLongPollsLocked)
		},
		"in which nothing is held for a while": func(q *fakeQueue) {
			q.edit(func() { q.longPoll = workhorseDefault })
			q.edit(q.endLongPollsLocked)
			time.Sleep(20 * time.Second)
			q.edit(func() { q.longPoll = usualLongPoll })
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, fakeServer{longPoll: usualLongPoll, search: 20 * ms}, func(t *testing.T, q *fakeQueue) {
				time.Sleep(55 * time.Second)
				restart(q)
				time.Sleep(20 * time.Second)
				if open, permits := q.openAndPermits(); open != 3 || permits != 0 {
					t.Errorf("%d requests are open and %d keep their room, want 3 and 0", open, permits)
				}
				q.enqueueIn(ms, 1)
				q.enqueueIn(500*ms, 1)
				if got := q.measure(time.Second); got.jobs != 2 {
					t.Errorf("got %+v, want both jobs at once", got)
				}
			})
		})
	}
}

func TestLongPollsAreFoundEvenIfTheQueueAlwaysChanges(t *testing.T) {
	simulate(t, 1, fakeServer{longPoll: workhorseDefault, search: 20 * ms}, func(t *testing.T, q *fakeQueue) {
		time.Sleep(10 * time.Second)
		q.edit(func() { q.longPoll = usualLongPoll })
		for n := range 200 {
			q.enqueueIn(time.Duration(n)*700*ms, 1)
		}
		time.Sleep(70 * time.Second)
		if got := q.measure(70 * time.Second); got.jobs == 0 || got.longestPickup > 100*ms {
			t.Errorf("got %+v, want jobs at once", got)
		}
	})
}

func TestABusyQueueCostsNoMoreWhereNothingIsHeld(t *testing.T) {
	simulate(t, 17, fakeServer{longPoll: workhorseDefault, search: 20 * ms}, func(t *testing.T, q *fakeQueue) {
		time.Sleep(10 * time.Second)
		for n := range 600 {
			q.enqueueIn(time.Duration(n)*time.Second, 0) // another runner takes the job
		}
		if got := q.measure(10 * time.Minute); got.requests > 220 {
			t.Errorf("%d requests in 10 minutes", got.requests)
		}
	})
}

func TestJobsInQuickSuccessionAreNeverDelayedWhereRequestsAreHeld(t *testing.T) {
	simulate(t, 1, fakeServer{longPoll: usualLongPoll, search: 10 * ms}, func(t *testing.T, q *fakeQueue) {
		const jobs = 10 * emptyBurst
		for n := range jobs {
			q.enqueueIn(time.Duration(n+1)*100*ms, 1)
		}
		if got := q.measure(time.Minute); got.jobs != jobs || got.longestPickup > 10*ms {
			t.Errorf("got %+v", got)
		}
	})
}

func TestARecheckKeepsItsRoomWhileRailsIsSlow(t *testing.T) {
	simulate(t, 1, fakeServer{longPoll: usualLongPoll}, func(t *testing.T, q *fakeQueue) {
		time.Sleep(100 * ms)
		q.edit(func() { q.search = 5 * time.Second })
		q.enqueueIn(ms, 1)
		if got := q.measure(6 * time.Second); got.jobs != 1 || got.jobsWithoutRoom > 0 {
			t.Errorf("got %+v", got)
		}
	})
}

func TestScarceRoomSendsNoVersionToAServerThatMayHold(t *testing.T) {
	for longPoll, wantVersion := range map[time.Duration]bool{0: true, workhorseDefault: false, usualLongPoll: false} {
		simulate(t, 3, fakeServer{longPoll: longPoll, search: 20 * ms}, func(t *testing.T, q *fakeQueue) {
			time.Sleep(10 * time.Second)
			q.edit(func() { q.scarce = true })
			time.Sleep(time.Minute)
			got := q.measure(time.Minute)
			if got.requests < 19 || got.requests > 20 || (got.withoutVersion < got.requests) != wantVersion {
				t.Errorf("with long polls of %s: %+v", longPoll, got)
			}
		})
	}
}

func TestRequestsThatAreAnsweredAtOnceAreBounded(t *testing.T) {
	always := func(answer gitlab.Answer, err error) func(int, string) *requestResult {
		return func(int, string) *requestResult { return &requestResult{Answer: answer, err: err} }
	}
	for _, test := range []struct {
		name        string
		pollers     int
		answer      func(int, string) *requestResult
		least, most int // in a minute
	}{
		{"the same version", 17, always(gitlab.Answer{LongPolling: true, Version: "v"}, nil), 19, 20},
		{"a new version each time", 1, func(n int, _ string) *requestResult {
			return &requestResult{Answer: gitlab.Answer{LongPolling: true, Version: fmt.Sprint(n)}}
		}, 230, 250},
		{"lost races", 1, always(gitlab.Answer{Contended: true}, nil), 115, 125},
		{"a paused runner", 17, always(gitlab.Answer{LongPolling: true}, nil), 19, 20},
		{"a proxy's empty answer", 17, always(gitlab.Answer{}, nil), 19, 20},
		{"an outage", 1, always(gitlab.Answer{}, refusal(http.StatusBadGateway, "")), 15, 30},
		{"Retry-After", 1, always(gitlab.Answer{}, refusal(http.StatusTooManyRequests, "25")), 2, 3},
		{"a proxy's 403", 17, always(gitlab.Answer{}, proxyPage(http.StatusForbidden)), 19, 20},
		{"a revoked token", 17, always(gitlab.Answer{}, refusal(http.StatusForbidden, "")), 6, 6},
	} {
		t.Run(test.name, func(t *testing.T) {
			simulate(t, test.pollers, fakeServer{latency: ms, intercept: test.answer}, func(t *testing.T, q *fakeQueue) {
				time.Sleep(15 * time.Second)
				if got := q.measure(time.Minute).requests; got < test.least || got > test.most {
					t.Errorf("%d requests in a minute, want %d to %d", got, test.least, test.most)
				}
			})
		})
	}
}

func TestPacerForgetsAnOutageOnceItIsOver(t *testing.T) {
	pace, retry, now := newPacer(checkInterval, defaultAnswerTimeout), newPollBackoff(), time.Now()
	outage := requestResult{err: refusal(http.StatusBadGateway, "")}
	for range 10 {
		pace.after(pollRequest{kind: unversionedPoll}, outage, retry, now)
	}
	held := pace.after(pollRequest{kind: unversionedPoll}, requestResult{Answer: gitlab.Answer{LongPolling: true, Version: "v1"}}, retry, now)
	if next := pace.after(held, outage, retry, now); next.kind != unversionedPoll || next.delay > time.Second {
		t.Errorf("after one new error: %+v, want an unversioned poll within a second", next)
	}
}
