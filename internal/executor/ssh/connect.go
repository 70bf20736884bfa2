package ssh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/sshlink"
)

const (
	// firstConnectTimeout is how long Open waits for the first connection.
	firstConnectTimeout = 30 * time.Second
	// connectTimeout bounds one try to connect, which may have to copy the agent over a slow line.
	connectTimeout = 10 * time.Minute
)

var errConnecting = errors.New("the first is still being made")

// newLink returns a link that has not connected yet. It reads the identity file and the known hosts for each connection.
func newLink(settings config.SSH) (*sshlink.Link, error) {
	login := sshlink.Login{
		User:    settings.Username(),
		Resolve: func(context.Context) (string, ssh.PublicKey, error) { return settings.Address(), nil, nil },
	}
	if settings.IdentityFile != "" {
		load := func() ([]ssh.Signer, error) { return loadIdentity(settings.IdentityFile) }
		if _, err := load(); err != nil {
			return nil, err
		}
		login.Auth = append(login.Auth, ssh.PublicKeysCallback(load))
	}
	if settings.Password != "" || settings.IdentityFile == "" {
		login.Auth = append(login.Auth, ssh.Password(settings.Password))
	}

	var err error
	login.CheckHostKey, err = hostKeyCheck(settings)
	return sshlink.New(login), err
}

func loadIdentity(path string) ([]ssh.Signer, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("identity_file: %w", err)
	}
	key, err := ssh.ParsePrivateKey(text)
	if err != nil {
		return nil, fmt.Errorf("identity_file %s: %w", path, err)
	}
	return []ssh.Signer{key}, nil
}

func hostKeyCheck(settings config.SSH) (ssh.HostKeyCallback, error) {
	switch {
	case settings.DisableStrictHostKeyChecking:
		return ssh.InsecureIgnoreHostKey(), nil
	case settings.KnownHostsFile != "":
		return sshlink.KnownHosts(settings.KnownHostsFile), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, fmt.Errorf("known_hosts_file has no default: %w", err)
	}
	return sshlink.KnownHosts(filepath.Join(home, ".ssh", "known_hosts")), nil
}

// startConnecting starts connectLoop, and waits for its first try, since the jobs on the host count against `concurrent`.
// It returns that try's error, unless the host may only be switched off.
func (e *Executor) startConnecting(ctx, untilClose context.Context) error {
	first := make(chan error, 1)
	var once sync.Once
	e.connecting.Go(func() {
		e.connectLoop(untilClose, func(err error) { once.Do(func() { first <- err }) })
	})
	select {
	case err := <-first:
		if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "dial" {
			return nil
		}
		return err
	case <-time.After(firstConnectTimeout):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// connectLoop keeps a session with the host agent open until ctx ends. It calls tried with the result of each try to connect.
func (e *Executor) connectLoop(ctx context.Context, tried func(error)) {
	var pace backoff.Backoff
	for {
		err := e.connect(ctx)
		if err == nil {
			tried(nil)
			pace = backoff.Backoff{}
			e.log.Info("Connected to the host", "host", e.settings.String())
			err = e.host.WaitForDisconnect()
			if ctx.Err() == nil {
				e.log.Warn("Host has stopped answering; its jobs go on, unless it is down", "error", err)
			}
		}
		e.mu.Lock()
		e.connectErr = err
		e.mu.Unlock()
		tried(err)
		e.bare.Link.Disconnect()
		if !backoff.Sleep(ctx, pace.Next(err)) {
			return
		}
	}
}

func (e *Executor) connect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return e.host.Connect(ctx, nil)
}
