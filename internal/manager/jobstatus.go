package manager

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/status"
)

// maxRecent bounds a runner's failures and queue times.
const maxRecent = 200

// jobStatusStore holds what the status shows of jobs: the current ones, and each runner's recent failures and queue times, by its label.
type jobStatusStore struct {
	mu         sync.Mutex
	jobs       map[*managedJob]status.Job
	failures   map[string][]status.Failure
	queueTimes map[string][]queueTime
}

// queueTime is how long a job was queued in GitLab, and when it was accepted.
type queueTime struct {
	at      time.Time
	seconds float64
}

func newJobStatusStore() *jobStatusStore {
	return &jobStatusStore{jobs: map[*managedJob]status.Job{}, failures: map[string][]status.Failure{}, queueTimes: map[string][]queueTime{}}
}

// appendRecent appends item, and drops the oldest elements past maxRecent.
func appendRecent[T any](list []T, item T) []T {
	return append(list[max(len(list)+1-maxRecent, 0):], item)
}

func (h *jobStatusStore) setJob(j *managedJob, shown status.Job) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.jobs[j] = shown
}

func (h *jobStatusStore) removeJob(j *managedJob) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.jobs, j)
}

func (h *jobStatusStore) addFailure(runner string, failure status.Failure) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failures[runner] = appendRecent(h.failures[runner], failure)
}

func (h *jobStatusStore) addQueueTime(runner string, seconds float64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.queueTimes[runner] = appendRecent(h.queueTimes[runner], queueTime{time.Now(), seconds})
}

// fill adds the jobs, failures and queue times to each runner. It appends the runners that have left the config and still have jobs.
func (h *jobStatusStore) fill(runners []status.Runner, now time.Time) []status.Runner {
	h.mu.Lock()
	defer h.mu.Unlock()
	for j, shown := range h.jobs {
		at := slices.IndexFunc(runners, func(r status.Runner) bool { return r.Name == j.runner.Label })
		if at < 0 {
			at = len(runners)
			runners = append(runners, j.runner.describe())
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
		for _, queued := range h.queueTimes[r.Name] {
			if now.Sub(queued.at) < status.Recent {
				r.QueueSeconds = append(r.QueueSeconds, queued.seconds)
			}
		}
	}
	return runners
}
