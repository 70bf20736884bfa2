package sshlink

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/sshlink/sshtest"
)

func TestKnownHostsDecidesWhichHostIsAccepted(t *testing.T) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	preferred, err := ssh.NewSignerFromKey(private)
	must(t, err)
	second, _ := sshtest.NewKey(t)
	stranger, _ := sshtest.NewKey(t)
	server := sshtest.Start(t, sshtest.Options{HostKeys: []ssh.Signer{preferred, second}})
	name := knownhosts.Normalize(server.Address)
	line := func(host string, key ssh.Signer) string {
		return host + " " + string(ssh.MarshalAuthorizedKey(key.PublicKey()))
	}

	for _, c := range []struct{ name, file, wantErr string }{
		{"its key is listed", line(name, preferred), ""},
		{"only its key of another type is listed", line(name, second), ""},
		{"its name is hashed", line(knownhosts.HashHostname(name), second), ""},
		{"the file has comments and CRLF", strings.ReplaceAll("# lab\n\n"+line(name, second), "\n", "\r\n"), ""},
		{"the file is empty", "", "does not list this host; if its key is ecdsa-sha2-nistp256 " + ssh.FingerprintSHA256(preferred.PublicKey())},
		{"its key is listed for another port", line("127.0.0.1", preferred), "does not list this host"},
		{"another key is listed", "\n" + line(name, stranger), "known_hosts:2 has another"},
		{"its key is revoked", line(name, preferred) + line("@revoked *", preferred), "revoked"},
		{"the file is damaged", name + " ssh-ed25519 ???\n", "line 1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := t.TempDir() + "/known_hosts"
			must(t, os.WriteFile(path, []byte(c.file), 0o600))
			login := loginFor(server)
			login.CheckHostKey = KnownHosts(path)
			_, err := newLink(t, login).Run(t.Context(), "true", nil)
			if (err == nil) != (c.wantErr == "") || !strings.Contains(fmt.Sprint(err), c.wantErr) {
				t.Errorf("got the error %v, want %q", err, c.wantErr)
			}
		})
	}
}

func TestKnownHostsAcceptsACertificateOnlyFromAListedAuthority(t *testing.T) {
	authority, _ := sshtest.NewKey(t)
	key, _ := sshtest.NewKey(t)
	certificate := &ssh.Certificate{Key: key.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{"127.0.0.1"}, ValidBefore: ssh.CertTimeInfinity}
	must(t, certificate.SignCert(rand.Reader, authority))
	certified, err := ssh.NewCertSigner(certificate, key)
	must(t, err)
	server := sshtest.Start(t, sshtest.Options{HostKeys: []ssh.Signer{certified}})
	path := t.TempDir() + "/known_hosts"
	login := loginFor(server)
	login.CheckHostKey = KnownHosts(path)
	link := newLink(t, login)
	trust := func(signer ssh.Signer) {
		must(t, os.WriteFile(path, []byte("@cert-authority "+knownhosts.Line([]string{server.Address}, signer.PublicKey())), 0o600))
	}

	trust(key)
	_, err = link.Run(t.Context(), "true", nil)
	expectError(t, err, "refuses its host key")
	trust(authority)
	if output := run(t, link, "echo in"); output != "in" {
		t.Errorf("got %q", output)
	}
}

func TestOnlyARefusedLoginAsksForALongWait(t *testing.T) {
	server := sshtest.Start(t, sshtest.Options{})
	login := loginFor(server)
	login.Auth = []ssh.AuthMethod{ssh.Password("wrong")}
	_, err := newLink(t, login).Run(t.Context(), "true", nil)
	if backoff.Requested(err) < 10*time.Second {
		t.Errorf("%v asks for a wait of %s", err, backoff.Requested(err))
	}
	server.SetRefusing(true)
	_, err = newLink(t, login).Run(t.Context(), "true", nil)
	if err == nil || backoff.Requested(err) != 0 {
		t.Errorf("%v asks for a wait of %s", err, backoff.Requested(err))
	}
}
