package intake

import (
	"context"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/job"
)

// cellReservation is a place in one cell, first for a job request and then for its job. It keeps the cell open until leave.
type cellReservation struct {
	cell *cell
	// name and tally are the cell's, except for a job that was adopted from another cell in the same place.
	name  string
	usage *cellUsage
	// room is nil for a job that has to wait for room, or that was adopted.
	room executor.Reservation

	// counter is the field of the tally that counts the berth, or nil. The board's lock guards it, and probe.
	counter *int
	probe   bool
}

// newReservationLocked needs the board's lock.
func (c *cell) newReservationLocked(counter *int) *cellReservation {
	b := &cellReservation{cell: c, name: c.name, usage: c.usage, probe: c.breaker.isOpen()}
	c.breaker.probing = b.probe
	c.users.add()
	b.countAsLocked(counter)
	return b
}

func (c *cell) reserveForAdopted(adopted job.Record) *cellReservation {
	r := c.runner
	r.scheduler.mu.Lock()
	defer r.scheduler.mu.Unlock()
	b := &cellReservation{cell: c, name: c.name, usage: c.usage}
	if slices.Contains(r.cellNames, adopted.Cell) {
		b.name = adopted.Cell
		b.usage = r.scheduler.usageLocked(r.key, adopted.Cell)
	}
	c.users.add()
	b.countAsLocked(&b.usage.jobs)
	return b
}

// countAsLocked needs the board's lock.
func (b *cellReservation) countAsLocked(counter *int) {
	if b.counter != nil {
		*b.counter--
	}
	b.counter = counter
	if counter != nil {
		*counter++
	}
}

// assignToJobLocked needs the board's lock.
func (b *cellReservation) assignToJobLocked() {
	scheduler := b.cell.runner.scheduler
	scheduler.assigned++
	b.usage.lastAssigned = scheduler.assigned
	b.countAsLocked(&b.usage.jobs)
}

// reserve returns a berth in the best eligible cell that has room. If none has, the channel is closed when one may.
func (r *runner) reserve(ctx context.Context, eligible func(*cell) bool) (*cellReservation, <-chan struct{}) {
	for {
		r.scheduler.mu.Lock()
		c := r.policy.chooseLocked(r.cells, time.Now(), eligible)
		changed := r.scheduler.changed
		if c == nil || ctx.Err() != nil {
			r.scheduler.mu.Unlock()
			return nil, changed
		}
		b := c.newReservationLocked(&c.usage.requests)
		r.scheduler.mu.Unlock()
		b.room = c.reserveRoom(ctx)
		if b.room != nil {
			return b, nil
		}
		b.release()
	}
}

// reserveQueued returns a berth without room for a job that is ours already, or nil if no cell is eligible.
func (r *runner) reserveQueued(eligible func(*cell) bool) *cellReservation {
	r.scheduler.mu.Lock()
	defer r.scheduler.mu.Unlock()
	if c := r.policy.chooseQueueLocked(r.cells, time.Now(), eligible); c != nil {
		return c.newReservationLocked(&c.usage.queued)
	}
	return nil
}

// waitForLimit makes it a job's berth, once the cell's limit allows. It returns false if ctx ends first.
func (b *cellReservation) waitForLimit(ctx context.Context) bool {
	scheduler := b.cell.runner.scheduler
	for {
		scheduler.mu.Lock()
		limit := b.cell.limit()
		changed := scheduler.changed
		free := b.counter == &b.usage.requests || limit == 0 || b.usage.jobs+b.usage.requests < limit
		if free {
			b.assignToJobLocked()
		} else {
			b.countAsLocked(&b.usage.queued)
		}
		scheduler.mu.Unlock()
		if free {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// releaseCapacity gives the room back, and still keeps the cell open.
func (b *cellReservation) releaseCapacity() {
	b.releaseRoom()
	b.cell.runner.scheduler.update(func() {
		b.countAsLocked(nil)
		if b.probe {
			b.probe = false
			b.cell.breaker.probing = false
		}
	})
}

func (b *cellReservation) releaseRoom() {
	if b.room != nil {
		b.room.Release()
	}
}

func (b *cellReservation) release() {
	b.releaseCapacity()
	b.cell.users.done()
}

// recordStart brings a cell back that this job was probing.
func (b *cellReservation) recordStart() {
	b.cell.runner.scheduler.update(func() {
		if b.probe {
			b.probe = false
			b.cell.breaker.recordProbeSuccess()
			b.cell.log.Info("Cell is back")
		}
	})
}

// recordOutcome holds a job's end for or against its cell. What an agent has reported is the job's own affair.
func (b *cellReservation) recordOutcome(outcome job.Outcome) {
	if outcome.Reported {
		b.cell.runner.scheduler.update(b.cell.breaker.recordSuccess)
	} else if outcome.Failure.BlamesPlace() {
		b.cell.recordFailure("its jobs keep failing: "+string(outcome.Failure.Why()), 1)
	}
}
