package journal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

// unfinishedFileAge is when a file that never got its job's name is removed. Its manager was killed while it wrote it.
const unfinishedFileAge = time.Minute

// FilesOptions say where a journal's files are.
type FilesOptions struct {
	StateDir string
	Owner    job.Owner
	// Ephemeral means that StateDir may go with this manager, as a container's own files do.
	Ephemeral bool
	Log       *slog.Logger
}

// Files is a Journal with one file for each job. The manager that has the job holds the file's lock, and its death frees that.
//
// Files are not synced to disk, since that would delay every job by far more than the write does.
type Files struct {
	options FilesOptions
	dir     string

	mu sync.Mutex
	// locked has the open file of each entry that this manager has.
	locked map[int64]*os.File
}

// OpenFiles makes the journal's folder, if it is not there.
func OpenFiles(options FilesOptions) (*Files, error) {
	dir := filepath.Join(options.StateDir, "journal", string(options.Owner))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the journal's folder: %w; STATE_DIRECTORY can name another", err)
	}
	return &Files{options: options, dir: dir, locked: map[int64]*os.File{}}, nil
}

func (f *Files) path(jobID int64) string { return filepath.Join(f.dir, strconv.FormatInt(jobID, 10)) }

// Put implements Journal. The file gets its name only once it is whole and locked.
func (f *Files) Put(_ context.Context, entry Entry) error {
	file, err := os.CreateTemp(f.dir, "unfinished-")
	if err != nil {
		return err
	}
	err = errors.Join(lock(file), entry.Encode(file))
	if err == nil {
		err = os.Rename(file.Name(), f.path(entry.Record.ID))
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()), file.Close())
	}
	f.setLocked(entry.Record.ID, file)
	return nil
}

func lock(file *os.File) error { return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }

// setLocked records the job's open file, or with nil that it has none. It closes the earlier one, which frees its lock.
func (f *Files) setLocked(jobID int64, file *os.File) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if earlier := f.locked[jobID]; earlier != nil {
		_ = earlier.Close()
		delete(f.locked, jobID)
	}
	if file != nil {
		f.locked[jobID] = file
	}
}

// IsStored implements Journal.
func (f *Files) IsStored(jobID int64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.locked[jobID] != nil
}

// Delete implements Journal.
func (f *Files) Delete(jobID int64) {
	if !f.IsStored(jobID) {
		return
	}
	if err := os.Remove(f.path(jobID)); err != nil {
		f.options.Log.Warn("Job could not be removed from the journal", "job", jobID, "error", err)
	}
	f.Release(jobID)
}

// Release implements Journal.
func (f *Files) Release(jobID int64) { f.setLocked(jobID, nil) }

// Orphans implements Journal. It also removes the files that hold no entry.
func (f *Files) Orphans(context.Context) (orphans []Entry) {
	found, _ := os.ReadDir(f.dir) // if it cannot be read, Put fails and says why
	for _, each := range found {
		jobID, err := strconv.ParseInt(each.Name(), 10, 64)
		if err != nil {
			f.removeIfAbandoned(each)
			continue
		}
		data, claimed := f.claim(jobID)
		if !claimed {
			continue
		}
		entry, err := Decode(data)
		if err == nil {
			err = entry.CheckJob(jobID)
		}
		if err != nil {
			f.options.Log.Error("Removing a damaged entry from the journal", "job", jobID, "error", err)
			f.Delete(jobID)
			continue
		}
		orphans = append(orphans, entry)
	}
	return orphans
}

func (f *Files) removeIfAbandoned(unfinished os.DirEntry) {
	if info, err := unfinished.Info(); err == nil && time.Since(info.ModTime()) > unfinishedFileAge {
		_ = os.Remove(filepath.Join(f.dir, unfinished.Name())) // another manager may have been quicker
	}
}

// claim locks and reads a job's file. It returns false if the job has a manager, or the file cannot be read for now.
func (f *Files) claim(jobID int64) (data []byte, claimed bool) {
	file, err := os.Open(f.path(jobID))
	if err != nil {
		return nil, false
	}
	// A manager also frees a lock when it replaces or deletes the file.
	if lock(file) == nil && isStillNamed(file) {
		data, err = io.ReadAll(file)
		claimed = err == nil
	}
	if !claimed {
		_ = file.Close()
		return nil, false
	}
	f.setLocked(jobID, file)
	return data, true
}

// isStillNamed reports whether the name by which the file was opened still leads to it.
func isStillNamed(file *os.File) bool {
	opened, openedErr := file.Stat()
	named, namedErr := os.Stat(file.Name())
	return openedErr == nil && namedErr == nil && os.SameFile(opened, named)
}

// ConfirmLease implements Journal. A lock never expires.
func (*Files) ConfirmLease(context.Context) error { return nil }

// CanHandOver implements Journal.
func (f *Files) CanHandOver() bool { return !f.options.Ephemeral }

// Close implements Journal.
func (f *Files) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, file := range f.locked {
		_ = file.Close()
	}
	clear(f.locked)
}
