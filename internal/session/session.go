package session

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
)

const (
	// startTimeout is how long a connection waits for its job to start.
	startTimeout = time.Minute
	// hangupGrace is how long a shell has to end once its input has.
	hangupGrace = time.Minute
)

// The reasons to close a session. A user who is connected reads them.
var (
	ErrJobEnded       = errors.New("the job has ended")
	ErrManagerStopped = errors.New("the job's runner manager has stopped, and the job goes on without a terminal")
)

var (
	errDisconnected = errors.New("the user has disconnected")
	errShellExited  = errors.New("the shell has exited")
)

// Shell runs an interactive shell in a job, until it exits or its input ends. If ctx ends, it is given up.
// Any goroutine may write to the output.
type Shell func(ctx context.Context, input io.Reader, output io.Writer) error

// Session is one job's web terminal. It takes one connection at a time, and each gets a new shell.
type Session struct {
	server     *Server
	id, secret string
	log        *slog.Logger
	// ctx ends when the session is closed, with the reason as its cause.
	ctx context.Context
	end context.CancelCauseFunc
	// started is closed once shell is set.
	started   chan struct{}
	shell     atomic.Pointer[Shell]
	connected atomic.Bool
}

// Start lets connections in. Another call replaces the shell for later ones.
func (s *Session) Start(shell Shell) {
	if s.shell.Swap(&shell) == nil {
		close(s.started)
	}
}

// Close makes the session unreachable, and ends its connection. It does not wait, and may be called twice.
func (s *Session) Close(reason error) {
	s.server.forget(s)
	s.end(reason)
}

// serveTerminal answers a request for the terminal. Its refusals have gitlab-runner's status codes.
func (s *Session) serveTerminal(w http.ResponseWriter, r *http.Request) {
	log := s.log.With("peer", r.RemoteAddr)
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(s.secret)) != 1 {
		log.Warn("Refused a web terminal, since the secret is not its job's")
		http.Error(w, "the secret is not this session's", http.StatusUnauthorized)
		return
	}
	if !websocket.IsWebSocketUpgrade(r) {
		http.Error(w, "the terminal needs a WebSocket", http.StatusMethodNotAllowed)
		return
	}
	if !s.awaitStart(r.Context()) {
		http.Error(w, "the job is not running", http.StatusServiceUnavailable)
		return
	}
	if s.connected.Swap(true) {
		http.Error(w, "the terminal is in use", http.StatusLocked)
		return
	}
	client, err := upgrade(w, r)
	if err != nil { // it has been answered
		s.connected.Store(false)
		return
	}
	log.Info("Web terminal opened")
	log.Info("Web terminal closed", "cause", s.connect(client))
}

// awaitStart reports whether the job is running, after waiting for it to start.
func (s *Session) awaitStart(ctx context.Context) bool {
	select {
	case <-s.started:
		return s.ctx.Err() == nil
	case <-s.ctx.Done():
	case <-ctx.Done():
	case <-time.After(startTimeout):
	}
	return false
}

// connect runs a shell for the client, until the shell, the connection or the session ends. It returns which.
func (s *Session) connect(client *connection) error {
	ctx, end := context.WithCancelCause(s.ctx)
	defer end(nil)
	input, keyboard := io.Pipe()
	go func() {
		client.ping(ctx)
		end(errDisconnected) // copyInput does not notice while the shell reads nothing
	}()
	go func() {
		client.copyInput(keyboard)
		end(errDisconnected)
	}()

	// The end of its input is what hangs a shell up, since Docker and Kubernetes have no other way. So its context lasts longer.
	shellCtx, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer giveUp()
		shell := *s.shell.Load()
		if err := shell(shellCtx, input, client); err != nil {
			end(fmt.Errorf("the shell has failed: %w", err))
		}
		end(errShellExited)
	}()

	<-ctx.Done()
	_ = keyboard.Close()
	time.AfterFunc(hangupGrace, giveUp)
	s.connected.Store(false)
	client.close(context.Cause(ctx))
	return context.Cause(ctx)
}
