package session

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/session/sessiontest"
)

var noLog = slog.New(slog.DiscardHandler)

func start(t *testing.T, options Options) *Server {
	t.Helper()
	options.Log = noLog
	server, err := Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

// open returns a session on a server of its own. A nil shell leaves it unstarted.
func open(t *testing.T, shell Shell) (*Session, gitlab.Session) {
	t.Helper()
	server := start(t, Options{ListenAddress: "127.0.0.1:0"})
	offer := server.Offer()
	session := server.Open(offer, noLog)
	if shell != nil {
		session.Start(shell)
	}
	return session, *offer
}

func echo(_ context.Context, input io.Reader, output io.Writer) error {
	_, err := io.Copy(output, input)
	return err
}

func TestAnyBytesPassInBothSubprotocols(t *testing.T) {
	for _, subprotocol := range []string{sessiontest.Binary, sessiontest.Base64} {
		keys := "é\x00\xff" + strings.Repeat("x", 100_000)
		_, offer := open(t, func(_ context.Context, input io.Reader, output io.Writer) error {
			pasted := make([]byte, len(keys))
			_, readErr := io.ReadFull(input, pasted)
			_, err := output.Write(pasted)
			return errors.Join(readErr, err)
		})
		client := sessiontest.Connect(t, offer, subprotocol)
		client.Type(keys)
		if got := client.AwaitClose(); got != keys+"\r\nTerminal closed: the shell has exited.\r\n" {
			t.Errorf("with %s, got %d bytes that begin with %.20q", subprotocol, len(got), got)
		}
	}
}

func TestOnlyTheSessionsOwnSecretOpensIt(t *testing.T) {
	session, offer := open(t, echo)
	other := session.server.Offer()
	sessiontest.ExpectRefusal(t, *other, http.StatusNotFound) // it has brought no job
	session.server.Open(other, noLog).Start(echo)
	for _, secret := range []string{"", other.Authorization, offer.Authorization[1:], "Bearer " + offer.Authorization} {
		wrong := offer
		wrong.Authorization = secret
		sessiontest.ExpectRefusal(t, wrong, http.StatusUnauthorized)
	}
	sessiontest.Connect(t, offer, sessiontest.Binary)
}

func TestADisconnectEndsTheShellsInputAndLetsTheNextIn(t *testing.T) {
	ended := make(chan error, 2)
	_, offer := open(t, func(ctx context.Context, input io.Reader, output io.Writer) error {
		ended <- echo(ctx, input, output)
		return nil
	})
	first := sessiontest.Connect(t, offer, sessiontest.Binary)
	sessiontest.ExpectRefusal(t, offer, http.StatusLocked)
	first.Drop()
	if err := <-ended; err != nil {
		t.Errorf("the shell's input ended with %v", err)
	}
	second := sessiontest.Connect(t, offer, sessiontest.Binary)
	second.Type("again")
	second.Await("again")
}

func TestAClosedSessionIsGone(t *testing.T) {
	session, offer := open(t, echo)
	client := sessiontest.Connect(t, offer, sessiontest.Binary)
	session.Close(ErrJobEnded)
	if got := client.AwaitClose(); !strings.Contains(got, "the job has ended") {
		t.Errorf("got %q", got)
	}
	sessiontest.ExpectRefusal(t, offer, http.StatusNotFound)
}

func TestAConnectionWaitsForItsJobToStart(t *testing.T) {
	session, offer := open(t, nil)
	time.AfterFunc(100*time.Millisecond, func() { session.Start(echo) })
	client, status := sessiontest.Dial(t, offer, sessiontest.Binary)
	if client == nil {
		t.Fatalf("got status %d", status)
	}
	client.Type("started")
	client.Await("started")
}

func TestTheUserSeesWhyAShellFailed(t *testing.T) {
	_, offer := open(t, func(context.Context, io.Reader, io.Writer) error { return errors.New("pods/exec is forbidden") })
	if got := sessiontest.Connect(t, offer, sessiontest.Binary).AwaitClose(); !strings.Contains(got, "pods/exec is forbidden") {
		t.Errorf("got %q", got)
	}
}

func TestAMessageThatIsNotBase64EndsTheConnection(t *testing.T) {
	_, offer := open(t, echo)
	client := sessiontest.Connect(t, offer, sessiontest.Base64)
	if err := client.Socket.WriteMessage(websocket.TextMessage, []byte("!!!!")); err != nil {
		t.Fatal(err)
	}
	client.AwaitClose()
}

func TestAClientThatDoesNotReadHoldsUpNeitherItsShellNorTheServersEnd(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes closeTimeout")
	}
	t.Parallel()
	written := make(chan error, 1)
	session, offer := open(t, func(_ context.Context, _ io.Reader, output io.Writer) (err error) {
		for range 64 {
			_, err = output.Write(make([]byte, 1<<20))
		}
		written <- err
		return nil
	})
	sessiontest.Connect(t, offer, sessiontest.Binary)
	session.server.Close()
	if err := <-written; err != nil {
		t.Error(err)
	}
}

func TestAnAddressThatIsTakenIsTriedAgain(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for the next try")
	}
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := start(t, Options{ListenAddress: taken.Addr().String(), AdvertiseAddress: "runner.example.com:443"})
	if offer := server.Offer(); offer != nil {
		t.Errorf("it offers %s", offer.URL)
	}
	_ = taken.Close()
	for server.Offer() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	if url := server.Offer().URL; !strings.HasPrefix(url, "https://runner.example.com:443/session/") {
		t.Errorf("it offers %s", url)
	}
}

func TestTheCertificateNamesAHostName(t *testing.T) {
	server := start(t, Options{ListenAddress: "localhost:0"})
	offer := server.Offer()
	server.Open(offer, noLog).Start(echo)
	sessiontest.Connect(t, *offer, sessiontest.Binary)
}
