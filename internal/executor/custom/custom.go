// Package custom is the executor that runs jobs through a driver: the programs of [runners.custom].
//
// Each job has a detached agent on the manager's machine, as on the shell. That agent calls the driver, so the job outlives its manager.
package custom

import (
	"errors"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/shell"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
)

// Executor implements executor.Executor.
type Executor struct{ *shell.Executor }

// Open prepares to run a runner's jobs. As in gitlab-runner, a driver runs as the manager's user, whatever options.User says.
func Open(settings executor.Settings, options shell.Options) (*Executor, error) {
	if settings.Runner.Custom.RunExec == "" {
		return nil, errors.New("the custom executor needs run_exec in [runners.custom]")
	}
	options.User = ""
	agents, err := shell.Open(settings, options)
	if err != nil {
		return nil, err
	}
	return &Executor{agents}, nil
}

// ExecutorInfo implements executor.Executor.
func (*Executor) ExecutorInfo() planner.ExecutorInfo {
	return planner.ExecutorInfo{BuildsDir: job.PendingBuildsDir, CacheDir: job.PendingCacheDir, HasDriver: true}
}
