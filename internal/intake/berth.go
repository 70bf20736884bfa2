package intake

import (
	"context"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/job"
)

// berth is a place in one cell, first for a job request and then for its job. It keeps the cell open until leave.
type berth struct {
	cell *cell
	// name and tally are the cell's, except for a job that was adopted from another cell in the same place.
	name  string
	tally *tally
	// reservation is nil for a job that has to wait for room, or that was adopted.
	reservation executor.Reservation

	// counter is the field of the tally that counts the berth, or nil. The board's lock guards it, and probe.
	counter *int
	probe   bool
}

// newBerth needs the board's lock.
func (c *cell) newBerth(counter *int) *berth {
	b := &berth{cell: c, name: c.name, tally: c.tally, probe: c.health.isAside()}
	c.health.probing = b.probe
	c.users.enter()
	b.countAs(counter)
	return b
}

func (c *cell) berthFor(adopted job.Record) *berth {
	r := c.runner
	r.board.mu.Lock()
	defer r.board.mu.Unlock()
	b := &berth{cell: c, name: c.name, tally: c.tally}
	if slices.Contains(r.cellNames, adopted.Cell) {
		b.name = adopted.Cell
		b.tally = r.board.tally(r.account, adopted.Cell)
	}
	c.users.enter()
	b.countAs(&b.tally.jobs)
	return b
}

// countAs needs the board's lock.
func (b *berth) countAs(counter *int) {
	if b.counter != nil {
		*b.counter--
	}
	b.counter = counter
	if counter != nil {
		*counter++
	}
}

// occupy needs the board's lock.
func (b *berth) occupy() {
	board := b.cell.runner.board
	board.turn++
	b.tally.lastTurn = board.turn
	b.countAs(&b.tally.jobs)
}

// reserve returns a berth in the best eligible cell that has room. If none has, the channel is closed when one may.
func (r *runner) reserve(ctx context.Context, eligible func(*cell) bool) (*berth, <-chan struct{}) {
	for {
		r.board.mu.Lock()
		c := r.policy.choose(r.cells, time.Now(), eligible)
		changed := r.board.changed
		if c == nil || ctx.Err() != nil {
			r.board.mu.Unlock()
			return nil, changed
		}
		b := c.newBerth(&c.tally.requests)
		r.board.mu.Unlock()
		b.reservation = c.reserve(ctx)
		if b.reservation != nil {
			return b, nil
		}
		b.leave()
	}
}

// queue returns a berth without room for a job that is ours already, or nil if no cell is eligible.
func (r *runner) queue(eligible func(*cell) bool) *berth {
	r.board.mu.Lock()
	defer r.board.mu.Unlock()
	if c := r.policy.chooseQueue(r.cells, time.Now(), eligible); c != nil {
		return c.newBerth(&c.tally.queued)
	}
	return nil
}

// enter makes it a job's berth, once the cell's limit allows. It returns false if ctx ends first.
func (b *berth) enter(ctx context.Context) bool {
	board := b.cell.runner.board
	for {
		board.mu.Lock()
		limit := b.cell.limit()
		changed := board.changed
		free := b.counter == &b.tally.requests || limit == 0 || b.tally.jobs+b.tally.requests < limit
		if free {
			b.occupy()
		} else {
			b.countAs(&b.tally.queued)
		}
		board.mu.Unlock()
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

// lend gives the room back, and still keeps the cell open.
func (b *berth) lend() {
	b.unreserve()
	b.cell.runner.board.edit(func() {
		b.countAs(nil)
		if b.probe {
			b.probe = false
			b.cell.health.probing = false
		}
	})
}

func (b *berth) unreserve() {
	if b.reservation != nil {
		b.reservation.Release()
	}
}

func (b *berth) leave() {
	b.lend()
	b.cell.users.leave()
}

// started brings a cell back that this job was probing.
func (b *berth) started() {
	b.cell.runner.board.edit(func() {
		if b.probe {
			b.probe = false
			b.cell.health.probePassed()
			b.cell.log.Info("Cell is back")
		}
	})
}

// judge holds a job's end for or against its cell. What an agent has reported is the job's own affair.
func (b *berth) judge(outcome job.Outcome) {
	if outcome.Reported {
		b.cell.runner.board.edit(b.cell.health.succeeded)
	} else if outcome.Failure.BlamesPlace() {
		b.cell.blame("its jobs keep failing: "+string(outcome.Failure.Why()), 1)
	}
}
