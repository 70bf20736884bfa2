package agent

import (
	"context"

	"github.com/berth-ci/berth/internal/agent/guard"
	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// backend is what differs between running on a host and running in containers.
type backend interface {
	// scratchDir is for the agent's own files.
	scratchDir() string
	// scriptDir is for the scripts that run beside the agent, which hold the job's secrets.
	scriptDir(plan *job.Plan) string
	// processGuard is nil where the job's processes end with the agent anyway.
	processGuard() *guard.Guard
	// prepare makes the job's folders.
	prepare(ctx context.Context, plan *job.Plan, log *joblog.Log) error
	// scriptRunner returns what runs the job's scripts, once that is ready. Local runs them beside the agent.
	scriptRunner(ctx context.Context, plan *job.Plan, log *joblog.Log, local script.Runner) (script.Runner, error)
	// reportServices adds to the log what is known of the job's surroundings.
	reportServices(ctx context.Context, plan *job.Plan, log *joblog.Log, failed bool)
	// removeTempDir removes the file variables and git's credentials.
	removeTempDir(plan *job.Plan) error
	// discardOutput keeps what background processes print from now on out of the log.
	discardOutput()
	close()
}
