package sshlink

import (
	"context"
	"errors"
	"io"
	"net"

	"golang.org/x/crypto/ssh"
)

// Start runs a script in sh, and returns a connection to its input and output.
func (l *Link) Start(ctx context.Context, text string) (net.Conn, error) {
	session, err := l.session(ctx)
	if err != nil {
		return nil, err
	}
	input, errIn := session.StdinPipe()
	output, errOut := session.StdoutPipe()
	errStart := session.Start(shellCommand(text))
	if err := errors.Join(errIn, errOut, errStart); err != nil {
		_ = session.Close()
		return nil, err
	}
	ours, theirs := net.Pipe()
	go func() {
		defer theirs.Close()
		_, _ = io.Copy(theirs, output)
	}()
	go func() {
		defer session.Close()
		_, _ = io.Copy(input, theirs)
	}()
	return ours, nil
}

// DialDocker connects to the Docker daemon at that socket of the machine.
// If the server forwards no sockets, or the daemon listens elsewhere, it goes through `docker system dial-stdio`.
func (l *Link) DialDocker(ctx context.Context, socket string) (net.Conn, error) {
	client, _, err := l.client(ctx, 0)
	if err != nil {
		return nil, err
	}
	conn, err := client.DialContext(ctx, "unix", socket)
	if _, refused := errors.AsType[*ssh.OpenChannelError](err); refused {
		return l.Start(ctx, "exec docker system dial-stdio")
	}
	return conn, err
}
