package desired

import (
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
)

// ServiceAccount returns the account that the managers run as.
func (o Owner) ServiceAccount() *corev1.ServiceAccount {
	account := &corev1.ServiceAccount{ObjectMeta: o.Meta()}
	account.Annotations = o.ServiceAccountAnnotations
	return account
}

// RoleAndBinding returns the objects that give the managers those rights in a namespace. Their name ends in a checksum,
// since owners of the same name in other namespaces may use that namespace too.
func (o Owner) RoleAndBinding(namespace string, rules []rbacv1.PolicyRule) (*rbacv1.Role, *rbacv1.RoleBinding) {
	return o.grant(o.roleName(), namespace, rules)
}

// PausingRoleAndBinding returns the objects that let `berth pause` reach the managers, wherever their jobs run.
// They are apart from those for jobs, which must outlast a change of namespace until the last job there has ended.
func (o Owner) PausingRoleAndBinding() (*rbacv1.Role, *rbacv1.RoleBinding) {
	return o.grant(o.roleName()+"-pausing", o.Namespace, kubeapi.PausingRules())
}

func (o Owner) roleName() string {
	return fmt.Sprintf("%s-%.5x", o.ChildName(), sha256.Sum256([]byte(o.String())))
}

func (o Owner) grant(name, namespace string, rules []rbacv1.PolicyRule) (*rbacv1.Role, *rbacv1.RoleBinding) {
	meta := o.Meta()
	meta.Name = name
	meta.Namespace = namespace
	if namespace != o.Namespace {
		meta.OwnerReferences = nil
	}
	return &rbacv1.Role{ObjectMeta: meta, Rules: rules}, &rbacv1.RoleBinding{
		ObjectMeta: *meta.DeepCopy(),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: o.Namespace, Name: o.ChildName()}},
	}
}
