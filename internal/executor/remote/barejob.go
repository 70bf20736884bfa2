package remote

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

// adoptRetryInterval paces the requests to watch a job again after a lost connection.
const adoptRetryInterval = 50 * time.Millisecond

// bareJob implements executor.Placement for a job that a host agent watches.
type bareJob struct {
	host   *Host
	record job.Record
	// startReplyLost means that the connection broke during the request to start the job.
	startReplyLost bool
	// notOnMachine means that the machine turned out to have no record of the job.
	notOnMachine bool
}

func (j *bareJob) Record() job.Record { return j.record }

func (j *bareJob) IsRecorded() bool { return !j.startReplyLost }

// NeverRan is true only if the request to start the job never arrived.
func (j *bareJob) NeverRan() bool { return j.startReplyLost && j.notOnMachine }

func (j *bareJob) Node() string { return j.host.options.Name }

func (j *bareJob) Wait(ctx context.Context, observer executor.Observer) (job.Outcome, bool) {
	outcome, ended := j.watch(ctx, observer.Started)
	cause := jobstop.Cause(ctx)
	if ended || cause == nil {
		return outcome, ended
	}
	return jobstop.Stop(ctx, cause, func(ctx context.Context) job.Outcome { return j.stopAndWait(ctx, cause) }), true
}

// stopAndWait has the host agent stop the job, and returns the outcome that it then shows, or the zero value.
func (j *bareJob) stopAndWait(ctx context.Context, cause *job.Failure) job.Outcome {
	const stopTimeout = 35 * time.Second // for the host agent's two signals
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	ctx, detach := j.host.withLifetime(ctx)
	defer detach()
	// Each new connection has a new host agent, which can stop the job only once it watches it.
	// If none is reached in time, the job's agent stops when GitLab tells it that the job has failed.
	outcome, _ := j.watch(ctx, func() {
		_, _ = j.host.Call(ctx, hostagent.Request{Op: hostagent.OpStop, Slot: hostagent.Slot{Job: j.record.ID}, Cause: cause})
	})
	return outcome
}

// watch waits for the job's outcome, across lost connections. It returns false if ctx ends, or if another manager has the job now.
// It calls onWatched at each change while a host agent watches the job.
func (j *bareJob) watch(ctx context.Context, onWatched func()) (job.Outcome, bool) {
	id := j.record.ID
	for ctx.Err() == nil {
		changed := j.host.Changed()
		outcome, watched := j.host.State().Watched[id]
		if !watched {
			// The host agent that watched it has gone with its connection, so the new one must adopt it.
			report, err := j.host.Call(ctx, hostagent.Request{Op: hostagent.OpAdopt})
			_, adopted := report.State.Watched[id]
			if err == nil && !adopted {
				return j.notFound(report.State)
			}
			backoff.Sleep(ctx, adoptRetryInterval)
			continue
		}
		onWatched()
		if outcome != nil {
			return *outcome, true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return job.Outcome{}, false
}

// notFound ends the wait for a job that the host agent could not adopt. Either the machine never got it, or another manager has it.
func (j *bareJob) notFound(state hostagent.State) (job.Outcome, bool) {
	stillOurs := j.host.manager.holds(state, j.record.ID)
	j.notOnMachine = stillOurs
	failure := job.Failf(gitlab.SystemFailure, "the machine %s has no record of the job", j.host.options.Name)
	return job.Outcome{Failure: failure}, stillOurs
}

// Leave does nothing, since the host agent watches the job for as long as its connection lasts.
func (*bareJob) Leave() {}

func (j *bareJob) Remove(ctx context.Context) error {
	_, err := j.host.Call(ctx, hostagent.Request{Op: hostagent.OpRemove, Slot: hostagent.Slot{Job: j.record.ID}})
	return err
}
