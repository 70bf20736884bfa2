// Package sshlink is a manager's SSH connection to one machine.
package sshlink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/berth-ci/berth/internal/agent/script"
)

const (
	dialTimeout      = 5 * time.Second
	handshakeTimeout = 20 * time.Second
)

// Login is how to get into a machine.
type Login struct {
	User string
	Auth []ssh.AuthMethod
	// HostKey is the machine's. If it is nil, the first that is seen is kept.
	HostKey ssh.PublicKey
	// Locate is called before each connection, and returns "host:port". Its key, if it has one, is the one to expect.
	Locate func(context.Context) (string, ssh.PublicKey, error)
}

// Link connects when it is first used, and again after Drop. It is safe for concurrent use.
type Link struct {
	dialing sync.Mutex
	login   Login

	mu sync.Mutex
	// clients has more than one only where the server limits the commands of a connection, as most do to ten.
	clients []*ssh.Client
}

// New makes no call.
func New(login Login) *Link { return &Link{login: login} }

// Drop closes all connections, and so whatever uses them.
func (l *Link) Drop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, client := range l.clients {
		_ = client.Close()
	}
	l.clients = nil
}

// client returns the connection at that position, or else a new one.
func (l *Link) client(ctx context.Context, position int) (_ *ssh.Client, fresh bool, err error) {
	if client := l.existingClient(position); client != nil {
		return client, false, nil
	}
	l.dialing.Lock()
	defer l.dialing.Unlock()
	if client := l.existingClient(position); client != nil {
		return client, false, nil
	}
	client, err := l.dial(ctx)
	if err != nil {
		return nil, true, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.clients = append(l.clients, client)
	return client, true, nil
}

// existingClient returns the connection at that position, or nil.
func (l *Link) existingClient(position int) *ssh.Client {
	l.mu.Lock()
	defer l.mu.Unlock()
	if position < len(l.clients) {
		return l.clients[position]
	}
	return nil
}

func (l *Link) dial(ctx context.Context) (*ssh.Client, error) {
	address, hostKey, err := l.login.Locate(ctx)
	if err != nil {
		return nil, err
	}
	if hostKey == nil {
		hostKey = l.login.HostKey
	}
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	handshakeCtx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	stopWatching := context.AfterFunc(handshakeCtx, func() { _ = conn.Close() })
	defer stopWatching()

	pin := &hostKeyPin{key: hostKey}
	connection, channels, requests, err := ssh.NewClientConn(conn, address, &ssh.ClientConfig{
		User:              l.login.User,
		Auth:              l.login.Auth,
		HostKeyCallback:   pin.check,
		HostKeyAlgorithms: pin.algorithms(),
	})
	if err != nil {
		return nil, fmt.Errorf("%s@%s: %w", l.login.User, address, err)
	}
	// The key is kept only after a login, since a machine that is still booting may yet make new keys.
	l.login.HostKey = pin.key
	return ssh.NewClient(connection, channels, requests), nil
}

func (l *Link) session(ctx context.Context) (*ssh.Session, error) {
	for position := 0; ; position++ {
		client, fresh, err := l.client(ctx, position)
		if err != nil {
			return nil, err
		}
		// Nothing else bounds the wait for a peer that has gone.
		stuck := time.AfterFunc(handshakeTimeout, func() { _ = client.Close() })
		session, err := client.NewSession()
		stuck.Stop()
		if _, refused := errors.AsType[*ssh.OpenChannelError](err); !refused || fresh {
			return session, err
		}
	}
}

// ExitError is a command that ran and failed.
type ExitError struct {
	Status int
	Output string
}

func (e *ExitError) Error() string { return fmt.Sprintf("exit status %d: %q", e.Status, e.Output) }

// Run runs a script in sh, whatever the user's login shell is. It returns the last line of its output. Input may be nil.
func (l *Link) Run(ctx context.Context, text string, input io.Reader) (string, error) {
	session, err := l.session(ctx)
	if err != nil {
		return "", err
	}
	defer session.Close()
	stopWatching := context.AfterFunc(ctx, l.Drop)
	defer stopWatching()

	var stdout, stderr tail
	session.Stdin = input
	session.Stdout = &stdout
	session.Stderr = &stderr
	err = session.Run(shellCommand(text))
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		err = &ExitError{Status: exit.ExitStatus(), Output: strings.TrimSpace(string(stdout) + string(stderr))}
	}
	return lastLine(string(stdout)), err
}

// shellCommand returns a command that runs a script in sh, whatever the user's login shell is.
func shellCommand(text string) string { return "sh -c " + script.Quote(text) }

// lastLine returns the last line that is not blank. A login script may print others before it.
func lastLine(output string) string {
	output = strings.TrimSpace(output)
	return output[strings.LastIndexByte(output, '\n')+1:]
}

type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(len(*t)-1000, 0):]
	return len(p), nil
}
