package session

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"

	"github.com/berth-ci/berth/internal/gitlab"
)

// oneConnection is a listener that accepts one connection, and then fails.
type oneConnection struct{ conn net.Conn }

func (l *oneConnection) Accept() (conn net.Conn, err error) {
	if l.conn == nil {
		return nil, net.ErrClosed
	}
	conn, l.conn = l.conn, nil
	return conn, nil
}

func (*oneConnection) Close() error   { return nil }
func (*oneConnection) Addr() net.Addr { return &net.UnixAddr{} }

// connectInMemory returns a session with that shell, and its client's socket.
func connectInMemory(t *testing.T, shell Shell) (*Session, *websocket.Conn) {
	t.Helper()
	server := &Server{ctx: t.Context(), sessions: map[string]*Session{}}
	session := server.Open(&gitlab.Session{URL: "/session/id", Authorization: "secret"}, noLog)
	session.Start(shell)
	near, far := net.Pipe()
	_ = http.Serve(&oneConnection{far}, http.HandlerFunc(session.serveTerminal))
	dialer := websocket.Dialer{NetDialContext: func(context.Context, string, string) (net.Conn, error) { return near, nil }}
	socket, response, err := dialer.Dial("ws://manager/", http.Header{"Authorization": {"secret"}})
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return session, socket
}

func TestAShellThatReadsNothingIsGivenUpOnceItsClientHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var isGivenUp atomic.Bool
		session, socket := connectInMemory(t, func(ctx context.Context, _ io.Reader, _ io.Writer) error {
			<-ctx.Done()
			isGivenUp.Store(true)
			return nil
		})
		if err := errors.Join(socket.WriteMessage(websocket.BinaryMessage, []byte("pasted")), socket.Close()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2*pingInterval + hangupGrace)
		if session.connected.Load() || !isGivenUp.Load() {
			t.Error("the terminal is still in use")
		}
	})
}

func TestAnIdleClientStaysForAsLongAsItAnswersPings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, socket := connectInMemory(t, echo)
		var isSilent atomic.Bool
		socket.SetPingHandler(func(string) error {
			if isSilent.Load() {
				return nil
			}
			return socket.WriteControl(websocket.PongMessage, nil, time.Time{})
		})
		go func() { _, _, _ = socket.ReadMessage() }()

		time.Sleep(time.Hour)
		if !session.connected.Load() {
			t.Error("a client that answers was disconnected")
		}
		isSilent.Store(true)
		time.Sleep(silenceTimeout + pingInterval)
		if session.connected.Load() {
			t.Error("a silent client is still connected")
		}
	})
}
