package shell

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

// The files of a job's folder. Later releases read them, and only the manager's user can reach them by name.
const (
	recordFile = "record.json"
	pidFile    = "pid"
	// outcomeFile is locked for as long as the agent lives.
	outcomeFile = "outcome"
	stderrFile  = "stderr"
)

// jobDir is a job's folder. Whichever manager holds its lock looks after the job, and a manager's death frees it.
type jobDir struct {
	path string
	lock *os.File
}

func createJobDir(path string, record job.Record) (*jobDir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	lock, err := openLocked(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	dir := &jobDir{path: path, lock: lock}
	encoded, _ := json.Marshal(record)
	if err := os.WriteFile(dir.file(recordFile), encoded, 0o600); err != nil {
		return nil, errors.Join(err, dir.remove())
	}
	return dir, nil
}

// claimJobDir returns false if the job has a manager.
func claimJobDir(path string) (*jobDir, bool) {
	// A folder with no record is being made or removed, unless it has been so for long.
	settled := func() bool {
		if _, err := os.Stat(filepath.Join(path, recordFile)); err == nil {
			return true
		}
		info, err := os.Stat(path)
		return err == nil && time.Since(info.ModTime()) > time.Minute
	}
	if !settled() {
		return nil, false
	}
	lock, err := openLocked(path, os.O_RDONLY)
	if err != nil {
		return nil, false
	}
	if !settled() {
		_ = lock.Close()
		return nil, false
	}
	return &jobDir{path: path, lock: lock}, true
}

func openLocked(path string, flag int) (*os.File, error) {
	file, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		return nil, &os.PathError{Op: "lock", Path: path, Err: err}
	}
	return file, nil
}

var errBadRecord = errors.New("the record is damaged")

func readRecord(path string) (job.Record, error) {
	data, err := os.ReadFile(filepath.Join(path, recordFile))
	if err != nil {
		return job.Record{}, err
	}
	record, err := job.DecodeRecord(data)
	if err != nil {
		return job.Record{}, fmt.Errorf("%w: %w", errBadRecord, err)
	}
	return record, nil
}

func (d *jobDir) file(name string) string { return filepath.Join(d.path, name) }

// agentLives is true unless there is proof to the contrary: a manager that is short of descriptors must not fail a job for it.
func (d *jobDir) agentLives() bool {
	file, err := openLocked(d.file(outcomeFile), os.O_RDONLY)
	if err != nil {
		return !errors.Is(err, os.ErrNotExist)
	}
	_ = file.Close()
	return false
}

// head returns the start of a file, which the agent may have made as long as it likes.
func (d *jobDir) head(name string) []byte {
	file, err := os.Open(d.file(name))
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, 2*job.MaxOutcome))
	return data
}

func (d *jobDir) leave() { _ = d.lock.Close() }

func (d *jobDir) remove() error {
	defer d.leave()
	return os.RemoveAll(d.path)
}
