package operator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/operator/desired"
)

var errMissing = errors.New("does not exist")

// objectData is the result of reading a Secret or a ConfigMap.
type objectData struct {
	data map[string][]byte
	err  error
}

// readObject returns the data of a Secret or a ConfigMap. Each is read once in a reconciliation.
func (r *reconciliation) readObject(ctx context.Context, reference desired.Reference) (map[string][]byte, error) {
	if known, read := r.objects[reference.Object()]; read {
		return known.data, known.err
	}
	found := objectData{data: map[string][]byte{}}
	key := client.ObjectKey{Namespace: r.owner.Namespace, Name: reference.Name}
	if reference.Kind == desired.Secret {
		secret := &corev1.Secret{}
		found.err = r.Get(ctx, key, secret)
		maps.Copy(found.data, secret.Data)
	} else {
		configMap := &corev1.ConfigMap{}
		found.err = r.Get(ctx, key, configMap)
		maps.Copy(found.data, configMap.BinaryData)
		for name, text := range configMap.Data {
			found.data[name] = []byte(text)
		}
	}
	if apierrors.IsNotFound(found.err) {
		found.err = fmt.Errorf("the %s %w", reference.Object(), errMissing)
	}
	r.objects[reference.Object()] = found
	return found.data, found.err
}

// readKey returns the value that a reference names. For one without a key, it only checks that the object exists.
func (r *reconciliation) readKey(ctx context.Context, reference desired.Reference) ([]byte, error) {
	data, err := r.readObject(ctx, reference)
	value, found := data[reference.Key]
	if err == nil && !found && reference.Key != "" {
		err = fmt.Errorf("the key %s of the %s %w", reference.Key, reference.Object(), errMissing)
	}
	return value, err
}

// credential returns a token from the spec or from its Secret.
func (r *reconciliation) credential(ctx context.Context, credential *v1beta2.Credential) (string, error) {
	value, where := []byte(credential.Value), "the value"
	if reference, ok := desired.CredentialReference(credential); ok {
		var err error
		if value, err = r.readKey(ctx, reference); err != nil {
			return "", err
		}
		where = fmt.Sprintf("the key %s of the %s", reference.Key, reference.Object())
	}
	token := desired.SecretText(value)
	if token == "" || strings.ContainsFunc(token, func(char rune) bool { return char <= ' ' || char == '$' || char >= unicode.MaxASCII }) {
		return "", errors.New(where + " is empty, or holds a space or another character that no token has")
	}
	return token, nil
}

// readInputs reads the CA and the cache keys. environment holds the values that runner_env takes from other objects.
func (r *reconciliation) readInputs(ctx context.Context) (in desired.Inputs, environment []byte, err error) {
	if in.CA, err = r.readCA(ctx); err != nil {
		return in, nil, asProblem(v1beta2.ReasonCA, fmt.Errorf("caCertificate: %w", err))
	}
	in.CacheKeys = map[string]desired.CacheKeys{}
	for _, entry := range r.owner.Entries {
		if entry.CacheSecretName == "" {
			continue
		}
		if in.CacheKeys[entry.Name], err = r.readObject(ctx, desired.Reference{Kind: desired.Secret, Name: entry.CacheSecretName}); err != nil {
			return in, nil, desired.Problemf(v1beta2.ReasonMissingReference, "%scache_secret_name: %v", r.owner.MessagePrefix(entry.Name), err)
		}
	}
	for _, reference := range r.owner.PodReferences() {
		value, err := r.readKey(ctx, reference.Reference)
		if err != nil && (!reference.Optional || !errors.Is(err, errMissing)) {
			return in, nil, desired.Problemf(v1beta2.ReasonMissingReference, "runner_env or runner_volumes: %v", err)
		}
		if reference.Key != "" {
			environment = fmt.Appendf(environment, "%q", value)
		}
	}
	return in, environment, nil
}

func (r *reconciliation) readCA(ctx context.Context) (string, error) {
	if r.owner.CA == nil {
		return "", nil
	}
	value := []byte(r.owner.CA.Value)
	if reference, ok := r.owner.CAReference(); ok {
		var err error
		if value, err = r.readKey(ctx, reference); err != nil {
			return "", err
		}
	}
	ca := desired.SecretText(value)
	_, err := gitlab.Endpoint{CA: ca}.Transport()
	return ca, err
}
