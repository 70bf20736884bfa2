package debug

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/berth-ci/berth/internal/jobexec"
)

// Streams are the caller's own.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// terminal returns the descriptor of the caller's terminal, if both its input and its output are one.
func (s Streams) terminal() (fd int, found bool) {
	in, _ := s.In.(*os.File)
	out, _ := s.Out.(*os.File)
	if in == nil || out == nil {
		return 0, false
	}
	return int(in.Fd()), term.IsTerminal(int(in.Fd())) && term.IsTerminal(int(out.Fd()))
}

// Run runs a shell in the job, or the command if there is one, and returns its exit code. It has a TTY if the caller has a terminal.
func (j Job) Run(ctx context.Context, args []string, streams Streams) (int, error) {
	command := jobexec.Command{Argv: args, Stdin: streams.In, Stdout: streams.Out, Stderr: streams.Err}
	fd, hasTerminal := streams.terminal()
	if !hasTerminal {
		return j.exec(ctx, command)
	}
	if len(args) == 0 {
		fmt.Fprintf(streams.Err, "Opening a shell %s. It ends with the job, or with the time for which that is kept.\n", j.Where)
	}
	before, err := term.MakeRaw(fd)
	if err != nil {
		return 0, err
	}
	defer func() { _ = term.Restore(fd, before) }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	command.TTY = true
	command.Resize = followSize(ctx, fd)
	return j.exec(ctx, command)
}

// followSize sends a terminal's size, and then each change of it, until ctx ends.
func followSize(ctx context.Context, fd int) <-chan jobexec.Size {
	resized := make(chan os.Signal, 1)
	resized <- syscall.SIGWINCH
	signal.Notify(resized, syscall.SIGWINCH)
	sizes := make(chan jobexec.Size)
	go func() {
		defer signal.Stop(resized)
		for {
			select {
			case <-resized:
			case <-ctx.Done():
				return
			}
			columns, rows, err := term.GetSize(fd)
			if err != nil {
				continue
			}
			select {
			case sizes <- jobexec.Size{Columns: uint16(columns), Rows: uint16(rows)}:
			case <-ctx.Done():
			}
		}
	}()
	return sizes
}
