package vm

import (
	"context"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/jobstop"
)

// instanceJob implements executor.Placement for a job that a host agent watches.
type instanceJob struct {
	machine *machine
	record  job.Record
	// startReplyLost means that the connection broke during the request to start the job.
	startReplyLost bool
	// notOnMachine means that the machine turned out to have no record of the job.
	notOnMachine bool
}

func (j *instanceJob) Record() job.Record { return j.record }

func (j *instanceJob) IsRecorded() bool { return !j.startReplyLost }

// NeverRan is true only if the request to start the job never arrived.
func (j *instanceJob) NeverRan() bool { return j.startReplyLost && j.notOnMachine }

func (j *instanceJob) Node() string { return j.machine.id }

func (j *instanceJob) Wait(ctx context.Context, observer executor.Observer) (job.Outcome, bool) {
	outcome, ended := j.watch(ctx, observer.Started)
	cause := jobstop.Cause(ctx)
	if ended || cause == nil {
		return outcome, ended
	}
	return jobstop.Stop(ctx, cause, func(ctx context.Context) job.Outcome { return j.stopAndWait(ctx, cause) }), true
}

// stopAndWait has the host agent stop the job, and returns the outcome that it then shows, or the zero value.
func (j *instanceJob) stopAndWait(ctx context.Context, cause *job.Failure) job.Outcome {
	const stopTimeout = 35 * time.Second // for the host agent's two signals
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	_, err := j.machine.call(ctx, hostagent.Request{Op: hostagent.OpStop, Slot: hostagent.Slot{Job: j.record.ID}, Cause: cause})
	if err != nil { // the job's agent then stops when GitLab tells it that the job has failed
		return job.Outcome{}
	}
	outcome, _ := j.watch(ctx, func() {})
	return outcome
}

// watch waits for the job's outcome, across lost connections. It returns false if ctx ends, or if another manager has the job now.
func (j *instanceJob) watch(ctx context.Context, started func()) (job.Outcome, bool) {
	m := j.machine
	id := j.record.ID
	for ctx.Err() == nil {
		_, state := m.snapshot()
		outcome, watched := state.Watched[id]
		if !watched {
			// The host agent that watched it has gone with its connection, so the new one must adopt it.
			report, err := m.call(ctx, hostagent.Request{Op: hostagent.OpAdopt})
			_, adopted := report.State.Watched[id]
			if err == nil && !adopted {
				return j.notFound(report.State)
			}
			backoff.Sleep(ctx, minDecisionInterval)
			continue
		}
		started()
		if outcome != nil {
			return *outcome, true
		}
		m.e.waitFor(ctx, func() bool {
			outcome, watched := m.state.Watched[id]
			return outcome != nil || !watched
		})
	}
	return job.Outcome{}, false
}

// notFound ends the wait for a job that the host agent could not adopt. Either the machine never got it, or another manager has it.
func (j *instanceJob) notFound(state hostagent.State) (job.Outcome, bool) {
	stillOurs := state.SlotOf(j.record.ID).Manager == j.machine.e.hello.Manager
	j.notOnMachine = stillOurs
	failure := job.Failf(gitlab.SystemFailure, "the machine %s has no record of the job", j.machine.id)
	return job.Outcome{Failure: failure}, stillOurs
}

// Leave does nothing, since the host agent watches the job for as long as its connection lasts.
func (*instanceJob) Leave() {}

func (j *instanceJob) Remove(ctx context.Context) error {
	_, err := j.machine.call(ctx, hostagent.Request{Op: hostagent.OpRemove, Slot: hostagent.Slot{Job: j.record.ID}})
	return err
}
