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
)

const (
	// stopGrace covers the agent's own wait for the script, and its last append to the log.
	stopGrace = 15 * time.Second
	// clearingPatience is how long a removal is tried. After that, Adopt finds the job again.
	clearingPatience = 30 * time.Second
)

// placement is a job and its containers.
type placement struct {
	jobspec.Names
	executor *Executor
	daemon   *daemon
	record   job.Record
	// helper is that container's id.
	helper string
	// plan is nil once the agent has it. say adds to the job's log until then.
	plan *job.Plan
	say  func(string)
	// begun means that the daemon was asked to start the agent.
	begun bool
	// adopted means that another manager placed the job.
	adopted bool
}

// ownHelperName is the helper's name for as long as this manager has the job. A call by that name fails once another has adopted it.
func (p *placement) ownHelperName() string { return p.HelperName(p.executor.manager) }

func (p *placement) Record() job.Record { return p.record }

func (p *placement) Node() string { return p.daemon.DaemonHost() }

// NeverRan is true if this manager placed the job, and has not asked the daemon to start its agent.
func (p *placement) NeverRan() bool { return !p.adopted && !p.begun }

// Wait starts the job unless it runs already, and watches it until its helper ends.
func (p *placement) Wait(ctx context.Context, started func()) (job.Outcome, bool) {
	err := p.ensureRunning(ctx)
	p.plan = nil
	if err == nil {
		started()
		err = p.watch(ctx)
	}
	if err == nil {
		return p.conclude(ctx, nil)
	}

	failure := executor.StopCause(ctx)
	if failure == nil && ctx.Err() != nil {
		return p.leave()
	}
	if !p.NeverRan() {
		p.stop(context.WithoutCancel(ctx))
	}
	return p.conclude(ctx, cmp.Or(failure, job.AsFailure(err)))
}

// conclude returns the outcome of a job whose agent has ended or never started. The agent's own report comes first,
// then the failure that the job was stopped for, and without either, what its containers show.
func (p *placement) conclude(ctx context.Context, failure *job.Failure) (job.Outcome, bool) {
	detached := context.WithoutCancel(ctx)
	var outcome job.Outcome
	if !p.NeverRan() {
		outcome = p.outcome(detached)
	}
	if outcome.Reported {
		return outcome, true
	}
	helper := p.daemon.inspectPatiently(ctx, p.helper) // if it has gone, that is the cause
	if helper.ID != "" && jobspec.ManagerOf(helper.Name) != p.executor.manager {
		return p.leave() // it was adopted while this manager's heartbeat was down
	}
	if failure == nil {
		failure = p.diagnose(detached, helper, outcome)
	}
	return job.Outcome{Failure: failure}, true
}

// leave gives the job up to another manager, and returns Wait's results for that.
func (p *placement) leave() (job.Outcome, bool) {
	p.executor.untrack(p)
	return job.Outcome{}, false
}

// stop ends the agent, and waits until it writes no more. If that fails, it stops when GitLab tells it that the job has failed.
func (p *placement) stop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stopGrace+askTimeout)
	defer cancel()
	options := client.ContainerStopOptions{Timeout: new(int(stopGrace.Seconds()))}
	_, err := p.daemon.ContainerStop(ctx, p.ownHelperName(), options)
	if unlessGone(err) != nil {
		p.executor.log.Warn("Job's agent could not be stopped", "job", p.JobID, "error", err)
	}
}

// outcome is zero if the agent has left none.
func (p *placement) outcome(ctx context.Context) (outcome job.Outcome) {
	ctx, cancel := context.WithTimeout(ctx, clearingPatience)
	defer cancel()
	_ = backoff.Retry(ctx, unanswered, func() error {
		encoded, err := p.daemon.get(ctx, p.helper, job.DockerOutcomeFile, 2*job.MaxOutcome)
		outcome, _ = job.DecodeOutcome(encoded)
		return err
	})
	return outcome
}

func (p *placement) containers(ctx context.Context) ([]container.Summary, error) {
	return p.daemon.list(ctx, p.labels()...)
}

func (p *placement) labels() []string {
	return []string{
		fmt.Sprintf("%s=%s", jobspec.OwnerLabel, p.Owner),
		fmt.Sprintf("%s=%d", jobspec.JobLabel, p.JobID),
	}
}
