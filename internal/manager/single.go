package manager

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// SingleOptions say which runner a Single takes jobs for, and when it has done enough.
type SingleOptions struct {
	// Runner is the entry's name. It may be empty if the config has only that entry.
	Runner string
	// MaxJobs is how many jobs it accepts. 0 is no limit.
	MaxJobs int
	// WaitTimeout is how long it goes on without a job. 0 is for ever.
	WaitTimeout time.Duration
}

// Single is a manager that runs one job at a time for one runner, and drains by itself. It is what `run-single` starts.
// The manager calls its unexported methods, which do nothing on a nil one.
type Single struct {
	*Manager
	limits SingleOptions

	mu       sync.Mutex
	accepted int
	// jobs are those that are being looked after, the adopted ones included.
	jobs map[*managedJob]bool
	// waiting runs while there is no job.
	waiting *time.Timer
	// aborted is what each of its own jobs fails with from now on, or nil.
	aborted *job.Failure
}

// StartSingle is Start for a Single.
func StartSingle(ctx context.Context, cfg *config.Config, options Options, limits SingleOptions) (*Single, error) {
	s := &Single{limits: limits, jobs: map[*managedJob]bool{}}
	options.single = s
	oneAtATime := *cfg
	oneAtATime.Concurrent = 1
	m, err := Start(ctx, &oneAtATime, options)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Manager = m
	s.resetWaitLocked()
	return s, nil
}

// chooseRunner returns the settings of the one runner, with one request at a time: a second could bring a job too many.
func (s *Single) chooseRunner(all []runnerSettings) ([]runnerSettings, error) {
	if s == nil {
		return all, nil
	}
	at := slices.IndexFunc(all, func(each runnerSettings) bool { return each.Name == s.limits.Runner || s.limits.Runner == "" })
	if at < 0 {
		return nil, fmt.Errorf("the config has no runner named %q that Berth can run; see `berth list` and `berth check`", s.limits.Runner)
	}
	chosen := all[at]
	chosen.RequestConcurrency = 1
	return []runnerSettings{chosen}, nil
}

// countAccepted drains the manager at the last job. The poller calls it, so no further request is sent.
func (s *Single) countAccepted(m *Manager) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.accepted++
	if s.accepted == s.limits.MaxJobs {
		m.options.Log.Info("Asking for no more jobs, since --max-builds is reached", "jobs", s.accepted)
		m.Drain()
	}
}

// track notes a job that has begun, until untrack is called.
func (s *Single) track(j *managedJob) (untrack func()) {
	if s == nil {
		return func() {}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs[j] = true
	s.resetWaitLocked()
	s.stopIfAbortedLocked(j)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.jobs, j)
		s.resetWaitLocked()
	}
}

// resetWaitLocked stops the wait for a job, and begins it anew if the manager has started and has none.
func (s *Single) resetWaitLocked() {
	if s.waiting != nil {
		s.waiting.Stop()
	}
	if s.Manager == nil || len(s.jobs) > 0 || s.limits.WaitTimeout == 0 {
		return
	}
	s.waiting = time.AfterFunc(s.limits.WaitTimeout, func() {
		if !s.shutdown.reached(phaseDraining) {
			s.options.Log.Info("Asking for no more jobs, since none has come within --wait-timeout", "waited", s.limits.WaitTimeout)
			s.Drain()
		}
	})
}

// Abort drains the manager, and fails the jobs that it has accepted: no manager may come after it to look after them.
// That includes a job that an open request still brings. It does not stop a job that it has adopted.
func (s *Single) Abort(why string) {
	s.Drain()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.aborted = job.Failf(gitlab.SystemFailure, "aborted: %s", why).WithCause(job.CauseManagerStopped)
	for j := range s.jobs {
		s.stopIfAbortedLocked(j)
	}
}

func (s *Single) stopIfAbortedLocked(j *managedJob) {
	if s.aborted != nil && j.origin == originRequest {
		j.stopUnlessTakenOver(s.aborted)
	}
}

// HasOwnJob reports whether a job that this manager has accepted is yet to be reported or removed.
func (s *Single) HasOwnJob() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for j := range s.jobs {
		if j.origin == originRequest {
			return true
		}
	}
	return false
}
