package secrets

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job/planner"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// describeConnection answers a login and a read. The secret says how the client connected.
func describeConnection(w http.ResponseWriter, r *http.Request) {
	secret := "by proxy"
	if r.TLS != nil {
		secret = fmt.Sprintf("name=%s certificates=%d", r.TLS.ServerName, len(r.TLS.PeerCertificates))
	}
	fmt.Fprintf(w, `{"auth": {"client_token": "token"}, "data": {"field": %q}}`, secret)
}

func TestTheVariablesOfVaultsClientApply(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(describeConnection))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequestClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	proxy := httptest.NewServer(http.HandlerFunc(describeConnection))
	defer proxy.Close()

	// The server's pair serves as the client's too.
	private, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	must(t, err)
	cert := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"cert.pem": cert, "key.pem": key, "notepad.pem": "\ufeff" + strings.ReplaceAll(cert, "\n", "\r\n"),
		"secret/..2030_01_01/ca.crt": cert, "secret/README": "text", "empty/README": "text",
	} {
		must(t, os.MkdirAll(filepath.Dir(name), 0o700))
		must(t, os.WriteFile(name, []byte(text), 0o600))
	}
	for link, target := range map[string]string{"secret/..data": "..2030_01_01", "secret/ca.crt": "..data/ca.crt", "secret/gone": "nowhere", "link": "secret"} {
		must(t, os.Symlink(target, link))
	}
	for _, each := range os.Environ() {
		if name, _, _ := strings.Cut(each, "="); strings.HasPrefix(name, "VAULT_") || strings.HasPrefix(name, "BAO_") {
			t.Setenv(name, "")
			must(t, os.Unsetenv(name))
		}
	}

	const anonymous, identified, distrusted = "name= certificates=0", "name= certificates=1", "failed to verify certificate"
	for name, test := range map[string]struct {
		env  []string
		want string
	}{
		"none":                   {nil, distrusted},
		"a file":                 {[]string{"VAULT_CACERT=cert.pem"}, anonymous},
		"a file from Windows":    {[]string{"VAULT_CACERT=notepad.pem"}, anonymous},
		"text":                   {[]string{"VAULT_CACERT_BYTES=" + cert}, anonymous},
		"a mounted Secret":       {[]string{"VAULT_CAPATH=secret"}, anonymous},
		"a link to a folder":     {[]string{"VAULT_CAPATH=link"}, anonymous},
		"a file before a folder": {[]string{"VAULT_CACERT=cert.pem", "VAULT_CAPATH=absent"}, anonymous},
		"no verification":        {[]string{"VAULT_SKIP_VERIFY=1"}, anonymous},
		"verification":           {[]string{"VAULT_SKIP_VERIFY=false"}, distrusted},
		"OpenBao's name":         {[]string{"BAO_CACERT=cert.pem", "VAULT_CACERT=absent"}, anonymous},
		"OpenBao's empty value":  {[]string{"BAO_SKIP_VERIFY=", "VAULT_SKIP_VERIFY=true"}, distrusted},
		"a server name":          {[]string{"VAULT_CACERT=cert.pem", "VAULT_TLS_SERVER_NAME=example.com"}, "name=example.com"},
		"a wrong server name":    {[]string{"VAULT_CACERT=cert.pem", "VAULT_TLS_SERVER_NAME=vault.test"}, distrusted},
		"a client certificate":   {[]string{"VAULT_CACERT=cert.pem", "VAULT_CLIENT_CERT=cert.pem", "VAULT_CLIENT_KEY=key.pem"}, identified},
		"one as text":            {[]string{"VAULT_CACERT=cert.pem", "BAO_CLIENT_CERT_BYTES=" + cert, "BAO_CLIENT_KEY_BYTES=" + key}, identified},
		"a proxy":                {[]string{"VAULT_PROXY_ADDR=" + proxy.URL, "VAULT_HTTP_PROXY=wrong"}, "by proxy"},
		"a proxy's older name":   {[]string{"VAULT_HTTP_PROXY=" + proxy.URL}, "by proxy"},

		"a missing file":        {[]string{"VAULT_CACERT=absent"}, "VAULT_CACERT: open absent"},
		"a missing folder":      {[]string{"VAULT_CAPATH=absent"}, "no such file"},
		"no certificate":        {[]string{"VAULT_CAPATH=empty"}, "VAULT_CAPATH: it holds no PEM certificate"},
		"no truth value":        {[]string{"VAULT_SKIP_VERIFY=yes"}, `VAULT_SKIP_VERIFY: "yes"`},
		"no key":                {[]string{"VAULT_CLIENT_CERT=cert.pem"}, "VAULT_CLIENT_CERT: a client certificate and its key"},
		"a key for a file name": {[]string{"VAULT_CLIENT_CERT=cert.pem", "VAULT_CLIENT_KEY=" + key}, "VAULT_CLIENT_KEY: reading the file"},
		"a broken proxy":        {[]string{"VAULT_PROXY_ADDR=http://user:PRIVATE@127.0.0.1:port"}, "VAULT_PROXY_ADDR: it is not a URL"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, each := range test.env {
				name, value, _ := strings.Cut(each, "=")
				t.Setenv(name, value)
			}
			address := server.URL
			if test.want == "by proxy" { // a plain request needs no tunnel
				address = "http://" + server.Listener.Addr().String()
			}
			secret := planner.VaultSecret{Login: planner.VaultLogin{URL: address, Path: "auth/jwt/login"}, Path: "secret/ci", Field: "field"}
			found, err := Fetch(t.Context(), gitlab.Endpoint{}, []planner.SecretRequest{{Source: secret}})
			got := fmt.Sprint(err)
			if err == nil {
				got = found[0].Value
			}
			if !strings.Contains(got, test.want) || strings.Contains(got, "PRIVATE") {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
