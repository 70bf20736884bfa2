//go:build e2e && release

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// tlsFault is a way in which a server's handshakes go wrong.
type tlsFault string

const (
	noTLSFault         tlsFault = ""
	expiredCertificate tlsFault = "expired certificate"
	unknownAuthority   tlsFault = "unknown authority"
	brokenHandshake    tlsFault = "broken handshake"
)

// faultyTLS is the TLS of a server on the node or on loopback, with a private authority. It is safe for concurrent use.
type faultyTLS struct {
	t             *testing.T
	authorityFile string
	byFault       map[tlsFault]*tls.Config

	mu    sync.Mutex
	fault tlsFault
	// handshakes counts those that have met the current fault.
	handshakes int
	// lastFault is what the latest handshake from each address has met.
	lastFault map[string]tlsFault
}

func newFaultyTLS(t *testing.T, protocol string) *faultyTLS {
	t.Helper()
	tomorrow := time.Now().Add(24 * time.Hour)
	authority, stranger := issueCertificate(t, nil, tomorrow), issueCertificate(t, nil, tomorrow)
	serving := func(issuer *tls.Certificate, expires time.Time) *tls.Config {
		// A session that is resumed would not show the certificate.
		return &tls.Config{Certificates: []tls.Certificate{*issueCertificate(t, issuer, expires)}, NextProtos: []string{protocol}, SessionTicketsDisabled: true}
	}
	f := &faultyTLS{t: t, authorityFile: filepath.Join(t.TempDir(), "ca.crt"), lastFault: map[string]tlsFault{}, byFault: map[tlsFault]*tls.Config{
		noTLSFault:         serving(authority, tomorrow),
		expiredCertificate: serving(authority, time.Now().Add(-time.Hour)),
		unknownAuthority:   serving(stranger, tomorrow),
		brokenHandshake:    {}, // with no certificate, the server sends an alert
	}}
	if err := os.WriteFile(f.authorityFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Leaf.Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return f
}

// issueCertificate returns a server's certificate, or with no issuer an authority's.
func issueCertificate(t *testing.T, issuer *tls.Certificate, expires time.Time) *tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: rand.Text()}, NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: expires, BasicConstraintsValid: true}
	if issuer == nil {
		template.IsCA = true
		template.KeyUsage = x509.KeyUsageCertSign
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	} else {
		template.IPAddresses = []net.IP{net.ParseIP(nodeIP), net.IPv4(127, 0, 0, 1)}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := x509.ParseCertificate(signed)
	if err != nil {
		t.Fatal(err)
	}
	return &tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key, Leaf: leaf}
}

func (f *faultyTLS) settings() *tls.Config {
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.handshakes++
		f.lastFault[hello.Conn.RemoteAddr().String()] = f.fault
		return f.byFault[f.fault], nil
	}}
}

// setFault starts a fault, or ends one with noTLSFault. It returns how many handshakes the last one has met.
func (f *faultyTLS) setFault(fault tlsFault) (handshakes int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	handshakes = f.handshakes
	f.fault, f.handshakes = fault, 0
	return handshakes
}

// checkClient fails the test if the request's client has accepted a bad certificate.
func (f *faultyTLS) checkClient(r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if fault := f.lastFault[r.RemoteAddr]; fault != noTLSFault {
		f.t.Errorf("%s sent %s %s in spite of the %s", r.UserAgent(), r.Method, r.URL.Path, fault)
	}
}

// abortDuringFault drops a connection from before the fault at its next request, so that its client needs a new handshake.
// To drop it sooner could cut off an answer that has a job.
func (f *faultyTLS) abortDuringFault(r *http.Request) {
	f.checkClient(r)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.fault != noTLSFault {
		panic(http.ErrAbortHandler)
	}
}

func (h *chaos) tlsFaults() (faults []*chaosFault) {
	for _, fault := range []tlsFault{expiredCertificate, unknownAuthority, brokenHandshake} {
		faults = append(faults, &chaosFault{name: string(fault) + " at GitLab", target: "handshakes", inject: func() int {
			h.gitlabTLS.setFault(fault)
			h.sleepThroughOutage()
			return h.gitlabTLS.setFault(noTLSFault)
		}})
	}
	// The API server has the three in turn, since each holds up all new pods for some seconds more.
	var turn int
	return append(faults, &chaosFault{name: "bad TLS at the API server", target: "handshakes", inject: func() int {
		h.apiTLS.setFault([]tlsFault{expiredCertificate, unknownAuthority, brokenHandshake}[turn%3])
		turn++
		h.proxy.server.CloseClientConnections()
		h.sleepThroughOutage()
		defer h.awaitWatches()
		return h.apiTLS.setFault(noTLSFault)
	}})
}
