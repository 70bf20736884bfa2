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

// jobDirs makes a job's project folder and temporary folder, and holds the lock that keeps other jobs out of them.
type jobDirs struct{ lock *os.File }

// acquire waits for the lock and makes the folders, whatever an earlier job left at their paths.
func (d *jobDirs) acquire(ctx context.Context, plan *job.Plan, log *joblog.Log, tempMode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(plan.ProjectDir), 0o777); err != nil {
		return err
	}
	if err := d.openLock(plan.ProjectDir); err != nil {
		return err
	}
	if err := d.awaitLock(ctx, plan, log); err != nil {
		return err
	}
	if hasNestedTemp(plan) {
		if err := checkout.MakeDir(filepath.Dir(plan.TempDir)); err != nil {
			return err
		}
	}
	return errors.Join(
		checkout.MakeDir(plan.ProjectDir),
		removeOrEmpty(plan.TempDir),
		os.MkdirAll(plan.TempDir, tempMode),
	)
}

// hasNestedTemp reports whether the job's temporary folder is inside the one that is beside the project folder.
func hasNestedTemp(plan *job.Plan) bool {
	return filepath.Dir(plan.TempDir) != filepath.Dir(plan.ProjectDir)
}

// openLock opens the lock file, which is beside the project folder.
// It first restores access to the file and its folder, which a job's `chmod -R` may have reached.
func (d *jobDirs) openLock(projectDir string) (err error) {
	parent := filepath.Dir(projectDir)
	name := filepath.Join(parent, "."+filepath.Base(projectDir)+".lock")
	checkout.RestoreAccess(parent)
	checkout.RestoreAccess(name)
	d.lock, err = os.OpenFile(name, os.O_CREATE|os.O_RDWR, 0o666)
	return err
}

// removeTempDir removes the job's temporary folder. The last of the jobs that share a project folder also removes the one that held theirs.
func (d *jobDirs) removeTempDir(plan *job.Plan) error {
	dir := plan.TempDir
	if hasNestedTemp(plan) {
		isLastJob := d.tryLock(syscall.LOCK_EX) == nil
		if isLastJob {
			dir = filepath.Dir(dir)
		}
	}
	return removeOrEmpty(dir)
}

func (d *jobDirs) tryLock(mode int) error {
	return syscall.Flock(int(d.lock.Fd()), mode|syscall.LOCK_NB)
}

// removeOrEmpty removes a folder, or only empties it if it is a mount point.
func removeOrEmpty(dir string) error {
	if checkout.Remove(dir) == nil {
		return nil
	}
	return checkout.Wipe(dir)
}

// awaitLock waits until no other job is in the project folder, as GIT_CLONE_PATH or two managers could put one there.
// Jobs that share the folder wait only for one that does not.
func (d *jobDirs) awaitLock(ctx context.Context, plan *job.Plan, log *joblog.Log) error {
	mode := syscall.LOCK_EX
	if plan.SharesProjectDir {
		mode = syscall.LOCK_SH
	}
	for waited := false; ; waited = true {
		if err := d.tryLock(mode); !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil // a file system that has no locks is no reason to fail a job
		}
		if !waited {
			log.Printf("Waiting for another job to leave %s...", plan.ProjectDir)
		}
		if !backoff.Sleep(ctx, 200*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

func (d *jobDirs) release() { _ = d.lock.Close() }
