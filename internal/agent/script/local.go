package script

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/agent/usage"
	"github.com/berth-ci/berth/internal/job"
)

// killDelay is how long a stopped script has between SIGTERM and SIGKILL.
const killDelay = 10 * time.Second

// Runner runs one script at a time. When ctx ends it stops the script, and still returns its result.
// All that the script printed has been written by then.
type Runner interface {
	Run(ctx context.Context, command Command) (Result, error)
}

// Command is a rendered script.
type Command struct {
	Shell job.Shell
	// Text is not a string, which JSON would force into UTF-8.
	Text []byte
}

// Command renders the script.
func (s Script) Command() Command { return Command{Shell: s.Shell, Text: []byte(s.Render())} }

// Result is how a script ended.
type Result struct {
	// ExitCode is 128 plus the signal for a shell that was killed.
	ExitCode int
	// Usage is that of all the container's scripts so far. It is zero on a host.
	Usage usage.Usage
}

// Local runs scripts as children of this process.
type Local struct {
	stdout, stderr *output
	scratchDir     string
	// asInit makes it reap the orphans that a container's first process inherits.
	asInit bool
	guard  *guard
}

// NewLocal returns a runner whose scripts print to the two writers until Close, background processes included.
// If this process is killed, the running script is too.
func NewLocal(scratchDir string, stdout, stderr io.Writer) (*Local, error) {
	local, err := newLocal(scratchDir, stdout, stderr)
	if err == nil {
		local.guard = &guard{}
	}
	return local, err
}

func newLocal(scratchDir string, stdout, stderr io.Writer) (local *Local, err error) {
	local = &Local{scratchDir: scratchDir}
	if local.stdout, err = newOutput(stdout); err != nil {
		return nil, err
	}
	if local.stderr, err = newOutput(stderr); err != nil {
		local.stdout.close()
		return nil, err
	}
	return local, nil
}

// Close stops passing output on.
func (l *Local) Close() {
	l.stdout.close()
	l.stderr.close()
	l.guard.close()
}

// Run implements Runner.
func (l *Local) Run(ctx context.Context, command Command) (Result, error) {
	process, err := l.start(command)
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = process.Release() }()
	defer l.guard.protect(0)
	l.guard.protect(process.Pid)

	exited := make(chan int, 1)
	go func() { exited <- l.wait(process.Pid) }()
	var result Result
	select {
	case result.ExitCode = <-exited:
	case <-ctx.Done():
		result.ExitCode = l.stop(process.Pid, exited)
	}
	l.stdout.settle()
	l.stderr.settle()
	return result, nil
}

func (l *Local) start(command Command) (*os.Process, error) {
	shell, err := findShell(command.Shell.Name)
	if err != nil {
		return nil, err
	}
	// The text holds secrets, so it travels in a file that has no name.
	file, err := os.CreateTemp(l.scratchDir, "script")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return nil, err
	}
	if _, err := file.WriteAt(command.Text, 0); err != nil {
		return nil, err
	}

	cmd := exec.Command(shell, "-c", ". /dev/fd/3")
	if command.Shell.Login {
		// In a subshell, `exit` does not run ~/.bash_logout, which can fail a job that succeeded.
		cmd = exec.Command(shell, "-l", "-c", "(. /dev/fd/3)")
	}
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = l.stdout.writer, l.stderr.writer, []*os.File{file}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return cmd.Process, nil
}

func findShell(name string) (string, error) {
	candidates := []string{name}
	if name == "" {
		candidates = []string{"/usr/local/bin/bash", "/usr/bin/bash", "/bin/bash", "/usr/local/bin/sh", "/usr/bin/sh", "/bin/sh", "/busybox/sh", "sh"}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("shell not found: tried %q", candidates)
}

func (l *Local) wait(pid int) int {
	target := pid
	if l.asInit {
		target = -1
	}
	for {
		var status syscall.WaitStatus
		switch reaped, err := syscall.Wait4(target, &status, 0, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return 255
		case reaped == pid && status.Signaled():
			return 128 + int(status.Signal())
		case reaped == pid:
			return status.ExitStatus()
		}
	}
}

// stop ends the script's whole process group, and gives its traps time to run.
func (l *Local) stop(group int, exited <-chan int) int {
	_ = syscall.Kill(-group, syscall.SIGTERM)
	deadline := time.Now().Add(killDelay)
	killer := time.AfterFunc(killDelay, func() { _ = syscall.Kill(-group, syscall.SIGKILL) })
	code := <-exited
	killer.Stop()
	for syscall.Kill(-group, 0) == nil {
		if time.Now().After(deadline) {
			_ = syscall.Kill(-group, syscall.SIGKILL)
			break
		}
		// A dead member counts until it is reaped.
		if reaped, _ := syscall.Wait4(-group, nil, syscall.WNOHANG, nil); reaped <= 0 {
			time.Sleep(10 * time.Millisecond)
		}
	}
	return code
}
