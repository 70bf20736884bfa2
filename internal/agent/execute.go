package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/agent/uplink"
	"github.com/berth-ci/berth/internal/agent/usage"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// shutdownFlushTimeout is how long an agent that is being stopped tries to send the rest of its log.
const shutdownFlushTimeout = 10 * time.Second

// engine is one run of a plan.
type engine struct {
	plan    *job.Plan
	backend backend
	clients clients
	uplink  *uplink.Uplink
	log     *joblog.Log
	local   *script.Local

	stdout, stderr *joblog.Stream
	// status is CI_JOB_STATUS.
	status string
	// baseEnv is what a script has before the job's variables: the agent's environment, after the login profile if there is one.
	baseEnv []string
	// hookChanges is what the pre_get_sources hooks did to their environment.
	hookChanges envChanges
	// restored holds what each cache object put in the folder.
	restored map[string]archive.Fingerprint
	// partlyRestored are the caches whose failed restore left files in the folder.
	partlyRestored []job.Cache
	// projectDir and tempDir are set once the folders are made.
	projectDir, tempDir resolvedDir
	// uploading is true once only uploads are left.
	uploading atomic.Bool
	hasDirs   bool
	summary   usage.Summary
}

// execute runs the job and reports it. Only what the agent cannot explain is left to the manager.
func execute(interrupt context.Context, plan *job.Plan, backend backend) job.Outcome {
	defer backend.close()
	clients, err := newClients(plan.GitLab)
	if err != nil {
		return job.Outcome{Failure: job.AsFailure(err)}
	}
	return executeWith(interrupt, plan, backend, clients)
}

// executeWith is execute with the given clients. The caller closes the place.
func executeWith(interrupt context.Context, plan *job.Plan, backend backend, clients clients) job.Outcome {
	e, err := newEngine(plan, backend, clients)
	if err != nil {
		return job.Outcome{Failure: job.AsFailure(err)}
	}
	defer e.uplink.Close()

	untilTokenExpiry, cancel := context.WithDeadline(interrupt, plan.Record.TokenExpiry())
	defer cancel()
	// Nothing runs until GitLab has answered: a script behind a blocked route could be neither seen nor cancelled.
	if err := e.uplink.AwaitFirstReply(untilTokenExpiry, plan.ContactTimeout); err != nil {
		e.local.Close()
		return outcomeWithoutContact(err, interrupt.Err() != nil)
	}

	sending, stopSending := context.WithCancel(context.WithoutCancel(interrupt))
	var sender sync.WaitGroup
	sender.Go(func() { e.uplink.Run(sending) })
	err = e.runToEnd(interrupt)
	stopSending()
	sender.Wait()
	outcome := e.report(untilTokenExpiry, err)
	outcome.Stages = e.summary.Stages
	return outcome
}

func newEngine(plan *job.Plan, backend backend, clients clients) (*engine, error) {
	e := &engine{
		plan:     plan,
		backend:  backend,
		clients:  clients,
		status:   "running",
		baseEnv:  os.Environ(),
		restored: map[string]archive.Fingerprint{},
	}
	var err error
	e.uplink, err = uplink.Open(clients.gitlabJob(plan.Record.ID, plan.Record.Token), uplink.Options{
		ScratchDir: backend.scratchDir(),
		Preamble:   plan.Preamble,
		Debug:      plan.Record.DebugTrace,
		Timestamps: plan.Record.Timestamps,
	})
	if err != nil {
		return nil, err
	}
	e.log = joblog.New(e.uplink, plan.LogOptions(int64(len(plan.Preamble))))
	e.stdout = e.log.Stream(joblog.Commands, joblog.Stdout)
	e.stderr = e.log.Stream(joblog.Commands, joblog.Stderr)
	e.local = script.NewLocal(backend.scriptDir(plan), e.stdout, e.stderr, backend.processGuard())
	return e, nil
}

func outcomeWithoutContact(err error, interrupted bool) job.Outcome {
	switch {
	case interrupted:
		return job.Outcome{Interrupted: true, Failure: job.AsFailure(job.ErrInterrupted)}
	case errors.Is(err, uplink.ErrEnded):
		return outcomeOnceEnded(err)
	}
	err = fmt.Errorf("%w: %w. Jobs report to GitLab themselves, so check their DNS, network policy and proxy", job.ErrNoRoute, err)
	return job.Outcome{Failure: job.AsFailure(err).Because(job.CauseNoRoute)}
}

// outcomeOnceEnded leaves the report to the manager. If the job is really over, that report is simply refused.
func outcomeOnceEnded(err error) job.Outcome {
	if errors.Is(err, uplink.ErrAborted) {
		return job.Outcome{Failure: job.Canceled()}
	}
	return job.Outcome{Failure: job.Failf(gitlab.SystemFailure, "the job's agent was refused: %v", err)}
}

// runToEnd runs the stages until they finish or something ends the job, and then clears up.
func (e *engine) runToEnd(interrupt context.Context) error {
	ctx, end := context.WithCancelCause(context.WithoutCancel(interrupt))
	defer end(nil)

	stopOnInterrupt := context.AfterFunc(interrupt, func() {
		e.uplink.SendNow() // the grace period may be shorter than the script takes to stop
		end(job.ErrInterrupted)
	})
	defer stopOnInterrupt()

	stopOnEnded := context.AfterFunc(e.uplink.Ended, func() { end(context.Cause(e.uplink.Ended)) })
	defer stopOnEnded()

	timeOut := func() { end(e.plan.Record.TimedOut()) }
	tokenExpiry := time.AfterFunc(time.Until(e.plan.Record.TokenExpiry()), timeOut)
	defer tokenExpiry.Stop()
	deadline := time.AfterFunc(time.Until(e.plan.Record.Deadline), func() {
		if !e.uploading.Load() || !e.uplink.GitLabDown() { // GitLab's absence is not the job's fault
			timeOut()
		}
	})
	defer deadline.Stop()

	err := e.runStages(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
		e.local.StopBackground()
	}
	e.local.Close()
	e.backend.discardOutput()
	if e.hasDirs {
		if err := e.backend.removeTempDir(e.plan); err != nil {
			e.log.Warnf("The job's file variables could not be removed: %v", err)
		}
	}
	e.logSummary(err == nil)
	e.log.Finish()
	return err
}

func (e *engine) report(ctx context.Context, err error) job.Outcome {
	var failure *job.Failure
	if err != nil {
		failure = job.AsFailure(err)
	}
	switch {
	case errors.Is(err, uplink.ErrEnded):
		return outcomeOnceEnded(err)
	case errors.Is(err, job.ErrInterrupted), errors.Is(err, script.ErrBuildContainerGone), errors.Is(err, errNotStarted):
		e.flushLog(ctx)
		return job.Outcome{Interrupted: true, Failure: failure}
	case failure == nil:
		e.log.Successf("Job succeeded")
	default:
		e.log.Errorf("%s", failure.Verdict())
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

// flushLog sends the rest of the log, so that the manager can go on from its end.
func (e *engine) flushLog(ctx context.Context) {
	if e.uplink.Flush(ctx) != nil {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownFlushTimeout)
		defer cancel()
		_ = e.uplink.Flush(grace) // the manager's report will show that the log breaks off
	}
}
