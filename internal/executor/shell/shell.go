// Package shell runs each job as a detached agent process on the manager's own machine.
package shell

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/job"
)

// Options are the same for every runner entry.
type Options struct {
	// StateDir holds the records of running jobs. Empty means DefaultStateDir.
	StateDir string
	// User is the account that agents, and so jobs, run as. Empty means the manager's own.
	User string
}

// DefaultStateDir is where any manager of this user looks for jobs, whatever its config file.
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
	site    job.Site
	jobsDir string
	// program runs the agent when given the arguments "agent host".
	program string
	account account
	log     *slog.Logger
}

// Open prepares to run a runner's jobs.
func Open(settings executor.Settings, options Options) (_ *Executor, err error) {
	e := &Executor{log: settings.Log}
	if e.account, err = lookUpAccount(options.User, settings.Secrets); err != nil {
		return nil, err
	}
	if e.site.BuildsDir, err = filepath.Abs(cmp.Or(settings.Runner.BuildsDir, "builds")); err != nil {
		return nil, err
	}
	if e.site.CacheDir, err = filepath.Abs(cmp.Or(settings.Runner.CacheDir, "cache")); err != nil {
		return nil, err
	}
	// This link keeps to the running release after an upgrade has replaced the file.
	if e.program = "/proc/self/exe"; runtime.GOOS != "linux" {
		if e.program, err = os.Executable(); err != nil {
			return nil, err
		}
	}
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

// Site implements executor.Executor.
func (e *Executor) Site() job.Site { return e.site }

// Ready implements executor.Executor.
func (*Executor) Ready() error { return nil }

// Close implements executor.Executor. A job is free to adopt as soon as its lock is.
func (e *Executor) Close() {}

// Place implements executor.Executor.
func (e *Executor) Place(_ context.Context, plan *job.Plan) (executor.Placement, error) {
	dir, err := createJobDir(filepath.Join(e.jobsDir, strconv.FormatInt(plan.Record.ID, 10)), plan.Record)
	if err != nil {
		return nil, fmt.Errorf("saving the job's record: %w", err)
	}
	p := &placement{executor: e, dir: dir, record: plan.Record}
	if err := p.start(plan); err != nil {
		_ = dir.remove()
		return nil, fmt.Errorf("starting the job's agent: %w", err)
	}
	return p, nil
}

// Seats implements executor.Executor.
func (e *Executor) Seats() []job.Seat {
	var seats []job.Seat
	for _, path := range e.jobDirs() {
		if record, err := readRecord(path); err == nil {
			seats = append(seats, record.Seat)
		}
	}
	return seats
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
		if err != nil {
			e.log.Error("Removing a job's record that cannot be read", "path", path, "error", err)
			_ = dir.remove()
			continue
		}
		adopted = append(adopted, &placement{executor: e, dir: dir, record: record})
	}
	return adopted
}

func (e *Executor) jobDirs() []string {
	entries, _ := os.ReadDir(e.jobsDir) // if it has gone, Place makes it again
	paths := make([]string, len(entries))
	for i, entry := range entries {
		paths[i] = filepath.Join(e.jobsDir, entry.Name())
	}
	return paths
}
