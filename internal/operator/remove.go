package operator

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/operator/desired"
	"github.com/berth-ci/berth/internal/operator/registrar"
)

// deregisterTimeout is how long a deletion waits for a GitLab that is away.
const deregisterTimeout = 5 * time.Minute

// remove lets the jobs finish, and then takes away the managers, the runners in GitLab and the rights, in that order.
func (p *reconciliation) remove(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(p.resource.object(), p.resource.finalizer()) {
		return nil
	}
	// A Secret that is another's, or is damaged, is no reason to stay for ever.
	if err := p.openStore(ctx); err != nil {
		if _, lasting := errors.AsType[*desired.Problem](err); !lasting {
			return err
		}
	}
	if p.store != nil && p.store.saved == nil {
		p.store.skipSave = true
	}
	managers, waitingFor, err := p.tearDown(ctx)
	if err != nil {
		return err
	}
	if waitingFor != "" {
		p.errs = append(p.errs, desired.Problemf(v1beta2.ReasonDeleting, "waiting for %s", waitingFor))
		return p.updateStatus(ctx, managers)
	}
	for _, warning := range p.warnings {
		p.recordEvent(ctx, warning.Reason, warning.Message)
	}
	if err := p.revokeRBAC(ctx, func(client.Object) bool { return true }); err != nil {
		return err
	}
	if err := p.releaseSecret(ctx, client.ObjectKey{Namespace: p.owner.Namespace, Name: p.owner.ChildName()}); err != nil {
		return err
	}
	return p.setFinalizer(ctx, controllerutil.RemoveFinalizer)
}

func (p *reconciliation) tearDown(ctx context.Context) (all managerPods, waitingFor string, err error) {
	if p.store != nil {
		if err := p.configure(ctx, desired.Inputs{}); err != nil { // with no entries, a manager only sees its jobs through
			return nil, "", err
		}
	}
	if all, err = p.observe(ctx); err != nil {
		return nil, "", err
	}
	deployment := &appsv1.Deployment{}
	err = p.apiReader.Get(ctx, client.ObjectKey{Namespace: p.owner.Namespace, Name: p.owner.ChildName()}, deployment)
	if err == nil && p.owner.Owns(deployment) {
		if wait := p.untilDrained(all); wait > 0 {
			p.requeueWithin(wait)
			if all.anyUnreachable(time.Now()) {
				return all, "runner_termination_grace_period_seconds to pass, since a manager cannot be asked whether jobs are running", nil
			}
			return all, "the running jobs to finish", nil
		}
		err = p.Delete(ctx, deployment)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, "", err
	}
	if done, err := p.deregister(ctx); !done || err != nil {
		p.requeueWithin(requeueUnhealthy)
		return all, "GitLab to delete the runners", err
	}
	// They need their rights to leave tidily. A pod on a node that is gone never does leave.
	mayStillExit := func(m managerPod) bool {
		return m.DeletionTimestamp == nil || time.Now().Before(m.DeletionTimestamp.Time)
	}
	if slices.ContainsFunc(all, mayStillExit) {
		p.requeueWithin(requeueUnhealthy)
		if time.Since(p.resource.object().GetDeletionTimestamp().Time) < p.owner.DrainTime()+deregisterTimeout {
			return all, "the managers to exit", nil
		}
	}
	return all, "", nil
}

func (p *reconciliation) untilDrained(all managerPods) time.Duration {
	if p.store == nil || p.store.skipSave {
		return 0
	}
	deadline := p.resource.object().GetDeletionTimestamp().Add(p.owner.DrainTime())
	return min(all.untilOldConfigUnused(p.store.checksum(), p.owner.DrainTime(), time.Now()), time.Until(deadline))
}

// deregister reports whether there is nothing more to wait for. What it has to leave is among the warnings.
func (p *reconciliation) deregister(ctx context.Context) (bool, error) {
	if p.store == nil {
		return true, nil
	}
	reg := p.registrar(ctx)
	reg.RetireOthers(nil, nil)
	left := append(reg.DeleteRetired(ctx), reg.ResolvePendingCreates(ctx)...)
	p.warnOfLeftovers(left)
	worthRetrying := slices.ContainsFunc(left, func(each registrar.Leftover) bool {
		return each.Transient && time.Since(each.Since) < deregisterTimeout
	})
	done := p.store.registrations.IsEmpty() || len(left) > 0 && !worthRetrying
	return done, p.store.save(ctx)
}
