package clouds

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/test/emulator"
	"github.com/berth-ci/berth/test/rig"
)

// A host name is the account and the storage domain, so this account's is 127.0.0.1.
const account, accountKey = "127", "dGhlIGFjY291bnQncyBrZXk="

// azure is Azurite, which checks shared access signatures, behind a server that moves the account into the path.
type azure struct {
	*httptest.Server
	caFile string
}

func startAzure(t *testing.T) azure {
	program := emulator.Find(t, "azurite/node_modules/.bin/azurite-blob")
	front := &httputil.ReverseProxy{}
	a := azure{Server: httptest.NewTLSServer(front)}
	t.Cleanup(a.Close)

	// All of httptest's servers have this certificate, and Azurite gets it too.
	dir := t.TempDir()
	private, err := x509.MarshalPKCS8PrivateKey(a.TLS.Certificates[0].PrivateKey)
	must(t, err)
	a.caFile = writeFile(t, dir, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Certificate().Raw})))
	keyFile := writeFile(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	address := emulator.Start(t, func(host, port string) *exec.Cmd {
		server := exec.Command(program, "--blobHost", host, "--blobPort", port, "--cert", a.caFile, "--key", keyFile, "--oauth", "basic", "--disableTelemetry")
		server.Env = []string{"AZURITE_ACCOUNTS=" + account + ":" + accountKey}
		return server
	})
	front.Transport = a.Client().Transport
	front.Rewrite = func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "https", Host: address, Path: "/" + account})
	}
	return a
}

// accessToken has the claims that Azurite checks. It does not check the signature.
func accessToken() string {
	now := time.Now().Unix()
	claims := fmt.Appendf(nil, `{"aud": "https://storage.azure.com", "iss": "https://sts.windows.net/tenant/", "oid": "manager", "tid": "tenant", "iat": %d, "nbf": %[1]d, "exp": %d}`, now-60, now+3600)
	part := base64.RawURLEncoding.EncodeToString
	return part([]byte(`{"alg": "RS256", "typ": "JWT"}`)) + "." + part(claims) + "." + part([]byte("unsigned"))
}

func (a azure) call(t *testing.T, method, path, body string) string {
	t.Helper()
	return call(t, a.Client(), method, a.URL+path, http.Header{"Authorization": {"Bearer " + accessToken()}, "X-Ms-Version": {"2020-12-06"}}, body)
}

// config returns a runner's settings for a container.
func (a azure) config(container, key string) rig.Config {
	return rig.Config{
		Runner: fmt.Sprintf("tls-ca-file = %q", a.caFile),
		Tail: fmt.Sprintf("[runners.cache]\nType = 'azure'\nazure = {AccountName = %q, AccountKey = %q, StorageDomain = %q, ContainerName = %q}",
			account, key, strings.TrimPrefix(a.URL, "https://"+account+"."), container),
	}
}

// workloadIdentity returns the variables that AKS gives a pod, with a mock of Entra ID.
func workloadIdentity(t *testing.T) []string {
	entra := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case strings.HasSuffix(r.URL.Path, "/openid-configuration"):
			fmt.Fprintf(w, `{"issuer": "https://%s/adfs", "authorization_endpoint": "https://%[1]s/adfs/authorize", "token_endpoint": "https://%[1]s/adfs/token"}`, r.Host)
		case r.FormValue("client_assertion") == "projected":
			fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, accessToken())
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(entra.Close)
	return []string{
		"AZURE_AUTHORITY_HOST=" + entra.URL, "AZURE_CLIENT_ID=manager", "AZURE_FEDERATED_TOKEN_FILE=" + writeFile(t, t.TempDir(), "token", "projected"),
		// With any other tenant, the library would ask Microsoft about the authority.
		"AZURE_TENANT_ID=adfs",
		// This keeps the chain away from the metadata address.
		"AZURE_TOKEN_CREDENTIALS=WorkloadIdentityCredential",
	}
}

func TestCachesOnAzurite(t *testing.T) {
	t.Parallel()
	a := startAzure(t)
	start := func(t *testing.T, container, key string) *rig.Rig {
		a.call(t, http.MethodPut, "/"+container+"?restype=container", "")
		r := newRig(t)
		r.Env = workloadIdentity(t)
		r.Incremental = container == "account-key"
		r.Start(a.config(container, key))
		return r
	}

	for container, key := range map[string]string{"account-key": accountKey, "workload-identity": ""} {
		t.Run(container, func(t *testing.T) {
			r := start(t, container, key)
			expectRoundTrip(r, "deps/a b+ü", small)
			expectRoundTrip(r, "large", large)
			if r.Incremental {
				expectDelta(r, "large")
			}
			if output, passed := r.Berth(a.config(container, key), "check", "--live"); !passed || strings.Contains(output, "could not be deleted") {
				t.Errorf("the check says:\n%s", output)
			}
		})
	}

	t.Run("a wrong key", func(t *testing.T) {
		r := start(t, "wrong-key", "d3Jvbmc=")
		if output, passed := r.Berth(a.config("wrong-key", "d3Jvbmc="), "check", "--live"); passed || !strings.Contains(output, "403") {
			t.Errorf("the check says:\n%s", output)
		}
	})

	t.Run("after an interrupted upload", func(t *testing.T) {
		r := start(t, "interrupted", accountKey)
		expectRoundTrip(r, "first", small)
		folder := regexp.MustCompile(`<Name>([^<]+)/first</Name>`).FindStringSubmatch(a.call(t, http.MethodGet, "/interrupted?restype=container&comp=list", ""))
		if folder == nil {
			t.Fatal("the container lacks the first cache")
		}
		// gitlab-runner has the ids of Microsoft's UploadStream.
		for uploader, idSize := range map[string]int{"gitlab-runner": 64, "earlier-berth": 33} {
			id := base64.StdEncoding.EncodeToString(make([]byte, idSize))
			a.call(t, http.MethodPut, "/interrupted/"+folder[1]+"/"+uploader+"?comp=block&blockid="+url.QueryEscape(id), "never listed")
			expectRoundTrip(r, uploader, large)
		}
	})
}
