package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/job"
)

// startInEntrypointShell writes the command that starts the agent to the container's standard input.
// That is for an entrypoint that ignores its arguments and becomes a shell. Under any other, nothing reads the line.
func startInEntrypointShell(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	// A process cannot be reached while it changes its user.
	return backoff.Retry(ctx, func(error) bool { return true }, func() error {
		if !exists(job.ConnectInfoFile) {
			return nil // the agent has started
		}
		process, err := firstProcess()
		if err != nil {
			return err
		}
		return writeToInput(process, buildAgentCommand+"\n")
	})
}

// firstProcess returns the folder in /proc of this container's first process.
// That is not process 1 in a pod with shareProcessNamespace or hostPID, so it is told by its mounts.
func firstProcess() (string, error) {
	own, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return "", err
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return "", err
	}
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	for _, pid := range pids {
		process := "/proc/" + strconv.Itoa(pid)
		if mounts, _ := os.ReadFile(process + "/mountinfo"); bytes.Equal(mounts, own) {
			return process, nil
		}
	}
	return "", errors.New("the container's first process cannot be found")
}

// writeToInput writes text to a process's standard input, if that is a pipe. An entrypoint may have replaced it with any file.
func writeToInput(process, text string) error {
	input, err := locateInput(process)
	if err != nil {
		return fmt.Errorf("the input of %s: %w", process, err)
	}
	defer func() { _ = unix.Close(input) }()
	name := "/proc/self/fd/" + strconv.Itoa(input)
	if info, err := os.Stat(name); err != nil || info.Mode().Type() != fs.ModeNamedPipe {
		return err
	}
	pipe, err := os.OpenFile(name, os.O_WRONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	_, err = pipe.WriteString(text)
	return errors.Join(err, pipe.Close())
}

// locateInput returns an O_PATH descriptor of a process's standard input. After su-exec or gosu, only the process's new user
// may follow its links in /proc, and only the container's user may open the pipe. So this step is taken as the former.
func locateInput(process string) (fd int, err error) {
	status, err := os.ReadFile(process + "/status")
	if err != nil {
		return 0, err
	}
	var uid, gid int
	for line := range strings.Lines(string(status)) {
		_, _ = fmt.Sscanf(line, "Uid: %d", &uid)
		_, _ = fmt.Sscanf(line, "Gid: %d", &gid)
	}
	// These calls apply to one thread. Where they are not allowed, the entrypoint could not change its user either.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Setfsgid(gid)
	_ = unix.Setfsuid(uid)
	defer func() {
		_ = unix.Setfsuid(os.Geteuid())
		_ = unix.Setfsgid(os.Getegid())
	}()
	return unix.Open(process+"/fd/0", unix.O_PATH|unix.O_CLOEXEC, 0)
}
