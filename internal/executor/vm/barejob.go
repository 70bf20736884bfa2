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
	return j.stop(context.WithoutCancel(ctx), cause), true
}

// stop stops the job, and returns that cause as its outcome unless its agent has reported another to GitLab.
func (j *bareJob) stop(ctx context.Context, cause *job.Failure) job.Outcome {
	const stopTimeout = 35 * time.Second // for the host agent's two signals
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	_, err := j.machine.call(ctx, keeper.Request{Op: keeper.Stop, Slot: keeper.Slot{Job: j.record.ID}, Cause: cause})
	if err != nil { // the job's agent then stops when GitLab tells it that the job has failed
		return job.Outcome{Failure: cause}
	}
	if outcome, _ := j.follow(ctx, func() {}); outcome.Reported {
		return outcome
	}
	return job.Outcome{Failure: cause}
}

// follow returns false if ctx ends, or if another manager has the job now.
func (j *bareJob) follow(ctx context.Context, started func()) (job.Outcome, bool) {
	m := j.machine
	id := j.record.ID
	for ctx.Err() == nil {
		_, state := m.view()
		outcome, watched := state.Watched[id]
		if !watched {
			// The host agent that watched it has gone with its connection, so the new one must adopt it.
			report, err := m.call(ctx, keeper.Request{Op: keeper.Adopt})
			_, adopted := report.State.Watched[id]
			if err == nil && !adopted {
				return j.notFound(report.State)
			}
			backoff.Sleep(ctx, leastBetween)
			continue
		}
		started()
		if outcome != nil {
			return *outcome, true
		}
		m.e.await(ctx, func() bool {
			outcome, watched := m.state.Watched[id]
			return outcome != nil || !watched
		})
	}
	return job.Outcome{}, false
}

// notFound ends the wait for a job that the host agent could not adopt. Either the machine never got it, or another manager has it.
func (j *bareJob) notFound(state keeper.State) (job.Outcome, bool) {
	stillOurs := state.SlotOf(j.record.ID).Manager == j.machine.e.hello.Manager
	j.absent = stillOurs
	failure := job.Failf(gitlab.SystemFailure, "the machine %s has no record of the job", j.machine.id)
	return job.Outcome{Failure: failure}, stillOurs
}

func (j *bareJob) Remove(ctx context.Context) error {
	_, err := j.machine.call(ctx, keeper.Request{Op: keeper.Remove, Slot: keeper.Slot{Job: j.record.ID}})
	return err
}
