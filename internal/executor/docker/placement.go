package docker

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/jobstop"
)

const (
	// stopGrace is how long an agent has to exit before it is killed. It covers the agent's wait for the script and its last log append.
	stopGrace = 15 * time.Second
	// cleanupTimeout is how long a removal is tried. After that, Adopt finds the job again.
	cleanupTimeout = 30 * time.Second
)

// placement implements executor.Placement for a job and its containers. One goroutine uses it at a time.
type placement struct {
	jobspec.Names
	executor *Executor
	daemon   *daemon
	record   job.Record
	// helperID is the id of the helper container, or empty until its creation is confirmed.
	helperID string
	// plan is what is still to be launched. It is nil once the job runs, and for an adopted job that runs already.
	plan *job.Plan
	// logLine adds to the job's log, until the build container is started. The pulls may call it at the same time.
	logLine func(string)
	// startRequested means that the daemon was asked to start the build container. Only then may the agent run job code, or write to the log.
	startRequested bool
	// adopted means that another manager placed the job.
	adopted bool
	// asksToBeKept means that the agent has reported a failure, and left the build container running. isKept means that Remove has left it too.
	asksToBeKept, isKept bool
	// untracked means that the job has been left or removed.
	untracked bool
}

// ownHelperName is the helper's name for as long as this manager has the job. A call by that name fails once another has adopted it.
func (p *placement) ownHelperName() string { return p.HelperName(p.executor.managerID) }

func (p *placement) Record() job.Record { return p.record }

func (*placement) IsRecorded() bool { return true }

func (p *placement) Node() string { return p.daemon.DaemonHost() }

// NeverRan is true if this manager placed the job, and has not asked the daemon to start its build container.
func (p *placement) NeverRan() bool { return !p.adopted && !p.startRequested }

// Wait starts the job unless it runs already, and watches it until its helper ends.
func (p *placement) Wait(ctx context.Context, observer executor.Observer) (job.Outcome, bool) {
	err := p.ensureRunning(ctx, observer)
	p.plan = nil
	if err == nil {
		observer.Started()
		err = p.watch(ctx)
	}
	if err == nil {
		return p.finalOutcome(ctx, p.readOutcome(context.WithoutCancel(ctx)), nil)
	}

	failure := jobstop.Cause(ctx)
	if failure == nil && ctx.Err() != nil {
		return p.leave()
	}
	failure = cmp.Or(failure, job.AsFailure(err))
	return p.finalOutcome(ctx, jobstop.Stop(ctx, failure, p.stopAndWait), failure)
}

// finalOutcome returns Wait's results for a job whose agent has ended or never started. A reported outcome comes first,
// then the failure that the job was stopped for, and without either, what its containers show.
func (p *placement) finalOutcome(ctx context.Context, outcome job.Outcome, failure *job.Failure) (job.Outcome, bool) {
	if outcome.Reported {
		p.asksToBeKept = outcome.Kept
		return outcome, true
	}
	helper := p.daemon.inspectWithRetry(ctx, p.helperID) // if it has gone, that is the cause
	if helper.ID != "" && jobspec.ManagerOf(helper.Name) != p.executor.managerID {
		return p.leave() // it was adopted while this manager's heartbeat was down
	}
	if failure == nil {
		failure = p.diagnose(context.WithoutCancel(ctx), helper, outcome)
	}
	return job.Outcome{Failure: failure}, true
}

func (p *placement) Leave() { p.executor.untrack(p) }

// leave gives the job up to another manager, and returns Wait's results for that.
func (p *placement) leave() (job.Outcome, bool) {
	p.Leave()
	return job.Outcome{}, false
}

// stopAndWait stops the agent if it may be writing the log, and returns the outcome that it left, or the zero value.
func (p *placement) stopAndWait(ctx context.Context) job.Outcome {
	if p.NeverRan() {
		return job.Outcome{}
	}
	p.stop(ctx)
	return p.readOutcome(ctx)
}

// stop ends the agent, and waits until it writes no more. If that fails, the agent exits when GitLab tells it that the job has failed.
func (p *placement) stop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stopGrace+readTimeout)
	defer cancel()
	options := client.ContainerStopOptions{Timeout: new(int(stopGrace.Seconds()))}
	_, err := p.daemon.ContainerStop(ctx, p.ownHelperName(), options)
	if ignoreNotFound(err) != nil {
		p.executor.log.Warn("Job's agent could not be stopped", "job", p.JobID, "error", err)
	}
}

// readOutcome returns the outcome that the agent left in its helper, or the zero value.
func (p *placement) readOutcome(ctx context.Context) (outcome job.Outcome) {
	ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	_ = backoff.Retry(ctx, isConnectionError, func() error {
		encoded, err := p.daemon.readFile(ctx, p.helperID, job.DockerOutcomeFile, 2*job.MaxOutcome)
		outcome, _ = job.DecodeOutcome(encoded)
		return err
	})
	return outcome
}

func (p *placement) containers(ctx context.Context) ([]container.Summary, error) {
	return p.daemon.list(ctx, p.labels()...)
}

// labels returns the filter that finds the job's objects.
func (p *placement) labels() []string {
	return []string{
		fmt.Sprintf("%s=%s", jobspec.OwnerLabel, p.Owner),
		fmt.Sprintf("%s=%d", jobspec.JobLabel, p.JobID),
	}
}
