package quota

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

// quotaWaitLogDelay is how long a job waits for quota before its log says so.
const quotaWaitLogDelay = 500 * time.Millisecond

// Reservation is quota that is held for one job. It implements executor.Reservation.
type Reservation struct {
	gate *Gate
	// allocation is nil for a reservation that never had room.
	allocation *capacity.Allocation
	scarce     bool
}

// EmptyReservation returns a reservation that holds no room until it is resized.
func (g *Gate) EmptyReservation() *Reservation { return &Reservation{gate: g} }

// Scarce implements executor.Reservation.
func (r *Reservation) Scarce() bool { return r.scarce }

// Unused implements executor.Reservation.
func (r *Reservation) Unused() {
	r.gate.updateAllocator(func(allocator *capacity.Allocator) {
		allocator.RecordEmptyPoll()
		allocator.Release(r.allocation)
	})
}

// Release implements executor.Reservation.
func (r *Reservation) Release() {
	if r.allocation != nil {
		r.gate.updateAllocator(func(allocator *capacity.Allocator) { allocator.Release(r.allocation) })
	}
}

// Wait says how a job waits for room.
type Wait struct {
	// Timeout is only for the failure's message. The context enforces it.
	Timeout time.Duration
	// Before is called before any wait, and During at intervals while one lasts. During's error ends the wait.
	Before func()
	During func(shortage error) error
}

// Resize makes the reservation as large as the job's pod, and waits for room if it has to. Its error is a *job.Failure.
func (r *Reservation) Resize(ctx context.Context, pod PodWithSizeKey, wait Wait) error {
	g := r.gate
	if r.allocation == nil {
		r.allocation = &capacity.Allocation{}
	}
	var (
		held             capacity.Size
		countedOversized bool
	)
	for len(g.cache.Snapshot().Quotas) > 0 {
		// An error here is one that the real create will meet as well. With room held, a second dry run may tell more.
		size, _ := g.sizes.measure(ctx, pod)
		if size.Equal(held) {
			break
		}
		var hadRoom, fits bool
		view := g.cache.Snapshot().View
		g.updateAllocator(func(allocator *capacity.Allocator) {
			hadRoom = allocator.Has(r.allocation)
			fits = allocator.Resize(view, r.allocation, size.Size)
		})
		if !fits {
			if hadRoom && !countedOversized {
				countedOversized = true
				g.metrics.oversized.WithLabelValues(g.runner, g.cell).Inc()
			}
			if err := r.awaitRoom(ctx, wait); err != nil {
				return err
			}
		}
		held = size.Size
	}
	return nil
}

// awaitRoom waits until the allocator admits the reservation, and its claim is published.
func (r *Reservation) awaitRoom(ctx context.Context, wait Wait) error {
	g := r.gate
	wait.Before()
	began := time.Now()
	for {
		changed, err := g.claimRoom(ctx, r, func(s Snapshot) (*capacity.Claim, *capacity.Shortage) {
			return g.allocator.Admit(s.View, r.allocation)
		})
		shortage, _ := errors.AsType[*capacity.Shortage](err)
		switch {
		case err == nil:
			return nil
		case shortage != nil && shortage.Reason == capacity.TooLarge:
			return TooLargeFailure(shortage)
		case shortage != nil && shortage.Reason != capacity.ViewBehind && time.Since(began) >= quotaWaitLogDelay:
			if err := wait.During(shortage); err != nil {
				return err
			}
		}
		noRoom := executor.NoRoomError{Changed: changed, Retry: quotaWaitLogDelay}
		if !noRoom.Wait(ctx) {
			return job.Failf(gitlab.SystemFailure, "the job found no room within %s (poll_timeout): %v. "+
				"Raise poll_timeout or the quota, or ask for less", wait.Timeout, err).WithCause(job.CauseNoCapacity)
		}
	}
}

// MarkPodCreated turns the reservation into a pod, which it counts until the watch shows that.
func (r *Reservation) MarkPodCreated(submitted PodWithSizeKey, created *corev1.Pod) {
	r.gate.sizes.recordAdmitted(submitted, created)
	r.MarkPodWritten(created)
}

// MarkPodWritten is the same for a warm pod that was just created or claimed, and whose size is known.
func (r *Reservation) MarkPodWritten(written *corev1.Pod) {
	r.gate.updateAllocator(func(allocator *capacity.Allocator) {
		allocator.MarkCreated(r.allocation, parseVersion(written.ResourceVersion))
	})
}

// TooLargeFailure explains a job that is larger than a whole quota.
func TooLargeFailure(shortage *capacity.Shortage) *job.Failure {
	return job.Failf(gitlab.ConfigurationError, "the job can never fit: %v. Ask for less or for fewer services, or have the quota raised", shortage)
}
