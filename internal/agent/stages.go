package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/agent/usage"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

var errCanceled = job.Canceled()

// runStages runs the job's stages in order, and returns the first error. When ctx ends, everything stops.
//
// Its caller sends the log to GitLab meanwhile, and then the result. In containers, the checkout and the transfers run here in the helper,
// and each script is sent over a socket to a small server in the build container.
func (e *engine) runStages(ctx context.Context) error {
	// A graceful cancel stops only what comes before after_script.
	cancelable, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stopOnCancel := context.AfterFunc(e.uplink.Canceling, func() { cancel(errCanceled) })
	defer stopOnCancel()
	if e.uplink.Canceling.Err() != nil {
		return errCanceled
	}

	if err := e.runStage(cancelable, prepareSection, e.workspace.prepare); err != nil {
		return err
	}
	stopWatching := e.backend.watchContainers(cancelable, e.log, func() { cancel(script.ErrBuildContainerGone) })
	defer stopWatching()
	err := e.workspace.populate(cancelable)
	if cancelable.Err() != nil {
		return context.Cause(cancelable)
	}
	if err == nil {
		runner, startErr := e.awaitScriptRunner(cancelable)
		if startErr != nil {
			return startErr
		}
		stopWatching()
		e.grantAccessToParents()
		e.warnOfSharedModes()
		e.preparing.Store(nil)
		err = e.runSteps(cancelable, runner)
		e.log.AvoidCoverageMatches()
		e.status = statusAfter(err)
		if ctx.Err() == nil && !errors.Is(err, script.ErrBuildContainerGone) {
			afterScriptErr := e.runAfterScript(ctx, runner)
			err = cmp.Or(err, afterScriptErr)
			e.backend.reportServices(ctx, e.plan, e.log, e.status == statusFailed)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if contactErr := e.awaitContact(ctx); contactErr != nil { // a job that may yet move uploads nothing
		return contactErr
	}
	e.status = statusAfter(err)
	e.uploading.Store(true)
	uploadErr := e.workspace.saveResults(ctx, err == nil)
	return cmp.Or(err, uploadErr)
}

// awaitScriptRunner waits until the job's scripts can run, and returns what runs them.
func (e *engine) awaitScriptRunner(ctx context.Context) (script.Runner, error) {
	if err := e.awaitContactUnlessCanceled(ctx); err != nil {
		return nil, err
	}
	return e.workspace.scriptRunner(ctx)
}

// runStage runs work in a section of the log, and records its time. If work fails after ctx has ended, the error is the cause of that end.
func (e *engine) runStage(ctx context.Context, s section, work func(context.Context) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	began := time.Now()
	endSection := e.log.Section(s.name, s.title)
	defer func() {
		e.flushOutput()
		endSection()
		e.summary.Stages.Add(s.name, time.Since(began))
	}()
	err := work(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// flushOutput ends the lines that a stage has left unfinished.
func (e *engine) flushOutput() {
	e.stdout.Flush()
	e.stderr.Flush()
}

// runSteps runs the job's script and any further step, such as a release, until one fails.
func (e *engine) runSteps(ctx context.Context, runner script.Runner) error {
	ctx, cancel := withTimeout(ctx, e.plan.ScriptTimeout, "the script", "RUNNER_SCRIPT_TIMEOUT")
	defer cancel()
	steps, _ := e.workspace.steps()
	for _, step := range steps {
		stage := stepSection(step.Name)
		err := e.runStage(ctx, stage, func(ctx context.Context) error {
			err := e.runScript(ctx, runner, e.stageScript(stage, step.Script))
			return e.explainStepFailure(ctx, runner, stage, err)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// runAfterScript runs after_script. Its failure is only a warning, unless the plan says that it counts.
func (e *engine) runAfterScript(ctx context.Context, runner script.Runner) error {
	_, entries := e.workspace.steps()
	if len(entries) == 0 {
		return nil
	}
	limited, cancel := withTimeout(ctx, e.plan.AfterScriptTimeout, "after_script", "RUNNER_AFTER_SCRIPT_TIMEOUT")
	defer cancel()
	err := e.runStage(limited, afterScriptSection, func(ctx context.Context) error {
		return e.runScript(ctx, runner, e.stageScript(afterScriptSection, entries))
	})
	if err == nil || e.plan.AfterScriptCounts || ctx.Err() != nil {
		return err
	}
	e.log.Warnf("after_script failed, which does not fail the job: %v", err)
	return nil
}

// stageScript returns a script of the job's own, for its workspace.
func (e *engine) stageScript(stage section, entries []string) script.Script {
	commands := e.workspace.newScript(entries)
	commands.Stage = stage.name
	return commands
}

// newScript returns a script of those entries for the agent's own disk, with the job's variables as they stand now.
func (e *engine) newScript(entries []string) script.Script {
	return script.Script{
		Shell:   e.plan.Shell,
		Dir:     e.plan.ProjectDir,
		Env:     e.environment(),
		Files:   e.changedFileVariables(),
		Entries: entries,
	}
}

// runScript runs a script, and turns an exit code other than 0 into the job's failure.
func (e *engine) runScript(ctx context.Context, runner script.Runner, commands script.Script) error {
	done := e.whileJobCodeRuns()
	result, err := runner.Run(ctx, commands.Command())
	done()
	if err != nil {
		return err
	}
	killed := result.Usage.Kills > e.summary.Usage.Kills
	if result.Usage != (usage.Usage{}) { // a hook runs beside the agent
		e.summary.Usage = result.Usage
	}
	if ctx.Err() != nil { // a script that traps the signal and exits 0 was still stopped
		return context.Cause(ctx)
	}
	var outOfMemory string
	if killed {
		outOfMemory = job.OutOfMemory("build", job.FormatLimit(result.Usage.MemoryLimit), e.plan.MemoryAdvice)
	}
	if result.ExitCode == 0 {
		if outOfMemory != "" {
			e.log.Warnf("A process was killed: %s", outOfMemory)
		}
		return nil
	}
	failure := &job.Failure{Reason: gitlab.ScriptFailure, ExitCode: result.ExitCode, Message: fmt.Sprintf("exit code %d", result.ExitCode)}
	if killed {
		failure.Cause = job.CauseOutOfMemory
		failure.Message += ": " + outOfMemory
	}
	if tooLarge := explainOversizedEnv(commands.Env); tooLarge != "" && result.ExitCode == commands.CannotExecute() {
		failure.Message += ": " + tooLarge
	}
	return failure
}

// logSummary logs the time and resources that the job took. A job that failed may not have reached its peak, so it gets no suggestion.
func (e *engine) logSummary(succeeded bool) {
	e.summary.Requests = e.plan.Requests
	lines := e.summary.Lines()
	if len(lines) == 0 {
		return
	}
	end := e.log.CollapsedSection("job_usage", "Time and resources")
	e.log.Printf("%s", strings.Join(lines, "\n"))
	end()
	if !succeeded {
		return
	}
	for _, suggestion := range e.summary.Suggestions() {
		e.log.Printf("%s", suggestion)
	}
}

// withTimeout returns a context that ends after limit, with a failure that names the setting. A limit of 0 is none.
func withTimeout(ctx context.Context, limit time.Duration, what, setting string) (context.Context, context.CancelFunc) {
	if limit == 0 {
		return context.WithCancel(ctx)
	}
	cause := job.Failf(gitlab.ExecutionTimeout, "%s took longer than %s (%s)", what, limit, setting)
	return context.WithTimeoutCause(ctx, limit, cause)
}
