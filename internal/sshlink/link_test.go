package sshlink

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/berth-ci/berth/internal/sshlink/sshtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got the error %v, want one that says %q", err, part)
	}
}

func loginFor(server *sshtest.Server) Login {
	return Login{
		User:    "ci",
		Auth:    []ssh.AuthMethod{ssh.PublicKeys(server.ClientKey)},
		Resolve: func(context.Context) (string, ssh.PublicKey, error) { return server.Address, nil, nil },
	}
}

func newLink(t *testing.T, login Login) *Link {
	link := New(login)
	t.Cleanup(link.Disconnect)
	return link
}

func run(t *testing.T, link *Link, script string) string {
	t.Helper()
	output, err := link.Run(t.Context(), script, nil)
	must(t, err)
	return output
}

// exchange sends a line, and returns the one that comes back.
func exchange(t *testing.T, conn net.Conn, line string) string {
	t.Helper()
	_, err := fmt.Fprintln(conn, line)
	must(t, err)
	reply, err := bufio.NewReader(conn).ReadString('\n')
	must(t, err)
	return strings.TrimSpace(reply)
}

func TestRunReturnsTheLastLineOfOutput(t *testing.T) {
	link := newLink(t, loginFor(sshtest.Start(t, sshtest.Options{})))
	output, err := link.Run(t.Context(), `echo 'Welcome!'; echo warning >&2; echo "it's $(cat)"`, strings.NewReader("the input"))
	if err != nil || output != "it's the input" {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestAFailedCommandGivesItsStatusAndTheEndOfItsOutput(t *testing.T) {
	link := newLink(t, loginFor(sshtest.Start(t, sshtest.Options{})))
	_, err := link.Run(t.Context(), "cat; echo no space >&2; exit 3", strings.NewReader(strings.Repeat("x", 100_000)))
	exit, ok := errors.AsType[*ExitError](err)
	if !ok || exit.Status != 3 || exit.Output != strings.Repeat("x", 1000)+"no space" {
		t.Fatalf("got %v", err)
	}
	expectError(t, err, "exit status 3")
}

func TestCommandsShareOneConnectionUntilItIsClosed(t *testing.T) {
	server := sshtest.Start(t, sshtest.Options{})
	link := newLink(t, loginFor(server))
	var commands sync.WaitGroup
	for range 4 {
		commands.Go(func() {
			if _, err := link.Run(t.Context(), "true", nil); err != nil {
				t.Error(err)
			}
		})
	}
	commands.Wait()
	if got := server.Connections(); got != 1 {
		t.Errorf("four commands made %d connections", got)
	}

	link.Disconnect()
	run(t, link, "true")
	if got := server.Connections(); got != 2 {
		t.Errorf("there have been %d connections, want a second", got)
	}
}

func TestAServersLimitOnSessionsLeadsToAnotherConnection(t *testing.T) {
	server := sshtest.Start(t, sshtest.Options{MaxSessions: 2})
	link := newLink(t, loginFor(server))
	for range 3 {
		conn, err := link.Start(t.Context(), "exec cat")
		must(t, err)
		defer conn.Close()
		if got := exchange(t, conn, "hello"); got != "hello" {
			t.Errorf("got %q", got)
		}
	}
	if got := server.Connections(); got != 2 {
		t.Errorf("three commands at once made %d connections", got)
	}
}

func TestDisconnectEndsAStartedCommand(t *testing.T) {
	link := newLink(t, loginFor(sshtest.Start(t, sshtest.Options{})))
	conn, err := link.Start(t.Context(), "exec cat")
	must(t, err)
	defer conn.Close()
	link.Disconnect()
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

// cancelOnRead is input that ends a context once the command has started.
type cancelOnRead context.CancelFunc

func (cancel cancelOnRead) Read([]byte) (int, error) {
	cancel()
	return 0, io.EOF
}

func TestRunEndsWithItsContext(t *testing.T) {
	link := newLink(t, loginFor(sshtest.Start(t, sshtest.Options{})))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := link.Run(ctx, "exec sleep 120", cancelOnRead(cancel)); err == nil {
		t.Error("the command ran to its end")
	}
}

func TestAHandshakeEndsWithItsContext(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var silentServer sync.WaitGroup
	defer silentServer.Wait()
	defer listener.Close()
	silentServer.Go(func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = conn.Read(make([]byte, 1))
		cancel()
		_, _ = io.Copy(io.Discard, conn)
	})

	_, err = newLink(t, loginFor(&sshtest.Server{Address: listener.Addr().String()})).Run(ctx, "true", nil)
	expectError(t, err, "handshake failed")
}

func TestTheFirstHostKeyIsKeptOnceALoginHasSucceeded(t *testing.T) {
	refusing := sshtest.Start(t, sshtest.Options{})
	first := sshtest.Start(t, sshtest.Options{})
	second := sshtest.Start(t, sshtest.Options{})
	var current *sshtest.Server
	link := newLink(t, Login{
		User:    "ci",
		Auth:    []ssh.AuthMethod{ssh.PublicKeys(first.ClientKey, second.ClientKey)},
		Resolve: func(context.Context) (string, ssh.PublicKey, error) { return current.Address, nil, nil },
	})

	current = refusing
	_, err := link.Run(t.Context(), "true", nil)
	expectError(t, err, "ci@"+refusing.Address+": ssh: handshake failed: ssh: unable to authenticate")

	current = first
	run(t, link, "true")
	link.Disconnect()

	current = second
	_, err = link.Run(t.Context(), "true", nil)
	expectError(t, err, fmt.Sprintf("its host key is %s, not %s", ssh.FingerprintSHA256(second.HostKey), ssh.FingerprintSHA256(first.HostKey)))
}

func TestAKnownHostKeyIsAskedForAmongTheServersKeys(t *testing.T) {
	rsaKey, err := rsa.GenerateKey(rand.Reader, 1024)
	must(t, err)
	ecdsaKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	ed25519Key, _ := sshtest.NewKey(t)
	keys := []ssh.Signer{ed25519Key}
	for _, private := range []any{rsaKey, ecdsaKey} {
		key, err := ssh.NewSignerFromKey(private)
		must(t, err)
		keys = append(keys, key)
	}
	server := sshtest.Start(t, sshtest.Options{HostKeys: keys})
	for _, key := range keys {
		login := loginFor(server)
		login.HostKey = key.PublicKey()
		if _, err := newLink(t, login).Run(t.Context(), "true", nil); err != nil {
			t.Errorf("%s: %v", key.PublicKey().Type(), err)
		}
	}
}

func TestTheHostKeyFromResolveComesBeforeTheLogins(t *testing.T) {
	server := sshtest.Start(t, sshtest.Options{})
	other, _ := sshtest.NewKey(t)
	login := loginFor(server)
	login.HostKey = other.PublicKey()
	_, err := newLink(t, login).Run(t.Context(), "true", nil)
	expectError(t, err, "its host key is")

	login.Resolve = func(context.Context) (string, ssh.PublicKey, error) { return server.Address, server.HostKey, nil }
	run(t, newLink(t, login), "true")
}

func TestAMachineThatCannotBeResolvedFailsEveryCall(t *testing.T) {
	link := newLink(t, Login{Resolve: func(context.Context) (string, ssh.PublicKey, error) {
		return "", nil, errors.New("no address")
	}})
	_, err := link.Run(t.Context(), "true", nil)
	expectError(t, err, "no address")
	_, err = link.Start(t.Context(), "true")
	expectError(t, err, "no address")
	_, err = link.DialDocker(t.Context(), t.TempDir()+"/daemon.sock")
	expectError(t, err, "no address")
}

func TestDockerIsReachedByItsSocketOrElseByItsProgram(t *testing.T) {
	forwarded := t.TempDir() + "/forwarded.sock"
	refused := t.TempDir() + "/refused.sock"
	server := sshtest.Start(t, sshtest.Options{Sockets: map[string]func(io.ReadWriter){
		forwarded: func(conn io.ReadWriter) {
			line, _ := bufio.NewReader(conn).ReadString('\n')
			fmt.Fprint(conn, "socket: ", line)
		},
	}})
	server.Install(t, "docker", `read -r line; echo "docker $*: $line"`)
	link := newLink(t, loginFor(server))
	for socket, want := range map[string]string{forwarded: "socket: ping", refused: "docker system dial-stdio: ping"} {
		conn, err := link.DialDocker(t.Context(), socket)
		must(t, err)
		if got := exchange(t, conn, "ping"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		conn.Close()
	}
}
