package manager

import (
	"bytes"
	"context"
	"log/slog"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
	"github.com/berth-ci/berth/internal/status"
)

// expiredTokenTimeout is the time for one call on behalf of a job whose token has expired.
const expiredTokenTimeout = 5 * time.Second

// usualReportTime is how long a failure may take to be reported before it goes to the journal.
const usualReportTime = 500 * time.Millisecond

// report is the step from jobEnded. It records the outcome, and sends GitLab a failure that the job's agent has not.
// If the manager exits first, the job stays in its executor or the journal, so that the next manager reports it.
func (j *managedJob) report() jobState {
	j.failover.releaseNext()
	j.reservation.releaseInExecutor()
	j.stopSupervising()

	took := time.Since(j.record.Accepted)
	j.runner.metrics.jobEnded(j.status.Cell, j.outcome, took)
	log := j.log.With("duration", took.Round(time.Millisecond))
	if j.status.Node != "" {
		log = log.With("node", j.status.Node)
	}
	failure := j.outcome.Failure
	if failure == nil {
		log.Info("Job succeeded")
		return jobReported
	}
	j.recordFailure(failure, log)
	if j.outcome.Reported {
		return jobReported
	}
	err := j.sendFailure(failure)
	if err != nil && j.reservation.cell.isTakenOver(0) {
		return jobOwnershipLost
	}
	if err != nil {
		log.Error("Job's failure could not be reported", "error", err)
	}
	if err != nil && j.runner.shutdown.reached(phaseClosed) {
		return jobHandedOver
	}
	return jobReported
}

// recordFailure puts the failure in the manager's log and status.
func (j *managedJob) recordFailure(failure *job.Failure, log *slog.Logger) {
	r := j.runner
	level := slog.LevelWarn
	if failure.Reason == gitlab.ScriptFailure || failure.Reason == gitlab.UnknownFailure {
		level = slog.LevelInfo
	}
	log.Log(context.Background(), level, "Job failed", "reason", failure.Reason, "cause", failure.KnownCause(), "detail", j.record.Mask(failure.Message))
	if failure.KnownCause() != job.CauseCanceled {
		r.manager.jobStatus.addFailure(r.Label, status.Failure{
			Job:    j.status,
			Cause:  string(failure.KnownCause()),
			System: failure.IsInfrastructure(),
			Ended:  time.Now(),
		})
	}
}

// sendFailure ends the job's log with the failure, and sends the final state. It retries through an outage.
func (j *managedJob) sendFailure(failure *job.Failure) error {
	if j.launch != nil && j.launch.plan == nil {
		j.addExecutorSection(&job.Plan{Record: j.record})
	}
	if j.journaled.in != nil {
		j.putInJournal() // the entry becomes a failure, so that no other manager runs the job
	}
	// If GitLab is away, the failure is saved too, since the job's record may be deleted meanwhile.
	stop := afterFuncAndWait(usualReportTime, j.SaveToJournal)
	defer stop()

	j.completePreamble()
	var lastLine bytes.Buffer
	jobLog := joblog.New(&lastLine, j.record.LogOptions())
	if j.launch == nil { // its script may have run
		jobLog.AvoidCoverageMatches()
	}
	jobLog.Errorf("%s", failure.LogLine())
	j.appendToLog(lastLine.Bytes())

	ctx, cancel := j.contextUntilTokenExpires()
	defer cancel()
	return j.gitlab.Finish(ctx, j.record.FinalUpdate(failure))
}

// contextUntilTokenExpires returns the context for reporting the job's end.
// It allows one try even after the token has expired, since that is what makes GitLab drop an expired job.
func (j *managedJob) contextUntilTokenExpires() (context.Context, context.CancelFunc) {
	timeout := max(time.Until(j.record.TokenExpiry()), expiredTokenTimeout)
	return context.WithTimeout(j.reservation.cell.untilTakenOver, timeout)
}

// remove is the step from jobReported. It deletes the job from its executor, and with it the job's record.
func (j *managedJob) remove() jobState {
	j.deleteFromJournal()
	if j.placement == nil {
		return jobRemoved
	}
	c := j.reservation.cell
	if err := j.placement.Remove(c.untilTakenOver); err != nil && !c.isTakenOver(0) {
		j.log.Error("Job could not be cleaned up", "error", err)
	}
	return jobRemoved
}
