package manager

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

// This file goes on with a job from a journal. The job may have been placed just before its manager went, so it runs only on two proofs:
// every cell shows that it does not have the job, and the job's log has nothing from an agent, which writes there before it runs anything.

const (
	// findInterval is how often the cells are asked for a job, until all of them can tell.
	findInterval = 500 * time.Millisecond
	// movedJobTimeout is how long a job whose log has grown may take to show in another cell. It is the usual limit on a wait for a machine.
	movedJobTimeout = 15 * time.Minute
	// usualFindTime is how long the cells may take to tell before the job is said to wait for them.
	usualFindTime = 6 * time.Second
)

// recoverJob goes on, in the background, with a job from that journal. It is nil for a job that only this manager has known.
// The job counts against the limits at once, even past them.
func (r *runner) recoverJob(entry journal.Entry, reservation *cellReservation, from journal.Journal) {
	j := &managedJob{
		runner:      r,
		state:       jobOrphaned,
		origin:      originJournal,
		record:      entry.Record,
		slot:        r.newSlot(),
		reservation: reservation,
		preamble:    preamble{text: entry.Log},
		failover:    failoverState{moves: entry.Failovers}, // so that a pod whose create lands late has the name of the next
		journal:     from,
		outcome:     job.Outcome{Failure: entry.Failure},
	}
	if from == nil {
		j.origin = originMemory
	}
	j.slot.forceAcquire()
	r.jobs.start(func() {
		defer r.recovering.awaitTurn(entry.Record.ID)()
		if entry.Failure == nil {
			j.loadPayload(entry)
		}
		j.run()
	})
}

// recoveringJobs lets one copy of a job be recovered at a time. A manager that starts over can have two: one from its memory,
// and one from a write to its last journal that it had given up on. The second then finds that the job needs nothing.
type recoveringJobs struct{ lastDone sync.Map }

// awaitTurn waits until the job's earlier copies are done.
func (r *recoveringJobs) awaitTurn(jobID int64) (done func()) {
	own := make(chan struct{})
	if earlier, found := r.lastDone.Swap(jobID, own); found {
		<-earlier.(chan struct{})
	}
	return func() {
		close(own)
		r.lastDone.CompareAndDelete(jobID, own)
	}
}

// loadPayload gives the job the payload of its entry, or a failure if that cannot be read.
func (j *managedJob) loadPayload(entry journal.Entry) {
	payload, err := gitlab.DecodePayload(entry.Payload)
	if err != nil {
		j.outcome.Failure = unreadableInJournal()
		return
	}
	j.record = job.NewRecord(payload, j.runner.gitlab.URL(), entry.Record.Accepted)
	j.launch = &launchState{answer: gitlab.Answer{Job: payload, RawJob: entry.Payload, RootCA: entry.RootCA}}
}

// recover is the step from jobOrphaned. It drops a job that needs nothing of this manager, and otherwise runs it or fails it.
func (j *managedJob) recover() jobState {
	if j.origin == originMemory {
		j.putInJournal()
	}
	ctx, cancel := j.contextUntil(phaseHandingOver)
	defer cancel()
	ctx, cancelDeadline := context.WithTimeout(ctx, max(time.Until(j.record.Deadline), 0)+reportGracePeriod)
	defer cancelDeadline()

	err := j.awaitProof(ctx)
	switch {
	case errors.Is(err, errNotOurs):
		return jobRemoved
	case errors.Is(err, context.DeadlineExceeded):
		j.outcome.Failure = cmp.Or(j.outcome.Failure, j.record.TimedOutDuring(j.currentDelay()))
	case err != nil && (j.isInJournal() || j.reservation.cell.isTakenOver(0)):
		return jobHandedOver
	case err != nil:
		j.outcome.Failure = cmp.Or(j.outcome.Failure, managerStopped())
	case j.preamble.hasOtherWriter && j.origin == originMemory: // its entry was written after all, and another manager has that
		return jobRemoved
	case j.preamble.hasOtherWriter:
		j.outcome.Failure = cmp.Or(j.outcome.Failure, lostWithManager())
	}

	j.Waiting(job.Delay{})
	j.startSupervising()
	if j.outcome.Failure != nil {
		return jobEnded
	}
	if !j.preamble.isEmpty() {
		j.addPreambleLine("The job has a new manager, and nothing of it has run yet")
	}
	return jobAccepted
}

// awaitProof returns nil once no cell has the job, and GitLab has said how long its log is.
func (j *managedJob) awaitProof(ctx context.Context) error {
	finder := jobFinder{runner: j.runner, jobID: j.record.ID, since: time.Now(), cells: map[string]*cell{}}
	defer finder.close()
	for {
		err := j.awaitAbsence(ctx, &finder)
		if err == nil {
			err = j.awaitLogSize(ctx) // last, since a job that a cell had until a moment ago has been reported by now
		}
		// The entry may be one that a job could not delete when it left its cell, and the job may be waiting in another.
		mayHaveMoved := j.preamble.hasOtherWriter && j.outcome.Failure == nil && len(finder.cells) > 1
		if err != nil || !mayHaveMoved || time.Since(finder.since) > movedJobTimeout {
			return err
		}
		if !backoff.Sleep(ctx, maxHeartbeatInterval) {
			return ctx.Err()
		}
	}
}

// errNotOurs means that a cell has the job, or that GitLab has ended it.
var errNotOurs = errors.New("the job needs nothing from its journal entry")

// awaitAbsence returns nil once every cell has shown that it does not have the job.
func (j *managedJob) awaitAbsence(ctx context.Context, finder *jobFinder) error {
	since := time.Now()
	var askedGitLab time.Time
	for {
		found, err := finder.find(ctx)
		switch {
		case found:
			return errNotOurs
		case err == nil, errors.Is(err, errDraining):
			return err
		}
		if time.Since(since) > usualFindTime {
			if time.Since(askedGitLab) > maxHeartbeatInterval { // which also keeps GitLab from dropping the job
				askedGitLab = time.Now()
				if gitlab.Ended(j.readLogSize(ctx)) {
					return errNotOurs
				}
			}
			j.Waiting(job.Delay{For: "proof that it has not started already, since its manager has gone", Detail: err.Error()})
		}
		if !backoff.Sleep(ctx, findInterval) {
			return ctx.Err()
		}
	}
}

// awaitLogSize returns nil once GitLab has said how long the log is. A job that is only to be failed can do without.
func (j *managedJob) awaitLogSize(ctx context.Context) error {
	for {
		err := j.readLogSize(ctx)
		switch {
		case gitlab.Ended(err):
			return errNotOurs
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil, j.outcome.Failure != nil:
			return nil
		}
		j.Waiting(job.Delay{For: "GitLab to show its log", Detail: err.Error()})
		backoff.Sleep(ctx, minHeartbeatInterval)
	}
}
