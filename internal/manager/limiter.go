package manager

import (
	"sync"

	"github.com/berth-ci/berth/internal/broadcast"
	"github.com/berth-ci/berth/internal/job"
)

// limiter enforces a manager's limits. Each job, and each job request that may bring one, holds two things of it:
// a slot, which counts against `concurrent` and its runner's `limit`, and a cellReservation, which counts against its cell's `limit`.
//
// The counts outlive reloads, so jobs that started under an earlier config still count.
type limiter struct {
	// mu also guards what the choice of a cell depends on. The fields of runner, cell and cellReservation say which.
	mu sync.Mutex

	concurrent    int
	slotsInUse    int
	slotsByRunner map[runnerKey]int
	// waiters are served in order, so that a busy runner starves no other.
	waiters []*slot

	cells map[cellKey]*cellUsage
	// assigned counts the jobs that cells were given.
	assigned uint64
	byRunner map[runnerKey]*sharedCells
}

// sharedCells is what every revision of a runner shares.
type sharedCells struct {
	// open are the cells that take jobs, in any revision.
	open []*cell
	// changed is notified when a cell that had no room may have some.
	changed broadcast.Signal
}

// runnerKey identifies a runner across reloads.
type runnerKey struct {
	owner job.Owner
	name  string
}

// cellKey identifies a cell across reloads.
type cellKey struct {
	runner runnerKey
	cell   string
}

// cellUsage counts a cell's reservations, by their state.
type cellUsage struct {
	requests, queued, jobs int
	// lastAssigned is the limiter's assigned count at the cell's latest job.
	lastAssigned uint64
}

// load is what a new request is held against. It includes the queued jobs, so that they get room before any request does.
func (u *cellUsage) load() int { return u.requests + u.queued + u.jobs }

func (u *cellUsage) add(state reservationState, delta int) {
	switch state {
	case reservedForRequest:
		u.requests += delta
	case reservationQueued:
		u.queued += delta
	case reservedForJob:
		u.jobs += delta
	case reservationReleased:
	}
}

// newLimiter returns a limiter that grants no slot until setConcurrent is called.
func newLimiter() *limiter {
	return &limiter{
		slotsByRunner: map[runnerKey]int{},
		cells:         map[cellKey]*cellUsage{},
		byRunner:      map[runnerKey]*sharedCells{},
	}
}

// setConcurrent changes the number of slots. A lower number takes none away.
func (l *limiter) setConcurrent(concurrent int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.concurrent = concurrent
	l.grantSlotsLocked()
}

func (l *limiter) slotCount() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.concurrent
}

// grantSlotsLocked gives the free slots to the waiters, in order. It skips those whose runner is at its limit.
func (l *limiter) grantSlotsLocked() {
	stillWaiting := l.waiters[:0]
	for _, waiter := range l.waiters {
		runnerIsFull := waiter.runnerLimit > 0 && l.slotsByRunner[waiter.runner] >= waiter.runnerLimit
		if runnerIsFull || l.slotsInUse >= l.concurrent {
			stillWaiting = append(stillWaiting, waiter)
			continue
		}
		waiter.takeLocked()
		close(waiter.granted)
	}
	l.waiters = stillWaiting
}

// usageLocked returns a cell's counts, which every revision of that cell shares.
func (l *limiter) usageLocked(runner runnerKey, cell string) *cellUsage {
	key := cellKey{runner, cell}
	if l.cells[key] == nil {
		l.cells[key] = &cellUsage{}
	}
	return l.cells[key]
}

func (r *runner) sharedCellsLocked() *sharedCells {
	byRunner := r.limiter.byRunner
	if byRunner[r.key] == nil {
		byRunner[r.key] = &sharedCells{}
	}
	return byRunner[r.key]
}

// updateCells runs change under the limiter's lock, and wakes all that wait for room in one of the runner's cells.
func (r *runner) updateCells(change func()) {
	r.limiter.mu.Lock()
	defer r.limiter.mu.Unlock()
	change()
	r.sharedCellsLocked().changed.Notify()
}

// notifyCellsChanged wakes all that wait for room in one of the runner's cells.
func (r *runner) notifyCellsChanged() { r.updateCells(func() {}) }
