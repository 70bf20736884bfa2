package sshtest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// KnownHosts returns the path of a known_hosts file that lists that key for the server.
func (s *Server) KnownHosts(t testing.TB, key ssh.PublicKey) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "known_hosts")
	check(t, os.WriteFile(path, []byte(knownhosts.Line([]string{s.Address}, key)+"\n"), 0o600))
	return path
}

// Table returns the lines of a [runners.ssh] that logs in to the server.
func (s *Server) Table(t testing.TB) string {
	t.Helper()
	host, port, err := net.SplitHostPort(s.Address)
	check(t, err)
	return fmt.Sprintf("host = %q\nport = %q\nuser = %q\nidentity_file = %q\nknown_hosts_file = %q\n",
		host, port, s.User, s.ClientKeyPath, s.KnownHosts(t, s.HostKey))
}
