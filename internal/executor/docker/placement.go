package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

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
	// resume finishes what another manager had begun. It may be nil.
	resume func(context.Context) error
}

func (p *placement) Record() job.Record { return p.record }

func (p *placement) Node() string { return p.daemon.DaemonHost() }

func (p *placement) Wait(ctx context.Context, started func()) (job.Outcome, bool) {
	var err error
	if p.resume != nil {
		err = p.retry(ctx, func() error { return p.resume(ctx) })
	}
	if err == nil && p.plan != nil {
		err = p.launch(ctx)
	}
	if err != nil && p.begun && unanswered(err) && p.finishStarting(ctx) {
		err = nil
	}
	if p.plan = nil; err == nil {
		started()
		err = p.watch(ctx)
	}
	cause := executor.StopCause(ctx)
	if err != nil && cause == nil && ctx.Err() != nil {
		p.executor.untrack(p)
		return job.Outcome{}, false
	}

	waiting, ctx := ctx, context.WithoutCancel(ctx)
	if err != nil {
		if !p.NeverRan() {
			p.stop(ctx)
		}
		cause = cmp.Or(cause, job.AsFailure(err))
	}
	var outcome job.Outcome
	if !p.NeverRan() {
		outcome = p.outcome(ctx)
	}
	if outcome.Reported {
		return outcome, true
	}
	helper := p.daemon.inspectPatiently(waiting, p.helper) // if it has gone, that is the cause
	if helper.ID != "" && jobspec.ManagerOf(helper.Name) != p.executor.manager {
		p.executor.untrack(p) // it was adopted while our beacon was out
		return job.Outcome{}, false
	}
	if err == nil {
		cause = p.diagnose(ctx, helper, outcome)
	}
	return job.Outcome{Failure: cause}, true
}

// finishStarting sees a start through whose answer was lost with the connection.
func (p *placement) finishStarting(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, actTimeout)
	defer cancel()
	return backoff.Retry(ctx, unanswered, func() error {
		all, err := p.containers(ctx)
		for _, each := range all {
			if each.State == container.StateCreated && err == nil {
				err = p.daemon.start(ctx, each.ID)
			}
		}
		return err
	}) == nil
}

// stop ends the agent, and waits until it writes no more. If that fails, it stops when GitLab tells it that the job has failed.
func (p *placement) stop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stopGrace+askTimeout)
	defer cancel()
	_, err := p.daemon.ContainerStop(ctx, p.HelperName(p.executor.manager), client.ContainerStopOptions{Timeout: new(int(stopGrace.Seconds()))})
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

func (p *placement) Remove(ctx context.Context) error {
	defer p.executor.untrack(p)
	ctx, cancel := context.WithTimeout(ctx, clearingPatience)
	defer cancel()
	return backoff.Retry(ctx, func(error) bool { return true }, func() error { return p.destroy(ctx) })
}

// destroy makes one try at removing all that the job has. The helper goes last: it is the pointer to the rest, and takes the volumes.
func (p *placement) destroy(ctx context.Context) error {
	if err := p.removeOthers(ctx); err != nil {
		return err
	}
	if p.helper != "" {
		_, _ = p.daemon.ContainerKill(ctx, p.helper, client.ContainerKillOptions{}) // if it still runs, it holds the network
	}
	err := p.daemon.removeNetwork(ctx, p.NetworkName())
	if err != nil && p.daemon.podman { // where it does so even when it has stopped
		p.daemon.disconnect(ctx, p.NetworkName(), cmp.Or(p.helper, p.HelperName(p.executor.manager)))
		err = p.daemon.removeNetwork(ctx, p.NetworkName())
	}
	if err != nil {
		return err
	}
	if err := p.daemon.remove(ctx, cmp.Or(p.helper, p.HelperName(p.executor.manager))); err != nil {
		return err
	}
	// These are left only if somebody else removed the helper while the others still used them.
	volumes, err := p.daemon.volumes(ctx, p.labels()...)
	for _, left := range volumes {
		err = errors.Join(err, p.daemon.removeVolume(ctx, left.Name))
	}
	return err
}

// removeOthers removes all of the job's containers but the helper.
func (p *placement) removeOthers(ctx context.Context) error {
	all, err := p.containers(ctx)
	var removers errgroup.Group
	for _, each := range all {
		if each.Labels[jobspec.RoleLabel] != jobspec.HelperRole {
			removers.Go(func() error { return p.daemon.remove(ctx, each.ID) })
		}
	}
	return errors.Join(err, removers.Wait())
}

func (p *placement) containers(ctx context.Context) ([]container.Summary, error) {
	return p.daemon.list(ctx, p.labels()...)
}

func (p *placement) labels() []string {
	return []string{fmt.Sprintf("%s=%s", jobspec.OwnerLabel, p.Owner), fmt.Sprintf("%s=%d", jobspec.JobLabel, p.JobID)}
}
