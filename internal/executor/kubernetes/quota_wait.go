package kubernetes

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-ci/berth/internal/executor/kubernetes/quota"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// reservationIn returns the reservation for the job's next pod, which holds no room yet for any but the first.
// It returns nil if the gate does not cover the pod's namespace.
func (p *placement) reservationIn(namespace string) *quota.Reservation {
	gate := p.executor.gate
	if gate == nil || namespace != p.executor.settings.Namespace {
		p.releaseReservation()
		return nil
	}
	p.reservation = cmp.Or(p.reservation, gate.EmptyReservation())
	return p.reservation
}

// releaseReservation gives back the room that no pod has taken.
func (p *placement) releaseReservation() {
	if p.reservation != nil {
		p.reservation.Release()
		p.reservation = nil
	}
}

// awaitQuota waits until the reservation is as large as the pod, for at most poll_timeout.
// A job's first pod then has as long again to start.
func (p *placement) awaitQuota(ctx context.Context, reserved *quota.Reservation, pod quota.PodWithSizeKey) error {
	ctx, cancel := context.WithDeadline(ctx, p.startDeadline())
	defer cancel()
	err := reserved.Resize(ctx, pod, quota.Wait{
		Timeout: p.executor.executorInfo.StartTimeout,
		Before:  p.observer.SaveToJournal,
		During: func(shortage error) error {
			if p.reserveOtherCell() {
				return job.Failf(gitlab.SystemFailure, "%v", shortage).WithCause(job.CauseNoCapacity)
			}
			p.reportQuotaWait(shortage)
			return nil
		},
	})
	firstPod := p.podNumber%podNumbersPerCell <= 1
	if p.waitedForQuota && firstPod {
		p.waitingSince = time.Now()
	}
	return err
}

// reportQuotaWait says that the pod waits for quota.
func (p *placement) reportQuotaWait(cause error) {
	p.waitedForQuota = true
	p.observer.Waiting(job.Delay{For: "quota", Detail: cause.Error(), Limit: time.Until(p.startDeadline()), Cause: job.CauseNoCapacity})
}
