package script

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

var loopback = Address{Network: "tcp", Name: "127.0.0.1:0"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect joins the helper's side to the build container's, both in this process.
func connect(t *testing.T, listener *Listener, stdout, stderr io.Writer) *Remote {
	t.Helper()
	dir := t.TempDir()
	served := make(chan error, 1)
	go func() { served <- Serve(t.Context(), listener.ConnectInfo, dir) }()
	remote, err := listener.Accept(t.Context(), stdout, stderr)
	must(t, err)
	t.Cleanup(func() {
		remote.Close()
		must(t, <-served)
	})
	return remote
}

func listen(t *testing.T) *Listener {
	t.Helper()
	listener, err := Listen(loopback)
	must(t, err)
	return listener
}

func shCommand(entry string) Command {
	return Script{Shell: job.Shell{Name: "sh"}, Dir: "/", Entries: []string{entry}}.Command()
}

func TestARemoteScriptsOutputArrivesWholeBeforeItsResult(t *testing.T) {
	t.Parallel()
	var stdout, stderr bytes.Buffer
	remote := connect(t, listen(t), &stdout, &stderr)
	if want := (User{UID: os.Getuid(), GID: os.Getgid()}); remote.User != want {
		t.Errorf("the build container runs as %+v, want %+v", remote.User, want)
	}

	const size = 5 * chunkSize
	for range 2 {
		stdout.Reset()
		stderr.Reset()
		result, err := remote.Run(t.Context(), shCommand("dd if=/dev/zero bs=65536 count=5 2>/dev/null; printf 'caf\xe9' >&2; exit 3"))
		must(t, err)
		if zeros := bytes.Count(stdout.Bytes(), []byte{0}); result.ExitCode != 3 || zeros != size || stderr.String() != "caf\xe9" {
			t.Errorf("exit code %d, %d of %d bytes, and %q on standard error", result.ExitCode, zeros, size, &stderr)
		}
	}
}

func TestStoppingARemoteScriptRunsItsTrapAndSparesTheNextScript(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var stdout bytes.Buffer
	remote := connect(t, listen(t), &stdout, stopper{stop})

	_, err := remote.Run(ctx, shCommand("trap 'echo trap-$((1+1)); exit 1' TERM; echo ready >&2; while :; do sleep 0.05; done"))
	must(t, err)
	result, err := remote.Run(t.Context(), shCommand("sleep 0.05"))
	if err != nil || result.ExitCode != 0 || !strings.Contains(stdout.String(), "trap-2") {
		t.Errorf("the next script ended with %d and %v\n%s", result.ExitCode, err, &stdout)
	}
}

func TestTheHelperLearnsWhyARemoteScriptCouldNotStart(t *testing.T) {
	t.Parallel()
	remote := connect(t, listen(t), io.Discard, io.Discard)
	_, err := remote.Run(t.Context(), Command{Shell: job.Shell{Name: "no-such-shell"}})
	if err == nil || !strings.Contains(err.Error(), "shell not found") {
		t.Errorf("got %v", err)
	}
}

func TestCallersWithoutTheKeyDoNotKeepTheBuildContainerOut(t *testing.T) {
	t.Parallel()
	listener := listen(t)
	var callers []net.Conn
	for _, greet := range []func(*frameConn) error{
		func(*frameConn) error { return nil },
		func(w *frameConn) error {
			return sendJSON(w, frameHello, helloMessage{Key: "wrong", User: User{UID: -1}})
		},
		func(w *frameConn) error {
			return sendJSON(w, frameResult, helloMessage{Key: listener.ConnectInfo.Key, User: User{UID: -1}})
		},
	} {
		conn, err := listener.ConnectInfo.dial()
		must(t, err)
		defer conn.Close()
		must(t, greet(&frameConn{conn: conn}))
		callers = append(callers, conn)
	}

	if remote := connect(t, listener, io.Discard, io.Discard); remote.User.UID != os.Getuid() {
		t.Error("another caller was taken for the build container")
	}
	for i, conn := range callers {
		if _, err := conn.Read(make([]byte, 1)); err == nil {
			t.Errorf("caller %d was sent something", i)
		}
	}
}

func TestOneAddressThatWorksIsEnough(t *testing.T) {
	t.Parallel()
	broken := Address{Network: "unix", Name: filepath.Join(t.TempDir(), "missing", "socket")}
	if _, err := Listen(broken); err == nil {
		t.Error("Listen has no address, and no error")
	}
	if err := Serve(t.Context(), ConnectInfo{Addresses: []Address{broken}}, t.TempDir()); err == nil {
		t.Error("Serve has no address, and no error")
	}

	listener, err := Listen(broken, loopback)
	must(t, err)
	listener.ConnectInfo.Addresses = append([]Address{broken}, listener.ConnectInfo.Addresses...)
	_, err = connect(t, listener, io.Discard, io.Discard).Run(t.Context(), shCommand("true"))
	must(t, err)
}

func TestAcceptEndsWithItsContextsCause(t *testing.T) {
	t.Parallel()
	cause := errors.New("the container did not start")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	if _, err := listen(t).Accept(ctx, io.Discard, io.Discard); !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
}

// pipedRemote returns a Remote whose build container calls answer after its first command, and then reads until the helper hangs up.
func pipedRemote(answer func(helper *frameConn)) *Remote {
	helperEnd, buildEnd := net.Pipe()
	go func() {
		defer buildEnd.Close()
		helper := &frameConn{conn: buildEnd, maxFrame: math.MaxInt32}
		_, _, _ = helper.receive()
		answer(helper)
		_, _ = io.Copy(io.Discard, buildEnd)
	}()
	remote := newRemote(User{}, &frameConn{conn: helperEnd, maxFrame: chunkSize})
	go remote.readFrames(io.Discard, io.Discard)
	return remote
}

func TestABuildContainerThatDoesAnythingButAnswerIsLost(t *testing.T) {
	for name, answer := range map[string]func(*frameConn){
		"it hangs up":              func(w *frameConn) { _ = w.conn.Close() },
		"it sends a command":       func(w *frameConn) { _ = sendJSON(w, frameRun, shCommand("true")) },
		"its result is not JSON":   func(w *frameConn) { _ = w.send(frameResult, []byte("{")) },
		"its frame is far too big": func(w *frameConn) { _ = w.send(frameStdout, make([]byte, chunkSize+1)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				remote := pipedRemote(answer)
				for range 2 {
					if _, err := remote.Run(t.Context(), Command{}); !errors.Is(err, ErrBuildContainerGone) {
						t.Errorf("got %v", err)
					}
				}
			})
		})
	}
}

func TestABuildContainerThatIgnoresAStopIsGivenUpAfterFifteenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		began := time.Now()
		_, err := pipedRemote(func(*frameConn) {}).Run(ctx, Command{})
		if took := time.Since(began); !errors.Is(err, ErrBuildContainerGone) || took != time.Hour+15*time.Second {
			t.Errorf("got %v after %s", err, took)
		}
	})
}
