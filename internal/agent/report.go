package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/agent/uplink"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// shutdownFlushTimeout is how long an agent that is being stopped tries to send the rest of its log.
const shutdownFlushTimeout = 10 * time.Second

// report sends the result of a job that ended with err, unless only the manager can explain that error.
func (e *engine) report(ctx context.Context, err error) job.Outcome {
	var failure *job.Failure
	if err != nil {
		failure = job.AsFailure(err)
	}
	switch {
	case errors.Is(err, uplink.ErrEnded):
		return outcomeOnceEnded(err)
	case !isReportedByAgent(err):
		e.flushLog(ctx)
		return job.Outcome{Interrupted: true, Failure: failure}
	case failure == nil:
		e.log.Successf("Job succeeded")
	default:
		e.log.Errorf("%s", failure.LogLine())
	}

	final := e.plan.Record.FinalUpdate(failure)
	err = e.uplink.Finish(ctx, final)
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		// Told to stop with only the report left: the grace period may be enough for it.
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownFlushTimeout)
		defer cancel()
		err = e.uplink.Finish(grace, final)
	}
	if errors.Is(err, uplink.ErrEnded) {
		return outcomeOnceEnded(err)
	}
	if err != nil {
		return job.Outcome{Failure: job.Failf(gitlab.SystemFailure, "the job's result could not be sent: %v", err)}
	}
	if err := errors.Join(e.log.Err(), e.uplink.LogErr()); err != nil {
		failure = job.Failf(gitlab.SystemFailure, "the job ended as %s, but part of its log could not be kept: %v", final.State, err)
	}
	return job.Outcome{Reported: true, Failure: failure}
}

// isReportedByAgent reports whether the agent sends GitLab the result of a job that has ended with err.
func isReportedByAgent(err error) bool {
	leftToManager := []error{uplink.ErrEnded, job.ErrInterrupted, script.ErrBuildContainerGone, errNotStarted}
	return !slices.ContainsFunc(leftToManager, func(target error) bool { return errors.Is(err, target) })
}

// flushLog sends the rest of the log, so that the manager can go on from its end.
func (e *engine) flushLog(ctx context.Context) {
	if e.uplink.Flush(ctx) != nil {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownFlushTimeout)
		defer cancel()
		_ = e.uplink.Flush(grace) // the manager's report will show that the log breaks off
	}
}

// outcomeOfFirstCall returns the outcome of a job that never started, because GitLab did not confirm it.
func outcomeOfFirstCall(err error) job.Outcome {
	if errors.Is(err, uplink.ErrEnded) {
		return outcomeOnceEnded(err)
	}
	err = fmt.Errorf("%w: %w. Jobs report to GitLab themselves, so check their DNS, network policy and proxy", job.ErrNoRoute, err)
	return job.Outcome{Failure: job.AsFailure(err).WithCause(job.CauseNoRoute)}
}

// outcomeOnceEnded returns the outcome of a job that GitLab has ended.
// It leaves the report to the manager: if the job is really over, that report is simply refused.
func outcomeOnceEnded(err error) job.Outcome {
	if errors.Is(err, uplink.ErrAborted) {
		return job.Outcome{Failure: job.Canceled()}
	}
	return job.Outcome{Failure: job.Failf(gitlab.SystemFailure, "the job's agent was refused: %v", err)}
}
