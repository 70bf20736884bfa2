// Package sshlink is a manager's SSH connection to one machine.
package sshlink

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	dialTimeout      = 5 * time.Second
	handshakeTimeout = 20 * time.Second
)

// Login says how to log in to a machine.
type Login struct {
	User string
	Auth []ssh.AuthMethod
	// HostKey is the key that the machine must show. If it is nil, that of the first login is kept.
	HostKey ssh.PublicKey
	// CheckHostKey decides in place of HostKey, unless it is nil.
	CheckHostKey ssh.HostKeyCallback
	// Resolve returns the machine's "host:port" before each connection. A key that it returns is expected in place of HostKey.
	Resolve func(context.Context) (string, ssh.PublicKey, error)
}

// Link is the SSH connections to one machine. It connects when it is first used, and again after Disconnect.
// It is safe for concurrent use.
type Link struct {
	// dialMu is held while connecting, and guards login. It is taken before mu.
	dialMu sync.Mutex
	login  Login

	mu sync.Mutex
	// clients has more than one only where the server limits the sessions of a connection, as most do to ten.
	clients []*ssh.Client
}

// New returns a link that has not connected yet.
func New(login Login) *Link { return &Link{login: login} }

// Disconnect closes all connections, and so ends whatever uses them.
func (l *Link) Disconnect() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, client := range l.clients {
		_ = client.Close()
	}
	l.clients = nil
}

// client returns the connection at that position, or else a new one.
func (l *Link) client(ctx context.Context, position int) (_ *ssh.Client, isNew bool, err error) {
	if client := l.existingClient(position); client != nil {
		return client, false, nil
	}
	l.dialMu.Lock()
	defer l.dialMu.Unlock()
	if client := l.existingClient(position); client != nil {
		return client, false, nil
	}
	client, err := l.dialLocked(ctx)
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

// dialLocked connects and logs in. It needs dialMu.
func (l *Link) dialLocked(ctx context.Context) (*ssh.Client, error) {
	address, hostKey, err := l.login.Resolve(ctx)
	if err != nil {
		return nil, err
	}
	if l.login.CheckHostKey != nil {
		client, err := l.logInLocked(ctx, address, l.login.CheckHostKey, nil)
		if unknown, ok := errors.AsType[*unknownKeyError](err); ok && unknown.otherAlgorithms() != nil {
			// A host has a key of each type and shows only one, while known_hosts often lists only another.
			return l.logInLocked(ctx, address, l.login.CheckHostKey, unknown.otherAlgorithms())
		}
		return client, err
	}

	if hostKey == nil {
		hostKey = l.login.HostKey
	}
	pin := &hostKeyPin{key: hostKey}
	client, err := l.logInLocked(ctx, address, pin.check, pin.algorithms())
	if err != nil {
		return nil, err
	}
	// The key is kept only after a login, since a machine that is still booting may yet make new keys.
	l.login.HostKey = pin.key
	return client, nil
}

// logInLocked makes one connection, on which the host must show a key of those algorithms, or with nil of any. It needs dialMu.
func (l *Link) logInLocked(ctx context.Context, address string, checkHostKey ssh.HostKeyCallback, algorithms []string) (*ssh.Client, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	handshakeCtx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	stopWatching := context.AfterFunc(handshakeCtx, func() { _ = conn.Close() })
	defer stopWatching()

	connection, channels, requests, err := ssh.NewClientConn(conn, address, &ssh.ClientConfig{
		User:              l.login.User,
		Auth:              l.login.Auth,
		HostKeyCallback:   checkHostKey,
		HostKeyAlgorithms: algorithms,
	})
	if err != nil && strings.Contains(err.Error(), "unable to authenticate") { // the library gives this error no type
		err = refusedLoginError{err}
	}
	if err != nil {
		return nil, fmt.Errorf("%s@%s: %w", l.login.User, address, err)
	}
	return ssh.NewClient(connection, channels, requests), nil
}

// refusedLoginError is a key or password that the host does not accept.
type refusedLoginError struct{ error }

// RetryAfter implements backoff.Throttled. The wait is long, since hosts lock out those who fail often.
func (refusedLoginError) RetryAfter() time.Duration { return 30 * time.Second }

// session opens an SSH session on the first connection that allows another.
func (l *Link) session(ctx context.Context) (*ssh.Session, error) {
	for position := 0; ; position++ {
		client, isNew, err := l.client(ctx, position)
		if err != nil {
			return nil, err
		}
		// Nothing else bounds the wait for a peer that has gone.
		timeout := time.AfterFunc(handshakeTimeout, func() { _ = client.Close() })
		session, err := client.NewSession()
		timeout.Stop()
		if _, refused := errors.AsType[*ssh.OpenChannelError](err); !refused || isNew {
			return session, err
		}
	}
}
