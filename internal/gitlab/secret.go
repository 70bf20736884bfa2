package gitlab

import "encoding/json"

// Secret is one entry of a job's `secrets:`. It names one provider.
type Secret struct {
	// File is true unless it is set.
	File    *bool        `json:"file,omitempty"`
	Vault   *VaultSecret `json:"vault,omitempty"`
	Manager *VaultSecret `json:"gitlab_secrets_manager,omitempty"`
	// These are decoded only so that the job can be told which provider is missing.
	Google json.RawMessage `json:"gcp_secret_manager,omitempty"`
	Azure  json.RawMessage `json:"azure_key_vault,omitempty"`
	Amazon json.RawMessage `json:"aws_secrets_manager,omitempty"`
}

// VaultSecret is a field of a secret in Vault, or in the OpenBao behind GitLab's own secrets manager.
type VaultSecret struct {
	Server VaultServer `json:"server"`
	Engine VaultEngine `json:"engine"`
	Path   string      `json:"path"`
	Field  string      `json:"field"`
}

// VaultEngine is a kind of secrets engine, and where it is mounted.
type VaultEngine struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

// VaultServer has Auth for Vault, and InlineAuth for the secrets manager.
type VaultServer struct {
	URL       string `json:"url"`
	Namespace string `json:"namespace,omitempty"`
	Auth      struct {
		Name string     `json:"name"`
		Path string     `json:"path"`
		Data VaultLogin `json:"data"`
	} `json:"auth,omitzero"`
	InlineAuth struct {
		// Path is that of the login, where it does not follow from Mount.
		Path  string `json:"path"`
		Mount string `json:"auth_mount"`
		VaultLogin
	} `json:"inline_auth,omitzero"`
}

// VaultLogin is what the JWT method takes.
type VaultLogin struct {
	JWT  string `json:"jwt"`
	Role string `json:"role,omitempty"`
}
