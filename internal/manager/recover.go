package manager

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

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
	// findTimeout is how long a cell has to answer.
	findTimeout = 10 * time.Second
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
		failover:    failoverState{moves: entry.Try + 1},
		journaled:   journalState{in: from, isStored: from != nil},
		outcome:     job.Outcome{Failure: entry.Failure},
	}
	if from == nil {
		j.origin = originMemory
	}
	j.slot.forceAcquire()
	r.jobs.start(func() {
		if entry.Failure == nil {
			j.loadPayload(entry)
		}
		j.run()
	})
}

// loadPayload gives the job the payload of its entry, or a failure if that cannot be read.
func (j *managedJob) loadPayload(entry journal.Entry) {
	payload, err := gitlab.DecodePayload(entry.Payload)
	if err != nil {
		j.outcome.Failure = journal.CannotRun("it cannot read the job")
		return
	}
	j.record = job.NewRecord(payload, j.runner.gitlab.URL(), entry.Record.Accepted)
	j.launch = &launchState{answer: gitlab.Answer{Job: payload, RawJob: entry.Payload, RootCA: entry.RootCA}}
}

// recover is the step from jobOrphaned. It drops a job that needs nothing of this manager, and otherwise runs it or fails it.
func (j *managedJob) recover() jobState {
	ctx, cancel := j.contextUntil(phaseDraining)
	defer cancel()
	ctx, cancelDeadline := context.WithDeadline(ctx, j.record.TokenExpiry())
	defer cancelDeadline()

	err := j.awaitAbsence(ctx)
	if err == nil {
		err = j.awaitLogSize(ctx) // last, since a job that a cell had until a moment ago has been reported by now
	}
	switch {
	case errors.Is(err, errNotOurs), time.Now().After(j.record.TokenExpiry()):
		return jobRemoved
	case err != nil:
		j.putInJournal()
		return jobHandedOver
	case j.preamble.hasOtherWriter && j.origin == originMemory: // its entry was written after all, and another manager has that
		return jobRemoved
	case j.preamble.hasOtherWriter && j.outcome.Failure == nil:
		j.outcome.Failure = lostWithManager()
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

// errNotOurs means that a cell has the job, or that GitLab has ended it.
var errNotOurs = errors.New("the job needs nothing from its journal entry")

// awaitAbsence returns nil once every cell has shown that it does not have the job.
func (j *managedJob) awaitAbsence(ctx context.Context) error {
	since := time.Now()
	var askedGitLab time.Time
	for {
		found, err := j.runner.findJob(ctx, j.record.ID, since)
		if found {
			return errNotOurs
		}
		if err == nil {
			return nil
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

// findJob asks all of the runner's cells for a job. If none has it, an error names one that cannot tell.
func (r *runner) findJob(ctx context.Context, jobID int64, since time.Time) (bool, error) {
	cells, notOpen := r.useAllCells()
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	found := make([]bool, len(cells))
	var askers errgroup.Group
	for i, c := range cells {
		askers.Go(func() (err error) {
			defer c.users.done()
			found[i], err = c.executor.FindJob(ctx, jobID, since)
			if err != nil && !c.isImplicit() {
				return fmt.Errorf("cell %s: %w", c.name, err)
			}
			return err
		})
	}
	err := askers.Wait()
	if slices.Contains(found, true) {
		return true, nil
	}
	if notOpen != nil {
		return false, notOpen
	}
	return false, err
}

// useAllCells returns the cells that are open, each with one more user. Its error names a cell of the config that is not among them.
func (r *runner) useAllCells() (cells []*cell, notOpen error) {
	r.limiter.mu.Lock()
	defer r.limiter.mu.Unlock()
	for _, c := range r.cells {
		if c.untilTakenOver.Err() == nil {
			c.users.add()
			cells = append(cells, c)
		}
	}
	for _, name := range r.cellNames {
		if !slices.ContainsFunc(cells, func(c *cell) bool { return c.name == name }) {
			notOpen = fmt.Errorf("the cell %q has not started", name)
		}
	}
	return cells, notOpen
}
