package agent

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth-ci/berth/internal/agent/checkout"
)

// resolvedDir is a folder with the real path that it had before any of the job's code ran.
// The job may remove it and make it again, but cannot point it elsewhere with a link.
type resolvedDir struct{ path, real string }

// resolveDirs records the real paths of the job's folders. A link among their parents now is the runner's own.
func (e *engine) resolveDirs() (err error) {
	if e.projectDir, err = resolveDir(e.plan.ProjectDir); err != nil {
		return err
	}
	if dir := e.plan.ArchivesDir; dir != "" && os.MkdirAll(filepath.Dir(dir), 0o777) == nil {
		e.archivesDir, _ = resolveDir(dir) // it only saves time
	}
	e.tempDir, err = resolveDir(e.plan.TempDir)
	return err
}

// resolveDir resolves the links among a folder's parents. It does not follow a link at the path itself, which an earlier job may have left.
func resolveDir(path string) (resolvedDir, error) {
	parent, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return resolvedDir{}, err
	}
	return resolvedDir{path, filepath.Join(parent, filepath.Base(path))}, nil
}

// checkNoLink fails if the folder or one of its parents has become a link.
func (d resolvedDir) checkNoLink() error {
	for dir := d.real; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Lstat(dir); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return fmt.Errorf("a job has replaced the folder %s with a link, which is not followed", dir)
		}
	}
	return nil
}

// open opens the folder, unless it has been pointed elsewhere. It checks after opening, since a process of the job may still be running.
func (d resolvedDir) open() (*os.Root, error) {
	root, err := os.OpenRoot(d.path + "/.") // without the dot, a FIFO would block
	if err != nil {
		return nil, cmp.Or(d.checkNoLink(), err)
	}
	if err := cmp.Or(d.checkNoLink(), d.checkIs(root)); err != nil {
		_ = root.Close()
		return nil, err
	}
	return root, nil
}

// create opens one of the agent's own folders, after making it in place of whatever else a job has put at its path.
func (d resolvedDir) create() (*os.Root, error) {
	if d.real == "" {
		return nil, fs.ErrNotExist
	}
	parent := resolvedDir{real: filepath.Dir(d.real)}
	if err := parent.checkNoLink(); err != nil {
		return nil, err
	}
	if err := checkout.MakeDir(d.real); err != nil {
		return nil, err
	}
	return d.open()
}

// checkIs fails unless root is the folder at the real path.
func (d resolvedDir) checkIs(root *os.Root) error {
	opened, err := root.Stat(".")
	if err != nil {
		return err
	}
	if resolved, err := os.Lstat(d.real); err != nil || !os.SameFile(opened, resolved) {
		return fmt.Errorf("%s no longer leads to the folder %s, and is not followed", d.path, d.real)
	}
	return nil
}
