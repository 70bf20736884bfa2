package gitlabsim

import (
	"context"
	"errors"
	"net"
	"net/url"
	"strings"
	"sync"
)

// inMemoryHost never resolves, so a client that does not use DialContext reaches nothing.
const inMemoryHost = "gitlab.invalid"

// StartInMemory serves the API without a socket, a file or a process, so that it can run under testing/synctest.
// Clients connect with DialContext. Jobs name the project "drill/app", which cannot be cloned.
// Of the options, Listen, Advertise and TLS do not apply.
func StartInMemory(o Options) *Server {
	s := newServer(o)
	s.pipes = &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	s.local = url.URL{Scheme: "http", Host: inMemoryHost}
	s.advertised = s.local
	commit := pipeline{id: s.lastID.Add(1), sha: strings.Repeat("1", 40)}
	s.defaultProject = &Project{ID: s.lastID.Add(1), Path: defaultProjectPath, SHA: commit.sha, server: s, newest: commit}
	s.serve(s.pipes)
	return s
}

// DialContext connects to a server from StartInMemory, whatever the address.
func (s *Server) DialContext(ctx context.Context, _, _ string) (net.Conn, error) {
	if s.pipes == nil {
		return nil, errors.New("gitlabsim: DialContext needs a server from StartInMemory")
	}
	client, server := net.Pipe()
	select {
	case s.pipes.conns <- server:
		return client, nil
	case <-s.pipes.closed:
		return nil, &net.OpError{Op: "dial", Net: "pipe", Err: net.ErrClosed}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// pipeListener accepts the server's ends of in-memory connections.
type pipeListener struct {
	conns     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: inMemoryHost} }
