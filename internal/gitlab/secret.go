package gitlab

// Secret is one entry of a job's `secrets:`. It names one provider.
type Secret struct {
	// File is true unless it is set.
	File    *bool         `json:"file,omitempty"`
	Vault   *VaultSecret  `json:"vault,omitempty"`
	Manager *VaultSecret  `json:"gitlab_secrets_manager,omitempty"`
	AWS     *AWSSecret    `json:"aws_secrets_manager,omitempty"`
	Google  *GoogleSecret `json:"gcp_secret_manager,omitempty"`
	Azure   *AzureSecret  `json:"azure_key_vault,omitempty"`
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

// AWSSecret is a secret in AWS Secrets Manager, or one field of it. Its own settings win over the server's.
type AWSSecret struct {
	ID           string `json:"secret_id"`
	VersionID    string `json:"version_id,omitempty"`
	VersionStage string `json:"version_stage,omitempty"`
	Field        string `json:"field,omitempty"`
	AWSSettings
	Server struct {
		AWSSettings
		JWT string `json:"jwt,omitempty"`
	} `json:"server"`
}

// AWSSettings say where a secret is, and as whom it is read.
type AWSSettings struct {
	Region      string `json:"region,omitempty"`
	Role        string `json:"role_arn,omitempty"`
	SessionName string `json:"role_session_name,omitempty"`
}

// GoogleSecret is a version of a secret in Google's Secret Manager.
type GoogleSecret struct {
	// Name is a secret's id in the server's project, or projects/PROJECT/secrets/ID.
	Name    string `json:"name"`
	Version string `json:"version"`
	Server  struct {
		ProjectNumber string `json:"project_number"`
		Pool          string `json:"workload_identity_federation_pool_id"`
		Provider      string `json:"workload_identity_federation_provider_id"`
		JWT           string `json:"jwt"`
	} `json:"server"`
}

// AzureSecret is a secret in Azure Key Vault.
type AzureSecret struct {
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	Server  struct {
		URL      string `json:"url"`
		TenantID string `json:"tenant_id"`
		ClientID string `json:"client_id"`
		JWT      string `json:"jwt"`
	} `json:"server"`
}
