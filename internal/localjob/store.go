// Package localjob runs each job as a detached agent process on this machine. The shell executor and the host agent both use it.
//
// Each job has a folder with its record (jobdir.go). Two file locks stand for two processes: the manager that looks after the job
// holds the folder's, and the agent holds the outcome file's. A manager adopts a job by taking the folder's lock.
package localjob

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-ci/berth/internal/diskspace"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/version"
)

// Options say where a Store is, and how its agents run.
type Options struct {
	// StateDir holds the records of running jobs. Empty means DefaultStateDir.
	StateDir string
	// Owner is the runner whose jobs these are.
	Owner job.Owner
	// User is the account that agents, and so jobs, run as. Empty means this process's own.
	User string
	// Secrets are this process's own, which a job must not inherit.
	Secrets []string
	// Agent is the path of this release's berth-agent, which starts sooner than the manager's own program. It may be empty.
	Agent string
	Log   *slog.Logger
}

// DefaultStateDir returns where any manager of this user looks for jobs, whatever its config file.
func DefaultStateDir() (string, error) {
	if dirs := filepath.SplitList(os.Getenv("STATE_DIRECTORY")); len(dirs) > 0 { // set by systemd's StateDirectory=
		return dirs[0], nil
	}
	if os.Geteuid() == 0 {
		return "/var/lib/berth", nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state", "berth"), err
}

// Store holds one runner's jobs on this machine. It is safe for concurrent use.
type Store struct {
	jobsDir string
	// program runs the agent when given the arguments "agent host".
	program    string
	standalone standaloneAgent
	account    account
	log        *slog.Logger
	knownIDs   knownIDs
	// adoptWarnings keeps Adopt, which is called every second, from flooding the log.
	adoptWarnings rate.Sometimes
}

// Open makes the store's folder, if it is not there.
func Open(options Options) (*Store, error) {
	account, err := lookUpAccount(options.User, options.Secrets)
	if err != nil {
		return nil, err
	}
	program, err := version.Program()
	if err != nil {
		return nil, err
	}
	jobsDir, err := makeJobsDir(options.StateDir, options.Owner)
	if err != nil {
		return nil, fmt.Errorf("making a folder for the records of running jobs: %w; STATE_DIRECTORY can name another", err)
	}
	return &Store{
		jobsDir:       jobsDir,
		program:       program,
		standalone:    statAgent(options.Agent),
		account:       account,
		log:           options.Log,
		adoptWarnings: rate.Sometimes{Interval: 5 * time.Minute},
	}, nil
}

func makeJobsDir(stateDir string, owner job.Owner) (path string, err error) {
	if stateDir == "" {
		stateDir, err = DefaultStateDir()
		if err != nil {
			return "", err
		}
	}
	if path, err = filepath.Abs(filepath.Join(stateDir, "jobs", string(owner))); err != nil { // an agent starts in another folder
		return "", err
	}
	return path, os.MkdirAll(path, 0o700)
}

// CheckDisk returns an error if the disk has no room for a job's record.
func (s *Store) CheckDisk() error { return diskspace.Check(s.jobsDir) }

// Start saves the job's record, and starts its agent. After an error, nothing of the job has run.
// If only the agent fails to start, Wait reports that, so that the record stays until GitLab knows.
func (s *Store) Start(plan *job.Plan) (*Job, error) {
	dir, err := createJobDir(s.jobDirPath(plan.Record.ID))
	if err != nil {
		return nil, fmt.Errorf("saving the job's record: %w", err)
	}
	if plan.Driver != nil {
		plan.Driver.StateDir = dir.path
	}
	files, err := createAgentFiles(dir, plan)
	defer files.close()
	// The record comes last, since a job that has one counts as started.
	if err == nil {
		err = dir.writeRecord(plan.Record)
	}
	if err != nil {
		return nil, fmt.Errorf("saving the job's record: %w", errors.Join(err, dir.remove()))
	}
	s.knownIDs.forget(dir.path)
	j := &Job{store: s, dir: dir, record: plan.Record}
	j.startErr = j.start(files)
	return j, nil
}

// HasRecord reports whether the job has a record here. A damaged one is an error, until Adopt has removed it.
func (s *Store) HasRecord(id int64) (bool, error) {
	_, err := readRecord(s.jobDirPath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// HasJob reports whether the job has a folder here, whichever manager it has.
func (s *Store) HasJob(id int64) bool {
	_, err := os.Stat(s.jobDirPath(id))
	return !errors.Is(err, fs.ErrNotExist)
}

// Adopt takes over the jobs that have lost their manager.
func (s *Store) Adopt() []*Job {
	var adopted []*Job
	for _, path := range s.jobDirs() {
		dir, ok := claimJobDir(path)
		if !ok {
			continue
		}
		record, err := readRecord(path)
		switch {
		case err == nil:
			adopted = append(adopted, &Job{store: s, dir: dir, record: record})
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, errBadRecord):
			removeErr := dir.remove()
			s.log.Error("Removing a job's folder that holds no record", "path", path, "error", errors.Join(err, removeErr))
		default: // such as too many open files
			s.adoptWarnings.Do(func() { s.log.Error("Job could not be adopted yet", "error", err) })
			dir.unlock()
		}
	}
	return adopted
}

func (s *Store) jobDirPath(id int64) string {
	return filepath.Join(s.jobsDir, strconv.FormatInt(id, 10))
}

func (s *Store) jobDirs() []string {
	entries, _ := os.ReadDir(s.jobsDir) // if it has gone, Start makes it again
	paths := make([]string, len(entries))
	for i, entry := range entries {
		paths[i] = filepath.Join(s.jobsDir, entry.Name())
	}
	return paths
}
