package docker

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/jobexec"
)

const (
	// detachKeys are keys that nobody types. Detaching cannot be turned off, and the default holds back Ctrl-P, a shell's "previous command".
	detachKeys = "ctrl-@,ctrl-^,ctrl-@,ctrl-^"
	// exitPollInterval is how often a command whose output has ended is asked for its exit code.
	exitPollInterval = 50 * time.Millisecond
)

// Exec runs a command in a container. If ctx ends it disconnects, which does not end the command.
func Exec(ctx context.Context, engine *client.Client, container string, command jobexec.Command) (int, error) {
	code, err := runExec(ctx, engine, container, command)
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	if err != nil {
		return 0, fmt.Errorf("running a command in the container %s: %w", container, err)
	}
	return code, nil
}

func runExec(ctx context.Context, engine *client.Client, container string, command jobexec.Command) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	created, err := engine.ExecCreate(ctx, container, client.ExecCreateOptions{
		Cmd:          command.Argv,
		TTY:          command.TTY,
		AttachStdin:  command.Stdin != nil,
		AttachStdout: true,
		AttachStderr: true,
		DetachKeys:   detachKeys,
	})
	if err != nil {
		return 0, err
	}
	stream, err := engine.ExecAttach(ctx, created.ID, client.ExecAttachOptions{TTY: command.TTY})
	if err != nil {
		return 0, err
	}
	context.AfterFunc(ctx, stream.Close)

	if command.Stdin != nil {
		go func() {
			_, _ = io.Copy(stream.Conn, command.Stdin) // the command need not read it all
			if !command.TTY {                          // with one, the daemon would end the output too
				_ = stream.CloseWrite()
			}
		}()
	}
	if command.TTY {
		go command.ForwardSizes(ctx, func(size jobexec.Size) {
			_ = backoff.Retry(ctx, anyError, func() error { // the daemon waits only 10 s for the command to start
				_, err := engine.ExecResize(ctx, created.ID, client.ExecResizeOptions{Width: uint(size.Columns), Height: uint(size.Rows)})
				return err
			})
		})
		_, err = io.Copy(command.Stdout, stream.Reader)
	} else {
		_, err = stdcopy.StdCopy(command.Stdout, command.Stderr, stream.Reader)
	}
	if err != nil {
		return 0, err
	}
	return awaitExitCode(ctx, engine, created.ID)
}

// awaitExitCode returns the exit code of a command whose output has ended. The daemon may learn it a moment later.
func awaitExitCode(ctx context.Context, engine *client.Client, id string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	for {
		state, err := engine.ExecInspect(ctx, id, client.ExecInspectOptions{})
		if err != nil || !state.Running {
			return state.ExitCode, err
		}
		if !backoff.Sleep(ctx, exitPollInterval) {
			return 0, io.ErrUnexpectedEOF // the command goes on, so the connection was lost
		}
	}
}
