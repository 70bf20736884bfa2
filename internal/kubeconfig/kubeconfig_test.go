package kubeconfig

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func idToken(expiry time.Time) string {
	return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp": %d}`, expiry.Unix())) + ".c2ln"
}

func writeKubeconfig(t *testing.T, server, provider string) string {
	file := filepath.Join(t.TempDir(), "config")
	must(t, os.WriteFile(file, fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Config", "current-context": "ci",
		"clusters": [{"name": "ci", "cluster": {"server": %q, "insecure-skip-tls-verify": true}}],
		"users": [{"name": "ci", "user": {"auth-provider": %s}}],
		"contexts": [{"name": "ci", "context": {"cluster": "ci", "user": "ci"}}]}`, server, provider), 0o600))
	return file
}

func TestAnOIDCTokenIsRefreshedWhetherOrNotItCanBeSaved(t *testing.T) {
	for name, writable := range map[string]bool{"writable": true, "read-only": false} {
		t.Run(name, func(t *testing.T) {
			fresh := idToken(time.Now().Add(time.Hour))
			var spent atomic.Bool
			issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				switch {
				case r.URL.Path == "/.well-known/openid-configuration":
					fmt.Fprintf(w, `{"token_endpoint": "http://%s/token"}`, r.Host)
				case r.FormValue("refresh_token") == "first" && !spent.Swap(true):
					fmt.Fprintf(w, `{"access_token": "unused", "id_token": %q, "refresh_token": "second"}`, fresh)
				default:
					w.WriteHeader(http.StatusBadRequest)
				}
			}))
			defer issuer.Close()
			api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) }))
			defer api.Close()
			file := writeKubeconfig(t, api.URL, fmt.Sprintf(`{"name": "oidc", "config": {"idp-issuer-url": %q, "client-id": "ci", "id-token": %q, "refresh-token": "first"}}`,
				issuer.URL, idToken(time.Now().Add(-time.Hour))))
			if !writable { // client-go writes only under this lock, which stops root too
				must(t, os.Mkdir(file+".lock", 0o700))
			}

			cluster, err := New(file, "").ClientConfig()
			must(t, err)
			client, err := rest.HTTPClientFor(cluster)
			must(t, err)
			for range 2 {
				response, err := client.Get(api.URL)
				must(t, err)
				sent, _ := io.ReadAll(response.Body)
				response.Body.Close()
				if string(sent) != "Bearer "+fresh {
					t.Errorf("the API server got %q", sent)
				}
			}
			if text, _ := os.ReadFile(file); strings.Contains(string(text), "second") != writable {
				t.Errorf("the file holds:\n%s", text)
			}
		})
	}
}

func TestARemovedProviderNamesItsSuccessor(t *testing.T) {
	for provider, want := range map[string]string{"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"} {
		cluster, err := New(writeKubeconfig(t, "https://127.0.0.1:1", fmt.Sprintf(`{"name": %q}`, provider)), "").ClientConfig()
		must(t, err)
		if _, err := rest.HTTPClientFor(cluster); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", provider, err, want)
		}
	}
}
