// Package jobexec describes a command that runs beside a job's script, as with kubectl exec, and runs one on this machine.
// The Docker and Kubernetes executors run the same Command in a job's build container.
package jobexec

import (
	"context"
	"io"
)

// Command is a program and its streams.
//
// Whatever runs it returns its exit code, which is no error even if it is not 0. If the context ends first, the error is its cause.
type Command struct {
	Argv []string
	// Stdin is nil for no input. A Read that is under way may outlast the command.
	Stdin io.Reader
	// Stdout and Stderr must not be nil, except that a command with a TTY writes everything to Stdout.
	Stdout, Stderr io.Writer
	TTY            bool
	// Resize brings the TTY's first size, and each change. It may be nil.
	Resize <-chan Size
}

// Size is the size of a TTY, in characters.
type Size struct{ Columns, Rows uint16 }

// NextSize waits for the TTY's next size. It returns false if no more will come, or once ctx ends.
func (c Command) NextSize(ctx context.Context) (Size, bool) {
	select {
	case size, ok := <-c.Resize:
		return size, ok
	case <-ctx.Done():
		return Size{}, false
	}
}

// ForwardSizes calls resize with each size of the TTY, until ctx ends.
func (c Command) ForwardSizes(ctx context.Context, resize func(Size)) {
	for {
		size, ok := c.NextSize(ctx)
		if !ok {
			return
		}
		resize(size)
	}
}
