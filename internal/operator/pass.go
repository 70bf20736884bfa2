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

// pass is one look at an owner.
type pass struct {
	*controller
	subject subject
	owner   desired.Owner
	// before is the object as it was read.
	before  client.Object
	holders map[string]holding

	// store and deployment are nil until they have been read or made.
	store      *store
	deployment *appsv1.Deployment
	// faults keep the owner from being ready, and warnings do not.
	faults, warnings []*desired.Problem
	again            time.Duration
}

func newPass(c *controller, s subject) *pass {
	return &pass{
		controller: c,
		subject:    s,
		owner:      s.owner(),
		before:     s.object().DeepCopyObject().(client.Object),
		holders:    map[string]holding{},
		again:      seldom,
	}
}

func (p *pass) lookAgainWithin(wait time.Duration) { p.again = max(min(p.again, wait), time.Second) }

func (p *pass) run(ctx context.Context) error {
	if p.subject.object().GetDeletionTimestamp() != nil {
		return p.remove(ctx)
	}
	if err := p.setFinalizer(ctx, controllerutil.AddFinalizer); err != nil {
		return err
	}
	// An administrator's no holds at once, whatever else is wrong.
	if err := p.revoke(ctx, func(grant client.Object) bool { return !p.options.Allows(p.owner.Namespace, grant.GetNamespace()) }); err != nil {
		return err
	}
	review, err := p.provide(ctx)
	if problem, ok := errors.AsType[*desired.Problem](err); ok {
		p.faults = append(p.faults, problem)
	} else if err != nil {
		return err
	}
	provided := err == nil
	managers, err := p.observe(ctx)
	if err != nil {
		return err
	}
	if provided {
		if err := p.clearUp(ctx, review, managers); err != nil {
			return err
		}
	}
	return p.report(ctx, managers)
}

// provide makes all that the spec asks for. What users can mend is a *desired.Problem.
func (p *pass) provide(ctx context.Context) (review desired.Review, err error) {
	in, environment, err := p.readInputs(ctx)
	if err != nil {
		return review, err
	}
	if review, err = p.owner.Review(p.options.Policy, in.CacheKeys); err != nil {
		return review, err
	}
	p.warnings = append(p.warnings, review.Warnings...)
	if err := p.grant(ctx, review); err != nil {
		return review, blame(v1beta2.ReasonRBAC, err)
	}
	if err := p.openStore(ctx); err != nil {
		return review, blame(v1beta2.ReasonSecret, err)
	}
	if in.Tokens, err = p.obtainTokens(ctx, in.CA); err != nil {
		return review, err
	}
	if len(in.Tokens) == 0 { // a fault says why
		return review, blame(v1beta2.ReasonSecret, p.store.save(ctx))
	}
	if err := p.configure(ctx, in); err != nil {
		return review, err
	}
	if err := p.sharePullSecrets(ctx); err != nil {
		return review, blame(v1beta2.ReasonSecret, err)
	}
	return review, blame(v1beta2.ReasonDeployment, p.deploy(ctx, environment))
}

func (p *pass) configure(ctx context.Context, in desired.Inputs) error {
	text, err := p.owner.Config(in)
	if err != nil {
		return err
	}
	p.store.setConfig(text, in)
	return blame(v1beta2.ReasonSecret, p.store.save(ctx))
}

// blame makes an error a cause for the status, unless it only calls for another pass.
func blame(reason v1beta2.Reason, err error) error {
	if _, known := errors.AsType[*desired.Problem](err); err == nil || known || isStale(err) {
		return err
	}
	return &desired.Problem{Reason: reason, Message: err.Error()}
}

// clearUp takes away the runners and the rights that only an earlier spec had, once no job can still need them.
func (p *pass) clearUp(ctx context.Context, review desired.Review, managers managers) error {
	books := p.registrar(ctx)
	left := books.LiftDoubts(ctx)
	unwanted := func(grant client.Object) bool {
		role, _ := p.owner.Grant(grant.GetNamespace(), nil)
		return review.Rules[grant.GetNamespace()] == nil || grant.GetName() != role.Name
	}
	grants, err := p.grants(ctx, unwanted)
	if err != nil {
		return err
	}
	if len(grants)+len(p.store.book.Retired) > 0 {
		inherited, err := p.hasInheritedPods(ctx)
		if err != nil {
			return err
		}
		if wait := managers.untilMovedOn(p.store.checksum(), p.owner.DrainTime(), time.Now()); wait > 0 || inherited {
			p.lookAgainWithin(max(wait, soon))
		} else {
			left = append(left, books.DeleteRetired(ctx)...)
			if err := p.revoke(ctx, unwanted); err != nil {
				return err
			}
		}
	}
	p.warnOf(left)
	return p.store.save(ctx)
}

func (p *pass) warnOf(left []registrar.Leftover) {
	for _, each := range left {
		p.warnings = append(p.warnings, &desired.Problem{Reason: v1beta2.ReasonRunnerLeft, Message: each.Message})
	}
}

func (p *pass) setFinalizer(ctx context.Context, edit func(client.Object, string) bool) error {
	object := p.subject.object()
	old := object.DeepCopyObject().(client.Object)
	if !edit(object, p.subject.finalizer()) {
		return nil
	}
	if err := p.Patch(ctx, object, client.MergeFromWithOptions(old, client.MergeFromWithOptimisticLock{})); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("setting the finalizer: %w", err)
	}
	return nil
}
