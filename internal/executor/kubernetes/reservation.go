package kubernetes

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// briefWait is a wait for quota that is not worth a line in the job's log.
const briefWait = 500 * time.Millisecond

// reservation implements executor.Reservation.
type reservation struct {
	gate *gate
	// hold is nil for a reservation that never had room.
	hold   *capacity.Hold
	scarce bool
}

func (r *reservation) Scarce() bool { return r.scarce }

func (r *reservation) Unused() {
	r.gate.edit(func(account *capacity.Account) {
		account.NoteIdle()
		account.Release(r.hold)
	})
}

func (r *reservation) Release() {
	if r.hold != nil {
		r.gate.edit(func(account *capacity.Account) { account.Release(r.hold) })
	}
}

// fit makes the reservation as large as the job's pod. If that takes a while, it calls waiting, whose error ends the wait. Its error is a *job.Failure.
func (r *reservation) fit(ctx context.Context, pod shapedPod, timeout time.Duration, waiting func(error) error) error {
	g := r.gate
	if r.hold == nil {
		r.hold = &capacity.Hold{}
	}
	var (
		held    capacity.Size
		counted bool
	)
	for len(g.view.statement().Quotas) > 0 {
		// An error here is one that the real create will meet as well. With room held, a second dry run may tell more.
		size, _ := g.unit.measure(ctx, pod)
		if size.Equal(held) {
			break
		}
		var had, fits bool
		v := g.view.statement().View
		g.edit(func(account *capacity.Account) {
			had = account.Has(r.hold)
			fits = account.Resize(v, r.hold, size.Size)
		})
		if !fits && had && !counted {
			counted = true
			g.metrics.oversized.WithLabelValues(g.runner, g.cell).Inc()
		}
		if !fits {
			if err := r.await(ctx, timeout, waiting); err != nil {
				return err
			}
		}
		held = size.Size
	}
	return nil
}

func (r *reservation) await(ctx context.Context, timeout time.Duration, waiting func(error) error) error {
	g := r.gate
	began := time.Now()
	for {
		changed, err := g.transact(ctx, r, func(s statement) (*capacity.Claim, *capacity.Shortage) { return g.account.Admit(s.View, r.hold) })
		short, _ := errors.AsType[*capacity.Shortage](err)
		switch {
		case err == nil:
			return nil
		case short != nil && short.Reason == capacity.TooLarge:
			return neverFits(short)
		case short != nil && short.Reason != capacity.Behind && time.Since(began) >= briefWait:
			if err := waiting(short); err != nil {
				return err
			}
		}
		noRoom := executor.NoRoomError{Changed: changed, Retry: briefWait}
		if !noRoom.Wait(ctx) {
			return job.Failf(gitlab.SystemFailure, "the job found no room within %s (poll_timeout): %v. "+
				"Raise poll_timeout or the quota, or ask for less", timeout, err).Because(job.CauseNoRoom)
		}
	}
}

func neverFits(short *capacity.Shortage) *job.Failure {
	return job.Failf(gitlab.ConfigurationError, "the job can never fit: %v. Ask for less or for fewer services, or have the quota raised", short)
}

// placed counts the reservation as a pod from now on.
func (r *reservation) placed(submitted shapedPod, created *corev1.Pod) {
	r.gate.unit.learn(submitted, created)
	r.gate.edit(func(account *capacity.Account) { account.Created(r.hold, parseVersion(created.ResourceVersion)) })
}
