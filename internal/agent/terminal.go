package agent

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/jobexec"
)

// This file has both sides of a web terminal: the role that runs its shell, and the job that waits for it.
// While a terminal is connected, the role holds a shared lock on the folder of the debug shell's spec. Its death frees the lock.

const (
	// terminalStartTimeout is how long a terminal waits for its job to make its folder.
	terminalStartTimeout = time.Minute
	// terminalReportTime is the end of a job's timeout that a terminal may not use, so that the job keeps its result.
	terminalReportTime = 30 * time.Second
)

// runTerminal runs a debug shell on a TTY until it exits, or standard input ends. The only argument is the job's name, on a host.
//
// It makes the TTY itself because one from Docker or a kubelet has no end of input, and its shell would outlive the connection.
func runTerminal(ctx context.Context, args []string) error {
	nameOnHost := ""
	if len(args) > 0 {
		nameOnHost = args[0]
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGPIPE) // which would kill this process before the shell's
	defer stop()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	input, keyboard, err := os.Pipe() // it holds what is typed before the shell reads
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(keyboard, os.Stdin)
		hangUp()
	}()

	specFile, err := awaitDebugShell(ctx, nameOnHost)
	if err != nil {
		return err
	}
	if lock, err := lockDir(filepath.Dir(specFile), syscall.LOCK_SH); err == nil { // without it, the job only does not wait
		defer lock.Close()
	}
	self := "/proc/self/exe"
	if !exists(self) {
		if self, err = os.Executable(); err != nil {
			return err
		}
	}
	sizes := make(chan jobexec.Size, 1)
	sizes <- jobexec.Size{Columns: 80, Rows: 24} // GitLab's protocol does not tell
	_, err = jobexec.Local(ctx,
		jobexec.Process{Path: self, Env: append(os.Environ(), "TERM=xterm"), KillsSession: true},
		jobexec.Command{Argv: job.DebugArgsOnHost(nameOnHost), Stdin: input, Stdout: os.Stdout, TTY: true, Resize: sizes})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// awaitDebugShell is findDebugShell for a job that may only just have started.
func awaitDebugShell(ctx context.Context, nameOnHost string) (specFile string, err error) {
	ctx, cancel := context.WithTimeout(ctx, terminalStartTimeout)
	defer cancel()
	isPublished := func() bool {
		specFile, err = findDebugShell(nameOnHost)
		return err == nil && exists(specFile)
	}
	if !pollUntil(ctx, isPublished) && err == nil {
		err = errJobNotRunning
	}
	return specFile, err
}

// lockDir takes a folder's lock, which closing the file frees.
func lockDir(dir string, mode int) (*os.File, error) {
	file, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), mode); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// hasNoTerminal reports whether no web terminal is connected to the job.
func (e *engine) hasNoTerminal() bool {
	lock, err := lockDir(e.backend.scriptDir(e.plan), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		_ = lock.Close()
	}
	return !errors.Is(err, syscall.EWOULDBLOCK)
}

// awaitTerminal keeps a job whose stages are over running while its web terminal is connected, for up to session_timeout.
func (e *engine) awaitTerminal(ctx context.Context) {
	limit := min(e.plan.SessionTimeout, time.Until(e.plan.Record.Deadline)-terminalReportTime)
	if limit <= 0 || ctx.Err() != nil || e.uplink.Canceling.Err() != nil || e.hasNoTerminal() {
		return
	}
	e.log.Printf("A terminal is connected. The job ends when it disconnects, or in %s", limit.Round(time.Second))
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	stopOnCancel := context.AfterFunc(e.uplink.Canceling, cancel)
	defer stopOnCancel()
	switch {
	case pollUntil(ctx, e.hasNoTerminal):
		e.log.Printf("The terminal has disconnected")
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		e.log.Printf("The terminal has timed out")
	}
}
