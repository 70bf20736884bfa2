// Package secretstest has a stand-in for Google's and Azure's token services and secret stores, for tests.
// It follows their public API definitions, and checks no signature: it takes one ID token, and refuses all others.
package secretstest

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// IDToken is the one that the stand-in takes.
const IDToken = "eyJhbGciOiJSUzI1NiJ9.the-claims-of-the-job.signature"

// AccessToken is what it grants for that.
const AccessToken = "the-access-token-of-the-job"

// Clouds is one server on loopback that answers for all four services.
type Clouds struct {
	*httptest.Server
	// Logins counts the access tokens that were granted.
	Logins atomic.Int32
	// versions has each secret's values, from version 1 on.
	versions map[string][]string
}

// Start starts a server whose two stores both hold those secrets, each with its values from version 1 on.
// The secret "forbidden" may not be read. The server is stopped when the test ends.
func Start(t *testing.T, versions map[string][]string) *Clouds {
	c := &Clouds{versions: versions}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/token", c.exchangeAtGoogle)
	routes.HandleFunc("GET /v1/projects/{project}/secrets/{name}/versions/{call}", c.accessAtGoogle)
	routes.HandleFunc("POST /{tenant}/oauth2/v2.0/token", c.grantAtEntra)
	routes.HandleFunc("GET /secrets/{name}/{version...}", c.getFromKeyVault)
	c.Server = httptest.NewTLSServer(routes)
	t.Cleanup(c.Close)
	return c
}

// Env returns the variables that point a manager at the server.
func (c *Clouds) Env() []string {
	return []string{
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_STS=" + c.URL,
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_SECRETMANAGER=" + c.URL,
		"AZURE_AUTHORITY_HOST=" + c.URL,
	}
}

// CA returns the server's certificate in PEM.
func (c *Clouds) CA() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate().Raw}))
}

// object is a JSON object.
type object map[string]any

func answer(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// grant answers as an OAuth token endpoint. The form must have the wanted values, and IDToken in tokenField.
func (c *Clouds) grant(w http.ResponseWriter, r *http.Request, tokenField string, wanted map[string]string) {
	for name, value := range wanted {
		if r.PostFormValue(name) != value {
			answer(w, http.StatusBadRequest, object{"error": "invalid_request", "error_description": "unknown " + name + " " + r.PostFormValue(name)})
			return
		}
	}
	if token := r.PostFormValue(tokenField); token != IDToken {
		answer(w, http.StatusBadRequest, object{"error": "invalid_grant", "error_description": "the token " + token + " is not trusted"})
		return
	}
	c.Logins.Add(1)
	answer(w, http.StatusOK, object{"access_token": AccessToken, "token_type": "Bearer", "expires_in": 3599})
}

func isAuthorized(r *http.Request) bool {
	return r.Header.Get("Authorization") == "Bearer "+AccessToken
}

// find returns the number and the value of a version, or 0. latest is how the store names the newest one.
func (c *Clouds) find(name, version, latest string) (number int, value string) {
	values := c.versions[name]
	number, _ = strconv.Atoi(version)
	if version == latest {
		number = len(values)
	}
	if number < 1 || number > len(values) {
		return 0, ""
	}
	return number, values[number-1]
}

// Job returns a job with those `secrets:`, in JSON, and with IDToken in the variable ID_TOKEN.
func Job(t *testing.T, secrets string, script ...string) gitlabsim.Spec {
	t.Helper()
	var decoded map[string]gitlab.Secret
	if err := json.Unmarshal([]byte(secrets), &decoded); err != nil {
		t.Fatal(err)
	}
	return gitlabsim.Spec{
		Script:    script,
		Variables: []gitlab.Variable{{Key: "ID_TOKEN", Value: IDToken, Masked: true}},
		Edit:      func(payload *gitlab.Payload) { payload.Secrets = decoded },
	}
}
