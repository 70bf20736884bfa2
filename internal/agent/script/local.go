package script

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"

	"github.com/berth-ci/berth/internal/agent/guard"
	"github.com/berth-ci/berth/internal/agent/usage"
	"github.com/berth-ci/berth/internal/job"
)

// Runner runs one script at a time. When ctx ends it stops the script, with all that earlier ones left in the background,
// and still returns its result. All that the script printed has been written by then.
type Runner interface {
	Run(ctx context.Context, command Command) (Result, error)
}

// Command is a rendered script.
type Command struct {
	Stage string
	Shell job.Shell
	// Env is what the shell starts with, besides the environment of the process that runs it.
	Env []string
	// Startup runs before the script, as a profile does: if it ends the shell, the script has not started.
	Startup []byte
	// Text is the script. It is not a string, which JSON would force into UTF-8.
	Text []byte
}

// Result is how a script ended.
type Result struct {
	// ExitCode is 128 plus the signal for a shell that was killed.
	ExitCode int
	// Usage is that of all the container's scripts so far. It is zero on a host.
	Usage usage.Usage
}

// Local runs scripts as children of this process.
type Local struct {
	dir            string
	stdout, stderr io.Writer
	guard          *guard.Guard
	// asInit makes it reap the orphans that a container's first process inherits.
	asInit bool

	// background holds the process groups, and outputs the pipes, that outlived their scripts.
	background []int
	outputs    []*output
}

// NewLocal returns a runner whose scripts print to the two writers until Close, background processes included.
// The scripts hold secrets, and are in dir while they run. The guard may be nil.
func NewLocal(dir string, stdout, stderr io.Writer, guard *guard.Guard) *Local {
	return &Local{dir: dir, stdout: stdout, stderr: stderr, guard: guard}
}

// Close stops copying the scripts' output.
func (l *Local) Close() {
	for _, output := range l.outputs {
		output.close()
	}
	l.outputs = nil
}

// Run implements Runner.
func (l *Local) Run(ctx context.Context, command Command) (Result, error) {
	file, err := dialectOf(command.Shell).write(l.dir, command)
	if err != nil {
		return Result{}, fmt.Errorf("writing the script: %w", err)
	}
	defer file.remove()
	output, err := newOutput(l.stdout, l.stderr, command.Shell.AddsMasks)
	if err != nil {
		return Result{}, err
	}
	l.outputs = append(l.outputs, output)

	process, err := startShell(command, file, output)
	output.closeWriters()
	if err != nil {
		return Result{}, err
	}
	shellStatus := l.await(ctx, process)
	output.await(ctx)
	if ctx.Err() != nil { // it may have ended only after the shell
		l.StopBackground()
	}
	l.flush()

	exitCode, err := file.exitCode(shellStatus)
	if ctx.Err() != nil { // the caller knows why the script ended
		err = nil
	}
	return Result{ExitCode: exitCode}, err
}

// flush passes on all that has been printed so far, by background processes too.
func (l *Local) flush() {
	for _, output := range l.outputs {
		output.flush()
	}
}

// await waits for the shell and returns its exit status. If ctx ends first, it stops the script.
func (l *Local) await(ctx context.Context, process *os.Process) int {
	defer func() { _ = process.Release() }()
	ended := l.guard.Watch(process.Pid)
	defer ended()

	exited := make(chan int, 1)
	go func() { exited <- l.reap(process.Pid) }()
	select {
	case status := <-exited:
		if groupExists(process.Pid) {
			l.background = append(l.background, process.Pid)
		}
		return status
	case <-ctx.Done():
		return stopScript(process.Pid, exited, l.takeBackground())
	}
}

// StopBackground ends what the scripts left running, for a job that is stopped between two of them.
func (l *Local) StopBackground() { stopGroups(l.takeBackground()) }

// takeBackground returns the background process groups that are still the job's, and forgets them.
func (l *Local) takeBackground() []int {
	groups := slices.DeleteFunc(l.background, idIsReused)
	l.background = nil
	return groups
}

// startShell starts the shell on a script file, in a process group of its own.
func startShell(command Command, file scriptFile, output *output) (*os.Process, error) {
	start := func(env []string) (*os.Process, error) {
		cmd, err := file.shell()
		if err != nil {
			return nil, err
		}
		cmd.Env = append(os.Environ(), env...)
		cmd.Stdout = output.stdout.writer
		cmd.Stderr = output.stderr.writer
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		err = cmd.Start()
		return cmd.Process, err
	}
	process, err := start(command.Env)
	if errors.Is(err, syscall.E2BIG) { // the script exports them too, and may need only the shell's own commands
		return start(nil)
	}
	return process, err
}

// reap waits for a child, and returns its exit status as a shell would. As a container's first process it reaps orphans meanwhile.
func (l *Local) reap(pid int) int {
	target := pid
	if l.asInit {
		target = -1
	}
	for {
		var status syscall.WaitStatus
		reaped, err := syscall.Wait4(target, &status, 0, nil)
		switch {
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
