package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/quota"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// takeReservation returns the reservation for the job's next pod, which holds no room yet for any but the first.
// It returns nil if the gate does not cover the pod's namespace.
func (p *placement) takeReservation(namespace string) *quota.Reservation {
	gate := p.executor.gate
	reserved := p.reservation
	p.reservation = nil
	if gate != nil && namespace == p.executor.settings.Namespace {
		return cmp.Or(reserved, gate.EmptyReservation())
	}
	if reserved != nil {
		reserved.Release()
	}
	return nil
}

// awaitQuota waits until the reservation is as large as the pod, for at most poll_timeout.
// A job's first pod then has as long again to start.
func (p *placement) awaitQuota(ctx context.Context, reserved *quota.Reservation, pod quota.PodWithSizeKey) error {
	ctx, cancel := context.WithDeadline(ctx, p.startDeadline())
	defer cancel()
	err := reserved.Resize(ctx, pod, p.executor.executorInfo.StartTimeout, func(shortage error) error {
		if p.reserveOtherCell() {
			return job.Failf(gitlab.SystemFailure, "%v", shortage).WithCause(job.CauseNoCapacity)
		}
		p.logQuotaWait(shortage)
		return nil
	})
	firstPod := p.podNumber%podNumbersPerOrder == 1
	if p.loggedQuotaWait && firstPod {
		p.waitingSince = time.Now()
	}
	return err
}

// logQuotaWait tells the job and the manager's log that the pod waits for quota, once for each pod.
func (p *placement) logQuotaWait(cause error) {
	if !p.loggedQuotaWait && p.logToJob != nil {
		p.loggedQuotaWait = true
		p.executor.log.Info("Job is waiting for quota", "job", p.record.ID, "cause", cause)
		p.logToJob(fmt.Sprintf("Waiting up to %s for quota: %v", time.Until(p.startDeadline()).Round(time.Second), cause))
	}
}

// logIfQuotaExceeded calls logQuotaWait if err is the refusal of a full quota.
func (p *placement) logIfQuotaExceeded(err error) {
	if kubeapi.IsQuotaExceeded(err) {
		p.logQuotaWait(err)
	}
}
