package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/agent/checkout"
	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// folder is a job's hold on its project folder.
type folder struct{ lock *os.File }

// claim makes the job's folders, and copes with whatever an earlier job left in their places.
func (f *folder) claim(ctx context.Context, plan *job.Plan, log *joblog.Log, tempMode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(plan.ProjectDir), 0o777); err != nil {
		return err
	}
	if err := f.awaitTurn(ctx, plan.ProjectDir, log); err != nil {
		return err
	}
	if info, err := os.Stat(plan.ProjectDir); err != nil || !info.IsDir() {
		_ = os.Remove(plan.ProjectDir) // if something stays in the way, MkdirAll says so
	}
	return errors.Join(os.MkdirAll(plan.ProjectDir, 0o777), removeTemp(plan.TempDir), os.MkdirAll(plan.TempDir, tempMode))
}

// removeTemp leaves an empty folder where that is a volume of its own.
func removeTemp(dir string) error {
	if checkout.Remove(dir) == nil {
		return nil
	}
	return checkout.Wipe(dir)
}

// awaitTurn keeps two jobs out of one folder, as GIT_CLONE_PATH or two managers could put them there.
func (f *folder) awaitTurn(ctx context.Context, dir string, log *joblog.Log) (err error) {
	name := filepath.Join(filepath.Dir(dir), "."+filepath.Base(dir)+".lock")
	if f.lock, err = os.OpenFile(name, os.O_CREATE|os.O_RDWR, 0o666); err != nil {
		return err
	}
	for waited := false; ; waited = true {
		if err := syscall.Flock(int(f.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil // a file system that has no locks is no reason to fail a job
		}
		if !waited {
			log.Printf("Waiting for another job to leave %s...", dir)
		}
		if !backoff.Sleep(ctx, 200*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

func (f *folder) release() { _ = f.lock.Close() }
