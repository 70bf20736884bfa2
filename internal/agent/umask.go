package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/job"
)

// The helper works with a umask of 0, so that any user of the job's image can change the checkout.
// A job with one of the FF_DISABLE_UMASK flags gets files that only their owner can change.

const ownerWritesUmask = 0o022

// makeDirs makes the job's folders, with the umask that the job asked for.
func (e *engine) makeDirs(ctx context.Context) error {
	if !e.plan.OnlyOwnerWrites {
		return e.backend.prepare(ctx, e.plan, e.log)
	}
	syscall.Umask(ownerWritesUmask)
	e.madeParents = missingParents(e.plan.ProjectDir)
	if err := e.backend.prepare(ctx, e.plan, e.log); err != nil {
		return err
	}
	// An earlier job or a volume may have left these open to all. Only their owner, or root, can change that.
	for _, dir := range []string{e.plan.ProjectDir, e.plan.TempDir} {
		if info, err := os.Lstat(dir); err == nil && info.IsDir() {
			_ = os.Chmod(dir, info.Mode()&^ownerWritesUmask)
		}
	}
	return nil
}

// missingParents returns the folders above dir that do not exist.
func missingParents(dir string) []string {
	parent := filepath.Dir(dir)
	if _, err := os.Lstat(parent); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return append(missingParents(parent), parent)
}

// grantAccessToParents lets the image's user change the folders that were made above the project's, since jobs clone other projects there.
// Most jobs do not, so a failure is ignored.
func (e *engine) grantAccessToParents() {
	user, err := ownerOf(e.plan.ProjectDir)
	if err != nil {
		return
	}
	for _, parent := range e.madeParents {
		if e.backend.hasSharedModes() {
			_ = os.Chmod(parent, 0o777)
		} else {
			_ = os.Lchown(parent, user.UID, user.GID)
		}
	}
}

// warnOfSharedModes says so if the job asked for files that only their owner can change, and could not have them.
func (e *engine) warnOfSharedModes() {
	if e.plan.OnlyOwnerWrites && e.backend.hasSharedModes() {
		e.log.Warnf("The project's files are writable by all in spite of the FF_DISABLE_UMASK flag, since the helper may not give them to the image's user. " +
			"Run the helper as that user, or as root with CAP_CHOWN")
	}
}

// grantAccessToEntrypoint gives the job's folders to the user that the build container started as. An entrypoint may need them
// before the agent in that container says who it is.
func (c *containerBackend) grantAccessToEntrypoint(plan *job.Plan) error {
	if !plan.OnlyOwnerWrites {
		return nil
	}
	if err := os.Chmod(entrypointOutputFile, 0o666); err != nil {
		return err
	}
	user, err := ownerOf(buildStartedFile)
	if err != nil {
		return err
	}
	return c.grantJobDirs(plan, user)
}

func ownerOf(path string) (script.User, error) {
	var stat syscall.Stat_t
	err := syscall.Lstat(path, &stat)
	return script.User{UID: int(stat.Uid), GID: int(stat.Gid)}, err
}
