package operator

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/operator/desired"
	"github.com/berth-ci/berth/internal/operator/registrar"
)

// reconciliation is one look at an owner.
type reconciliation struct {
	*controller
	resource ownerObject
	owner    desired.Owner
	// before is the object as it was read.
	before  client.Object
	objects map[string]objectData

	// store and deployment are nil until they have been read or made.
	store      *secretStore
	deployment *appsv1.Deployment
	// errs keep the owner from being ready, and warnings do not.
	errs, warnings []*desired.Problem
	requeueAfter   time.Duration
}

func newReconciliation(c *controller, s ownerObject) *reconciliation {
	return &reconciliation{
		controller:   c,
		resource:     s,
		owner:        s.owner(),
		before:       s.object().DeepCopyObject().(client.Object),
		objects:      map[string]objectData{},
		requeueAfter: requeueHealthy,
	}
}

func (p *reconciliation) requeueWithin(wait time.Duration) {
	p.requeueAfter = max(min(p.requeueAfter, wait), time.Second)
}

func (p *reconciliation) run(ctx context.Context) error {
	if p.resource.object().GetDeletionTimestamp() != nil {
		return p.remove(ctx)
	}
	if err := p.setFinalizer(ctx, controllerutil.AddFinalizer); err != nil {
		return err
	}
	// An administrator's no holds at once, whatever else is wrong.
	if err := p.revokeRBAC(ctx, func(grant client.Object) bool { return !p.options.Allows(p.owner.Namespace, grant.GetNamespace()) }); err != nil {
		return err
	}
	review, err := p.apply(ctx)
	if problem, ok := errors.AsType[*desired.Problem](err); ok {
		p.errs = append(p.errs, problem)
	} else if err != nil {
		return err
	}
	applied := err == nil
	managers, err := p.observe(ctx)
	if err != nil {
		return err
	}
	if applied {
		if err := p.cleanUp(ctx, review, managers); err != nil {
			return err
		}
	}
	return p.updateStatus(ctx, managers)
}

// apply makes all that the spec asks for. What users can mend is a *desired.Problem.
func (p *reconciliation) apply(ctx context.Context) (review desired.Review, err error) {
	in, environment, err := p.readInputs(ctx)
	if err != nil {
		return review, err
	}
	if review, err = p.owner.Review(p.options.Policy, in.CacheKeys); err != nil {
		return review, err
	}
	p.warnings = append(p.warnings, review.Warnings...)
	if err := p.grantRBAC(ctx, review); err != nil {
		return review, asProblem(v1beta2.ReasonRBAC, err)
	}
	if err := p.openStore(ctx); err != nil {
		return review, asProblem(v1beta2.ReasonSecret, err)
	}
	if in.Tokens, err = p.obtainTokens(ctx, in.CA); err != nil {
		return review, err
	}
	if len(in.Tokens) == 0 { // a fault says why
		return review, asProblem(v1beta2.ReasonSecret, p.store.save(ctx))
	}
	if err := p.configure(ctx, in); err != nil {
		return review, err
	}
	if err := p.sharePullSecrets(ctx); err != nil {
		return review, asProblem(v1beta2.ReasonSecret, err)
	}
	return review, asProblem(v1beta2.ReasonDeployment, p.deploy(ctx, environment))
}

func (p *reconciliation) configure(ctx context.Context, in desired.Inputs) error {
	text, err := p.owner.Config(in)
	if err != nil {
		return err
	}
	p.store.setConfig(text, in)
	return asProblem(v1beta2.ReasonSecret, p.store.save(ctx))
}

// asProblem makes an error a cause for the status, unless it only calls for another pass.
func asProblem(reason v1beta2.Reason, err error) error {
	if _, known := errors.AsType[*desired.Problem](err); err == nil || known || isConflict(err) {
		return err
	}
	return &desired.Problem{Reason: reason, Message: err.Error()}
}

// cleanUp takes away the runners and the rights that only an earlier spec had, once no job can still need them.
func (p *reconciliation) cleanUp(ctx context.Context, review desired.Review, managers managerPods) error {
	reg := p.registrar(ctx)
	left := reg.ResolvePendingCreates(ctx)
	unwanted := func(grant client.Object) bool {
		role, _ := p.owner.RoleAndBinding(grant.GetNamespace(), nil)
		return review.Rules[grant.GetNamespace()] == nil || grant.GetName() != role.Name
	}
	grants, err := p.listRBAC(ctx, unwanted)
	if err != nil {
		return err
	}
	if len(grants)+len(p.store.registrations.Retired) > 0 {
		inherited, err := p.hasCommunityOperatorPods(ctx)
		if err != nil {
			return err
		}
		if wait := managers.untilOldConfigUnused(p.store.checksum(), p.owner.DrainTime(), time.Now()); wait > 0 || inherited {
			p.requeueWithin(max(wait, requeueChanging))
		} else {
			left = append(left, reg.DeleteRetired(ctx)...)
			if err := p.revokeRBAC(ctx, unwanted); err != nil {
				return err
			}
		}
	}
	p.warnOfLeftovers(left)
	return p.store.save(ctx)
}

func (p *reconciliation) warnOfLeftovers(left []registrar.Leftover) {
	for _, each := range left {
		p.warnings = append(p.warnings, &desired.Problem{Reason: v1beta2.ReasonRunnerLeft, Message: each.Message})
	}
}

func (p *reconciliation) setFinalizer(ctx context.Context, edit func(client.Object, string) bool) error {
	object := p.resource.object()
	old := object.DeepCopyObject().(client.Object)
	if !edit(object, p.resource.finalizer()) {
		return nil
	}
	if err := p.Patch(ctx, object, client.MergeFromWithOptions(old, client.MergeFromWithOptimisticLock{})); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("setting the finalizer: %w", err)
	}
	return nil
}
