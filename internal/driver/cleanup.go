package driver

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/job"
)

// The files in a job's state folder. Later releases read them.
const (
	// cleanupFile holds the Cleanup, until that has ended.
	cleanupFile = "cleanup.json"
	// dueFile is there until cleanup_exec starts. Whoever removes it may start that.
	dueFile = "cleanup.due"
	// lockFile is locked for as long as cleanup_exec runs.
	lockFile = "cleanup.lock"
	// Its output goes to files, so that it outlives the process that has started it.
	stdoutFile = "cleanup.stdout"
	stderrFile = "cleanup.stderr"
)

// Cleanup is what any process, of any release, needs to end one attempt at an environment.
type Cleanup struct {
	// Program has no Path if the driver has no cleanup_exec.
	Program job.Program      `json:"program"`
	Kill    job.KillTimeouts `json:"kill"`
	Dir     Dir              `json:"dir"`
	Env     []string         `json:"env"`
	// JobResponse is kept too, since a restart of the machine may empty Dir.
	JobResponse []byte `json:"job_response"`
}

// Save makes the cleanup due, in place of an earlier version of it.
func (c Cleanup) Save(stateDir string) error {
	encoded, _ := json.Marshal(c)
	file := filepath.Join(stateDir, cleanupFile)
	if err := os.WriteFile(file+".part", encoded, 0o600); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(stateDir, dueFile), nil, 0o600); err != nil {
		return err
	}
	return os.Rename(file+".part", file)
}

func readCleanup(stateDir string) (cleanup Cleanup, err error) {
	encoded, err := os.ReadFile(filepath.Join(stateDir, cleanupFile))
	if err != nil {
		return Cleanup{}, err
	}
	err = json.Unmarshal(encoded, &cleanup)
	return cleanup, err
}

// StopTime returns how long the driver of the job with that state folder may take to stop. It is 0 for a job with none.
func StopTime(stateDir string) time.Duration {
	cleanup, _ := readCleanup(stateDir)
	return cleanup.Kill.Graceful + cleanup.Kill.Force
}

// CleanUp runs the cleanup that is saved in a job's state folder, if there is one, and removes its Dir.
// If a process that has died has started it, CleanUp only waits for it. When ctx ends, the cleanup goes on, and is left to a later call.
// agentEnv is the environment that the job's agent started with, which has none of the manager's secrets.
func CleanUp(ctx context.Context, stateDir string, agentEnv []string) error {
	cleanup, err := readCleanup(stateDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("reading how to run cleanup_exec: %w", err)
	}
	if cleanup.Program.Path != "" {
		err = cleanup.runOnce(ctx, stateDir, agentEnv)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.Join(err, os.RemoveAll(string(cleanup.Dir)), os.Remove(filepath.Join(stateDir, cleanupFile)))
}

// runOnce waits for a cleanup_exec that is running, and starts one if it is still due.
func (c Cleanup) runOnce(ctx context.Context, stateDir string, agentEnv []string) error {
	limited, cancel := context.WithTimeoutCause(ctx, c.Program.Timeout,
		fmt.Errorf("cleanup_exec took longer than %s (cleanup_exec_timeout)", c.Program.Timeout))
	defer cancel()
	lock, err := awaitLock(limited, filepath.Join(stateDir, lockFile))
	if err != nil {
		return err
	}
	defer lock.Close()
	if _, err := os.Stat(filepath.Join(stateDir, dueFile)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	group, wait, err := c.start(stateDir, agentEnv, lock)
	if err != nil {
		return fmt.Errorf("starting cleanup_exec: %w", err)
	}
	var exitErr error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		exitErr = wait()
		_ = os.Remove(lock.Name()) // a daemon that it has started may still hold the lock
	}()
	select {
	case <-ended:
	case <-limited.Done():
		if ctx.Err() == nil {
			Stop(group, ended, c.Kill)
		}
		return context.Cause(limited)
	}
	if exitErr != nil {
		return fmt.Errorf("cleanup_exec failed: %w", exitErr)
	}
	return nil
}

// claimAndRun removes dueFile in the process that becomes cleanup_exec, so that a kill of its parent cannot come between the two.
// The driver's job_env may have a PATH without rm.
const claimAndRun = `command -p rm -- "$1" && shift && exec "$@"`

// start starts cleanup_exec, which inherits the lock.
func (c Cleanup) start(stateDir string, agentEnv []string, lock *os.File) (group int, wait func() error, err error) {
	if err := c.restoreDir(); err != nil {
		return 0, nil, err
	}
	stdout, err := appendTo(filepath.Join(stateDir, stdoutFile))
	if err != nil {
		return 0, nil, err
	}
	defer stdout.Close()
	stderr, err := appendTo(filepath.Join(stateDir, stderrFile))
	if err != nil {
		return 0, nil, err
	}
	defer stderr.Close()

	cmd := c.Dir.Command(c.Program, agentEnv, c.Env) // which looks it up on this process's PATH, like the driver's other programs
	cmd.Args = slices.Concat([]string{"sh", "-c", claimAndRun, "cleanup_exec", filepath.Join(stateDir, dueFile), cmd.Path}, c.Program.Args)
	cmd.Path = "/bin/sh"
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	cmd.ExtraFiles = []*os.File{lock}
	if err := cmd.Start(); err != nil {
		return 0, nil, err
	}
	return cmd.Process.Pid, cmd.Wait, nil
}

// restoreDir makes Dir again if it has gone.
func (c Cleanup) restoreDir() error {
	err := os.Mkdir(string(c.Dir), 0o700)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return errors.Join(err, os.WriteFile(c.Dir.responseFile(), c.JobResponse, 0o600))
}

func appendTo(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// awaitLock opens a file, and waits for its exclusive lock.
func awaitLock(ctx context.Context, path string) (*os.File, error) {
	file, err := appendTo(path)
	if err != nil {
		return nil, err
	}
	for errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		if !backoff.Sleep(ctx, 100*time.Millisecond) {
			_ = file.Close()
			return nil, context.Cause(ctx)
		}
	}
	return file, nil
}

// maxCleanupOutput is how much of each stream CleanupOutput returns.
const maxCleanupOutput = 64 << 10

// CleanupOutput returns what the job's runs of cleanup_exec have printed, in whole lines.
func CleanupOutput(stateDir string) (stdout, stderr string) {
	return readLines(filepath.Join(stateDir, stdoutFile)), readLines(filepath.Join(stateDir, stderrFile))
}

// readLines returns the start of a file. It drops a line that it would have to cut, since no mask would match a part of a secret.
func readLines(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxCleanupOutput))
	if len(text) == maxCleanupOutput {
		text = text[:bytes.LastIndexByte(text, '\n')+1]
	}
	return string(text)
}
