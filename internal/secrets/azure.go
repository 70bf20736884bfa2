package secrets

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/berth-ci/berth/internal/job/planner"
)

const keyVaultAPIVersion = "7.4"

// azure reads from Azure Key Vault, with the job's ID token. It never uses the manager's own identity.
type azure struct {
	client *http.Client
	tokens tokens[planner.AzureLogin]
}

func newAzure(client *http.Client) *azure {
	return &azure{client: client, tokens: tokens[planner.AzureLogin]{}}
}

func (a *azure) read(ctx context.Context, secret planner.AzureSecret) (string, error) {
	token, err := a.tokens.get(ctx, secret.Login, a.logIn)
	if err != nil {
		return "", err
	}
	address := &url.URL{Scheme: "https", Host: secret.Host, Path: "/secrets/" + secret.Name + "/" + secret.Version, RawQuery: "api-version=" + keyVaultAPIVersion}
	var found struct {
		Value *string `json:"value"`
	}
	if err := send(ctx, a.client, getWithAccessToken(address, token), &found); err != nil {
		return "", orMissing(secret.Host+address.Path, err)
	}
	if found.Value == nil {
		return "", fmt.Errorf("the value of %s: %w", secret.Name, errMissing)
	}
	return *found.Value, nil
}

// logIn presents the ID token to Entra ID as the application's federated credential.
func (a *azure) logIn(ctx context.Context, login planner.AzureLogin) (string, error) {
	authority, err := cloudEndpoint("AZURE_AUTHORITY_HOST", "https://login.microsoftonline.com/")
	if err != nil {
		return "", err
	}
	return requestAccessToken(ctx, a.client, authority.JoinPath(login.Tenant, "oauth2/v2.0/token"), url.Values{
		"grant_type":            {"client_credentials"},
		"client_id":             {login.Client},
		"scope":                 {login.Scope},
		"client_assertion_type": {"urn:ietf:params:oauth:client-assertion-type:jwt-bearer"},
		"client_assertion":      {login.IDToken},
	}, login.IDToken)
}
