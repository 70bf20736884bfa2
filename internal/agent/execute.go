package agent

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	"github.com/berth-ci/berth/internal/agent/cache"
	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/agent/uplink"
	"github.com/berth-ci/berth/internal/agent/usage"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// firstLine is in the log before anything of the job runs, so a manager that finds only its own lines there may run the job.
// It is shorter than any line of a manager's, because GitLab treats an append with the same offset and length as a retry, and drops it.
const firstLine = "Starting the job"

// engine is the state of one job's run.
type engine struct {
	plan      *job.Plan
	backend   backend
	workspace workspace
	clients   clients
	uplink    *uplink.Uplink
	log       *joblog.Log
	local     *script.Local
	caches    *cache.Caches
	contact   contact
	pace      pace

	stdout, stderr *joblog.Stream
	// status is CI_JOB_STATUS.
	status jobStatus
	// baseEnv is what a script has before the job's variables: the agent's environment, after the login profile if there is one.
	baseEnv []string
	// hookChanges is what the pre_get_sources hooks did to their environment.
	hookChanges envChanges
	// These are set once the folders are made. The last stays zero if the host cannot keep archives.
	projectDir, tempDir, archivesDir resolvedDir
	// preparing is what is under way before the script. It is nil once that has begun, and while a hook runs.
	preparing atomic.Pointer[string]
	// uploading is true once only caches and artifacts are left to save.
	uploading atomic.Bool
	// hasDirs is true once the job holds the project folder's lock, and has made its folders.
	hasDirs bool
	// isKept is true once the log says that the job is kept for debugging.
	isKept  bool
	summary usage.Summary
	// madeParents are the folders that were made above the project's, if only their owner can change them.
	madeParents []string
}

// execute runs the job and reports it to GitLab. Only a failure that the agent cannot explain is left to the manager.
// When interrupt ends, the job is stopped.
func execute(interrupt context.Context, plan *job.Plan, backend backend) job.Outcome {
	defer backend.close()
	memoryLimit := usage.MemoryLimit(os.DirFS("/"))
	fitRuntimeTo(memoryLimit)
	pace := paceFor(memoryLimit)
	clients, err := newClients(plan.GitLab, pace.connections)
	if err != nil {
		return job.Outcome{Failure: job.AsFailure(err)}
	}
	return executeWith(interrupt, plan, backend, clients, pace)
}

// executeWith is execute with the given clients. The caller closes the backend.
func executeWith(interrupt context.Context, plan *job.Plan, backend backend, clients clients, pace pace) job.Outcome {
	e, err := newEngine(plan, backend, clients, pace)
	if err != nil {
		return job.Outcome{Failure: job.AsFailure(err)}
	}
	defer e.uplink.Close()

	untilTokenExpiry, cancel := context.WithDeadline(interrupt, plan.Record.TokenExpiry())
	defer cancel()
	defer e.caches.Close() // after the report, so that nobody waits for it
	e.log.Printf(firstLine)
	e.makeContact(untilTokenExpiry)
	if backend.startsBeforeBuild() || e.awaitContact(context.WithoutCancel(interrupt)) == nil {
		err = e.runToEnd(interrupt)
	} else {
		e.local.Close()
	}
	if e.endContact() != nil {
		return e.outcomeWithoutContact(interrupt.Err() != nil)
	}
	outcome := e.report(untilTokenExpiry, err)
	outcome.Kept = e.isKept && outcome.Reported && backend.keepBuild(plan.Keep.For) == nil
	outcome.Stages = e.summary.Stages
	outcome.Peaks = e.summary.Peaks()
	if outcome.Failure != nil { // only the log knows the masks that scripts have added
		outcome.Failure.Message = e.log.Mask(outcome.Failure.Message)
	}
	return outcome
}

// newEngine opens the job's log. It makes no call to GitLab.
func newEngine(plan *job.Plan, backend backend, clients clients, pace pace) (*engine, error) {
	link, err := uplink.Open(clients.gitlabJob(plan.Record.ID, plan.Record.Token), uplink.Options{
		ScratchDir: backend.scratchDir(),
		Preamble:   plan.Preamble,
		Debug:      plan.Record.DebugTrace,
		Timestamps: plan.Record.Timestamps,
	})
	if err != nil {
		return nil, err
	}
	return assembleEngine(plan, backend, clients, pace, link, joblog.New(link, plan.LogOptions(int64(len(plan.Preamble))))), nil
}

// assembleEngine returns an engine that writes to the log. It does no I/O.
func assembleEngine(plan *job.Plan, backend backend, clients clients, pace pace, link *uplink.Uplink, log *joblog.Log) *engine {
	e := &engine{
		plan:    plan,
		backend: backend,
		clients: clients,
		uplink:  link,
		log:     log,
		status:  statusRunning,
		baseEnv: os.Environ(),
		pace:    pace,
	}
	e.workspace = localWorkspace{e}
	if plan.Driver != nil {
		e.workspace = &driverWorkspace{engine: e}
	}
	e.setPreparing("its agent to start")
	e.caches = cache.New(plan, clients.bucket, e.cacheFolders(), e.log)
	e.stdout = e.log.Stream(joblog.Commands, joblog.Stdout)
	e.stderr = e.log.Stream(joblog.Commands, joblog.Stderr)
	e.local = script.NewLocal(backend.scriptDir(plan), e.stdout, e.stderr, backend.processGuard())
	return e
}

// runToEnd runs the stages until they finish, or a signal, GitLab or the timeout ends the job. Then it cleans up and closes the log.
func (e *engine) runToEnd(interrupt context.Context) error {
	ctx, end := context.WithCancelCause(context.WithoutCancel(interrupt))
	defer end(nil)

	stopOnInterrupt := context.AfterFunc(interrupt, func() {
		e.uplink.SendNow() // the grace period may be shorter than the script takes to stop
		end(job.ErrInterrupted)
	})
	defer stopOnInterrupt()

	stopOnEnded := context.AfterFunc(e.uplink.Ended, func() { end(context.Cause(e.uplink.Ended)) })
	defer stopOnEnded()

	stopOnNoContact := context.AfterFunc(e.contact.failed, func() { end(errNoContact) })
	defer stopOnNoContact()

	timeOut := func() { end(e.timedOut()) }
	tokenExpiry := time.AfterFunc(time.Until(e.plan.Record.TokenExpiry()), timeOut)
	defer tokenExpiry.Stop()
	deadline := time.AfterFunc(time.Until(e.plan.Record.Deadline), func() {
		if !e.uploading.Load() || !e.uplink.GitLabDown() { // an outage of GitLab is not the job's fault
			timeOut()
		}
	})
	defer deadline.Stop()

	err := e.runStages(ctx)
	e.awaitTerminal(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
		e.local.StopBackground()
	}
	if err != nil {
		e.warnOfFullDisk() // before the clean-up makes room
	}
	var keptFiles map[string]string
	if e.willKeep(err) {
		keptFiles = e.tempFiles()
	}
	e.workspace.cleanUp(interrupt)
	e.logSummary(err == nil)
	if keptFiles != nil {
		e.prepareToKeep(keptFiles, statusAfter(err))
	}
	e.log.Finish()
	return err
}
