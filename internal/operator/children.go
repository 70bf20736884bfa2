package operator

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-ci/berth/internal/operator/desired"
)

const (
	annotationRestart = "kubectl.kubernetes.io/restartedAt"
	// annotationFromSpec lists the annotations that came from the spec, so that one which is removed there can be removed here.
	annotationFromSpec = "berth-ci.github.io/annotations"
)

// objectPointer is a pointer to a Kubernetes object of type T.
type objectPointer[T any] interface {
	*T
	client.Object
}

// ensure creates a child object, or updates the existing one with edit. It returns the object as it is stored.
func ensure[T any, Child objectPointer[T]](ctx context.Context, r *reconciliation, kind string, want Child, edit func(found Child)) (Child, error) {
	found := Child(new(T))
	key := client.ObjectKeyFromObject(want)
	err := r.Get(ctx, key, found)
	if apierrors.IsNotFound(err) { // the cache has only what is labelled
		err = r.apiReader.Get(ctx, key, found)
	}
	switch {
	case apierrors.IsNotFound(err):
		return want, r.Create(ctx, want)
	case err != nil:
		return nil, err
	case !r.owner.Owns(found):
		return nil, errNotOwned(kind, found)
	}
	old := found.DeepCopyObject()
	edit(found)
	setOwnership(found, want)
	if equality.Semantic.DeepEqual(old, found) {
		return found, nil
	}
	return found, r.Update(ctx, found)
}

func errNotOwned(kind string, object client.Object) error {
	return fmt.Errorf("the %s %s/%s exists, and belongs to something else; remove it, or choose another name", kind, object.GetNamespace(), object.GetName())
}

// setOwnership gives a child the wanted owner, labels and annotations. It keeps those that others have added.
func setOwnership(child, want metav1.Object) {
	child.SetLabels(merged(child.GetLabels(), want.GetLabels()))
	child.SetAnnotations(merged(child.GetAnnotations(), want.GetAnnotations()))
	child.SetOwnerReferences(want.GetOwnerReferences())
}

func merged(under, over map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, under)
	maps.Copy(all, over)
	return all
}

// grantRBAC ensures the managers' ServiceAccount, and a Role and a RoleBinding in each namespace that they use, and for pausing.
func (r *reconciliation) grantRBAC(ctx context.Context, review desired.Review) error {
	account := r.owner.ServiceAccount()
	fromSpec := strings.Join(slices.Sorted(maps.Keys(account.Annotations)), " ")
	account.Annotations = merged(account.Annotations, map[string]string{annotationFromSpec: fromSpec})
	_, err := ensure(ctx, r, "ServiceAccount", account, func(found *corev1.ServiceAccount) {
		for name := range strings.FieldsSeq(found.Annotations[annotationFromSpec]) {
			delete(found.Annotations, name)
		}
	})
	if err != nil {
		return err
	}
	for _, namespace := range slices.Sorted(maps.Keys(review.Rules)) {
		role, binding := r.owner.RoleAndBinding(namespace, review.Rules[namespace])
		if err := r.ensureGrant(ctx, role, binding); err != nil {
			return err
		}
	}
	role, binding := r.owner.PausingRoleAndBinding()
	return r.ensureGrant(ctx, role, binding)
}

func (r *reconciliation) ensureGrant(ctx context.Context, role *rbacv1.Role, binding *rbacv1.RoleBinding) error {
	if _, err := ensure(ctx, r, "Role", role, func(found *rbacv1.Role) { found.Rules = role.Rules }); err != nil {
		return err
	}
	_, err := ensure(ctx, r, "RoleBinding", binding, func(found *rbacv1.RoleBinding) { found.Subjects = binding.Subjects })
	return err
}

// listRBAC returns the owner's RoleBindings and Roles that match, in all namespaces, including the community operator's.
func (r *reconciliation) listRBAC(ctx context.Context, match func(client.Object) bool) (found []client.Object, err error) {
	var (
		bindings rbacv1.RoleBindingList
		roles    rbacv1.RoleList
	)
	for _, list := range []client.ObjectList{&bindings, &roles} {
		if err := r.List(ctx, list, client.MatchingLabels{desired.LabelOwnerUID: string(r.owner.UID)}); err != nil {
			return nil, err
		}
	}
	for i := range bindings.Items {
		found = append(found, &bindings.Items[i])
	}
	for i := range roles.Items {
		found = append(found, &roles.Items[i])
	}
	return slices.DeleteFunc(found, func(grant client.Object) bool { return !match(grant) }), nil
}

// revokeRBAC deletes the owner's RoleBindings and Roles that match.
func (r *reconciliation) revokeRBAC(ctx context.Context, match func(client.Object) bool) error {
	grants, err := r.listRBAC(ctx, match)
	for _, grant := range grants {
		if err := r.Delete(ctx, grant); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return err
}

// deploy ensures the managers' Deployment.
func (r *reconciliation) deploy(ctx context.Context, environment []byte) error {
	want, err := r.owner.Deployment(r.options.Installation, environment)
	if err != nil {
		return err
	}
	stored, err := ensure(ctx, r, "Deployment", want, func(found *appsv1.Deployment) {
		// A selector cannot change, and the community operator's is wider.
		want.Spec.Selector = found.Spec.Selector
		if restart := found.Spec.Template.Annotations[annotationRestart]; restart != "" {
			want.Spec.Template.Annotations[annotationRestart] = restart
		}
		// The checksum shows what has left the spec, and the comparison what was edited by hand.
		if found.Annotations[desired.AnnotationSpec] != want.Annotations[desired.AnnotationSpec] || !equality.Semantic.DeepDerivative(want.Spec, found.Spec) {
			found.Spec = want.Spec
		}
	})
	if err == nil {
		r.deployment = stored
	}
	return err
}

// hasCommunityOperatorPods reports whether a gitlab-runner pod of the community operator is still finishing its jobs.
func (r *reconciliation) hasCommunityOperatorPods(ctx context.Context) (bool, error) {
	var pods corev1.PodList
	err := r.apiReader.List(ctx, &pods, client.InNamespace(r.owner.Namespace), client.MatchingLabels{desired.LabelName: r.owner.Name})
	return slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.Labels[desired.LabelKind] == "" && pod.Spec.ServiceAccountName == r.owner.ChildName() && !hasEnded(&pod)
	}), err
}
