package script

import (
	"context"
	"os/exec"
)

// Stopper ends a process group. Ended is closed once its leader has exited, and nothing has the group's output open any more.
type Stopper func(group int, ended <-chan struct{})

// RunProgram runs a command that leads its own process group, and returns its exit status as a shell would.
// Its Stdout and Stderr are written to until Close, as a script's are. When ctx ends it is stopped, but what earlier ones have left running is not.
func (l *Local) RunProgram(ctx context.Context, cmd *exec.Cmd, stdoutFirst bool, stop Stopper) (status int, err error) {
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	output, err := newOutput(cmd.Stdout, cmd.Stderr, stdoutFirst)
	if err != nil {
		return 0, err
	}
	l.outputs = append(l.outputs, output)
	cmd.Stdout = output.stdout.writer
	cmd.Stderr = output.stderr.writer
	err = cmd.Start()
	output.closeWriters()
	if err != nil {
		return 0, err
	}
	group := cmd.Process.Pid
	defer func() { _ = cmd.Process.Release() }()
	defer l.guard.Watch(group)()
	defer l.flush()

	exited := make(chan int, 1)
	ended := make(chan struct{})
	go func() {
		exited <- l.reap(group)
		<-output.stdout.ended
		<-output.stderr.ended
		close(ended)
	}()
	select {
	case status = <-exited:
		output.await(ctx)
		return status, nil
	case <-ctx.Done():
		stop(group, ended)
		return 0, context.Cause(ctx)
	}
}
