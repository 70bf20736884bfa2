package intake

import (
	"context"
	"slices"
	"sync"

	"github.com/berth-ci/berth/internal/job"
)

// slots enforces `concurrent` and each entry's `limit`. Waiters are served in turn, so a busy entry starves no other.
type slots struct {
	mu       sync.Mutex
	capacity int
	used     int
	usedBy   map[runnerKey]int
	queue    []*slot
}

// runnerKey is what a limit is counted under. It is the same for every generation of an entry.
type runnerKey struct {
	owner job.Owner
	name  string
}

// slot is a claim on one place. It is used by one goroutine at a time.
type slot struct {
	slots    *slots
	runner   runnerKey
	limit    int // 0 is none
	held     bool
	priority slotPriority
	granted  chan struct{}
}

// slotPriority puts a job that GitLab has already started before the requests for more.
type slotPriority bool

const (
	requestPriority slotPriority = false
	jobPriority     slotPriority = true
)

func newSlots(capacity int) *slots { return &slots{capacity: capacity, usedBy: map[runnerKey]int{}} }

func (s *slots) resize(capacity int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.capacity = capacity
	s.dispatchLocked()
}

func (s *slots) size() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.capacity
}

// newSlot returns a slot that is not held yet.
func (s *slots) newSlot(runner runnerKey, limit int) *slot {
	return &slot{slots: s, runner: runner, limit: limit}
}

func (s *slots) dispatchLocked() {
	stillWaiting := s.queue[:0]
	for _, waiter := range s.queue {
		if s.used >= s.capacity || (waiter.limit > 0 && s.usedBy[waiter.runner] >= waiter.limit) {
			stillWaiting = append(stillWaiting, waiter)
			continue
		}
		waiter.takeLocked()
		close(waiter.granted)
	}
	s.queue = stillWaiting
}

func (c *slot) takeLocked() {
	c.held = true
	c.slots.used++
	c.slots.usedBy[c.runner]++
}

// acquire waits for the slot, behind those that are as urgent. It returns false if ctx ends first.
func (c *slot) acquire(ctx context.Context, priority slotPriority) bool {
	s := c.slots
	s.mu.Lock()
	if c.held {
		s.mu.Unlock()
		return true
	}
	c.priority = priority
	c.granted = make(chan struct{})
	position := len(s.queue)
	for priority == jobPriority && position > 0 && s.queue[position-1].priority != jobPriority {
		position--
	}
	s.queue = slices.Insert(s.queue, position, c)
	s.dispatchLocked()
	s.mu.Unlock()

	select {
	case <-c.granted:
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = slices.DeleteFunc(s.queue, func(waiter *slot) bool { return waiter == c })
	return c.held
}

// forceAcquire holds the slot whether or not there is room, for a job that runs either way.
func (c *slot) forceAcquire() {
	c.slots.mu.Lock()
	defer c.slots.mu.Unlock()
	if !c.held {
		c.takeLocked()
	}
}

// release gives the slot back, if it is held.
func (c *slot) release() {
	s := c.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	if !c.held {
		return
	}
	c.held = false
	s.used--
	s.usedBy[c.runner]--
	s.dispatchLocked()
}
