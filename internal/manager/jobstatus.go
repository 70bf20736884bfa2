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

// jobStatusStore holds what the status shows of jobs: the current ones, the last that have ended, the use by project,
// and each runner's recent failures and queue times, by its label.
type jobStatusStore struct {
	mu         sync.Mutex
	jobs       map[*managedJob]status.JobDetail
	history    status.History
	usage      status.UsageCounter
	failures   map[string][]status.Failure
	queueTimes map[string][]queueTime
}

// queueTime is how long a job was queued in GitLab, and when it was accepted.
type queueTime struct {
	at      time.Time
	seconds float64
}

func newJobStatusStore() *jobStatusStore {
	return &jobStatusStore{jobs: map[*managedJob]status.JobDetail{}, failures: map[string][]status.Failure{}, queueTimes: map[string][]queueTime{}}
}

// appendRecent appends item, and drops the oldest elements past maxRecent.
func appendRecent[T any](list []T, item T) []T {
	return append(list[max(len(list)+1-maxRecent, 0):], item)
}

func (h *jobStatusStore) setJob(j *managedJob, shown status.JobDetail) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.jobs[j] = shown
}

func (h *jobStatusStore) removeJob(j *managedJob) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.jobs, j)
}

// endJob moves a job from the current ones to those that have ended, in one step.
func (h *jobStatusStore) endJob(j *managedJob, ended status.JobDetail) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.jobs, j)
	h.history.Add(ended)
	h.usage.Add(ended)
	if ended.HasFailed() {
		failure := status.Failure{Job: j.status.Job, Cause: string(ended.Failure.Cause), System: ended.Failure.System, Ended: ended.Ended}
		h.failures[ended.Runner] = appendRecent(h.failures[ended.Runner], failure)
	}
}

func (h *jobStatusStore) addQueueTime(runner string, seconds float64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.queueTimes[runner] = appendRecent(h.queueTimes[runner], queueTime{time.Now(), seconds})
}

// LookUpJob returns what the manager knows of the jobs with that id. It does no I/O.
func (m *Manager) LookUpJob(id int64) status.Lookup {
	h := m.jobStatus
	h.mu.Lock()
	defer h.mu.Unlock()
	lookup := status.Lookup{Since: cmp.Or(h.history.Forgotten(), m.started), Jobs: []status.JobDetail{}}
	for _, shown := range h.jobs {
		if shown.ID == id {
			lookup.Jobs = append(lookup.Jobs, shown)
		}
	}
	lookup.Jobs = append(lookup.Jobs, h.history.Find(id)...)
	return lookup
}

// Usage returns what the jobs that have ended lately have used, by project. It does no I/O.
func (m *Manager) Usage() status.Usage {
	h := m.jobStatus
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.usage.Usage(m.started, time.Now())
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
		runners[at].Jobs = append(runners[at].Jobs, shown.Job)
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
