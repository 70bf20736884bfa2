package localjob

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
	// outcomeFile receives the agent's outcome, and is locked for as long as the agent runs.
	outcomeFile = "outcome"
	stderrFile  = "stderr"
)

// jobDir is a job's folder, with its lock held. The manager that holds the lock looks after the job, and its death frees the lock.
type jobDir struct {
	path string
	lock *os.File
}

// createJobDir creates and locks a job's folder.
func createJobDir(path string) (*jobDir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	lock, err := openWithLock(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	return &jobDir{path: path, lock: lock}, nil
}

func (d *jobDir) writeRecord(record job.Record) error {
	encoded, _ := json.Marshal(record)
	return os.WriteFile(d.file(recordFile), encoded, 0o600)
}

// claimJobDir locks a job's folder for adoption. It returns false if the job has a manager.
func claimJobDir(path string) (*jobDir, bool) {
	// A folder with no record is being made or removed, unless it has been so for long.
	isClaimable := func() bool {
		if _, err := os.Stat(filepath.Join(path, recordFile)); err == nil {
			return true
		}
		info, err := os.Stat(path)
		return err == nil && time.Since(info.ModTime()) > time.Minute
	}
	if !isClaimable() {
		return nil, false
	}
	lock, err := openWithLock(path, os.O_RDONLY)
	if err != nil {
		return nil, false
	}
	if !isClaimable() {
		_ = lock.Close()
		return nil, false
	}
	return &jobDir{path: path, lock: lock}, true
}

// openWithLock opens a file and takes its exclusive lock, without waiting. Closing the file frees the lock.
func openWithLock(path string, flag int) (*os.File, error) {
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

// agentIsRunning reports whether the agent still holds its lock. In doubt it is true, so that a manager that is short of
// file descriptors does not fail a job.
func (d *jobDir) agentIsRunning() bool {
	file, err := openWithLock(d.file(outcomeFile), os.O_RDONLY)
	if err != nil {
		return !errors.Is(err, os.ErrNotExist)
	}
	_ = file.Close()
	return false
}

// readStart returns the start of a file, or nil. The agent may have made the file as long as it likes.
func (d *jobDir) readStart(name string) []byte {
	file, err := os.Open(d.file(name))
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, 2*job.MaxOutcome))
	return data
}

// unlock leaves the job to whichever manager adopts it.
func (d *jobDir) unlock() { _ = d.lock.Close() }

func (d *jobDir) remove() error {
	defer d.unlock()
	return os.RemoveAll(d.path)
}
