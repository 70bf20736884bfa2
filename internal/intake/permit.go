package intake

import (
	"context"
	"slices"
)

// requestPermit backs one job request: a slot of the manager, and a berth in a cell. While it is open, another request may swap berths with it.
type requestPermit struct {
	runner      *runner
	slot        *slot
	reservation *cellReservation
}

func (r *requestPermit) scarce() bool {
	r.runner.scheduler.mu.Lock()
	defer r.runner.scheduler.mu.Unlock()
	return r.reservation.room.Scarce()
}

func (r *requestPermit) releaseEarly() {
	r.runner.closePermit(r, false)
	r.reservation.releaseCapacity()
	r.slot.release()
}

func (r *requestPermit) finish(got requestResult) {
	r.runner.closePermit(r, got.Job != nil)
	if got.Job != nil {
		r.runner.jobs.start(r.runner.newAcceptedJob(got.Answer, r).run)
		return
	}
	if got.isEmpty() {
		r.reservation.room.Unused()
	}
	r.reservation.release()
	r.slot.release()
}

func anyCell(*cell) bool { return true }

// acquirePermit returns nil if ctx ends first. It never waits for a cell with a slot in hand, which other entries could use.
func (r *runner) acquirePermit(ctx context.Context) pollPermit {
	slot := r.newSlot()
	for slot.acquire(ctx, requestPriority) && ctx.Err() == nil {
		reservation, changed := r.reserve(ctx, anyCell)
		if reservation != nil {
			found := &requestPermit{r, slot, reservation}
			r.scheduler.mu.Lock()
			defer r.scheduler.mu.Unlock()
			r.openPermits = append(r.openPermits, found)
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

// closePermit ends the swapping. GitLab may answer any of the open requests, so a job takes the best berth among them.
func (r *runner) closePermit(mine *requestPermit, hasJob bool) {
	r.scheduler.mu.Lock()
	defer r.scheduler.mu.Unlock()
	at := slices.Index(r.openPermits, mine)
	if at < 0 { // it was lent
		return
	}
	r.openPermits = slices.Delete(r.openPermits, at, at+1)
	if !hasJob {
		return
	}
	for _, other := range r.openPermits {
		if slices.Contains(r.cells, other.reservation.cell) && r.policy.compareLocked(other.reservation.cell, mine.reservation.cell, func(t *cellUsage) int { return t.jobs }) < 0 {
			mine.reservation, other.reservation = other.reservation, mine.reservation
		}
	}
	mine.reservation.assignToJobLocked()
}
