package manager

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

// putTimeout is how long a job waits for its entry to be written. It then goes on, and the journal keeps trying.
const putTimeout = time.Second

// isInJournal reports whether the job's entry is known to be stored. It asks the journal, which may store an entry after Put has failed.
func (j *managedJob) isInJournal() bool {
	return j.journal != nil && j.journal.IsStored(j.record.ID)
}

// journalEntry returns what another manager needs to go on with the job from here.
func (j *managedJob) journalEntry() journal.Entry {
	entry := journal.NewEntry(j.record)
	entry.Failovers = j.failover.moves
	entry.Log = j.preamble.text
	switch {
	case j.outcome.Failure != nil && (j.state == jobEnded || j.state == jobOrphaned):
		masked := *j.outcome.Failure
		masked.Message = j.record.Mask(masked.Message)
		return entry.WithFailure(&masked)
	case j.launch == nil, j.state == jobPlaced && j.placement.IsRecorded() && !j.placement.NeverRan():
		return entry.WithFailure(lostWithManager())
	case j.launch.answer.Unreadable != nil:
		return entry.WithFailure(unreadableInJournal())
	case j.launch.answer.RawJob == nil:
		return entry.WithoutLargePayload()
	}
	entry.Payload = j.launch.answer.RawJob
	entry.RootCA = j.launch.answer.RootCA
	return entry
}

// lostWithManager returns the failure of a job that may have run, and of which no cell has anything.
func lostWithManager() *job.Failure {
	return job.Failf(gitlab.SystemFailure, "the job's pod, containers or machine went, and so did its manager. %s", job.RetryAdvice).WithCause(job.CauseDeleted)
}

// SaveToJournal implements executor.Observer.
func (j *managedJob) SaveToJournal() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.journal == nil {
		j.putInJournalLocked()
	}
}

// putInJournal writes the job's entry as it is now, and reports whether that has succeeded.
func (j *managedJob) putInJournal() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.putInJournalLocked()
}

// putInJournalLocked writes to the journal of the job's cell, and then deletes any entry in that of an earlier cell.
func (j *managedJob) putInJournalLocked() bool {
	c := j.reservation.cell
	if c.journal == nil || c.isTakenOver(0) {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), putTimeout)
	defer cancel()
	err := c.journal.Put(ctx, j.journalEntry())
	c.journalTrouble.set(err)
	if j.journal != c.journal {
		j.deleteFromJournal()
	}
	j.journal = c.journal
	return err == nil
}

func (j *managedJob) deleteFromJournal() {
	if j.journal != nil {
		j.journal.Delete(j.record.ID)
	}
	j.journal = nil
}

// releaseInJournal leaves the job's entry, if it has one, to the next manager.
func (j *managedJob) releaseInJournal() {
	if j.journal != nil {
		j.journal.Release(j.record.ID)
	}
	j.journal = nil
}

// confirmOwnership returns nil once it is sure that no other manager has the job's entry.
// While this manager cannot renew its Lease, one that can reach the cluster may be running the job already.
func (j *managedJob) confirmOwnership(ctx context.Context) error {
	j.mu.Lock()
	storedIn, isStored := j.journal, j.isInJournal()
	j.mu.Unlock()
	if j.reservation.cell.isTakenOver(0) {
		return journal.ErrTakenOver
	}
	if !isStored {
		return nil
	}
	return storedIn.ConfirmLease(ctx)
}

// mayLeaveCell is confirmOwnership with a short wait, since the cell's cluster may be what has failed.
func (j *managedJob) mayLeaveCell() bool {
	ctx, cancel := context.WithTimeout(j.ctx, confirmTimeout)
	defer cancel()
	return j.confirmOwnership(ctx) == nil
}

// fallbackJournal is the journal of a runner's cells that have none of their own.
type fallbackJournal struct {
	mu     sync.Mutex
	opened journal.Journal
}

// fallbackJournal returns the runner's journal, or nil if it can have none. It opens one the first time, and after a takeover.
func (r *runner) fallbackJournal(ctx context.Context) journal.Journal {
	s := &r.journal
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opened != nil {
		confirming, cancel := context.WithTimeout(ctx, confirmTimeout)
		defer cancel()
		if !errors.Is(s.opened.ConfirmLease(confirming), journal.ErrTakenOver) {
			return s.opened
		}
		s.opened.Close()
		s.opened = nil
	}
	open := r.manager.options.OpenJournal
	if open == nil {
		return nil
	}
	opened, err := open(ctx, r.key.owner, r.log)
	if err != nil {
		r.log.Warn("There is no journal, so a job that has not started is lost if this manager is killed", "error", err)
		return nil
	}
	s.opened = opened
	return opened
}

func (s *fallbackJournal) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opened != nil {
		s.opened.Close()
	}
}

// unreadableInJournal returns the failure of a job whose payload the next manager cannot decode.
func unreadableInJournal() *job.Failure {
	return journal.CannotRun("it cannot read the job")
}
