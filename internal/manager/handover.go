package manager

import (
	"context"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// This file is for a job that is not placed when its manager stops. It is left in the journal, or else failed, so that it does not hang in GitLab.

// placeGracePeriod is how long such a job may still take to be placed, if the next manager can have it from the journal.
const placeGracePeriod = 2 * time.Second

func managerStopped() *job.Failure {
	return job.Failf(gitlab.SystemFailure, "the runner's manager was stopped while the job was waiting to be placed").WithCause(job.CauseManagerStopped)
}

// interruptAtHandover stops the job in time for its manager's exit, unless unregister is called first.
// That has no effect on a job that is placed by then, since stopAtHandover comes first.
func (j *managedJob) interruptAtHandover() (unregister func() bool) {
	shutdown := j.runner.shutdown
	return context.AfterFunc(shutdown.until(phaseHandingOver), func() {
		if backoff.Sleep(j.ctx, placeGracePeriod) && !j.canHandOver() {
			ctx, cancel := j.contextUntil(phaseQuitting)
			defer cancel()
			backoff.Sleep(ctx, handoverTimeout-handoverReportTime-placeGracePeriod)
		}
		j.stop(managerStopped())
	})
}

// canHandOver reports whether the next manager would find the job in the journal, and could run it.
func (j *managedJob) canHandOver() bool {
	c := j.currentCell()
	// Managers of a cluster need not share a machine, so there a journal in files is only for a restart after a kill.
	isShared := c.hasOwnJournal || !c.Runner.InCluster()
	return c.journal != nil && isShared && c.journal.CanHandOver()
}

// endOrHandOver returns the next state of a job that has not been seen to run, and for which this manager has no other try.
func (j *managedJob) endOrHandOver() jobState {
	failure := j.outcome.Failure
	mayRunLater := j.launch != nil && failure != nil && (failure.IsInfrastructure() || failure.KnownCause() == job.CauseManagerStopped)
	isOutOfTime := time.Now().After(j.record.Deadline)
	if !j.runner.shutdown.reached(phaseHandingOver) || !mayRunLater || isOutOfTime || !j.canHandOver() {
		return jobEnded
	}
	if !j.putInJournal() || j.removeUnstarted() != nil {
		return jobEnded
	}
	j.log.Info("Job left in the journal for the next manager")
	return jobHandedOver
}
