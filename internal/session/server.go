// Package session serves GitLab's web terminal, with the protocol of gitlab-runner's session server.
//
// Each job request offers GitLab a URL, a secret and the server's certificate. GitLab stores them with the job that it assigns,
// and Workhorse opens a WebSocket with them when a user asks for the job's terminal.
package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
)

const (
	// listenInterval is the wait between tries to listen on an address that is taken.
	listenInterval = 5 * time.Second
	// requestTimeout bounds a TLS handshake, a request's headers, and the time between requests.
	requestTimeout = 30 * time.Second
	maxHeaderBytes = 16 << 10
)

// Options say where a Server is. Both addresses are "host:port".
type Options struct {
	ListenAddress string
	// AdvertiseAddress is where GitLab reaches the server. Empty means ListenAddress.
	AdvertiseAddress string
	Log              *slog.Logger
}

// Server is one manager's session server. It is safe for concurrent use.
type Server struct {
	options     Options
	certificate certificate
	http        *http.Server
	// ctx ends with Close.
	ctx     context.Context
	stop    context.CancelCauseFunc
	serving sync.WaitGroup

	mu sync.Mutex
	// address is the one that is advertised. It is empty until the server listens.
	address string
	// sessions are by their id, which ends their URL.
	sessions map[string]*Session
}

// Start starts a server. If its address is taken, as by a manager that is draining, it keeps trying and offers no session meanwhile.
func Start(options Options) (*Server, error) {
	host, _, err := net.SplitHostPort(cmp.Or(options.AdvertiseAddress, options.ListenAddress))
	if err != nil {
		return nil, fmt.Errorf("the session server's address: %w", err)
	}
	s := &Server{options: options, sessions: map[string]*Session{}}
	if s.certificate, err = newCertificate(host); err != nil {
		return nil, fmt.Errorf("the session server's certificate: %w", err)
	}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	routes := http.NewServeMux()
	routes.HandleFunc("/session/{id}/exec", s.serveTerminal)
	s.http = &http.Server{
		Handler:           routes,
		ReadHeaderTimeout: requestTimeout,
		IdleTimeout:       requestTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(options.Log.Handler(), slog.LevelDebug), // a load balancer's probes fail the handshake
	}
	if err := s.listen(host); err != nil {
		options.Log.Error("The session server cannot listen, so jobs have no web terminal until it can", "error", err)
		s.serving.Go(func() {
			for backoff.Sleep(s.ctx, listenInterval) {
				if s.listen(host) == nil {
					return
				}
			}
		})
	}
	return s, nil
}

// listen opens the server's port, and serves it in the background.
func (s *Server) listen(advertisedHost string) error {
	listener, err := net.Listen("tcp", s.options.ListenAddress)
	if err != nil {
		return err
	}
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	address := cmp.Or(s.options.AdvertiseAddress, net.JoinHostPort(advertisedHost, port))
	s.mu.Lock()
	s.address = address
	s.mu.Unlock()
	s.options.Log.Info("Serving web terminals", "address", listener.Addr().String(), "advertised", address)
	settings := &tls.Config{Certificates: []tls.Certificate{s.certificate.withKey}, MinVersion: tls.VersionTLS12}
	s.serving.Go(func() { _ = s.http.Serve(tls.NewListener(listener, settings)) }) // it ends with Close
	return nil
}

// Offer returns a new URL and secret for one job request, or nil if the server is not listening.
// The server keeps nothing of an offer until Open, so one that brings no job costs nothing and opens nothing.
func (s *Server) Offer() *gitlab.Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.address == "" {
		return nil
	}
	address := url.URL{Scheme: "https", Host: s.address, Path: "/session/" + rand.Text()}
	return &gitlab.Session{URL: address.String(), Certificate: s.certificate.pem, Authorization: rand.Text()}
}

// Open returns the session of a job that came with that offer. It is reachable until it is closed.
func (s *Server) Open(offer *gitlab.Session, log *slog.Logger) *Session {
	session := &Session{
		server:  s,
		id:      path.Base(offer.URL),
		secret:  offer.Authorization,
		log:     log,
		started: make(chan struct{}),
	}
	session.ctx, session.end = context.WithCancelCause(s.ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions[session.id] = session
	return session
}

func (s *Server) serveTerminal(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	session := s.sessions[r.PathValue("id")]
	if session == nil || s.ctx.Err() != nil {
		s.mu.Unlock()
		http.NotFound(w, r)
		return
	}
	s.serving.Add(1) // under the lock, so that Close waits for it
	s.mu.Unlock()
	defer s.serving.Done()
	session.serveTerminal(w, r)
}

func (s *Server) forget(session *Session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, session.id)
}

// Close closes all sessions, and waits until their users have been told.
func (s *Server) Close() {
	s.mu.Lock()
	s.stop(ErrManagerStopped)
	s.mu.Unlock()
	_ = s.http.Close()
	s.serving.Wait()
}
