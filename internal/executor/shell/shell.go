// Package shell runs each job as a detached agent process on the manager's own machine.
//
// Each job has a folder with its record (jobdir.go). Two file locks stand for two processes: the manager that looks after the job
// holds the folder's, and the agent holds the outcome file's. A manager adopts a job by taking the folder's lock.
package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/job"
)

// Options are the same for every runner entry.
type Options struct {
	// StateDir holds the records of running jobs. Empty means DefaultStateDir.
	StateDir string
	// User is the account that agents, and so jobs, run as. Empty means the manager's own.
	User string
	// Agent is the path of this release's berth-agent, which starts sooner than the manager's own program. It may be empty.
	Agent string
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

// Executor implements executor.Executor.
type Executor struct {
	executorInfo job.ExecutorInfo
	jobsDir      string
	// program runs the agent when given the arguments "agent host".
	program    string
	standalone standaloneAgent
	account    account
	log        *slog.Logger
	// adoptWarnings keeps Adopt, which is called every second, from flooding the log.
	adoptWarnings rate.Sometimes
}

// Open prepares to run a runner's jobs.
func Open(settings executor.Settings, options Options) (_ *Executor, err error) {
	e := &Executor{log: settings.Log, adoptWarnings: rate.Sometimes{Interval: 5 * time.Minute}}
	if e.account, err = lookUpAccount(options.User, settings.Secrets); err != nil {
		return nil, err
	}
	if e.executorInfo.BuildsDir, err = filepath.Abs(cmp.Or(settings.Runner.BuildsDir, "builds")); err != nil {
		return nil, err
	}
	if e.executorInfo.CacheDir, err = filepath.Abs(cmp.Or(settings.Runner.CacheDir, "cache")); err != nil {
		return nil, err
	}
	// This link keeps to the running release after an upgrade has replaced the file.
	e.program = "/proc/self/exe"
	if runtime.GOOS != "linux" {
		if e.program, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	e.standalone = statAgent(options.Agent)
	if options.StateDir == "" {
		options.StateDir, err = DefaultStateDir()
	}
	e.jobsDir = filepath.Join(options.StateDir, "jobs", string(settings.Owner))
	if err == nil {
		err = os.MkdirAll(e.jobsDir, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("making a folder for the records of running jobs: %w; STATE_DIRECTORY can name another", err)
	}
	return e, nil
}

// ExecutorInfo implements executor.Executor.
func (e *Executor) ExecutorInfo() job.ExecutorInfo { return e.executorInfo }

// Ready implements executor.Executor.
func (*Executor) Ready() error { return nil }

// Reserve implements executor.Executor.
func (*Executor) Reserve(context.Context) (executor.Reservation, error) {
	return executor.Unlimited{}, nil
}

// Room implements executor.Executor.
func (*Executor) Room() executor.Room { return executor.Room{} }

// StopIntake implements executor.Executor.
func (*Executor) StopIntake() {}

// Validate implements executor.Executor.
func (*Executor) Validate(*job.Plan) error { return nil }

// Close implements executor.Executor. A job is free to adopt as soon as its lock is.
func (e *Executor) Close() {}

// Place implements executor.Executor.
func (e *Executor) Place(_ context.Context, order executor.Order) (executor.Placement, error) {
	plan := order.Plan
	dir, err := createJobDir(e.jobDirPath(plan.Record.ID), plan.Record)
	if err != nil {
		return nil, executor.Unstarted(fmt.Errorf("saving the job's record: %w", err))
	}
	p := &placement{executor: e, dir: dir, record: plan.Record}
	p.startErr = p.start(plan) // Wait reports it, so that the record stays until GitLab knows
	return p, nil
}

// UsedConcurrentIDs implements executor.Executor.
func (e *Executor) UsedConcurrentIDs() []job.ConcurrentIDs {
	var usedIDs []job.ConcurrentIDs
	for _, path := range e.jobDirs() {
		if record, err := readRecord(path); err == nil {
			usedIDs = append(usedIDs, record.ConcurrentIDs)
		}
	}
	return usedIDs
}

// HasJob reports whether the job has a record here, whichever manager it has.
func (e *Executor) HasJob(id int64) bool {
	_, err := os.Stat(e.jobDirPath(id))
	return !errors.Is(err, fs.ErrNotExist)
}

// Adopt implements executor.Executor.
func (e *Executor) Adopt(context.Context) []executor.Placement {
	var adopted []executor.Placement
	for _, path := range e.jobDirs() {
		dir, ok := claimJobDir(path)
		if !ok {
			continue
		}
		record, err := readRecord(path)
		switch {
		case err == nil:
			adopted = append(adopted, &placement{executor: e, dir: dir, record: record})
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, errBadRecord):
			removeErr := dir.remove()
			e.log.Error("Removing a job's folder that holds no record", "path", path, "error", errors.Join(err, removeErr))
		default: // such as too many open files
			e.adoptWarnings.Do(func() { e.log.Error("Job could not be adopted yet", "error", err) })
			dir.unlock()
		}
	}
	return adopted
}

func (e *Executor) jobDirPath(id int64) string {
	return filepath.Join(e.jobsDir, strconv.FormatInt(id, 10))
}

func (e *Executor) jobDirs() []string {
	entries, _ := os.ReadDir(e.jobsDir) // if it has gone, Place makes it again
	paths := make([]string, len(entries))
	for i, entry := range entries {
		paths[i] = filepath.Join(e.jobsDir, entry.Name())
	}
	return paths
}
