package agent

import (
	"context"
	"time"

	"github.com/berth-ci/berth/internal/agent/debugshell"
	"github.com/berth-ci/berth/internal/agent/guard"
	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// backend is what differs between running a job on a host, in a pod and on Docker.
type backend interface {
	// scratchDir returns the folder for the agent's own files.
	scratchDir() string
	// scriptDir returns the folder for the scripts that run beside the agent. They hold the job's secrets.
	scriptDir(plan *job.Plan) string
	// processGuard returns what kills the job's processes if the agent dies. It is nil in a container, where they end anyway.
	processGuard() *guard.Guard
	// startsBeforeBuild reports whether the agent may be running before the job's build container is.
	startsBeforeBuild() bool
	// awaitBuildStart waits until the build container has started, if there is one. It returns all that the manager has put in the log.
	awaitBuildStart(ctx context.Context, plan *job.Plan) (preamble []byte, err error)
	// prepare makes the job's folders.
	prepare(ctx context.Context, plan *job.Plan, log *joblog.Log) error
	// publishDebugShell puts the spec where a process that runs beside the job's scripts finds it, until the job has gone.
	publishDebugShell(plan *job.Plan, spec debugshell.Spec) error
	// watchContainers follows the job's other containers until stop is called, which may be twice.
	// It logs what holds them up, and calls gone if the build container ends.
	watchContainers(ctx context.Context, log *joblog.Log, gone func()) (stop func())
	// scriptRunner waits until the job's scripts can run, and returns what runs them. The local runner runs them beside the agent.
	scriptRunner(ctx context.Context, plan *job.Plan, log *joblog.Log, local script.Runner) (script.Runner, error)
	// hasSharedModes reports whether the project's files were made accessible to all, because they could not be given to the image's user.
	hasSharedModes() bool
	// reportServices adds to the log what the manager has said about the job's services.
	reportServices(ctx context.Context, plan *job.Plan, log *joblog.Log, failed bool)
	// removeTempDir removes the file variables and git's credentials.
	removeTempDir(plan *job.Plan) error
	// discardOutput keeps what background processes print from now on out of the log.
	discardOutput()
	// canKeepBuild reports whether the job has a build container that still answers.
	canKeepBuild() bool
	// keepBuild has that container go on running for so long after close.
	keepBuild(duration time.Duration) error
	// close releases the project folder, and lets the build container exit.
	close()
}
