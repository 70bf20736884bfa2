package intake

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/status"
)

// mostRecent bounds each list of an entry's history.
const mostRecent = 200

// history is the jobs that a manager looks after, and the recent past of each entry, by its label.
type history struct {
	mu       sync.Mutex
	jobs     map[*charge]status.Job
	failures map[string][]status.Failure
	waits    map[string][]wait
}

type wait struct {
	at      time.Time
	seconds float64
}

func newHistory() *history {
	return &history{jobs: map[*charge]status.Job{}, failures: map[string][]status.Failure{}, waits: map[string][]wait{}}
}

func latest[T any](list []T, item T) []T { return append(list[max(len(list)+1-mostRecent, 0):], item) }

func (h *history) show(c *charge, shown status.Job) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.jobs[c] = shown
}

func (h *history) forget(c *charge) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.jobs, c)
}

func (h *history) failed(runner string, failure status.Failure) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failures[runner] = latest(h.failures[runner], failure)
}

func (h *history) queued(runner string, seconds float64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.waits[runner] = latest(h.waits[runner], wait{time.Now(), seconds})
}

// fill gives each runner its jobs and its recent past, and adds the entries that are only seeing their last jobs through.
func (h *history) fill(runners []status.Runner, now time.Time) []status.Runner {
	h.mu.Lock()
	defer h.mu.Unlock()
	for c, shown := range h.jobs {
		at := slices.IndexFunc(runners, func(r status.Runner) bool { return r.Name == c.runner.Label })
		if at < 0 {
			at = len(runners)
			runners = append(runners, c.runner.describe())
		}
		runners[at].Jobs = append(runners[at].Jobs, shown)
	}
	for i := range runners {
		r := &runners[i]
		slices.SortFunc(r.Jobs, func(a, b status.Job) int { return cmp.Compare(a.ID, b.ID) })
		for _, failure := range h.failures[r.Name] {
			if now.Sub(failure.Ended) < status.Recent {
				r.Failures = append(r.Failures, failure)
			}
		}
		for _, wait := range h.waits[r.Name] {
			if now.Sub(wait.at) < status.Recent {
				r.QueueSeconds = append(r.QueueSeconds, wait.seconds)
			}
		}
	}
	return runners
}
