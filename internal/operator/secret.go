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
	// registrationsFinalizer keeps the record of runners in GitLab while a namespace is being deleted.
	registrationsFinalizer = "berth-ci.github.io/registrations"
	saveTimeout            = 20 * time.Second
)

// secretStore is an owner's Secret: the managers' files, and the book of its runners.
type secretStore struct {
	client client.Client
	// saved is nil until the Secret exists.
	secret, saved *corev1.Secret
	registrations registrar.Book
	// skipSave is true where the Secret has gone and its owner is going, so that none is made.
	skipSave bool
}

func (p *reconciliation) openStore(ctx context.Context) error {
	meta := p.owner.Meta()
	s := &secretStore{client: p.Client, secret: &corev1.Secret{ObjectMeta: meta}}
	found := &corev1.Secret{}
	switch err := p.Get(ctx, client.ObjectKeyFromObject(s.secret), found); {
	case apierrors.IsNotFound(err):
	case err != nil:
		return err
	case !p.owner.Owns(found):
		return asProblem(v1beta2.ReasonSecret, errNotOwned("Secret", found))
	default:
		s.secret = found.DeepCopy()
		s.saved = found
		setOwnership(s.secret, &meta)
	}
	if s.secret.Data == nil {
		s.secret.Data = map[string][]byte{}
	}
	s.secret.Data[desired.KeySystemID] = []byte(p.owner.SystemID())
	if text, kept := s.secret.Data[keyRegistrations]; !kept {
		p.importFromStatus(s)
	} else if json.Unmarshal(text, &s.registrations) != nil { // the error could quote a token
		return desired.Problemf(v1beta2.ReasonSecret, "%s in the Secret %s is damaged; remove that key, and the runners are taken from the status", keyRegistrations, meta.Name)
	}
	p.store = s
	return nil
}

// importFromStatus goes by the status, which is all that the community operator keeps of a runner besides its token.
func (p *reconciliation) importFromStatus(s *secretStore) {
	for _, entry := range p.owner.Entries {
		if known := p.resource.runnerInStatus(entry.Name); known.ID != 0 && entry.Authentication.CreateOptions != nil {
			known.Entry = entry.Name
			known.URL = p.gitLabURL()
			known.Token = s.token(entry.Name)
			known.Since = time.Now()
			s.registrations.Import(known, *entry.Authentication.CreateOptions)
		}
	}
}

// token returns the one that the entry last had.
func (s *secretStore) token(entry string) string { return string(s.secret.Data[tokenPrefix+entry]) }

func (s *secretStore) setConfig(text []byte, in desired.Inputs) {
	data := s.secret.Data
	maps.DeleteFunc(data, func(key string, _ []byte) bool { return key == desired.KeyCA || strings.HasPrefix(key, tokenPrefix) })
	data[desired.KeyConfig] = text
	if in.CA != "" {
		data[desired.KeyCA] = []byte(in.CA + "\n")
	}
	for entry, token := range in.Tokens {
		if validation.IsConfigMapKey(tokenPrefix+entry) == nil {
			data[tokenPrefix+entry] = []byte(token)
		}
	}
}

// checksum is what a manager reports once it has read the config.
func (s *secretStore) checksum() string { return config.Checksum(s.secret.Data[desired.KeyConfig]) }

// save holds on through a shutdown or a hiccup, since the book may have a token that exists nowhere else.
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

// releaseSecret lets the Secret of an owner that has gone follow it.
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
