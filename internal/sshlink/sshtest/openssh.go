package sshtest

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/ssh"
)

const sshdPath = "/usr/sbin/sshd"

// StartOpenSSH starts a server that gives each connection to the real sshd. It lets in only this process's user, with ClientKey.
// The commands' $HOME is home. Without sshd the test is skipped, or fails with CI=true.
func StartOpenSSH(t testing.TB, home string) *Server {
	t.Helper()
	if _, err := os.Stat(sshdPath); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("SKIPPED: %v; install openssh-server", err)
	} else {
		check(t, err)
	}
	if os.Geteuid() == 0 { // root's sshd needs this empty folder, which its service would make
		check(t, os.MkdirAll("/run/sshd", 0o755))
	}
	account, err := user.Current()
	check(t, err)
	hostKey, hostKeyFile := NewKey(t)
	s := newServer(t, Options{HostKeys: []ssh.Signer{hostKey}})
	s.Home, s.User, s.Password = home, account.Username, ""

	dir := t.TempDir()
	write := func(name string, content []byte) string {
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	config := write("sshd_config", fmt.Appendf(nil, `HostKey "%s"
AuthorizedKeysFile "%s"
SetEnv "HOME=%s"
StrictModes no
PermitUserRC no
AuthenticationMethods publickey
`, write("host_key", hostKeyFile), write("authorized_keys", ssh.MarshalAuthorizedKey(s.ClientKey.PublicKey())), home))

	log := write("log", nil)
	t.Cleanup(func() {
		if text, _ := os.ReadFile(log); t.Failed() {
			t.Logf("the log of sshd:\n%s", text[max(len(text)-2000, 0):])
		}
	})
	s.listen(t, func(conn net.Conn) { s.serveWithSSHD(conn, config, log) })
	return s
}

// serveWithSSHD runs sshd for one connection, as inetd would. It exits when the connection closes.
func (s *Server) serveWithSSHD(conn net.Conn, config, log string) {
	defer conn.Close()
	sshd := exec.Command(sshdPath, "-i", "-f", config, "-E", log)
	sshd.Stdout = conn
	input, err := sshd.StdinPipe()
	if err != nil || sshd.Start() != nil {
		return
	}
	s.workers.Go(func() {
		defer input.Close()
		_, _ = io.Copy(input, conn)
	})
	_ = sshd.Wait() // its log says why it failed
}
