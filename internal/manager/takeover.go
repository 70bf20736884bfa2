package manager

import (
	"context"
	"errors"
	"time"

	"github.com/berth-ci/berth/internal/journal"
)

// This file is for a manager that others may have taken for dead, because it was suspended or could not renew its Lease.
// It then acts as if it had been restarted: it lets go of the cell's jobs without a word, opens the cell again, and adopts those that are free.

const (
	// confirmTimeout is how long a job waits to learn whether its Lease was taken over. It goes on if the API server is still away.
	confirmTimeout = 5 * time.Second
	// letGoTimeout is how long a cell that was taken over stays open for its jobs to let go. It does not wait for the open job requests.
	letGoTimeout = 2 * time.Second
)

var errSuspended = errors.New("the manager has stood still for more than " + maxSuspension.String())

// isTakenOver reports whether another manager may have the cell's jobs. It waits for that long if only a Lease's next renewal can tell.
func (c *cell) isTakenOver(wait time.Duration) bool {
	ctx, cancel := context.WithTimeout(c.untilTakenOver, wait)
	defer cancel()
	switch {
	case c.runner.manager.suspensions.count() != c.suspensionsAtOpen:
		c.markTakenOver(errSuspended)
	case errors.Is(c.executor.ConfirmLease(ctx), journal.ErrTakenOver):
		c.markTakenOver(journal.ErrTakenOver)
	case c.journal != nil && errors.Is(c.journal.ConfirmLease(ctx), journal.ErrTakenOver):
		c.markTakenOver(journal.ErrTakenOver)
	}
	cause := context.Cause(c.untilTakenOver)
	return errors.Is(cause, errSuspended) || errors.Is(cause, journal.ErrTakenOver)
}

// followCell stops the job, with no failure, as soon as its cell is taken over.
func (j *managedJob) followCell() {
	cell := j.reservation.cell
	j.unfollowCell = context.AfterFunc(cell.untilTakenOver, func() { j.stop(context.Cause(cell.untilTakenOver)) })
}

// stopUnlessTakenOver stops the job for that cause. After a suspension, every timer is due, and none of them says anything about the job.
func (j *managedJob) stopUnlessTakenOver(cause error) {
	if !j.currentCell().isTakenOver(0) {
		j.stop(cause)
	}
}

// isTakenOver reports whether the job must be let go rather than enter that state.
// Before it reports a job or places it again, it waits to be sure.
func (j *managedJob) isTakenOver(next jobState) bool {
	if next == jobNeverRan || next == jobEnded {
		return j.reservation.cell.isTakenOver(confirmTimeout)
	}
	return j.reservation.cell.isTakenOver(0)
}

// letGo is the step from jobOwnershipLost. It leaves the job to whichever manager has its record or its entry.
// A job that has neither is known only here, and starts over in a cell that has been opened again.
func (j *managedJob) letGo() jobState {
	if j.placement != nil {
		j.placement.Leave()
	}
	isRecorded := j.placement != nil && j.placement.IsRecorded()
	if !isRecorded && !j.isInJournal() {
		entry := j.journalEntry()
		j.deleteFromJournal()
		j.runner.jobs.start(func() { j.runner.startOver(entry) })
	}
	return jobHandedOver
}

// startOver waits for a cell that was not taken over, and recovers the job there. After a reload, that is a cell of the runner's next revision.
// It fails the job if the manager stops first, or the runner leaves the config.
func (r *runner) startOver(entry journal.Entry) {
	for {
		isLastTry := r.shutdown.reached(phaseDraining) // a next revision opens before this one drains
		reservation, changed := r.keepUsableCellOpen()
		switch {
		case reservation != nil:
			reservation.cell.runner.recoverJob(entry, reservation, nil)
			return
		case isLastTry:
			r.failWithoutCell(entry)
			return
		}
		select {
		case <-changed:
		case <-r.shutdown.until(phaseDraining).Done():
		}
	}
}

// keepUsableCellOpen returns a reservation in a cell that was not taken over, or else nil and a channel that is closed when there may be one.
func (r *runner) keepUsableCellOpen() (*cellReservation, <-chan struct{}) {
	r.limiter.mu.Lock()
	defer r.limiter.mu.Unlock()
	shared := r.sharedCellsLocked()
	for _, c := range shared.open {
		if c.untilTakenOver.Err() == nil {
			return c.keepOpenLocked(), nil
		}
	}
	return nil, shared.changed.Next()
}

// failWithoutCell makes one brief try to fail a job, unless its log shows that an agent or another manager has it after all.
func (r *runner) failWithoutCell(entry journal.Entry) {
	ctx, cancel := context.WithTimeout(context.Background(), quitTimeout)
	defer cancel()
	record := entry.Record
	api := r.gitlab.Job(record.ID, record.Token)
	written := preamble{text: entry.Log}
	if reply, err := api.AppendLog(ctx, 0, nil, record.DebugTrace); err == nil {
		written.setStoredSize(reply.LogSize)
	}
	if written.hasOtherWriter {
		return
	}
	err := api.Finish(ctx, record.FinalUpdate(managerStopped()))
	r.log.Warn("Job failed, since the manager stopped before it had a cell for it", "job", record.ID, "error", err)
}
