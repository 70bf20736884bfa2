package vm

import (
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

// slotWaiter is a job's place in the queue for slots. It receives when the job is the first, and a slot may be free.
// The others look only once a second, which is in case the first is busy with its log.
type slotWaiter chan struct{}

func (e *Executor) joinQueue() slotWaiter {
	e.mu.Lock()
	defer e.mu.Unlock()
	waiter := make(slotWaiter, 1)
	e.queue = append(e.queue, waiter)
	return waiter
}

// leaveQueue does nothing for a job that has left it.
func (e *Executor) leaveQueue(waiter slotWaiter) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.leaveQueueLocked(waiter)
}

func (e *Executor) leaveQueueLocked(waiter slotWaiter) {
	if at := slices.Index(e.queue, waiter); at >= 0 {
		e.queue = slices.Delete(e.queue, at, at+1)
		e.wakeFirstWaiterLocked()
	}
}

func (e *Executor) wakeFirstWaiterLocked() {
	if len(e.queue) > 0 {
		wake(e.queue[0])
	}
}

// tryFreeSlots asks one machine after another for a slot, and returns the one that gives it, or nil.
// The job is out of the queue during each call, so that a machine that is slow to answer holds up no other job.
func (e *Executor) tryFreeSlots(waiter slotWaiter, record job.Record) *machine {
	for {
		m := e.takeTurn(waiter)
		if m == nil {
			return nil
		}
		assigned := m.host.Assign(record)
		e.update(func() {
			m.assigning--
			if assigned {
				return
			}
			e.queue = slices.Insert(e.queue, 0, waiter)
			if e.fleet.SlotsToReserve(m.status) > 0 { // its state does not show why, so it would be asked again at once
				m.skipUntil = time.Now().Add(maxDecisionInterval)
			}
		})
		if assigned {
			return m
		}
	}
}

// takeTurn returns the best machine with a slot that no other job is asking for, and takes the job out of the queue.
// It returns nil if there is none.
func (e *Executor) takeTurn(waiter slotWaiter) *machine {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	for m := range e.availableMachinesLocked() {
		if e.fleet.SlotsToReserve(m.status) > m.assigning && !now.Before(m.skipUntil) {
			m.assigning++
			e.leaveQueueLocked(waiter)
			return m
		}
	}
	return nil
}
