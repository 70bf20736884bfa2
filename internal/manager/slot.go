package manager

import (
	"context"
	"slices"
)

// slot is room for one job under `concurrent` and a runner's `limit`. It can be acquired again after a release.
// One goroutine at a time uses it.
type slot struct {
	limiter *limiter
	runner  runnerKey
	// runnerLimit is 0 for none.
	runnerLimit int

	// The limiter's lock guards the rest.
	held     bool
	priority slotPriority
	granted  chan struct{}
}

// slotPriority orders the waiters, so that a job which GitLab has already assigned comes before the requests for more.
type slotPriority int

const (
	requestPriority slotPriority = iota
	jobPriority
)

// newSlot returns a slot that is not acquired yet.
func (l *limiter) newSlot(runner runnerKey, runnerLimit int) *slot {
	return &slot{limiter: l, runner: runner, runnerLimit: runnerLimit}
}

// acquire waits for the slot, behind the waiters of the same or a higher priority. It returns false if ctx ends first.
func (s *slot) acquire(ctx context.Context, priority slotPriority) bool {
	l := s.limiter
	l.mu.Lock()
	if s.held {
		l.mu.Unlock()
		return true
	}
	s.enqueueLocked(priority)
	l.mu.Unlock()

	select {
	case <-s.granted:
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiters = slices.DeleteFunc(l.waiters, func(waiter *slot) bool { return waiter == s })
	return s.held
}

func (s *slot) enqueueLocked(priority slotPriority) {
	l := s.limiter
	s.priority = priority
	s.granted = make(chan struct{})
	position := len(l.waiters)
	for position > 0 && l.waiters[position-1].priority < priority {
		position--
	}
	l.waiters = slices.Insert(l.waiters, position, s)
	l.grantSlotsLocked()
}

// forceAcquire takes the slot even if that exceeds a limit, for a job that runs either way.
func (s *slot) forceAcquire() {
	s.limiter.mu.Lock()
	defer s.limiter.mu.Unlock()
	if !s.held {
		s.takeLocked()
	}
}

func (s *slot) takeLocked() {
	s.held = true
	s.limiter.slotsInUse++
	s.limiter.slotsByRunner[s.runner]++
}

// release gives the slot back, if it is held.
func (s *slot) release() {
	l := s.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	if !s.held {
		return
	}
	s.held = false
	l.slotsInUse--
	l.slotsByRunner[s.runner]--
	l.grantSlotsLocked()
}
