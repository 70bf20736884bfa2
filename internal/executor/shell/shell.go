// Package shell is the executor that runs jobs on the manager's own machine. Package localjob does the work.
package shell

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/localjob"
)

// Options are the same for every runner entry.
type Options struct {
	// StateDir holds the records of running jobs. Empty means localjob.DefaultStateDir.
	StateDir string
	// User is the account that agents, and so jobs, run as. Empty means the manager's own.
	User string
	// Agent is the path of this release's berth-agent, which starts sooner than the manager's own program. It may be empty.
	Agent string
}

// Executor implements executor.Executor.
type Executor struct {
	executor.NoopLease
	executorInfo planner.ExecutorInfo
	jobs         *localjob.Store
	log          *slog.Logger
	// isDiskFull is what Reserve last found.
	isDiskFull atomic.Bool
}

// Open prepares to run a runner's jobs.
func Open(settings executor.Settings, options Options) (*Executor, error) {
	buildsDir, err := filepath.Abs(cmp.Or(settings.Runner.BuildsDir, "builds"))
	if err != nil {
		return nil, err
	}
	cacheDir, err := filepath.Abs(cmp.Or(settings.Runner.CacheDir, "cache"))
	if err != nil {
		return nil, err
	}
	jobs, err := localjob.Open(localjob.Options{
		StateDir: options.StateDir,
		Owner:    settings.Owner,
		User:     options.User,
		Secrets:  settings.Secrets,
		Agent:    options.Agent,
		Log:      settings.Log,
	})
	if err != nil {
		return nil, err
	}
	return &Executor{executorInfo: planner.ExecutorInfo{BuildsDir: buildsDir, CacheDir: cacheDir}, jobs: jobs, log: settings.Log}, nil
}

// ExecutorInfo implements executor.Executor.
func (e *Executor) ExecutorInfo() planner.ExecutorInfo { return e.executorInfo }

// Ready implements executor.Executor.
func (*Executor) Ready() error { return nil }

// Reserve implements executor.Executor. There is no room while the state's disk is full: each job would fail at once, until GitLab had none left.
func (e *Executor) Reserve(context.Context) (executor.Reservation, error) {
	err := e.jobs.CheckDisk()
	wasFull := e.isDiskFull.Swap(err != nil)
	if err == nil {
		return executor.Unlimited{}, nil
	}
	if !wasFull {
		e.log.Warn("Taking no jobs until the state directory has room", "error", err)
	}
	return nil, &executor.NoRoomError{Retry: time.Second}
}

// Room implements executor.Executor.
func (e *Executor) Room() executor.Room {
	if e.isDiskFull.Load() {
		return executor.Room{Broken: "the disk of the state directory is full"}
	}
	return executor.Room{}
}

// StopIntake implements executor.Executor.
func (*Executor) StopIntake() {}

// Validate implements executor.Executor.
func (*Executor) Validate(*job.Plan) error { return nil }

// Close implements executor.Executor. A job is free to adopt as soon as its lock is.
func (e *Executor) Close() {}

// Place implements executor.Executor.
func (e *Executor) Place(_ context.Context, request executor.PlaceRequest) (executor.Placement, error) {
	started, err := e.jobs.Start(request.Plan)
	if err != nil {
		return nil, err
	}
	return placement{started}, nil
}

// UsedConcurrentIDs implements executor.Executor.
func (e *Executor) UsedConcurrentIDs() *job.ConcurrentIDSet {
	return job.NewConcurrentIDSet(e.jobs.UsedConcurrentIDs()...)
}

// Adopt implements executor.Executor.
func (e *Executor) Adopt(context.Context) []executor.Placement {
	var adopted []executor.Placement
	for _, each := range e.jobs.Adopt() {
		adopted = append(adopted, placement{each})
	}
	return adopted
}

// FindJob implements executor.Executor.
func (e *Executor) FindJob(_ context.Context, jobID int64, _ time.Time) (bool, error) {
	return e.jobs.HasRecord(jobID)
}

// placement implements executor.Placement.
type placement struct{ *localjob.Job }

func (placement) IsRecorded() bool { return true }

func (p placement) Wait(ctx context.Context, observer executor.Observer) (job.Outcome, bool) {
	return p.Job.Wait(ctx, observer.Started)
}

// NeverRan is always false. Even after a failed start, the agent may have run for a moment before it was killed.
func (placement) NeverRan() bool { return false }

func (placement) Node() string {
	name, _ := os.Hostname()
	return name
}
