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
	j.recordEnd(j.detail().WithOutcome(j.outcome, j.status.Timeline.LastEntered(status.StateEnded), j.record.Mask))
	j.stopSupervising()

	failure := j.outcome.Failure
	if failure == nil || j.outcome.Reported {
		return jobReported
	}
	err := j.sendFailure(failure)
	if err != nil && j.reservation.cell.isTakenOver(0) {
		return jobOwnershipLost
	}
	if err != nil {
		j.log.Error("Job's failure could not be reported", "error", err)
	}
	if err != nil && j.runner.shutdown.reached(phaseClosed) {
		return jobHandedOver
	}
	return jobReported
}

// recordEnd gives the job that has ended to all that keep or show it. None of them may wait, since GitLab may not have the result yet.
// The log is last, so that whoever reads its line finds the job in the others.
func (j *managedJob) recordEnd(ended status.JobDetail) {
	r := j.runner
	r.metrics.jobEnded(ended, &j.reservation.cell.Runner.Monitoring)
	r.manager.jobStatus.endJob(j, ended)
	r.manager.options.Traces.Export(ended)
	logEnd(j.log, ended)
}

// logEnd writes the line that ends a job. It leaves out what is not known.
func logEnd(log *slog.Logger, ended status.JobDetail) {
	var attrs []slog.Attr
	addDuration := func(key string, span time.Duration) {
		attrs = append(attrs, slog.Duration(key, span.Round(time.Millisecond)))
	}
	addSize := func(prefix string, size status.Size) {
		if size.MilliCPU > 0 {
			attrs = append(attrs, slog.Int64(prefix+"_millicpu", size.MilliCPU))
		}
		if size.MemoryBytes > 0 {
			attrs = append(attrs, slog.Int64(prefix+"_memory_bytes", size.MemoryBytes))
		}
	}
	if wait, isKnown := ended.StartWait(); isKnown {
		addDuration("queued", ended.Timeline.Queued())
		addDuration("wait", wait)
	}
	addDuration("duration", ended.Duration())
	if ended.Node != "" {
		attrs = append(attrs, slog.String("node", ended.Node))
	}
	addSize("size", ended.Size)
	addSize("request", ended.Requests)
	addSize("peak", ended.Peaks)

	failure := ended.Failure
	if failure == nil {
		log.LogAttrs(context.Background(), slog.LevelInfo, "Job succeeded", attrs...)
		return
	}
	level := slog.LevelWarn
	if failure.Reason == gitlab.ScriptFailure || failure.Reason == gitlab.UnknownFailure {
		level = slog.LevelInfo
	}
	attrs = append(attrs, slog.Any("reason", failure.Reason), slog.Any("cause", failure.Cause), slog.String("detail", failure.Message))
	log.LogAttrs(context.Background(), level, "Job failed", attrs...)
}

// sendFailure ends the job's log with the failure, and sends the final state. It retries through an outage.
func (j *managedJob) sendFailure(failure *job.Failure) error {
	if j.launch != nil && j.launch.plan == nil {
		j.addExecutorSection(&job.Plan{Record: j.record})
	}
	if j.journal != nil {
		j.putInJournal() // the entry becomes a failure, so that no other manager runs the job
	}
	// The job's context may have ended a moment before the cell's, which the calls below go by.
	if err := j.runner.shutdown.until(phaseClosed).Err(); err != nil {
		return err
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
