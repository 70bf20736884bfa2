package vm

import (
	"context"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/job"
)

// assignSlot gives a job a slot, and returns the machine. It uses the job's reservation, or else waits for any slot.
func (e *Executor) assignSlot(ctx context.Context, request executor.PlaceRequest) (*machine, error) {
	slot := hostagent.SlotFor(request.Plan.Record)
	held, _ := request.Reservation.(*reservation)
	if held != nil && held.useFor(slot) {
		return held.machine, nil
	}
	// The job counts as waiting before its reservation goes, so that no other request takes its room.
	e.update(func() { e.waiting++ })
	defer e.update(func() { e.waiting-- })
	if held != nil {
		held.Release()
	}
	return e.waitForSlot(ctx, request, slot)
}

// useFor turns a reserved slot into that job's. It returns false if the reservation has no slot, or no longer.
func (r *reservation) useFor(slot hostagent.Slot) (used bool) {
	if r.machine == nil {
		return false
	}
	r.once.Do(func() {
		used = assign(r.session, hostagent.Request{Op: hostagent.OpAssign, Slot: slot, Reserved: true})
	})
	return used
}

// waitForSlot gives the job the first slot that is free, within instance_acquire_timeout.
func (e *Executor) waitForSlot(ctx context.Context, request executor.PlaceRequest, slot hostagent.Slot) (*machine, error) {
	timeout := time.Duration(e.settings.InstanceAcquireTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began := time.Now()
	request.Observer.SaveToJournal()
	for {
		e.mu.Lock()
		available := e.availableMachinesLocked()
		changed := e.changed.Next()
		lastErr := e.lastErr
		failedSince := e.lastErrAt.After(began)
		e.mu.Unlock()

		for _, m := range available {
			session, _ := m.snapshot()
			if session != nil && assign(session, hostagent.Request{Op: hostagent.OpAssign, Slot: slot}) {
				request.Observer.Waiting(job.Delay{})
				return m, nil
			}
		}
		if failedSince && request.Move() {
			return nil, noRoomFailure("no machine is available: %v", lastErr)
		}
		delay := job.Delay{For: "a machine", Limit: timeout, Cause: job.CauseNoCapacity}
		if failedSince {
			delay.Detail = lastErr.Error()
		}
		request.Observer.Waiting(delay)
		select {
		case <-changed:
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

// assign makes an OpAssign request, and reports whether it was granted.
// It waits for as long as the session lasts. If the reply is lost, Adopt frees the slot later.
func assign(session *hostagent.Session, request hostagent.Request) bool {
	_, err := session.Call(context.Background(), request)
	return err == nil
}

func noRoomFailure(format string, args ...any) *job.Failure {
	return job.Failf(gitlab.SystemFailure, format, args...).WithCause(job.CauseNoCapacity)
}
