package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/agent/checkout"
	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

func runHost(ctx context.Context) error {
	// The manager locked this file. The lock is the agent's sign of life, so no script may inherit it.
	const outcomeDescriptor = 3
	syscall.CloseOnExec(outcomeDescriptor)
	file := os.NewFile(outcomeDescriptor, "outcome")
	_, err := file.Write(run(ctx, os.Stdin, &host{}).Encode())
	return err
}

// host is a place where the agent and the scripts share a machine with other jobs.
type host struct{ folderLock *os.File }

func (*host) scratchDir() string { return os.TempDir() }

func (h *host) prepare(ctx context.Context, plan *job.Plan, log *joblog.Log) error {
	err := os.MkdirAll(filepath.Dir(plan.ProjectDir), 0o777)
	if err == nil {
		err = h.lockFolder(ctx, plan.ProjectDir, log)
	}
	if err == nil {
		err = makeFolders(plan)
	}
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; the runner's builds_dir must be writable by the user that runs jobs", err)
	}
	return err
}

// makeFolders copes with whatever an earlier job left in their places.
func makeFolders(plan *job.Plan) error {
	if info, err := os.Stat(plan.ProjectDir); err != nil || !info.IsDir() {
		_ = os.Remove(plan.ProjectDir) // if something stays in the way, MkdirAll says so
	}
	return errors.Join(os.MkdirAll(plan.ProjectDir, 0o777), checkout.Remove(plan.TempDir), os.Mkdir(plan.TempDir, 0o700))
}

// lockFolder keeps two jobs out of one folder, as GIT_CLONE_PATH or two managers could put them there.
func (h *host) lockFolder(ctx context.Context, dir string, log *joblog.Log) (err error) {
	name := filepath.Join(filepath.Dir(dir), "."+filepath.Base(dir)+".lock")
	if h.folderLock, err = os.OpenFile(name, os.O_CREATE|os.O_RDONLY, 0o666); err != nil {
		return err
	}
	for waited := false; ; waited = true {
		err := syscall.Flock(int(h.folderLock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		if !waited {
			log.Printf("Waiting for another job to leave %s...", dir)
		}
		if !backoff.Sleep(ctx, 200*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

func (*host) scripts(_ context.Context, _ *job.Plan, _ *joblog.Log, local script.Runner) (script.Runner, error) {
	return local, nil
}

func (*host) explain(context.Context, *job.Plan, *joblog.Log, bool) {}

func (*host) mute() {}

func (h *host) close() { _ = h.folderLock.Close() }
