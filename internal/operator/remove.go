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

// gitLabPatience is how long a deletion waits for a GitLab that is away.
const gitLabPatience = 5 * time.Minute

// remove lets the jobs finish, and then takes away the managers, the runners in GitLab and the rights, in that order.
func (p *pass) remove(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(p.subject.object(), p.subject.finalizer()) {
		return nil
	}
	// A Secret that is another's, or is damaged, is no reason to stay for ever.
	if err := p.openStore(ctx); err != nil {
		if _, lasting := errors.AsType[*desired.Problem](err); !lasting {
			return err
		}
	}
	if p.store != nil && p.store.saved == nil {
		p.store.unkept = true
	}
	managers, waitingFor, err := p.dismantle(ctx)
	if err != nil {
		return err
	}
	if waitingFor != "" {
		p.faults = append(p.faults, desired.Problemf(v1beta2.ReasonDeleting, "waiting for %s", waitingFor))
		return p.report(ctx, managers)
	}
	for _, warning := range p.warnings {
		p.announce(ctx, warning.Reason, warning.Message)
	}
	if err := p.revoke(ctx, func(client.Object) bool { return true }); err != nil {
		return err
	}
	if err := p.releaseSecret(ctx, client.ObjectKey{Namespace: p.owner.Namespace, Name: p.owner.ChildName()}); err != nil {
		return err
	}
	return p.setFinalizer(ctx, controllerutil.RemoveFinalizer)
}

func (p *pass) dismantle(ctx context.Context) (all managers, waitingFor string, err error) {
	if p.store != nil {
		if err := p.configure(ctx, desired.Inputs{}); err != nil { // with no entries, a manager only sees its jobs through
			return nil, "", err
		}
	}
	if all, err = p.observe(ctx); err != nil {
		return nil, "", err
	}
	deployment := &appsv1.Deployment{}
	err = p.direct.Get(ctx, client.ObjectKey{Namespace: p.owner.Namespace, Name: p.owner.ChildName()}, deployment)
	if err == nil && p.owner.Owns(deployment) {
		if wait := p.untilDrained(all); wait > 0 {
			p.lookAgainWithin(wait)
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
		p.lookAgainWithin(shortly)
		return all, "GitLab to delete the runners", err
	}
	// They need their rights to leave tidily. A pod on a node that is gone never does leave.
	mayStillExit := func(m managerPod) bool {
		return m.DeletionTimestamp == nil || time.Now().Before(m.DeletionTimestamp.Time)
	}
	if slices.ContainsFunc(all, mayStillExit) {
		p.lookAgainWithin(shortly)
		if time.Since(p.subject.object().GetDeletionTimestamp().Time) < p.owner.DrainTime()+gitLabPatience {
			return all, "the managers to exit", nil
		}
	}
	return all, "", nil
}

func (p *pass) untilDrained(all managers) time.Duration {
	if p.store == nil || p.store.unkept {
		return 0
	}
	deadline := p.subject.object().GetDeletionTimestamp().Add(p.owner.DrainTime())
	return min(all.untilMovedOn(p.store.checksum(), p.owner.DrainTime(), time.Now()), time.Until(deadline))
}

// deregister reports whether there is nothing more to wait for. What it has to leave is among the warnings.
func (p *pass) deregister(ctx context.Context) (bool, error) {
	if p.store == nil {
		return true, nil
	}
	books := p.registrar(ctx)
	books.Keep(nil, nil)
	left := append(books.DeleteRetired(ctx), books.LiftDoubts(ctx)...)
	p.warnOf(left)
	hopeful := slices.ContainsFunc(left, func(each registrar.Leftover) bool { return each.Passing && time.Since(each.Since) < gitLabPatience })
	done := p.store.book.IsEmpty() || len(left) > 0 && !hopeful
	return done, p.store.save(ctx)
}
