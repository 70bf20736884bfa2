package operator

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-ci/berth/internal/operator/desired"
)

const (
	// watchedIndex indexes owners by the Secrets and ConfigMaps that they refer to.
	watchedIndex = "watched"
	// workers is how many objects are reconciled at once, so that a GitLab that hangs does not hold up the others.
	workers = 8

	// Each owner is requeued, since no watch reports what happens inside a manager or in GitLab.
	// The interval depends on whether a change is under way, something is wrong, or all is well.
	requeueChanging  = 2 * time.Second
	requeueUnhealthy = 15 * time.Second
	requeueHealthy   = time.Minute
)

// controller reconciles one kind. Its Client reads from the cache, and apiReader from the API server.
type controller struct {
	client.Client
	apiReader client.Reader
	events    events.EventRecorder
	options   Options
	kind      desired.Kind
}

// register adds the controller and its watches to the controller-runtime manager.
func (c *controller) register(ctx context.Context, m manager.Manager) error {
	object, _ := newObjects(c.kind)
	err := m.GetFieldIndexer().IndexField(ctx, object, watchedIndex, func(each client.Object) []string { return wrapOwner(each).owner().Watched() })
	if err != nil {
		return fmt.Errorf("watching %ss, whose CRD is in deploy/crds: %w", c.kind, err)
	}
	b := builder.ControllerManagedBy(m).WithOptions(ctrlcontroller.Options{MaxConcurrentReconciles: workers}).
		WithLogConstructor(func(request *reconcile.Request) logr.Logger {
			if request == nil {
				return m.GetLogger().V(1).WithValues("kind", c.kind)
			}
			return m.GetLogger().WithValues("kind", c.kind, "name", request.String())
		}).
		For(object, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesMetadata(&corev1.Secret{}, c.referrers(desired.Secret)).
		WatchesMetadata(&corev1.ConfigMap{}, c.referrers(desired.ConfigMap))
	for _, child := range []client.Object{&corev1.Pod{}, &corev1.ServiceAccount{}, &appsv1.Deployment{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}} {
		b = b.Watches(child, handler.EnqueueRequestsFromMapFunc(c.ownerOf))
	}
	return b.Complete(c)
}

// ownerOf maps a child object to its owner. It uses labels, since an owner reference cannot cross namespaces.
func (c *controller) ownerOf(_ context.Context, child client.Object) []reconcile.Request {
	labels := child.GetLabels()
	owner := client.ObjectKeyFromObject(child)
	if labels[desired.LabelKind] != string(c.kind) {
		return nil
	}
	owner.Name = labels[desired.LabelName]
	if labels[desired.LabelOwnerNamespace] != "" {
		owner.Namespace = labels[desired.LabelOwnerNamespace]
	}
	return []reconcile.Request{{NamespacedName: owner}}
}

// referrers maps a changed Secret or ConfigMap to the owners that refer to it.
func (c *controller) referrers(kind desired.ObjectKind) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, changed client.Object) (owners []reconcile.Request) {
		_, list := newObjects(c.kind)
		name := desired.Reference{Kind: kind, Name: changed.GetName()}.Object()
		if err := c.List(ctx, list, client.InNamespace(changed.GetNamespace()), client.MatchingFields{watchedIndex: name}); err != nil {
			return nil // the periodic requeue finds the change
		}
		_ = meta.EachListItem(list, func(each runtime.Object) error {
			owners = append(owners, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(each.(client.Object))})
			return nil
		})
		return owners
	})
}

// Reconcile brings one Runner or MultiRunner to its desired state.
func (c *controller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object, _ := newObjects(c.kind)
	err := c.Get(ctx, request.NamespacedName, object)
	if apierrors.IsNotFound(err) {
		return reconcile.Result{}, c.releaseSecret(ctx, client.ObjectKey{Namespace: request.Namespace, Name: c.kind.ChildName(request.Name)})
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	r := newReconciliation(c, wrapOwner(object))
	err = r.run(ctx)
	if isConflict(err) {
		return reconcile.Result{RequeueAfter: requeueChanging}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: r.requeueAfter}, nil
}

// isConflict reports whether a write failed because it was based on a stale cache.
func isConflict(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
