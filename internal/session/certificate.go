package session

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// certificate is self-signed, and is all that Workhorse trusts for a session. Its key never leaves the process.
type certificate struct {
	withKey tls.Certificate
	pem     string
}

// newCertificate returns one for a host name or an IP address.
func newCertificate(host string) (certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return certificate{}, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{Organization: []string{"Berth"}},
		NotBefore:   time.Now().AddDate(0, 0, -1), // GitLab's clock may be behind
		NotAfter:    time.Now().AddDate(20, 0, 0), // it is never renewed
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return certificate{}, err
	}
	return certificate{
		withKey: tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key},
		pem:     string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})),
	}, nil
}
