package manager

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestTheDoorbellIsAnsweredWithoutACheckInterval(t *testing.T) {
	b := newBench(t)
	b.Start(rig.Config{Global: neverCheck})
	const jobs = 3
	for range jobs {
		rig.Eventually(t, "a hold", func() bool { return b.GitLab.OpenRequests() == 1 })
		b.Script("true").Expect(rig.Want{})
	}
	// A scan that brings the job, one that finds no other, and a hold.
	if got, most := b.GitLab.Requests(), 2+3*jobs; got > most {
		t.Errorf("%d requests, want at most %d", got, most)
	}
}

func TestWithoutLongPollingAQueueIsEmptiedWithoutAPause(t *testing.T) {
	b := newBenchWith(t, gitlabsim.Options{})
	jobs := []rig.Job{b.Script("true"), b.Script("true"), b.Script("true")}
	b.Start(rig.Config{Concurrent: 1, Global: neverCheck})
	for _, each := range jobs {
		each.Expect(rig.Want{})
	}
}

func TestRequestsThatAreAnsweredAtOnceArePaced(t *testing.T) {
	t.Parallel()
	answer := func(code int, header ...string) interceptor {
		return func(w http.ResponseWriter, _ call, _ func()) {
			for i := 0; i < len(header); i += 2 {
				w.Header().Set(header[i], header[i+1])
			}
			w.WriteHeader(code)
		}
	}
	const polling = "Gitlab-Ci-Builds-Polling"
	for _, test := range []struct {
		name   string
		answer interceptor
		// That many requests must take at least so long.
		requests int32
		least    time.Duration
	}{
		{"no long polling", answer(http.StatusNoContent), 3, 2 * time.Second},
		{"a paused runner", answer(http.StatusNoContent, polling, "yes"), 3, 2 * time.Second},
		{"holds that end at once", answer(http.StatusNoContent, polling, "yes", "X-GitLab-Last-Update", "v"), 6, 3 * time.Second},
		{"409", answer(http.StatusConflict), 26, 2 * time.Second},
		{"429 with Retry-After", answer(http.StatusTooManyRequests, "Retry-After", "3"), 2, 3 * time.Second},
		{"502", answer(http.StatusBadGateway), 5, 1500 * time.Millisecond},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := newBenchWith(t, gitlabsim.Options{})
			var count atomic.Int32
			times := make(chan time.Time, 2)
			b.intercept(func(w http.ResponseWriter, c call, pass func()) {
				if !c.asksForJob() || count.Load() == test.requests {
					pass()
					return
				}
				if n := count.Add(1); n == 1 || n == test.requests {
					times <- time.Now()
				}
				test.answer(w, c, pass)
			})
			queued := b.Script("true")
			b.Start(rig.Config{Global: "check_interval = 1"})
			queued.Expect(rig.Want{})
			if first, last := <-times, <-times; last.Sub(first) < test.least {
				t.Errorf("%d requests came within %s", test.requests, last.Sub(first))
			}
		})
	}
}

// Workhorse's default hold is 50 ns, and it announces long polling all the same.
func TestADefaultGitLabIsAskedOnceInEachCheckInterval(t *testing.T) {
	b := newBenchWith(t, gitlabsim.Options{LongPoll: 50 * time.Nanosecond})
	b.Start(rig.Config{Concurrent: 17, Global: "check_interval = 1", Runner: "request_concurrency = 17"})
	rig.Eventually(t, "the first requests", func() bool { return b.GitLab.Requests() >= 17 })
	// On a busy machine an answer can be slow enough to look held, so one quiet stretch is enough.
	var scans atomic.Int32
	b.intercept(func(_ http.ResponseWriter, c call, pass func()) {
		if c.asksForJob() && c.LastUpdate == "" {
			scans.Add(1)
		}
		pass()
	})
	rig.Within(t, 30*time.Second, "3 s with about three requests, all with a version", func() bool {
		scans.Store(0)
		before := b.GitLab.Requests()
		time.Sleep(3 * time.Second)
		made := b.GitLab.Requests() - before
		return made >= 2 && made <= 4 && scans.Load() == 0
	})
	b.Script("true").Expect(rig.Want{})
}

func TestALostRaceIsAskedAgainWithoutACheckInterval(t *testing.T) {
	b := newBench(t)
	var count atomic.Int32
	b.intercept(func(w http.ResponseWriter, c call, pass func()) {
		if c.asksForJob() && count.Add(1) <= 3 {
			w.WriteHeader(http.StatusConflict)
			return
		}
		pass()
	})
	queued := b.Script("true")
	m := b.Start(rig.Config{Global: neverCheck})
	queued.Expect(rig.Want{})
	if strings.Contains(m.Log(), "ERROR") {
		t.Error("a lost race was logged as an error")
	}
}

func TestAFinalStateIsRepeatedUntilGitLabAppliesIt(t *testing.T) {
	b := newBench(t)
	b.GitLab.SetPendingFinals(2)
	b.Start(rig.Config{})
	gate(b.Rig, gitlabsim.Spec{}).finish()
	b.awaitNoState()
}

func TestAJobThatCannotBeRunIsFailedWithTheReason(t *testing.T) {
	b := newBench(t)
	b.Start(rig.Config{Concurrent: 1})
	b.Enqueue(gitlabsim.Spec{Script: []string{"true"}, Corrupt: func(encoded []byte) []byte { return encoded[:len(encoded)/2] }}).
		Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure, Once: []string{"Running with berth", "cannot read the job"}})
	b.Enqueue(gitlabsim.Spec{Edit: func(payload *gitlab.Payload) { payload.Steps = nil }}).
		Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.ConfigurationError, Once: []string{"the job has no script"}})
	b.Script("true").Expect(rig.Want{})
}
