package operator

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/operator/desired"
	"github.com/berth-ci/berth/internal/operator/registrar"
)

// ownerObject is a Runner or a MultiRunner, behind one interface.
type ownerObject interface {
	object() client.Object
	owner() desired.Owner
	status() *v1beta2.Status
	finalizer() string
	// runnerInStatus returns what the status says of an entry's runner. The id is 0 if that is nothing.
	runnerInStatus(entry string) registrar.Registration
	// setRunnersInStatus copies the ids, hashes and expiry times of the current runners to the status.
	setRunnersInStatus(*registrar.Registrations)
}

// wrapOwner returns the ownerObject of a Runner or a MultiRunner.
func wrapOwner(object client.Object) ownerObject {
	if multi, ok := object.(*v1beta2.MultiRunner); ok {
		return multiRunner{multi}
	}
	return runner{object.(*v1beta2.Runner)}
}

// newObjects returns an empty object and an empty list of the kind.
func newObjects(kind desired.Kind) (client.Object, client.ObjectList) {
	if kind == desired.MultiRunner {
		return &v1beta2.MultiRunner{}, &v1beta2.MultiRunnerList{}
	}
	return &v1beta2.Runner{}, &v1beta2.RunnerList{}
}

type runner struct{ *v1beta2.Runner }

func (r runner) object() client.Object   { return r.Runner }
func (r runner) owner() desired.Owner    { return desired.OfRunner(r.Runner) }
func (r runner) status() *v1beta2.Status { return &r.Status.Status }
func (r runner) finalizer() string       { return v1beta2.GroupVersion.Group + "/finalizer" }

func (r runner) runnerInStatus(string) registrar.Registration {
	known := registrar.Registration{ID: r.Status.RunnerID, Hash: r.Status.RegistrationHash}
	if r.Status.TokenExpiresAt != nil {
		known.Expires = r.Status.TokenExpiresAt.Time
	}
	return known
}

func (r runner) setRunnersInStatus(registrations *registrar.Registrations) {
	current := registrations.Current[r.Name]
	r.Status.RunnerID = current.ID
	r.Status.RegistrationHash = current.Hash
	r.Status.TokenExpiresAt = nil
	if !current.Expires.IsZero() {
		r.Status.TokenExpiresAt = new(metav1.NewTime(current.Expires).Rfc3339Copy())
	}
}

type multiRunner struct{ *v1beta2.MultiRunner }

func (r multiRunner) object() client.Object   { return r.MultiRunner }
func (r multiRunner) owner() desired.Owner    { return desired.OfMultiRunner(r.MultiRunner) }
func (r multiRunner) status() *v1beta2.Status { return &r.Status.Status }
func (r multiRunner) finalizer() string       { return v1beta2.GroupVersion.Group + "/mr-finalizer" }

func (r multiRunner) runnerInStatus(entry string) registrar.Registration {
	return registrar.Registration{
		ID:      r.Status.RunnerIDs[entry],
		Hash:    r.Status.RegistrationHashes[entry],
		Expires: r.Status.TokenExpiresAt[entry].Time,
	}
}

func (r multiRunner) setRunnersInStatus(registrations *registrar.Registrations) {
	s := &r.Status
	s.RunnerIDs = map[string]int64{}
	s.RegistrationHashes = map[string]string{}
	s.TokenExpiresAt = map[string]metav1.Time{}
	for entry, current := range registrations.Current {
		s.RunnerIDs[entry] = current.ID
		s.RegistrationHashes[entry] = current.Hash
		if !current.Expires.IsZero() {
			s.TokenExpiresAt[entry] = metav1.NewTime(current.Expires).Rfc3339Copy()
		}
	}
}
