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
	// annotationFromSpec lists the annotations that came from the spec, so that one which leaves it can be taken off.
	annotationFromSpec = "berth-ci.github.io/annotations"
)

// objectPointer is a pointer to a Kubernetes object of type T.
type objectPointer[T any] interface {
	*T
	client.Object
}

// ensure creates a child, or has edit bring the one that exists up to date. It returns the child as it is stored.
func ensure[T any, Child objectPointer[T]](ctx context.Context, p *reconciliation, kind string, want Child, edit func(found Child)) (Child, error) {
	found := Child(new(T))
	key := client.ObjectKeyFromObject(want)
	err := p.Get(ctx, key, found)
	if apierrors.IsNotFound(err) { // the cache has only what is labelled
		err = p.apiReader.Get(ctx, key, found)
	}
	switch {
	case apierrors.IsNotFound(err):
		return want, p.Create(ctx, want)
	case err != nil:
		return nil, err
	case !p.owner.Owns(found):
		return nil, errNotOwned(kind, found)
	}
	old := found.DeepCopyObject()
	edit(found)
	setOwnership(found, want)
	if equality.Semantic.DeepEqual(old, found) {
		return found, nil
	}
	return found, p.Update(ctx, found)
}

func errNotOwned(kind string, object client.Object) error {
	return fmt.Errorf("the %s %s/%s exists, and belongs to something else; remove it, or choose another name", kind, object.GetNamespace(), object.GetName())
}

// setOwnership gives a child its owner and its labels and annotations, and leaves it those of others.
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

func (p *reconciliation) grantRBAC(ctx context.Context, review desired.Review) error {
	account := p.owner.ServiceAccount()
	fromSpec := strings.Join(slices.Sorted(maps.Keys(account.Annotations)), " ")
	account.Annotations = merged(account.Annotations, map[string]string{annotationFromSpec: fromSpec})
	_, err := ensure(ctx, p, "ServiceAccount", account, func(found *corev1.ServiceAccount) {
		for name := range strings.FieldsSeq(found.Annotations[annotationFromSpec]) {
			delete(found.Annotations, name)
		}
	})
	if err != nil {
		return err
	}
	for _, namespace := range slices.Sorted(maps.Keys(review.Rules)) {
		role, binding := p.owner.RoleAndBinding(namespace, review.Rules[namespace])
		if _, err := ensure(ctx, p, "Role", role, func(found *rbacv1.Role) { found.Rules = role.Rules }); err != nil {
			return err
		}
		if _, err := ensure(ctx, p, "RoleBinding", binding, func(found *rbacv1.RoleBinding) { found.Subjects = binding.Subjects }); err != nil {
			return err
		}
	}
	return nil
}

// listRBAC returns those of the owner's bindings and Roles that match, in all namespaces. The community operator's are among them.
func (p *reconciliation) listRBAC(ctx context.Context, match func(client.Object) bool) (found []client.Object, err error) {
	var (
		bindings rbacv1.RoleBindingList
		roles    rbacv1.RoleList
	)
	for _, list := range []client.ObjectList{&bindings, &roles} {
		if err := p.List(ctx, list, client.MatchingLabels{desired.LabelOwnerUID: string(p.owner.UID)}); err != nil {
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

func (p *reconciliation) revokeRBAC(ctx context.Context, match func(client.Object) bool) error {
	grants, err := p.listRBAC(ctx, match)
	for _, grant := range grants {
		if err := p.Delete(ctx, grant); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return err
}

func (p *reconciliation) deploy(ctx context.Context, environment []byte) error {
	want, err := p.owner.Deployment(p.options.Installation, environment)
	if err != nil {
		return err
	}
	stored, err := ensure(ctx, p, "Deployment", want, func(found *appsv1.Deployment) {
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
		p.deployment = stored
	}
	return err
}

// hasCommunityOperatorPods reports whether a gitlab-runner of the community operator's is still finishing its jobs.
func (p *reconciliation) hasCommunityOperatorPods(ctx context.Context) (bool, error) {
	var pods corev1.PodList
	err := p.apiReader.List(ctx, &pods, client.InNamespace(p.owner.Namespace), client.MatchingLabels{desired.LabelName: p.owner.Name})
	return slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.Labels[desired.LabelKind] == "" && pod.Spec.ServiceAccountName == p.owner.ChildName() && !hasEnded(&pod)
	}), err
}
