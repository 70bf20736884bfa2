// Package gitlabsim is an in-process GitLab, for tests and for `berth drill`. It serves the runner API as
// Workhorse and Rails do, and real git repositories over smart HTTP.
//
// It leaves out tags, feature gates, rate limits, object storage and the sweeps that drop silent jobs.
package gitlabsim

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// closeGrace is how long Close lets requests finish before it drops their connections.
const closeGrace = time.Second

const defaultProjectPath = "drill/app"

// Options configure a Server. The zero value is plain HTTP on loopback, without long polling.
type Options struct {
	// Listen defaults to "127.0.0.1:0".
	Listen string
	// Advertise is the host or host:port that goes into URLs. It defaults to the listener's address.
	Advertise string
	// LongPoll is the longest that a job request is held. 0 turns long polling off. Workhorse's default is 50 ns, which is on.
	LongPoll time.Duration
	// Interval is how often jobs are asked to send their log, rounded up to whole seconds. It defaults to 1s.
	Interval time.Duration
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// Wrap sees every request first, even in an outage, so it can observe requests or inject faults.
	Wrap func(http.Handler) http.Handler
}

// Server is a running GitLab. It is safe for concurrent use.
type Server struct {
	longPoll, interval time.Duration
	advertised, local  url.URL
	registrationToken  string
	folder             string
	defaultProject     *Project
	http               *http.Server
	pipes              *pipeListener // nil unless the server is in memory
	closing            chan struct{}
	closeOnce          sync.Once

	lastID                 atomic.Int64
	requests, openRequests atomic.Int64

	// mu guards what follows, and the state of every runner, job and project.
	mu            sync.Mutex
	runners       map[string]*runner  // by token
	projects      map[string]*Project // by path
	jobs          map[string]*Job     // by token
	accessTokens  map[string]AccessToken
	managers      []Manager
	registrations []Registration
	outage        Outage
	outageChanged broadcast
	pendingFinals int
}

// Start serves a GitLab with one project, "drill/app", which holds README.md and src/main.c.
func Start(o Options) (*Server, error) {
	listener, err := net.Listen("tcp", cmp.Or(o.Listen, "127.0.0.1:0"))
	if err != nil {
		return nil, err
	}
	s := newServer(o)
	if err := s.prepare(o, listener.Addr()); err != nil {
		listener.Close()
		s.Close()
		return nil, err
	}
	if o.TLS != nil {
		listener = tls.NewListener(listener, o.TLS)
	}
	s.serve(listener)
	return s, nil
}

func newServer(o Options) *Server {
	s := &Server{
		longPoll:          o.LongPoll,
		interval:          cmp.Or(o.Interval, time.Second),
		registrationToken: "GR1348941" + rand.Text(),
		closing:           make(chan struct{}),
		runners:           map[string]*runner{},
		projects:          map[string]*Project{},
		jobs:              map[string]*Job{},
		accessTokens:      map[string]AccessToken{},
	}
	s.lastID.Store(largeID())
	handler := s.routes()
	if o.Wrap != nil {
		handler = o.Wrap(handler)
	}
	s.http = &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	return s
}

// serve answers the listener's connections in the background, until Close.
func (s *Server) serve(listener net.Listener) {
	go func() { _ = s.http.Serve(listener) }()
}

func (s *Server) prepare(o Options, listening net.Addr) (err error) {
	if s.local, s.advertised, err = addresses(o, listening.String()); err != nil {
		return err
	}
	temp, err := filepath.Abs(os.TempDir())
	if err != nil {
		return err
	}
	if s.folder, err = os.MkdirTemp(temp, "berth-gitlabsim-"); err != nil {
		return err
	}
	s.defaultProject, err = s.AddProject(defaultProjectPath, map[string]string{
		"README.md":  "hello\n",
		"src/main.c": "int main(void) { return 0; }\n",
	})
	return err
}

func addresses(o Options, listening string) (local, advertised url.URL, err error) {
	host, port, err := net.SplitHostPort(listening)
	if err != nil {
		return local, advertised, err
	}
	if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	local = url.URL{Scheme: "http", Host: net.JoinHostPort(host, port)}
	if o.TLS != nil {
		local.Scheme = "https"
	}
	advertised = local
	if o.Advertise == "" {
		return local, advertised, nil
	}
	advertised.Host = o.Advertise
	if _, _, err := net.SplitHostPort(o.Advertise); err != nil {
		advertised.Host = net.JoinHostPort(strings.Trim(o.Advertise, "[]"), port)
	}
	parsed, err := url.Parse("//" + advertised.Host)
	if err == nil {
		_, err = strconv.ParseUint(parsed.Port(), 10, 16)
	}
	if err != nil || parsed.Host != advertised.Host || parsed.Hostname() == "" {
		return local, advertised, fmt.Errorf("cannot advertise %q: it is not a host or host:port", o.Advertise)
	}
	return local, advertised, nil
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /api/v4/jobs/request", s.withCounting(s.withOutages(s.requestJob)))
	for pattern, handler := range map[string]http.HandlerFunc{
		"POST /api/v4/runners":             s.register,
		"POST /api/v4/runners/verify":      s.verify,
		"DELETE /api/v4/runners":           s.deleteRunner,
		"DELETE /api/v4/runners/managers":  s.deleteManager,
		"PUT /api/v4/jobs/{id}":            s.withLostReplies(s.updateJob),
		"PATCH /api/v4/jobs/{id}/trace":    s.withLostReplies(s.appendTrace),
		"POST /api/v4/jobs/{id}/artifacts": s.withLostReplies(s.uploadArtifact),
		"GET /api/v4/jobs/{id}/artifacts":  s.withLostReplies(s.downloadArtifacts),
		"/":                                s.serveGit,
	} {
		mux.Handle(pattern, s.withOutages(handler))
	}
	for pattern, handler := range s.userRoutes() {
		mux.Handle(pattern, s.withOutages(handler))
	}
	return mux
}

// URL is the address that jobs are given.
func (s *Server) URL() string { return s.advertised.String() }

// LocalURL reaches the listener from this machine.
func (s *Server) LocalURL() string { return s.local.String() }

// Close answers the held requests, stops serving and removes the repositories. It may be called again.
func (s *Server) Close() {
	s.closeOnce.Do(func() {
		close(s.closing)
		ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
		defer cancel()
		if s.http.Shutdown(ctx) != nil {
			_ = s.http.Close()
		}
		_ = os.RemoveAll(s.folder)
	})
}

// largeID returns a random id that is unlike those of a real GitLab or of another simulator, whose objects may share a cluster with ours.
func largeID() int64 { return 1e11 + mathrand.Int64N(8e11) }

// broadcast wakes everyone who waits for a change. Server.mu guards it.
type broadcast struct{ waiting chan struct{} }

func (s *broadcast) next() <-chan struct{} {
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

func (s *broadcast) notify() {
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}
