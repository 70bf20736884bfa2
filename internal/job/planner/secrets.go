package planner

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// SecretRequest is a secret that the manager fetches before it plans the job.
type SecretRequest struct {
	// Variable gets the value.
	Variable gitlab.Variable
	Source   SecretSource
	// Optional lets the job run with an empty value for a secret that does not exist.
	Optional bool
}

// SecretSource says where a secret is, with all variables expanded. It is a VaultSecret, an AWSSecret, a GoogleSecret or an AzureSecret.
type SecretSource interface {
	// address returns what goes into URLs, headers and messages.
	address() []string
}

// SecretRequests returns what the job's `secrets:` ask for. Their values go into Input.Secrets. Its error is a *Failure.
func SecretRequests(in Input) ([]SecretRequest, error) {
	if len(in.Payload.Secrets) == 0 {
		return nil, nil
	}
	if failure := checkCounts(in.Payload); failure != nil {
		return nil, failure
	}
	dirs, err := in.folders()
	if err != nil {
		return nil, err
	}
	vars := in.scope(dirs)
	var requests []SecretRequest
	for _, name := range slices.Sorted(maps.Keys(in.Payload.Secrets)) {
		secret := in.Payload.Secrets[name]
		source, err := secretSource(secret, vars.expand)
		if err != nil {
			reason := gitlab.ConfigurationError
			if errors.Is(err, errUnknownProvider) {
				reason = gitlab.Unsupported
			}
			err = job.Failf(reason, "the secret %s cannot be fetched: %v", name, err)
		}
		if err := vars.failure(err); err != nil {
			return nil, err
		}
		if encodedSize(source.address()...) > maxPath {
			return nil, tooLarge("a secret's address, path and field", maxPath)
		}
		requests = append(requests, SecretRequest{
			Variable: gitlab.Variable{Key: name, Masked: true, Raw: true, File: boolOr(secret.File, true)},
			Source:   source,
			Optional: !in.featureFlag(vars, "FF_SECRET_RESOLVING_FAILS_IF_MISSING", true),
		})
	}
	return requests, nil
}

// trimmedSecrets returns more values to mask. A secret is often stored with a final newline, which `$(cat "$SECRET")` drops.
func (in *Input) trimmedSecrets() (values []string) {
	for _, secret := range in.Secrets {
		if trimmed := strings.TrimRight(secret.Value, "\r\n"); trimmed != secret.Value && trimmed != "" {
			values = append(values, trimmed)
		}
	}
	return values
}

// expandFunc fills in the job's variables.
type expandFunc func(text string) string

func secretSource(secret gitlab.Secret, expand expandFunc) (SecretSource, error) {
	switch {
	case secret.Vault != nil:
		return vaultSource(secret.Vault, expand)
	case secret.Manager != nil:
		return secretsManagerSource(secret.Manager)
	case secret.AWS != nil:
		return awsSource(secret.AWS, expand)
	case secret.Google != nil:
		return googleSource(secret.Google, expand)
	case secret.Azure != nil:
		return azureSource(secret.Azure, expand)
	}
	return nil, errUnknownProvider
}

var errUnknownProvider = errors.New("its provider is none of vault, gitlab_secrets_manager, aws_secrets_manager, gcp_secret_manager and azure_key_vault")
