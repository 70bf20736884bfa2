package secrets

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job/planner"
)

// vault reads from Vault or OpenBao, with the job's ID token.
type vault struct {
	trust gitlab.Endpoint
	// client is made for the first secret, so that a wrong VAULT_ variable fails only the jobs that use Vault.
	client *http.Client
	tokens tokens[planner.VaultLogin]
}

func newVault(trust gitlab.Endpoint) *vault {
	return &vault{trust: trust, tokens: tokens[planner.VaultLogin]{}}
}

func (v *vault) close() {
	if v.client != nil {
		v.client.CloseIdleConnections()
	}
}

func (v *vault) read(ctx context.Context, secret planner.VaultSecret) (string, error) {
	if v.client == nil {
		transport, err := newVaultTransport(v.trust)
		if err != nil {
			return "", setupError{err}
		}
		v.client = &http.Client{Transport: transport}
	}
	token, err := v.tokens.get(ctx, secret.Login, v.logIn)
	if err != nil {
		return "", err
	}
	get, err := vaultCall(secret.Login, http.MethodGet, secret.Path)
	if err != nil {
		return "", err
	}
	get.header.Set("X-Vault-Token", token)
	get.credential = token
	var found struct {
		Data map[string]json.RawMessage `json:"data"`
	}
	if err := send(ctx, v.client, get, &found); err != nil {
		return "", orMissing(secret.Path, err)
	}
	fields := found.Data
	if secret.Versioned {
		fields = nil
		_ = json.Unmarshal(found.Data["data"], &fields) // a deleted version has none
	}
	return field(fields, secret.Field, secret.Path)
}

func (v *vault) logIn(ctx context.Context, login planner.VaultLogin) (string, error) {
	post, err := vaultCall(login, http.MethodPost, login.Path)
	if err != nil {
		return "", err
	}
	body, _ := json.Marshal(login.VaultLogin)
	post.body = string(body)
	post.credential = login.JWT
	var granted struct {
		Auth struct {
			Token string `json:"client_token"`
		} `json:"auth"`
	}
	err = send(ctx, v.client, post, &granted)
	return granted.Auth.Token, err
}

// vaultCall returns a call to a path below /v1/, in the login's server and namespace.
func vaultCall(login planner.VaultLogin, method, path string) (call, error) {
	server, err := url.Parse(login.URL)
	if err != nil || server.Host == "" || server.Scheme != "http" && server.Scheme != "https" {
		return call{}, errors.New("the server's address (VAULT_SERVER_URL) is not an HTTP or HTTPS URL")
	}
	header := http.Header{}
	if login.Namespace != "" {
		header.Set("X-Vault-Namespace", login.Namespace)
	}
	return call{method: method, address: server.JoinPath("v1", path), header: header}, nil
}
