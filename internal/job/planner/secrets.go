package planner

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// SecretRequest is a secret that the manager fetches before it plans the job.
type SecretRequest struct {
	// Variable gets the value.
	Variable gitlab.Variable
	Login    VaultLogin
	// Path is below /v1/. Versioned says that the secret's fields are one level down, as in a kv-v2 engine.
	Path, Field string
	Versioned   bool
	// Optional lets the job run without a secret that does not exist.
	Optional bool
}

// addressSize is the size of what goes into URLs, headers and messages.
func (r SecretRequest) addressSize() int {
	return len(r.Login.URL) + len(r.Login.Namespace) + len(r.Login.Path) + len(r.Path) + len(r.Field)
}

// VaultLogin is a Vault server and how to log in to it. Its Path is below /v1/.
type VaultLogin struct {
	URL, Namespace, Path string
	gitlab.VaultLogin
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
		request, err := secretRequest(name, secret, vars)
		if err := vars.failure(err); err != nil {
			return nil, err
		}
		if request.addressSize() > maxPath {
			return nil, tooLarge("a secret's address, path and field", maxPath)
		}
		request.Variable = gitlab.Variable{Key: name, Masked: true, Raw: true, File: boolOr(secret.File, true)}
		request.Optional = !in.featureFlag(vars, "FF_SECRET_RESOLVING_FAILS_IF_MISSING", true)
		requests = append(requests, request)
	}
	return requests, nil
}

// secretRequest returns the request for one secret, with its variables expanded.
func secretRequest(name string, secret gitlab.Secret, vars *scope) (SecretRequest, error) {
	source := secret.Vault
	expand := vars.expand
	var login VaultLogin
	switch {
	case source != nil:
		auth := source.Server.Auth
		if method := expand(auth.Name); method != "jwt" {
			return SecretRequest{}, job.Failf(gitlab.ConfigurationError, "the secret %s logs in by %q, and this runner knows only jwt", name, method)
		}
		login = VaultLogin{
			URL:        expand(source.Server.URL),
			Namespace:  expand(source.Server.Namespace),
			Path:       path.Join("auth", expand(auth.Path), "login"),
			VaultLogin: gitlab.VaultLogin{JWT: expand(auth.Data.JWT), Role: expand(auth.Data.Role)},
		}
	case secret.Manager != nil:
		// GitLab wrote all of this one, so a job's variables have no say in it.
		source = secret.Manager
		expand = func(text string) string { return text }
		auth := source.Server.InlineAuth
		login = VaultLogin{
			URL:        source.Server.URL,
			Path:       cmp.Or(auth.Path, path.Join("auth", auth.Mount, "login")),
			VaultLogin: auth.VaultLogin,
		}
	default:
		return SecretRequest{}, job.Failf(gitlab.ConfigurationError,
			"this runner does not fetch secrets from %s (%s), only from Vault and GitLab's secrets manager; use `id_tokens:` and fetch it in the script",
			providerOf(secret), name)
	}

	request := SecretRequest{
		Login: login,
		Path:  path.Join(expand(source.Engine.Path), expand(source.Path)),
		Field: expand(source.Field),
	}
	switch engine := expand(source.Engine.Name); engine {
	case "kv-v2":
		request.Path = path.Join(expand(source.Engine.Path), "data", expand(source.Path))
		request.Versioned = true
	case "kv-v1", "generic":
	default:
		return SecretRequest{}, job.Failf(gitlab.ConfigurationError, "the secret %s is in the engine %q: expected kv-v2, kv-v1 or generic", name, engine)
	}
	return request, nil
}

// providerOf names the provider of a secret that this runner cannot fetch.
func providerOf(secret gitlab.Secret) string {
	switch {
	case secret.Google != nil:
		return "Google's Secret Manager"
	case secret.Azure != nil:
		return "Azure Key Vault"
	case secret.Amazon != nil:
		return "AWS Secrets Manager"
	}
	return "that provider"
}
