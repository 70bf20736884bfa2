package operator

import (
	"context"
	"encoding/json"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/operator/desired"
	"github.com/berth-ci/berth/internal/operator/registrar"
)

const (
	keyRegistrations = "registrations.json"
	// tokenPrefix begins the key of each entry's token, as with the community operator.
	tokenPrefix = "authentication-token-"
	// registrationsFinalizer keeps the Secret, which is the only record of the runners in GitLab, while its namespace is being deleted.
	registrationsFinalizer = "berth-ci.github.io/registrations"
	saveTimeout            = 20 * time.Second
)

// secretStore is an owner's Secret. It holds the managers' files, and the record of the runners that the operator created.
type secretStore struct {
	client client.Client
	// saved is nil until the Secret exists.
	secret, saved *corev1.Secret
	registrations registrar.Registrations
	// skipSave is set if the Secret is gone and its owner is being deleted, so that it is not created again.
	skipSave bool
}

// openStore reads the owner's Secret, or prepares a new one.
func (r *reconciliation) openStore(ctx context.Context) error {
	meta := r.owner.Meta()
	s := &secretStore{client: r.Client, secret: &corev1.Secret{ObjectMeta: meta}}
	found := &corev1.Secret{}
	switch err := r.Get(ctx, client.ObjectKeyFromObject(s.secret), found); {
	case apierrors.IsNotFound(err):
	case err != nil:
		return err
	case !r.owner.Owns(found):
		return asProblem(v1beta2.ReasonSecret, errNotOwned("Secret", found))
	default:
		s.secret = found.DeepCopy()
		s.saved = found
		setOwnership(s.secret, &meta)
	}
	if s.secret.Data == nil {
		s.secret.Data = map[string][]byte{}
	}
	s.secret.Data[desired.KeySystemID] = []byte(r.owner.SystemID())
	if text, kept := s.secret.Data[keyRegistrations]; !kept {
		r.importFromStatus(s)
	} else if json.Unmarshal(text, &s.registrations) != nil { // the error could quote a token
		return desired.Problemf(v1beta2.ReasonSecret, "%s in the Secret %s is damaged; remove that key, and the runners are taken from the status", keyRegistrations, meta.Name)
	}
	r.store = s
	return nil
}

// importFromStatus records the runners that the community operator created. It keeps their ids only in the status.
func (r *reconciliation) importFromStatus(s *secretStore) {
	for _, entry := range r.owner.Entries {
		if known := r.resource.runnerInStatus(entry.Name); known.ID != 0 && entry.Authentication.CreateOptions != nil {
			known.Entry = entry.Name
			known.URL = r.gitLabURL()
			known.Token = s.token(entry.Name)
			known.Since = time.Now()
			s.registrations.Import(known, *entry.Authentication.CreateOptions)
		}
	}
}

// token returns the token that the entry last had.
func (s *secretStore) token(entry string) string { return string(s.secret.Data[tokenPrefix+entry]) }

// setConfig replaces the config, the CA, the pauses and the tokens. It does not save.
func (s *secretStore) setConfig(text []byte, in desired.Inputs) {
	data := s.secret.Data
	maps.DeleteFunc(data, func(key string, _ []byte) bool { return key == desired.KeyCA || strings.HasPrefix(key, tokenPrefix) })
	data[desired.KeyConfig] = text
	if in.CA != "" {
		data[desired.KeyCA] = []byte(in.CA + "\n")
	}
	delete(data, desired.KeyPauses)
	if in.Pauses != nil {
		data[desired.KeyPauses] = in.Pauses
	}
	for entry, token := range in.Tokens {
		if validation.IsConfigMapKey(tokenPrefix+entry) == nil {
			data[tokenPrefix+entry] = []byte(token)
		}
	}
}

// checksum returns that of the stored config, which a manager reports once it has loaded it.
func (s *secretStore) checksum() string { return config.Checksum(s.secret.Data[desired.KeyConfig]) }

// save writes the Secret if it has changed. It retries, even during a shutdown, since it may hold the only copy of a token.
func (s *secretStore) save(ctx context.Context) (err error) {
	if s.secret.Data[keyRegistrations], err = json.Marshal(s.registrations); err != nil {
		return err
	}
	if s.registrations.IsEmpty() {
		controllerutil.RemoveFinalizer(s.secret, registrationsFinalizer)
	} else if s.secret.DeletionTimestamp == nil {
		controllerutil.AddFinalizer(s.secret, registrationsFinalizer)
	}
	if s.skipSave || equality.Semantic.DeepEqual(s.secret, s.saved) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	written := s.secret.DeepCopy()
	err = backoff.Retry(ctx, isTransient, func() error {
		if s.saved == nil {
			return s.client.Create(ctx, written)
		}
		return s.client.Patch(ctx, written, client.MergeFrom(s.saved))
	})
	if err == nil {
		s.secret = written.DeepCopy()
		s.saved = written
	}
	return err
}

func isTransient(err error) bool {
	return apierrors.ReasonForError(err) == "" || apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsTooManyRequests(err) || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
}

// releaseSecret removes the Secret's finalizer, so that it is garbage-collected with its owner.
func (c *controller) releaseSecret(ctx context.Context, key client.ObjectKey) error {
	secret := &corev1.Secret{}
	if err := c.Get(ctx, key, secret); err != nil {
		return client.IgnoreNotFound(err)
	}
	if !controllerutil.RemoveFinalizer(secret, registrationsFinalizer) {
		return nil
	}
	return client.IgnoreNotFound(c.Update(ctx, secret))
}
