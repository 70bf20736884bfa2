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

// objectData is the data of a Secret or a ConfigMap. A pass reads each once.
type objectData struct {
	data map[string][]byte
	err  error
}

func (p *reconciliation) readObject(ctx context.Context, reference desired.Reference) (map[string][]byte, error) {
	if known, read := p.objects[reference.Object()]; read {
		return known.data, known.err
	}
	found := objectData{data: map[string][]byte{}}
	key := client.ObjectKey{Namespace: p.owner.Namespace, Name: reference.Name}
	if reference.Kind == desired.Secret {
		secret := &corev1.Secret{}
		found.err = p.Get(ctx, key, secret)
		maps.Copy(found.data, secret.Data)
	} else {
		configMap := &corev1.ConfigMap{}
		found.err = p.Get(ctx, key, configMap)
		maps.Copy(found.data, configMap.BinaryData)
		for name, text := range configMap.Data {
			found.data[name] = []byte(text)
		}
	}
	if apierrors.IsNotFound(found.err) {
		found.err = fmt.Errorf("the %s %w", reference.Object(), errMissing)
	}
	p.objects[reference.Object()] = found
	return found.data, found.err
}

// readKey returns nothing for a reference that names no key.
func (p *reconciliation) readKey(ctx context.Context, reference desired.Reference) ([]byte, error) {
	data, err := p.readObject(ctx, reference)
	value, found := data[reference.Key]
	if err == nil && !found && reference.Key != "" {
		err = fmt.Errorf("the key %s of the %s %w", reference.Key, reference.Object(), errMissing)
	}
	return value, err
}

func (p *reconciliation) credential(ctx context.Context, credential *v1beta2.Credential) (string, error) {
	value, where := []byte(credential.Value), "the value"
	if reference, ok := desired.CredentialReference(credential); ok {
		var err error
		if value, err = p.readKey(ctx, reference); err != nil {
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

// readInputs returns all but the tokens, and the values that the managers' variables take from other objects.
func (p *reconciliation) readInputs(ctx context.Context) (in desired.Inputs, environment []byte, err error) {
	if in.CA, err = p.readCA(ctx); err != nil {
		return in, nil, asProblem(v1beta2.ReasonCA, fmt.Errorf("caCertificate: %w", err))
	}
	in.CacheKeys = map[string]desired.CacheKeys{}
	for _, entry := range p.owner.Entries {
		if entry.CacheSecretName == "" {
			continue
		}
		if in.CacheKeys[entry.Name], err = p.readObject(ctx, desired.Reference{Kind: desired.Secret, Name: entry.CacheSecretName}); err != nil {
			return in, nil, desired.Problemf(v1beta2.ReasonMissingReference, "%scache_secret_name: %v", p.owner.MessagePrefix(entry.Name), err)
		}
	}
	for _, reference := range p.owner.PodReferences() {
		value, err := p.readKey(ctx, reference.Reference)
		if err != nil && (!reference.Optional || !errors.Is(err, errMissing)) {
			return in, nil, desired.Problemf(v1beta2.ReasonMissingReference, "runner_env or runner_volumes: %v", err)
		}
		if reference.Key != "" {
			environment = fmt.Appendf(environment, "%q", value)
		}
	}
	return in, environment, nil
}

func (p *reconciliation) readCA(ctx context.Context) (string, error) {
	if p.owner.CA == nil {
		return "", nil
	}
	value := []byte(p.owner.CA.Value)
	if reference, ok := p.owner.CAReference(); ok {
		var err error
		if value, err = p.readKey(ctx, reference); err != nil {
			return "", err
		}
	}
	ca := desired.SecretText(value)
	_, err := gitlab.Endpoint{CA: ca}.Transport()
	return ca, err
}
