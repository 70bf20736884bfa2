package intake

import (
	"context"
	"slices"
)

// room backs one job request: a slot of the manager, and a berth in a cell. While it is open, another request may swap berths with it.
type room struct {
	runner *runner
	slot   *slot
	berth  *berth
}

func (r *room) scarce() bool {
	r.runner.board.mu.Lock()
	defer r.runner.board.mu.Unlock()
	return r.berth.reservation.Scarce()
}

func (r *room) lend() {
	r.runner.closeRoom(r, false)
	r.berth.lend()
	r.slot.release()
}

func (r *room) finish(got result) {
	r.runner.closeRoom(r, got.Job != nil)
	if got.Job != nil {
		r.runner.jobs.start(r.runner.newPassage(got.Answer, r).run)
		return
	}
	if got.isEmpty() {
		r.berth.reservation.Unused()
	}
	r.berth.leave()
	r.slot.release()
}

func anyCell(*cell) bool { return true }

// findRoom returns nil if ctx ends first. It never waits for a cell with a slot in hand, which other entries could use.
func (r *runner) findRoom(ctx context.Context) requestPermit {
	slot := r.claim()
	for slot.acquire(ctx, inTurn) && ctx.Err() == nil {
		berth, changed := r.reserve(ctx, anyCell)
		if berth != nil {
			found := &room{r, slot, berth}
			r.board.mu.Lock()
			defer r.board.mu.Unlock()
			r.open = append(r.open, found)
			return found
		}
		slot.release()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	slot.release()
	return nil
}

// closeRoom ends the swapping. GitLab may answer any of the open requests, so a job takes the best berth among them.
func (r *runner) closeRoom(mine *room, hasJob bool) {
	r.board.mu.Lock()
	defer r.board.mu.Unlock()
	at := slices.Index(r.open, mine)
	if at < 0 { // it was lent
		return
	}
	r.open = slices.Delete(r.open, at, at+1)
	if !hasJob {
		return
	}
	for _, other := range r.open {
		if slices.Contains(r.cells, other.berth.cell) && r.policy.compare(other.berth.cell, mine.berth.cell, func(t *tally) int { return t.jobs }) < 0 {
			mine.berth, other.berth = other.berth, mine.berth
		}
	}
	mine.berth.occupy()
}
