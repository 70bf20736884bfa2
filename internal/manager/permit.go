package manager

import (
	"context"
	"slices"
)

// runnerPermit is the capacity that backs one job request: a slot, and a reservation in a cell. It implements requestPermit.
type runnerPermit struct {
	runner *runner
	slot   *slot
	// The limiter's lock guards reservation while the permit is open, since another permit may swap with it.
	reservation *cellReservation
}

// acquirePermit waits for a slot and for a cell with room, and for the end of any pause. It returns nil if ctx ends first.
// It does not hold the slot while it waits for a cell, since other runners could use it.
func (r *runner) acquirePermit(ctx context.Context) requestPermit {
	slot := r.newSlot()
	unlessPaused := func(*cell) bool { return !r.isPaused() }
	for slot.acquire(ctx, requestPriority) && ctx.Err() == nil {
		reservation, changed := r.reserve(ctx, unlessPaused)
		if reservation != nil {
			return r.openPermit(slot, reservation)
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

func (r *runner) openPermit(slot *slot, reservation *cellReservation) *runnerPermit {
	r.limiter.mu.Lock()
	defer r.limiter.mu.Unlock()
	permit := &runnerPermit{runner: r, slot: slot, reservation: reservation}
	r.openPermits = append(r.openPermits, permit)
	return permit
}

func (p *runnerPermit) scarce() bool {
	p.runner.limiter.mu.Lock()
	defer p.runner.limiter.mu.Unlock()
	return p.reservation.inExecutor.Scarce()
}

func (p *runnerPermit) isPaused() bool {
	p.runner.limiter.mu.Lock()
	defer p.runner.limiter.mu.Unlock()
	return p.runner.isPaused() || p.reservation.cell.isPausedLocked()
}

func (p *runnerPermit) releaseEarly() {
	p.close()
	p.reservation.releaseButKeepCellOpen()
	p.slot.release()
}

// startJobOrRelease is where a job request becomes a job: acceptJob takes over the slot and the reservation.
func (p *runnerPermit) startJobOrRelease(got requestResult) {
	if got.Job != nil {
		p.closeForJob()
		p.leavePausedCell()
		p.runner.acceptJob(got.Answer, p)
		return
	}
	p.close()
	if got.isEmpty() {
		p.reservation.inExecutor.Unused()
	}
	p.reservation.release()
	p.slot.release()
}

// close keeps other permits from swapping with this one.
func (p *runnerPermit) close() {
	p.runner.limiter.mu.Lock()
	defer p.runner.limiter.mu.Unlock()
	p.closeLocked()
}

func (p *runnerPermit) closeLocked() (wasOpen bool) {
	r := p.runner
	at := slices.Index(r.openPermits, p)
	if at < 0 {
		return false
	}
	r.openPermits = slices.Delete(r.openPermits, at, at+1)
	return true
}

// closeForJob closes the permit, and assigns its reservation to the job that has arrived.
// GitLab may answer any of the open requests, so the permit first swaps for the best reservation among them.
func (p *runnerPermit) closeForJob() {
	r := p.runner
	r.limiter.mu.Lock()
	defer r.limiter.mu.Unlock()
	wasOpen := p.closeLocked()
	if !wasOpen { // it was released early, so the job has to wait for room
		return
	}
	jobCount := func(usage *cellUsage) int { return usage.jobs }
	for _, other := range r.openPermits {
		candidate := other.reservation.cell
		takesJobs := slices.Contains(r.cells, candidate) && !candidate.isPausedLocked()
		if takesJobs && r.policy.compareLocked(candidate, p.reservation.cell, jobCount) < 0 {
			p.reservation, other.reservation = other.reservation, p.reservation
		}
	}
	p.reservation.assignToJobLocked()
}

// leavePausedCell sends the job to another cell, if its own was paused while the request was open. It may have to wait for room there.
// With no other cell in service it stays, since GitLab cannot take it back.
func (p *runnerPermit) leavePausedCell() {
	r := p.runner
	r.limiter.mu.Lock()
	isPaused := p.reservation.cell.isPausedLocked()
	r.limiter.mu.Unlock()
	if !isPaused {
		return
	}
	other := r.reserveQueued(anyCell)
	if other == nil {
		return
	}
	other.releaseButKeepCellOpen() // so that the job looks for room, as after releaseEarly
	p.reservation.release()
	p.reservation = other
}
