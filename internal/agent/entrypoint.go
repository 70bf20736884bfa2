package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth-ci/berth/internal/job"
)

const (
	// entrypointFile holds the image's entrypoint as a job.Process. The build container waits for it to appear.
	entrypointFile = job.SharedDir + "/ready"
	// entrypointOutputFile carries what the entrypoint prints to the helper.
	entrypointOutputFile = job.SharedDir + "/entrypoint-output"
)

// execEntrypoint replaces this process with the image's entrypoint, once the checkout and the services are ready: the entrypoint may need them.
// Some entrypoints run their arguments and others are a shell that reads its input, so both get the command that starts the agent.
func execEntrypoint(ctx context.Context) error {
	if !pollUntil(ctx, func() bool { return exists(entrypointFile) }) {
		return nil
	}
	encoded, err := takeFile(entrypointFile)
	if err != nil {
		return err
	}
	entrypoint, err := job.DecodeProcess(encoded)
	if err != nil {
		return err
	}
	entrypoint.Args = append(entrypoint.Args, "sh", "-c", buildAgentCommand)
	if err := setInput(buildAgentCommand + "\n"); err != nil {
		return err
	}
	restore, err := setOutput(entrypointOutputFile)
	if err != nil {
		return err
	}
	defer restore() // the manager looks in the container's log for why it did not start
	return execProcess(entrypoint)
}

// setInput makes text all of this process's standard input.
func setInput(text string) error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reader.Close()
	_, err = writer.WriteString(text)
	if err := errors.Join(err, writer.Close()); err != nil {
		return err
	}
	return unix.Dup2(int(reader.Fd()), unix.Stdin)
}

// setOutput sends standard output and error to one file, which keeps them in order. The result undoes that for standard error.
func setOutput(name string) (restore func(), err error) {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	stderr, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	restore = func() { _ = unix.Dup2(stderr, unix.Stderr) }
	stdoutErr := unix.Dup2(int(file.Fd()), unix.Stdout)
	stderrErr := unix.Dup2(int(file.Fd()), unix.Stderr)
	return restore, errors.Join(stdoutErr, stderrErr)
}

// execService replaces this process with a service's entrypoint. It leaves the process file in place, so that the container can be restarted.
func execService() error {
	encoded, err := os.ReadFile(job.ServiceProcessFile)
	if err != nil {
		return err
	}
	service, err := job.DecodeProcess(encoded)
	if err != nil {
		return err
	}
	return execProcess(service)
}

// execProcess replaces this process with another. It returns only if that fails.
func execProcess(process job.Process) error {
	for key, value := range process.Env {
		if err := os.Setenv(key, value); err != nil {
			return fmt.Errorf("the variable %q: %w", key, err)
		}
	}
	program, err := exec.LookPath(process.Args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return fmt.Errorf("the image's entrypoint: %w", err)
	}
	err = syscall.Exec(program, process.Args, os.Environ())
	return fmt.Errorf("the image's entrypoint %s: %w", program, err)
}
