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

// reconciliation holds the state of one Reconcile call.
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

// requeueWithin lowers the time until the next reconciliation, but not below a second.
func (r *reconciliation) requeueWithin(wait time.Duration) {
	r.requeueAfter = max(min(r.requeueAfter, wait), time.Second)
}

// run applies the spec, observes the managers, cleans up after earlier specs, and updates the status.
func (r *reconciliation) run(ctx context.Context) error {
	if r.resource.object().GetDeletionTimestamp() != nil {
		return r.remove(ctx)
	}
	if err := r.setFinalizer(ctx, controllerutil.AddFinalizer); err != nil {
		return err
	}
	// Rights that the policy no longer allows are revoked first, so that no later error can keep them in place.
	if err := r.revokeRBAC(ctx, func(grant client.Object) bool { return !r.options.Allows(r.owner.Namespace, grant.GetNamespace()) }); err != nil {
		return err
	}
	review, err := r.apply(ctx)
	if problem, ok := errors.AsType[*desired.Problem](err); ok {
		r.errs = append(r.errs, problem)
	} else if err != nil {
		return err
	}
	applied := err == nil
	managers, err := r.observe(ctx)
	if err != nil {
		return err
	}
	if applied {
		if err := r.cleanUp(ctx, review, managers); err != nil {
			return err
		}
	}
	return r.updateStatus(ctx, managers)
}

// apply creates or updates all that the spec asks for. An error that users can fix is a *desired.Problem.
func (r *reconciliation) apply(ctx context.Context) (review desired.Review, err error) {
	in, environment, err := r.readInputs(ctx)
	if err != nil {
		return review, err
	}
	if review, err = r.owner.Review(r.options.Policy, in.CacheKeys); err != nil {
		return review, err
	}
	r.warnings = append(r.warnings, review.Warnings...)
	if err := r.grantRBAC(ctx, review); err != nil {
		return review, asProblem(v1beta2.ReasonRBAC, err)
	}
	if err := r.openStore(ctx); err != nil {
		return review, asProblem(v1beta2.ReasonSecret, err)
	}
	if in.Tokens, err = r.obtainTokens(ctx, in.CA); err != nil {
		return review, err
	}
	in.TokensObtained = r.store.registrations.TokensObtained()
	if len(in.Tokens) == 0 { // errs says why
		return review, asProblem(v1beta2.ReasonSecret, r.store.save(ctx))
	}
	if err := r.configure(ctx, in); err != nil {
		return review, err
	}
	if err := r.sharePullSecrets(ctx); err != nil {
		return review, asProblem(v1beta2.ReasonSecret, err)
	}
	return review, asProblem(v1beta2.ReasonDeployment, r.deploy(ctx, environment))
}

// configure renders config.toml and the pauses, and saves them in the Secret.
func (r *reconciliation) configure(ctx context.Context, in desired.Inputs) (err error) {
	if in.Pauses, err = r.owner.PausesFile(r.store.secret.Data[desired.KeyPauses], time.Now()); err != nil {
		return err
	}
	text, err := r.owner.Config(in)
	if err != nil {
		return err
	}
	r.store.setConfig(text, in)
	return asProblem(v1beta2.ReasonSecret, r.store.save(ctx))
}

// asProblem turns an error into a cause for the status. A conflict stays as it is, since it only calls for a retry.
func asProblem(reason v1beta2.Reason, err error) error {
	if _, known := errors.AsType[*desired.Problem](err); err == nil || known || isConflict(err) {
		return err
	}
	return &desired.Problem{Reason: reason, Message: err.Error()}
}

// cleanUp deletes the runners and the rights that only an earlier spec had, once no job can still need them.
func (r *reconciliation) cleanUp(ctx context.Context, review desired.Review, managers managerPods) error {
	reg := r.registrar(ctx)
	left := reg.ResolvePendingCreates(ctx)
	pausing, _ := r.owner.PausingRoleAndBinding()
	unwanted := func(grant client.Object) bool {
		if client.ObjectKeyFromObject(grant) == client.ObjectKeyFromObject(pausing) {
			return false
		}
		role, _ := r.owner.RoleAndBinding(grant.GetNamespace(), nil)
		return review.Rules[grant.GetNamespace()] == nil || grant.GetName() != role.Name
	}
	grants, err := r.listRBAC(ctx, unwanted)
	if err != nil {
		return err
	}
	if len(grants)+len(r.store.registrations.Retired) > 0 {
		inherited, err := r.hasCommunityOperatorPods(ctx)
		if err != nil {
			return err
		}
		if wait := managers.untilOldConfigUnused(r.store.checksum(), r.owner.DrainTime(), time.Now()); wait > 0 || inherited {
			r.requeueWithin(max(wait, requeueChanging))
		} else {
			left = append(left, reg.DeleteRetired(ctx)...)
			if err := r.revokeRBAC(ctx, unwanted); err != nil {
				return err
			}
		}
	}
	r.warnOfLeftovers(left)
	return r.store.save(ctx)
}

func (r *reconciliation) warnOfLeftovers(left []registrar.Leftover) {
	for _, each := range left {
		r.warnings = append(r.warnings, &desired.Problem{Reason: v1beta2.ReasonRunnerLeft, Message: each.Message})
	}
}

// setFinalizer applies AddFinalizer or RemoveFinalizer to the owner, and patches it if that changed anything.
func (r *reconciliation) setFinalizer(ctx context.Context, edit func(client.Object, string) bool) error {
	object := r.resource.object()
	old := object.DeepCopyObject().(client.Object)
	if !edit(object, r.resource.finalizer()) {
		return nil
	}
	if err := r.Patch(ctx, object, client.MergeFromWithOptions(old, client.MergeFromWithOptimisticLock{})); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("setting the finalizer: %w", err)
	}
	return nil
}
