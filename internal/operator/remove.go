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

// deregisterTimeout is how long a deletion waits for a GitLab that is unavailable.
const deregisterTimeout = 5 * time.Minute

// remove finalizes a deleted owner. It lets the jobs finish, and then deletes the managers, the runners in GitLab
// and the rights, in that order.
func (r *reconciliation) remove(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(r.resource.object(), r.resource.finalizer()) {
		return nil
	}
	// A Secret that is damaged, or belongs to something else, must not block the deletion for ever.
	if err := r.openStore(ctx); err != nil {
		if _, lasting := errors.AsType[*desired.Problem](err); !lasting {
			return err
		}
	}
	if r.store != nil && r.store.saved == nil {
		r.store.skipSave = true
	}
	managers, waitingFor, err := r.tearDown(ctx)
	if err != nil {
		return err
	}
	if waitingFor != "" {
		r.errs = append(r.errs, desired.Problemf(v1beta2.ReasonDeleting, "waiting for %s", waitingFor))
		return r.updateStatus(ctx, managers)
	}
	for _, warning := range r.warnings {
		r.recordEvent(ctx, warning.Reason, warning.Message)
	}
	if err := r.revokeRBAC(ctx, func(client.Object) bool { return true }); err != nil {
		return err
	}
	if err := r.releaseSecret(ctx, client.ObjectKey{Namespace: r.owner.Namespace, Name: r.owner.ChildName()}); err != nil {
		return err
	}
	return r.setFinalizer(ctx, controllerutil.RemoveFinalizer)
}

// tearDown drains and deletes the managers, and deletes the runners. waitingFor names the step that is not done yet, if any.
func (r *reconciliation) tearDown(ctx context.Context) (all managerPods, waitingFor string, err error) {
	if r.store != nil {
		if err := r.configure(ctx, desired.Inputs{}); err != nil { // with no entries, a manager only finishes its jobs
			return nil, "", err
		}
	}
	if all, err = r.observe(ctx); err != nil {
		return nil, "", err
	}
	deployment := &appsv1.Deployment{}
	err = r.apiReader.Get(ctx, client.ObjectKey{Namespace: r.owner.Namespace, Name: r.owner.ChildName()}, deployment)
	if err == nil && r.owner.Owns(deployment) {
		if wait := r.untilDrained(all); wait > 0 {
			r.requeueWithin(wait)
			if all.anyUnreachable(time.Now()) {
				return all, "runner_termination_grace_period_seconds to pass, since a manager cannot be asked whether jobs are running", nil
			}
			return all, "the running jobs to finish", nil
		}
		err = r.Delete(ctx, deployment)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, "", err
	}
	if done, err := r.deregister(ctx); !done || err != nil {
		r.requeueWithin(requeueUnhealthy)
		return all, "GitLab to delete the runners", err
	}
	// The managers need their rights to exit cleanly. The wait is limited, since a pod on a lost node never exits.
	mayStillExit := func(m managerPod) bool {
		return m.DeletionTimestamp == nil || time.Now().Before(m.DeletionTimestamp.Time)
	}
	if slices.ContainsFunc(all, mayStillExit) {
		r.requeueWithin(requeueUnhealthy)
		if time.Since(r.resource.object().GetDeletionTimestamp().Time) < r.owner.DrainTime()+deregisterTimeout {
			return all, "the managers to exit", nil
		}
	}
	return all, "", nil
}

// untilDrained returns 0 once the jobs have finished or the grace period is over, and otherwise when to check again.
func (r *reconciliation) untilDrained(all managerPods) time.Duration {
	if r.store == nil || r.store.skipSave {
		return 0
	}
	deadline := r.resource.object().GetDeletionTimestamp().Add(r.owner.DrainTime())
	return min(all.untilOldConfigUnused(r.store.checksum(), r.owner.DrainTime(), time.Now()), time.Until(deadline))
}

// deregister deletes the owner's runners in GitLab, and reports whether there is nothing more to wait for.
// Each runner that it has to leave becomes a warning.
func (r *reconciliation) deregister(ctx context.Context) (bool, error) {
	if r.store == nil {
		return true, nil
	}
	reg := r.registrar(ctx)
	reg.RetireOthers(nil, nil)
	left := append(reg.DeleteRetired(ctx), reg.ResolvePendingCreates(ctx)...)
	r.warnOfLeftovers(left)
	worthRetrying := slices.ContainsFunc(left, func(each registrar.Leftover) bool {
		return each.Transient && time.Since(each.Since) < deregisterTimeout
	})
	done := r.store.registrations.IsEmpty() || len(left) > 0 && !worthRetrying
	return done, r.store.save(ctx)
}
