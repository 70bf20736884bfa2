package manager

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// expectEveryKindOfCall runs a job that needs git and the agent's uploads.
func expectEveryKindOfCall(b *bench) {
	b.T.Helper()
	got := b.Enqueue(gitlabsim.Spec{
		Script:    []string{"cat README.md"},
		Artifacts: []gitlab.Artifact{{Paths: []string{"README.md"}}},
	}).Expect(rig.Want{Lines: []string{"hello"}})
	if len(got.Artifacts["archive"]) == 0 {
		b.T.Error("no artifact arrived")
	}
}

// selfSigned writes name.crt and name.key, and returns them with a pool that trusts them.
func selfSigned(t *testing.T, dir, name string) (tls.Certificate, *x509.CertPool) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	public := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	must(t, os.WriteFile(filepath.Join(dir, name+".crt"), public, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, name+".key"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(public)
	return tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}, pool
}

func TestACustomCAAndAClientCertificateReachTheAgentAndGit(t *testing.T) {
	dir := t.TempDir()
	server, _ := selfSigned(t, dir, "server")
	_, clients := selfSigned(t, dir, "client")
	b := newBenchWith(t, gitlabsim.Options{
		LongPoll: endless,
		TLS:      &tls.Config{Certificates: []tls.Certificate{server}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients},
	})
	distrustful := b.Launch(b.TOML(rig.Config{}))
	b.Start(rig.Config{Runner: fmt.Sprintf("tls-ca-file = '%[1]s/server.crt'\ntls-cert-file = '%[1]s/client.crt'\ntls-key-file = '%[1]s/client.key'", dir)})
	expectEveryKindOfCall(b)
	b.Script("git ls-remote origin").Expect(rig.Want{})
	distrustful.WaitLog("failed to verify certificate")
}

func TestGitLabIsTrustedWithoutATLSKeyAndJobsCanVerifyIt(t *testing.T) {
	t.Parallel()
	// Each way gets the folder of the certificate and that of the config.
	for name, trust := range map[string]func(b *bench, certs, config string){
		"by the system":           func(b *bench, certs, _ string) { b.Env = []string{"SSL_CERT_FILE=" + certs + "/ca.crt"} },
		"by CA_CERTIFICATES_PATH": func(b *bench, certs, _ string) { b.Env = []string{"CA_CERTIFICATES_PATH=" + certs + "/ca.crt"} },
		"by certs/ca.crt":         func(b *bench, certs, config string) { must(b.T, os.Symlink(certs, filepath.Join(config, "certs"))) },
	} {
		t.Run(name, func(t *testing.T) {
			certs, config := t.TempDir(), t.TempDir()
			server, _ := selfSigned(t, certs, "ca")
			b := newBenchWith(t, gitlabsim.Options{LongPoll: endless, TLS: &tls.Config{Certificates: []tls.Certificate{server}}})
			trust(b, certs, config)
			file := filepath.Join(config, "config.toml")
			must(t, os.WriteFile(file, []byte(b.TOML(rig.Config{})), 0o600))
			b.Start(rig.Config{}, "--config", file)
			expectEveryKindOfCall(b)
			b.Script(`test -s "$CI_SERVER_TLS_CA_FILE"`, `curl -sS --cacert "$CI_SERVER_TLS_CA_FILE" "$CI_SERVER_URL"`).Expect(rig.Want{})
		})
	}
}

func TestTheManagersProxyReachesTheAgentAndGit(t *testing.T) {
	// Clients use no proxy for loopback. This address is the same machine under another name.
	b := newBenchWith(t, gitlabsim.Options{LongPoll: endless, Advertise: "0.0.0.0"})
	backend, err := url.Parse(b.GitLab.LocalURL())
	must(t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(backend)
			r.Out.Header.Set("Via", "1.1 proxy")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(proxy.Close)
	b.intercept(func(_ http.ResponseWriter, c call, pass func()) {
		if c.Header.Get("Via") == "" {
			t.Errorf("%s %s went round the proxy", c.Method, c.URL.Path)
		}
		pass()
	})
	b.Env = []string{"HTTP_PROXY=" + proxy.URL}
	b.Start(rig.Config{})
	expectEveryKindOfCall(b)
}
