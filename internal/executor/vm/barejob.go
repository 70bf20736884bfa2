package vm

import (
	"context"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/keeper"
)

// bareJob is a job that a keeper watches.
type bareJob struct {
	machine *machine
	record  job.Record
	// unconfirmed means that the answer to its start was lost, and absent that the machine turned out not to have it.
	unconfirmed, absent bool
}

func (j *bareJob) Record() job.Record { return j.record }

// NeverRan is true only on proof.
func (j *bareJob) NeverRan() bool { return j.unconfirmed && j.absent }

func (j *bareJob) Node() string { return j.machine.id }

func (j *bareJob) Wait(ctx context.Context, started func()) (job.Outcome, bool) {
	outcome, ended := j.follow(ctx, started)
	cause := executor.StopCause(ctx)
	if ended || cause == nil {
		return outcome, ended
	}
	const stopGrace = 35 * time.Second // the keeper's two signals
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	// If this fails, the agent stops when GitLab tells it that the job has failed.
	if _, err := j.machine.call(stopping, keeper.Request{Op: keeper.Stop, Slot: keeper.Slot{Job: j.record.ID}, Cause: cause}); err == nil {
		if outcome, _ = j.follow(stopping, func() {}); outcome.Reported {
			return outcome, true
		}
	}
	return job.Outcome{Failure: cause}, true
}

// follow returns false if ctx ends, or if another manager has the job now.
func (j *bareJob) follow(ctx context.Context, started func()) (job.Outcome, bool) {
	m, id := j.machine, j.record.ID
	for ctx.Err() == nil {
		_, state := m.view()
		outcome, watched := state.Watched[id]
		if !watched { // the keeper that watched it has gone with its connection
			report, err := m.call(ctx, keeper.Request{Op: keeper.Adopt})
			if _, watched = report.State.Watched[id]; err != nil || watched {
				backoff.Sleep(ctx, leastBetween)
				continue
			}
			j.absent = report.State.SlotOf(id).Manager == m.e.hello.Manager
			return job.Outcome{Failure: job.Failf(gitlab.SystemFailure, "the machine %s has no record of the job", m.id)}, j.absent
		}
		if started(); outcome != nil {
			return *outcome, true
		}
		m.e.await(ctx, func() bool {
			outcome, watched := m.state.Watched[id]
			return outcome != nil || !watched
		})
	}
	return job.Outcome{}, false
}

func (j *bareJob) Remove(ctx context.Context) error {
	_, err := j.machine.call(ctx, keeper.Request{Op: keeper.Remove, Slot: keeper.Slot{Job: j.record.ID}})
	return err
}
