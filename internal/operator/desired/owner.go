// Package desired computes the config and the Kubernetes objects for a Runner or a MultiRunner. It has no I/O.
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

// Owner is a Runner or a MultiRunner, in a form that is the same for both.
type Owner struct {
	v1beta2.Manager
	Kind            Kind
	Namespace, Name string
	UID             types.UID
	Entries         []v1beta2.NamedEntry
	SentryDSN       string
}

// OfRunner converts a Runner. Its one entry gets the object's name.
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

// OfMultiRunner converts a MultiRunner, and keeps the entries' order.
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

// SystemID returns the system ID of all the owner's managers. It outlives the pods, so that GitLab's list does not grow with every rollout.
func (o Owner) SystemID() string { return fmt.Sprintf("r_%.6x", sha256.Sum256([]byte(o.UID))) }

// Selector returns the labels of the owner's managers. The kind is among them, since a Runner and a MultiRunner may share a name.
func (o Owner) Selector() map[string]string {
	return map[string]string{LabelName: o.Name, LabelKind: string(o.Kind)}
}

// Meta returns the metadata of a child in the owner's namespace.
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

// Owns reports whether the owner may change an existing object. That includes the objects of an earlier owner of the same name.
func (o Owner) Owns(object metav1.Object) bool {
	if controller := metav1.GetControllerOf(object); controller != nil {
		return strings.HasPrefix(controller.APIVersion, v1beta2.GroupVersion.Group+"/") && controller.Kind == string(o.Kind) && controller.Name == o.Name
	}
	labels := object.GetLabels()
	return labels[LabelKind] == string(o.Kind) && labels[LabelName] == o.Name && labels[LabelOwnerNamespace] == o.Namespace
}

// Problem is the reason and the message of a condition.
type Problem struct {
	Reason  v1beta2.Reason
	Message string
}

// Problemf returns a Problem with a formatted message.
func Problemf(reason v1beta2.Reason, format string, args ...any) *Problem {
	return &Problem{reason, fmt.Sprintf(format, args...)}
}

func (p *Problem) Error() string { return p.Message }
