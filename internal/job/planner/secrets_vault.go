package planner

import (
	"cmp"
	"fmt"
	"path"

	"github.com/berth-ci/berth/internal/gitlab"
)

// VaultSecret is a field of a secret in Vault or OpenBao.
type VaultSecret struct {
	Login VaultLogin
	// Path is below /v1/. Versioned says that the secret's fields are one level down, as in a kv-v2 engine.
	Path, Field string
	Versioned   bool
}

// VaultLogin is a Vault server and how to log in to it. Its Path is below /v1/.
type VaultLogin struct {
	URL, Namespace, Path string
	gitlab.VaultLogin
}

func (s VaultSecret) address() []string {
	return []string{s.Login.URL, s.Login.Namespace, s.Login.Path, s.Path, s.Field}
}

func vaultSource(secret *gitlab.VaultSecret, expand expandFunc) (VaultSecret, error) {
	auth := secret.Server.Auth
	if method := expand(auth.Name); method != "jwt" {
		return VaultSecret{}, fmt.Errorf("it logs in by %q, and this runner knows only jwt", method)
	}
	return inVaultEngine(secret, expand, VaultLogin{
		URL:        expand(secret.Server.URL),
		Namespace:  expand(secret.Server.Namespace),
		Path:       path.Join("auth", expand(auth.Path), "login"),
		VaultLogin: gitlab.VaultLogin{JWT: expand(auth.Data.JWT), Role: expand(auth.Data.Role)},
	})
}

// secretsManagerSource is for GitLab's own secrets manager. GitLab wrote all of the secret, so a job's variables have no say in it.
func secretsManagerSource(secret *gitlab.VaultSecret) (VaultSecret, error) {
	auth := secret.Server.InlineAuth
	return inVaultEngine(secret, func(text string) string { return text }, VaultLogin{
		URL:        secret.Server.URL,
		Path:       cmp.Or(auth.Path, path.Join("auth", auth.Mount, "login")),
		VaultLogin: auth.VaultLogin,
	})
}

// inVaultEngine finds the secret's path in its kind of engine.
func inVaultEngine(secret *gitlab.VaultSecret, expand expandFunc, login VaultLogin) (VaultSecret, error) {
	mount, name, field := expand(secret.Engine.Path), expand(secret.Path), expand(secret.Field)
	switch engine := expand(secret.Engine.Name); engine {
	case "kv-v2":
		return VaultSecret{Login: login, Path: path.Join(mount, "data", name), Field: field, Versioned: true}, nil
	case "kv-v1", "generic":
		return VaultSecret{Login: login, Path: path.Join(mount, name), Field: field}, nil
	default:
		return VaultSecret{}, fmt.Errorf("it is in the engine %q: expected kv-v2, kv-v1 or generic", engine)
	}
}
