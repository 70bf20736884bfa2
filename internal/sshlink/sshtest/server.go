// Package sshtest is an SSH server for tests. It listens on loopback, and runs commands on this machine in a home folder of its own.
package sshtest

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"
)

// Options change how a Server behaves. The zero value has one host key, no limits, and forwards no sockets.
type Options struct {
	// HostKeys are the keys that the server offers.
	HostKeys []ssh.Signer
	// MaxSessions limits the commands that run at once on one connection, as sshd's setting of that name does.
	MaxSessions int
	// Sockets are the paths that a client may have forwarded, each with the function that serves it. No socket file is opened.
	Sockets map[string]func(io.ReadWriter)
}

// Server lets in any user who has ClientKey or Password. It stops when its test ends.
type Server struct {
	// Address is "host:port".
	Address string
	// User is one who may log in.
	User string
	// Home is the commands' $HOME and working folder. Its bin folder comes first in their $PATH.
	Home string
	// HostKey is the first of the server's keys.
	HostKey ssh.PublicKey
	// ClientKey is also in the file at ClientKeyPath.
	ClientKey     ssh.Signer
	ClientKeyPath string
	Password      string

	options Options
	config  *ssh.ServerConfig
	workers sync.WaitGroup

	mu          sync.Mutex
	connections []net.Conn
	refusing    bool
}

// NewKey returns a new key, and its private half as a key file holds it.
func NewKey(t testing.TB) (ssh.Signer, []byte) {
	t.Helper()
	_, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	check(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	check(t, err)
	return signer, pem.EncodeToMemory(block)
}

// Start starts a server.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	s := newServer(t, options)
	s.listen(t, s.serve)
	return s
}

func newServer(t testing.TB, options Options) *Server {
	t.Helper()
	if len(options.HostKeys) == 0 {
		key, _ := NewKey(t)
		options.HostKeys = []ssh.Signer{key}
	}
	clientKey, keyFile := NewKey(t)
	s := &Server{
		User:          "ci",
		Home:          t.TempDir(),
		HostKey:       options.HostKeys[0].PublicKey(),
		ClientKey:     clientKey,
		ClientKeyPath: filepath.Join(t.TempDir(), "key"),
		Password:      rand.Text(),
		options:       options,
	}
	check(t, os.WriteFile(s.ClientKeyPath, keyFile, 0o600))
	s.config = &ssh.ServerConfig{PublicKeyCallback: s.checkKey, PasswordCallback: s.checkPassword}
	for _, key := range options.HostKeys {
		s.config.AddHostKey(key)
	}
	return s
}

// listen calls serve for each connection, until the test ends.
func (s *Server) listen(t testing.TB, serve func(net.Conn)) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	s.Address = listener.Addr().String()
	var accepting sync.WaitGroup
	accepting.Go(func() { s.accept(listener, serve) })
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		s.Disconnect()
		s.workers.Wait()
	})
}

// Install writes a shell script that commands find under that name.
func (s *Server) Install(t testing.TB, name, script string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Join(s.Home, "bin"), 0o700))
	check(t, os.WriteFile(filepath.Join(s.Home, "bin", name), []byte("#!/bin/sh\n"+script), 0o700))
}

// Connections returns how many connections the server has ever accepted.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.connections)
}

// Disconnect closes every connection, and kills the commands that run on them.
func (s *Server) Disconnect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.connections {
		conn.Close()
	}
}

// SetRefusing says whether new connections are closed at once.
func (s *Server) SetRefusing(refusing bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusing = refusing
}

func (s *Server) checkKey(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
	if !bytes.Equal(key.Marshal(), s.ClientKey.PublicKey().Marshal()) {
		return nil, errors.New("unknown key")
	}
	return nil, nil
}

func (s *Server) checkPassword(_ ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
	if string(password) != s.Password {
		return nil, errors.New("wrong password")
	}
	return nil, nil
}

func (s *Server) accept(listener net.Listener, serve func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		s.mu.Lock()
		s.connections = append(s.connections, conn)
		if s.refusing {
			conn.Close()
		}
		s.mu.Unlock()
		s.workers.Go(func() { serve(conn) })
	}
}

func (s *Server) serve(conn net.Conn) {
	defer conn.Close()
	_, channels, requests, err := ssh.NewServerConn(conn, s.config)
	if err != nil {
		return
	}
	s.workers.Go(func() { ssh.DiscardRequests(requests) })
	var sessions atomic.Int64
	for channel := range channels {
		switch {
		case channel.ChannelType() == "direct-streamlocal@openssh.com":
			s.workers.Go(func() { s.forward(channel) })
		case s.options.MaxSessions > 0 && sessions.Load() >= int64(s.options.MaxSessions):
			_ = channel.Reject(ssh.ConnectionFailed, "open failed")
		default:
			sessions.Add(1)
			s.workers.Go(func() {
				defer sessions.Add(-1)
				s.runSession(channel)
			})
		}
	}
}

func (s *Server) forward(request ssh.NewChannel) {
	var target struct {
		Path     string
		Reserved []byte `ssh:"rest"`
	}
	err := ssh.Unmarshal(request.ExtraData(), &target)
	handler := s.options.Sockets[target.Path]
	if err != nil || handler == nil {
		_ = request.Reject(ssh.Prohibited, "open failed")
		return
	}
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	s.workers.Go(func() { ssh.DiscardRequests(requests) })
	handler(channel)
}

// runSession runs the session's one command, and kills it if the session closes first.
func (s *Server) runSession(request ssh.NewChannel) {
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	first := <-requests
	var payload struct{ Command string }
	if first == nil || first.Type != "exec" || ssh.Unmarshal(first.Payload, &payload) != nil {
		return
	}
	_ = first.Reply(true, nil)

	command := exec.Command("/bin/sh", "-c", "exec "+payload.Command)
	command.Dir = s.Home
	command.Env = []string{"HOME=" + s.Home, "PATH=" + filepath.Join(s.Home, "bin") + ":" + os.Getenv("PATH")}
	command.Stdout = channel
	command.Stderr = channel.Stderr()
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := command.StdinPipe()
	if err != nil || command.Start() != nil {
		return
	}
	s.workers.Go(func() {
		defer input.Close()
		_, _ = io.Copy(input, channel)
	})
	var exited atomic.Bool
	s.workers.Go(func() {
		ssh.DiscardRequests(requests)
		if !exited.Load() {
			_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		}
	})
	_ = command.Wait() // the client gets its status
	exited.Store(true)
	status := struct{ Code uint32 }{uint32(command.ProcessState.ExitCode())}
	_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(status))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
