package gitlab_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// hiddenHost is a name that only the tests' proxy resolves.
const hiddenHost = "gitlab.invalid"

type certificate struct {
	parsed          *x509.Certificate
	key             ed25519.PrivateKey
	certPEM, keyPEM string
}

// issue makes a certificate for loopback and hiddenHost. With no issuer, it is an authority.
func issue(t *testing.T, issuer *certificate) *certificate {
	t.Helper()
	public, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, NotAfter: time.Now().Add(time.Hour),
		DNSNames: []string{hiddenHost}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = &certificate{parsed: template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.parsed, public, issuer.key)
	check(t, err)
	parsed, err := x509.ParseCertificate(der)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return &certificate{parsed, key, encode("CERTIFICATE", der), encode("PRIVATE KEY", keyDER)}
}

func serverTLS(t *testing.T, authority *certificate) *tls.Config {
	leaf := issue(t, authority)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf.parsed.Raw}, PrivateKey: leaf.key}}}
}

func TestCustomCAIsTrustedAndNamedWithTheJob(t *testing.T) {
	authority, unrelated := issue(t, nil), issue(t, nil)
	server := simulate(t, gitlabsim.Options{TLS: serverTLS(t, authority)})

	_, _, err := take(server, connect(t, gitlab.Endpoint{URL: server.URL(), CA: unrelated.certPEM}), gitlabsim.Spec{})
	wantError(t, err, "certificate")
	_, got, err := take(server, connect(t, gitlab.Endpoint{URL: server.URL(), CA: unrelated.certPEM + authority.certPEM}), gitlabsim.Spec{})
	check(t, err)
	equal(t, got.RootCA, authority.certPEM)
}

func TestClientCertificateIsPresented(t *testing.T) {
	authority := issue(t, nil)
	config := serverTLS(t, authority)
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	config.ClientCAs.AddCert(authority.parsed)
	server := simulate(t, gitlabsim.Options{TLS: config})
	endpoint := gitlab.Endpoint{URL: server.URL(), CA: authority.certPEM}

	if _, _, err := take(server, connect(t, endpoint), gitlabsim.Spec{}); err == nil {
		t.Error("the server took a client without a certificate")
	}
	own := issue(t, authority)
	endpoint.Cert, endpoint.Key = own.certPEM, own.keyPEM
	_, _, err := take(server, connect(t, endpoint), gitlabsim.Spec{})
	check(t, err)
}

func TestBadTLSFilesAreNamed(t *testing.T) {
	_, err := gitlab.NewClient(gitlab.Endpoint{URL: "https://" + hiddenHost, CA: "SECRET"})
	wantError(t, err, "holds no PEM certificate")
	_, err = gitlab.NewClient(gitlab.Endpoint{URL: "https://" + hiddenHost, Cert: issue(t, nil).certPEM, Key: "SECRET"})
	wantError(t, err, "client certificate")
}

// proxyTo returns the address, with a password, of a proxy that sends hiddenHost's traffic to the server.
func proxyTo(t *testing.T, server *gitlabsim.Server) string {
	target, err := url.Parse(server.LocalURL())
	check(t, err)
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("user:SECRET")):
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.URL.Hostname() != hiddenHost:
			w.WriteHeader(http.StatusBadGateway)
		case r.Method == http.MethodConnect:
			tunnel(t, w, target.Host)
		default:
			httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
		}
	})
	return strings.Replace(address, "//", "//user:SECRET@", 1)
}

func tunnel(t *testing.T, w http.ResponseWriter, target string) {
	far, err := net.Dial("tcp", target)
	if err != nil {
		t.Error(err)
		return
	}
	defer far.Close()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		t.Error(err)
		return
	}
	defer near.Close()
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(near, far) }()
	_, _ = io.Copy(far, near)
}

func TestProxyCarriesTheCalls(t *testing.T) {
	authority := issue(t, nil)
	for scheme, config := range map[string]*tls.Config{"http": nil, "https": serverTLS(t, authority)} {
		t.Run("over "+scheme, func(t *testing.T) {
			server := simulate(t, gitlabsim.Options{TLS: config})
			via := func(proxy string) *gitlab.Client {
				return connect(t, gitlab.Endpoint{URL: scheme + "://" + hiddenHost, CA: authority.certPEM, Proxy: gitlab.Proxy{HTTP: proxy, HTTPS: proxy}})
			}
			proxy := proxyTo(t, server)
			job, got, err := take(server, via(proxy), gitlabsim.Spec{})
			check(t, err)
			equal(t, got.Job.ID, job.ID())

			_, _, err = take(server, via(strings.Replace(proxy, "SECRET", "OLD-SECRET", 1)), gitlabsim.Spec{})
			wantError(t, err, "Proxy Authentication Required")
		})
	}
}

func TestProxyVariablesChooseTheRoute(t *testing.T) {
	t.Setenv("HTTP_PROXY", "plain.invalid:1")
	t.Setenv("http_proxy", "")
	t.Setenv("HTTPS_PROXY", "")
	t.Setenv("https_proxy", "secure.invalid:2")
	t.Setenv("NO_PROXY", ".near.invalid")
	t.Setenv("no_proxy", "")
	transport, err := gitlab.Endpoint{Proxy: gitlab.ProxyFromEnvironment()}.Transport()
	check(t, err)
	for address, want := range map[string]string{
		"http://far.invalid": "plain.invalid:1", "https://far.invalid": "secure.invalid:2", "https://git.near.invalid": "",
	} {
		proxy, err := transport.Proxy(httptest.NewRequest(http.MethodGet, address, nil))
		check(t, err)
		got := ""
		if proxy != nil {
			got = proxy.Host
		}
		equal(t, got, want)
	}
}
