// Package desired says what a Runner or a MultiRunner comes to: a config, and the objects that run it. It has no I/O.
package desired

import (
	"crypto/sha256"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ci/berth/api/v1beta2"
)

// The labels of an owner's objects. All but LabelKind are the community operator's too, so that either can take over.
const (
	LabelName           = "deployment"
	LabelKind           = "berth-ci.github.io/manager-for"
	LabelOwnerUID       = "gitlab.k8s.alekc.dev/owner-uid"
	LabelOwnerNamespace = "gitlab.k8s.alekc.dev/owner-namespace"
)

// Kind is Runner or MultiRunner.
type Kind string

// The kinds.
const (
	Runner      Kind = "Runner"
	MultiRunner Kind = "MultiRunner"
)

// ChildName names the Deployment, the Secret and the ServiceAccount of an owner.
func (k Kind) ChildName(owner string) string {
	if k == MultiRunner {
		return "gitlab-mrunner-" + owner
	}
	return "gitlab-runner-" + owner
}

// Owner is an object of either kind.
type Owner struct {
	v1beta2.Manager
	Kind            Kind
	Namespace, Name string
	UID             types.UID
	Entries         []v1beta2.NamedEntry
	SentryDSN       string
}

// OfRunner gives the one entry the object's name.
func OfRunner(r *v1beta2.Runner) Owner {
	return Owner{
		Manager:   r.Spec.Manager,
		Kind:      Runner,
		Namespace: r.Namespace,
		Name:      r.Name,
		UID:       r.UID,
		Entries:   []v1beta2.NamedEntry{{Name: r.Name, Entry: r.Spec.Entry}},
	}
}

// OfMultiRunner keeps the entries' order.
func OfMultiRunner(r *v1beta2.MultiRunner) Owner {
	return Owner{
		Manager:   r.Spec.Manager,
		Kind:      MultiRunner,
		Namespace: r.Namespace,
		Name:      r.Name,
		UID:       r.UID,
		Entries:   r.Spec.Entries,
		SentryDSN: r.Spec.SentryDSN,
	}
}

func (o Owner) String() string { return fmt.Sprintf("%s %s/%s", o.Kind, o.Namespace, o.Name) }

// ChildName is Kind.ChildName for this owner.
func (o Owner) ChildName() string { return o.Kind.ChildName(o.Name) }

// SystemID outlives the pods, so that GitLab's list of managers does not grow with every roll.
func (o Owner) SystemID() string { return fmt.Sprintf("r_%.6x", sha256.Sum256([]byte(o.UID))) }

// Selector matches the owner's managers, and not those of the other kind's namesake.
func (o Owner) Selector() map[string]string {
	return map[string]string{LabelName: o.Name, LabelKind: string(o.Kind)}
}

// Meta is that of a child in the owner's namespace.
func (o Owner) Meta() metav1.ObjectMeta {
	labels := o.Selector()
	labels[LabelOwnerUID] = string(o.UID)
	labels[LabelOwnerNamespace] = o.Namespace
	return metav1.ObjectMeta{
		Namespace: o.Namespace,
		Name:      o.ChildName(),
		Labels:    labels,
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: v1beta2.GroupVersion.String(),
			Kind:       string(o.Kind),
			Name:       o.Name,
			UID:        o.UID,
			Controller: new(true),
		}},
	}
}

// Owns reports whether an object that exists is the owner's to change. One of an earlier owner of the same name is.
func (o Owner) Owns(object metav1.Object) bool {
	if controller := metav1.GetControllerOf(object); controller != nil {
		return strings.HasPrefix(controller.APIVersion, v1beta2.GroupVersion.Group+"/") && controller.Kind == string(o.Kind) && controller.Name == o.Name
	}
	labels := object.GetLabels()
	return labels[LabelKind] == string(o.Kind) && labels[LabelName] == o.Name && labels[LabelOwnerNamespace] == o.Namespace
}

// Problem is a cause, as a condition gives it.
type Problem struct {
	Reason  v1beta2.Reason
	Message string
}

// Problemf formats the message.
func Problemf(reason v1beta2.Reason, format string, args ...any) *Problem {
	return &Problem{reason, fmt.Sprintf(format, args...)}
}

func (p *Problem) Error() string { return p.Message }
