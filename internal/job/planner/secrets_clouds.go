package planner

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/berth-ci/berth/internal/gitlab"
)

// AWSSecret is a secret in AWS Secrets Manager. Without a version it is the current one, and without a Field all of it.
type AWSSecret struct {
	Login                              AWSLogin
	ID, VersionID, VersionStage, Field string
}

// AWSLogin is a role to assume with the ID token. An empty Role or Region stands for the manager's own.
type AWSLogin struct{ Region, Role, SessionName, IDToken string }

// GoogleSecret is a secret in Google's Secret Manager.
type GoogleSecret struct {
	Login GoogleLogin
	// Version is a resource name: projects/PROJECT/secrets/ID/versions/VERSION.
	Version string
}

// GoogleLogin has the resource name of the workload identity pool's provider that takes the ID token.
type GoogleLogin struct{ Provider, IDToken string }

// AzureSecret is a secret in the key vault at Host. Without a Version it is the latest.
type AzureSecret struct {
	Login               AzureLogin
	Host, Name, Version string
}

// AzureLogin is an application whose federated credential takes the ID token.
type AzureLogin struct{ Tenant, Client, Scope, IDToken string }

func (s AWSSecret) address() []string {
	return []string{s.Login.Region, s.Login.Role, s.ID, s.VersionID, s.VersionStage, s.Field}
}

func (s GoogleSecret) address() []string { return []string{s.Login.Provider, s.Version} }

func (s AzureSecret) address() []string {
	return []string{s.Login.Tenant, s.Login.Client, s.Host, s.Name, s.Version}
}

const (
	defaultAWSSessionName = "${CI_JOB_ID}-${CI_PROJECT_ID}-${CI_SERVER_HOST}"
	maxAWSSessionName     = 64
)

var errNoIDToken = errors.New("its ID token is empty: add one to the job's `id_tokens:`, and name it in the secret, as in `token: $MY_ID_TOKEN`")

func awsSource(secret *gitlab.AWSSecret, expand expandFunc) (AWSSecret, error) {
	server := secret.Server
	sessionName := cmp.Or(expand(secret.SessionName), expand(server.SessionName), expand(defaultAWSSessionName))
	login := AWSLogin{
		Region:      cmp.Or(expand(secret.Region), expand(server.Region)),
		Role:        cmp.Or(expand(secret.Role), expand(server.Role)),
		SessionName: sessionName[:min(len(sessionName), maxAWSSessionName)],
		IDToken:     expand(server.JWT),
	}
	source := AWSSecret{
		Login:        login,
		ID:           expand(secret.ID),
		VersionID:    expand(secret.VersionID),
		VersionStage: expand(secret.VersionStage),
		Field:        expand(secret.Field),
	}
	switch {
	case source.ID == "":
		return source, errors.New("its `secret_id` is empty")
	case login.Region != "" && !isAWSRegion(login.Region):
		return source, fmt.Errorf("its region is %q: expected one such as eu-west-1", login.Region)
	case login.Role != "" && login.IDToken == "":
		return source, errNoIDToken
	case login.Role == "" && login.IDToken != "": // the job does not mean to use the manager's identity
		return source, errors.New("it has an ID token and no role: set the variable AWS_ROLE_ARN, or `role_arn`")
	}
	return source, nil
}

// isAWSRegion keeps a job from sending the manager's signed request elsewhere, since the region becomes part of a host's name.
// That includes names such as s3-us-west-2, below which anyone may have a bucket.
func isAWSRegion(text string) bool {
	area, rest, _ := strings.Cut(text, "-")
	return consistsOf(area, lowercase) && consistsOf(rest, lowercase+digits+"-")
}

func googleSource(secret *gitlab.GoogleSecret, expand expandFunc) (GoogleSecret, error) {
	server := secret.Server
	project, pool, provider := expand(server.ProjectNumber), expand(server.Pool), expand(server.Provider)
	owner, id := project, expand(secret.Name)
	if parts := strings.SplitN(id, "/", 4); len(parts) == 4 && parts[0] == "projects" && parts[2] == "secrets" {
		owner, id = parts[1], parts[3]
	}
	version := cmp.Or(expand(secret.Version), "latest")
	source := GoogleSecret{
		Login: GoogleLogin{
			Provider: path.Join("projects", project, "locations/global/workloadIdentityPools", pool, "providers", provider),
			IDToken:  expand(server.JWT),
		},
		Version: path.Join("projects", owner, "secrets", id, "versions", version),
	}
	return source, cmp.Or(
		checkName("the variable GCP_PROJECT_NUMBER", project),
		checkName("the variable GCP_WORKLOAD_IDENTITY_FEDERATION_POOL_ID", pool),
		checkName("the variable GCP_WORKLOAD_IDENTITY_FEDERATION_PROVIDER_ID", provider),
		checkName("the project in its `name`", owner),
		checkName("its `name`", id),
		checkName("its `version`", version),
		checkIDToken(source.Login.IDToken),
	)
}

func azureSource(secret *gitlab.AzureSecret, expand expandFunc) (AzureSecret, error) {
	server := secret.Server
	errAddress := errors.New("the variable AZURE_KEY_VAULT_SERVER_URL is not an address such as https://example.vault.azure.net")
	vault, err := url.Parse(expand(server.URL))
	if err != nil || vault.Scheme != "https" || strings.Trim(vault.Path, "/") != "" {
		return AzureSecret{}, errAddress
	}
	// In each of Azure's clouds, the resource is the domain above the vault. So a token is never sent outside the domain that it is for.
	_, domain, _ := strings.Cut(vault.Hostname(), ".")
	if domain == "" {
		return AzureSecret{}, errAddress
	}
	source := AzureSecret{
		Login: AzureLogin{
			Tenant:  expand(server.TenantID),
			Client:  expand(server.ClientID),
			Scope:   "https://" + strings.ToLower(domain) + "/.default",
			IDToken: expand(server.JWT),
		},
		Host:    vault.Host,
		Name:    expand(secret.Name),
		Version: expand(secret.Version),
	}
	return source, cmp.Or(
		checkName("the variable AZURE_TENANT_ID", source.Login.Tenant),
		checkName("the variable AZURE_CLIENT_ID", source.Login.Client),
		checkName("its `name`", source.Name),
		checkName("its `version`", cmp.Or(source.Version, "latest")),
		checkIDToken(source.Login.IDToken),
	)
}

const (
	lowercase = "abcdefghijklmnopqrstuvwxyz"
	digits    = "0123456789"
)

// checkName refuses a value that is not one plain segment of a URL's path. It allows all that Google and Azure do in a name.
func checkName(what, value string) error {
	switch {
	case value == "":
		return fmt.Errorf("%s is empty", what)
	case value[0] == '.' || !consistsOf(value, lowercase+strings.ToUpper(lowercase)+digits+"-_.:"):
		return fmt.Errorf("%s is %q: expected a name of letters, digits and hyphens", what, value)
	}
	return nil
}

func checkIDToken(token string) error {
	if token == "" {
		return errNoIDToken
	}
	return nil
}

// consistsOf reports whether text has one or more of those characters, and no other.
func consistsOf(text, characters string) bool {
	return text != "" && strings.Trim(text, characters) == ""
}
