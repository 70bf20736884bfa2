package vm

import (
	"context"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/remote"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/job"
)

// Place implements executor.Executor.
func (e *Executor) Place(ctx context.Context, request executor.PlaceRequest) (executor.Placement, error) {
	return e.manager.Place(ctx, request, func(ctx context.Context, request executor.PlaceRequest) (*remote.Host, error) {
		m, err := e.assignSlot(ctx, request)
		if err != nil {
			return nil, err
		}
		request.Log("Using machine " + m.describe())
		return m.host, nil
	})
}

// assignSlot gives a job a slot, and returns the machine. It uses the job's reservation, or else waits for any slot.
func (e *Executor) assignSlot(ctx context.Context, request executor.PlaceRequest) (*machine, error) {
	held, _ := request.Reservation.(*reservation)
	if held != nil && held.useFor(request.Plan.Record) {
		return held.machine, nil
	}
	// The job counts as waiting before its reservation goes, so that no other request takes its room.
	e.update(func() { e.waiting++ })
	defer e.update(func() { e.waiting-- })
	if held != nil {
		held.Release()
	}
	return e.waitForSlot(ctx, request)
}

// useFor turns a reserved slot into that job's. It returns false if the reservation has no slot, or no longer.
func (r *reservation) useFor(record job.Record) (used bool) {
	if r.machine == nil {
		return false
	}
	r.once.Do(func() {
		// The call waits as long as the session lasts. If the reply is lost, Adopt frees the slot later.
		_, err := r.session.Call(context.Background(), hostagent.Request{Op: hostagent.OpAssign, Slot: hostagent.SlotFor(record), Reserved: true})
		used = err == nil
	})
	return used
}

// waitForSlot gives the job the first slot that is free, within instance_acquire_timeout.
func (e *Executor) waitForSlot(ctx context.Context, request executor.PlaceRequest) (*machine, error) {
	timeout := time.Duration(e.settings.InstanceAcquireTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began := time.Now()
	request.Observer.SaveToJournal()
	waiter := e.joinQueue()
	defer e.leaveQueue(waiter)
	for {
		if m := e.tryFreeSlots(waiter, request.Plan.Record); m != nil {
			request.Observer.Waiting(job.Delay{})
			return m, nil
		}
		e.mu.Lock()
		lastErr := e.lastErr
		failedSince := e.lastErrAt.After(began)
		e.mu.Unlock()
		if failedSince && request.Move() {
			return nil, noRoomFailure("no machine is available: %v", lastErr)
		}
		delay := job.Delay{For: "a machine", Limit: timeout, Cause: job.CauseNoCapacity}
		if failedSince {
			delay.Detail = lastErr.Error()
		}
		request.Observer.Waiting(delay)
		select {
		case <-waiter:
		case <-time.After(maxDecisionInterval):
		case <-ctx.Done():
			failure := noRoomFailure("no machine was ready for the job within %s (instance_acquire_timeout)", timeout)
			if lastErr != nil {
				failure.Message += ". The pool's last error: " + lastErr.Error()
			}
			return nil, failure
		}
	}
}

func noRoomFailure(format string, args ...any) *job.Failure {
	return job.Failf(gitlab.SystemFailure, format, args...).WithCause(job.CauseNoCapacity)
}
