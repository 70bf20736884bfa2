package manager

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// mostAtOnce returns how many of the jobs GitLab had running at the same time.
func mostAtOnce(jobs []gitlabsim.Snapshot) (most int) {
	for _, each := range jobs {
		count := 0
		for _, other := range jobs {
			if !other.Accepted.After(each.Accepted) && other.Finished.After(each.Accepted) {
				count++
			}
		}
		most = max(most, count)
	}
	return most
}

func TestLimitsAreReachedAndNeverExceeded(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name           string
		config         rig.Config
		jobs, requests int
	}{
		{"concurrent", rig.Config{Concurrent: 2, Runner: "request_concurrency = 5"}, 2, 2},
		{"limit", rig.Config{Concurrent: 9, Runner: "limit = 2\nrequest_concurrency = 5"}, 2, 2},
		{"request_concurrency", rig.Config{Concurrent: 3, Runner: "request_concurrency = 2"}, 3, 2},
	} {
		t.Run(test.name, func(t *testing.T) {
			// Without long polling, since holds lend their slots.
			b := newBenchWith(t, gitlabsim.Options{})
			var jobs []gated
			for range 5 {
				jobs = append(jobs, gate(b.Rig, gitlabsim.Spec{}))
			}
			b.intercept(slowRequests)
			b.Start(test.config)
			for _, each := range jobs[:test.jobs] {
				each.AwaitLine("waiting")
			}
			var ended []gitlabsim.Snapshot
			for _, each := range jobs {
				ended = append(ended, each.finish())
			}
			if most := mostAtOnce(ended); most != test.jobs {
				t.Errorf("%d jobs ran at once, want %d", most, test.jobs)
			}
			if most, _ := b.requests(); most > test.requests {
				t.Errorf("%d requests were open at once, want at most %d", most, test.requests)
			}
		})
	}
}

func TestRequestConcurrencyKeepsThatManyRequestsOpen(t *testing.T) {
	b := newBench(t)
	b.Start(rig.Config{Concurrent: 9, Runner: "request_concurrency = 3"})
	rig.Eventually(t, "three holds", func() bool { return b.GitLab.OpenRequests() == 3 })
	b.Script("true").Expect(rig.Want{})
	if most, _ := b.requests(); most != 3 {
		t.Errorf("%d requests were open at once", most)
	}
}

func TestEntriesThatShareOneSlotDoNotWaitForEachOthersHolds(t *testing.T) {
	b := newBench(t)
	other := b.as(b.GitLab.AddRunner())
	b.Start(rig.Config{Concurrent: 1, Global: neverCheck, Tail: b.entry("other", other.Runner.Token)})
	for _, r := range []*rig.Rig{b.Rig, other, other, b.Rig} {
		rig.Eventually(t, "both entries to be held", func() bool { return b.GitLab.OpenRequests() == 2 })
		r.Script("true").Expect(rig.Want{})
	}
}

func TestABusyEntryStarvesNoOther(t *testing.T) {
	b := newBench(t)
	quiet := b.as(b.GitLab.AddRunner())
	first := gate(b.Rig, gitlabsim.Spec{})
	b.Script("true")
	last := b.Script("true")
	m := b.Start(rig.Config{Concurrent: 1, Tail: b.entry("quiet", quiet.Runner.Token)})
	awaitTwice(t, m, "Taking jobs")
	first.AwaitLine("waiting")
	lone := quiet.Script("true")
	dwell()
	first.finish()
	if lone.Expect(rig.Want{}).Accepted.After(last.Expect(rig.Want{}).Accepted) {
		t.Error("the quiet entry's job waited for the busy entry's whole queue")
	}
}

// A hold that is slow to arrive has lent its slot, and can still bring a job.
func TestAJobThatArrivesWithoutASlot(t *testing.T) {
	t.Parallel()
	arrange := func(b *bench) (m *rig.Manager, holder gated, late rig.Job) {
		other := b.as(b.GitLab.AddRunner())
		awaitHold, release := b.stallOnce(func(c call) bool { return c.LastUpdate != "" && c.Header.Get("RUNNER-TOKEN") == b.Runner.Token })
		m = b.Start(rig.Config{Concurrent: 1, Tail: b.entry("other", other.Runner.Token)})
		awaitHold()
		holder = running(other)
		late = b.Script("echo $((6 * 7))-ran")
		release()
		awaitTwice(b.T, m, "Job accepted")
		return m, holder, late
	}
	t.Run("waits for one", func(t *testing.T) {
		b := newBench(t)
		_, holder, late := arrange(b)
		rig.Eventually(t, "the manager to keep the job alive", func() bool { return late.Snapshot().Updates > 0 })
		late.AwaitLine("Waiting for another job to end: concurrent or a limit is reached")
		if text := late.Snapshot().Text(); strings.Contains(text, "Preparing") {
			t.Errorf("the job did not wait:\n%s", text)
		}
		holder.finish()
		late.Expect(rig.Want{Lines: []string{"42-ran"}})
	})
	t.Run("never starts if it is cancelled meanwhile", func(t *testing.T) {
		b := newBench(t)
		_, holder, late := arrange(b)
		late.Cancel()
		late.Expect(rig.Want{State: gitlab.Canceled, Lacks: []string{"Running on", "42-ran"}})
		holder.finish()
	})
	t.Run("runs if the manager has to stop", func(t *testing.T) {
		b := newBench(t)
		m, holder, late := arrange(b)
		m.Stop(syscall.SIGTERM)
		late.Expect(rig.Want{Lines: []string{"42-ran"}})
		holder.finish()
	})
}

// slowRequests makes job requests overlap, if the manager lets them.
func slowRequests(_ http.ResponseWriter, c call, pass func()) {
	if c.asksForJob() {
		time.Sleep(200 * time.Millisecond)
	}
	pass()
}
