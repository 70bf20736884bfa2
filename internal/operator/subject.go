package operator

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/operator/desired"
	"github.com/berth-ci/berth/internal/operator/registrar"
)

// subject hides how the two kinds differ.
type subject interface {
	object() client.Object
	owner() desired.Owner
	status() *v1beta2.Status
	finalizer() string
	// listed returns what the status says of an entry's runner. The id is 0 if that is nothing.
	listed(entry string) registrar.Registration
	list(*registrar.Book)
}

func subjectOf(object client.Object) subject {
	if multi, ok := object.(*v1beta2.MultiRunner); ok {
		return multiRunner{multi}
	}
	return runner{object.(*v1beta2.Runner)}
}

func blank(kind desired.Kind) (client.Object, client.ObjectList) {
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

func (r runner) listed(string) registrar.Registration {
	known := registrar.Registration{ID: r.Status.RunnerID, Hash: r.Status.RegistrationHash}
	if r.Status.TokenExpiresAt != nil {
		known.Expires = r.Status.TokenExpiresAt.Time
	}
	return known
}

func (r runner) list(book *registrar.Book) {
	held := book.Current[r.Name]
	r.Status.RunnerID = held.ID
	r.Status.RegistrationHash = held.Hash
	r.Status.TokenExpiresAt = nil
	if !held.Expires.IsZero() {
		r.Status.TokenExpiresAt = new(metav1.NewTime(held.Expires).Rfc3339Copy())
	}
}

type multiRunner struct{ *v1beta2.MultiRunner }

func (r multiRunner) object() client.Object   { return r.MultiRunner }
func (r multiRunner) owner() desired.Owner    { return desired.OfMultiRunner(r.MultiRunner) }
func (r multiRunner) status() *v1beta2.Status { return &r.Status.Status }
func (r multiRunner) finalizer() string       { return v1beta2.GroupVersion.Group + "/mr-finalizer" }

func (r multiRunner) listed(entry string) registrar.Registration {
	return registrar.Registration{
		ID:      r.Status.RunnerIDs[entry],
		Hash:    r.Status.RegistrationHashes[entry],
		Expires: r.Status.TokenExpiresAt[entry].Time,
	}
}

func (r multiRunner) list(book *registrar.Book) {
	s := &r.Status
	s.RunnerIDs = map[string]int64{}
	s.RegistrationHashes = map[string]string{}
	s.TokenExpiresAt = map[string]metav1.Time{}
	for entry, held := range book.Current {
		s.RunnerIDs[entry] = held.ID
		s.RegistrationHashes[entry] = held.Hash
		if !held.Expires.IsZero() {
			s.TokenExpiresAt[entry] = metav1.NewTime(held.Expires).Rfc3339Copy()
		}
	}
}
