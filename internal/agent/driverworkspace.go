package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"time"

	"github.com/berth-ci/berth/internal/agent/guest"
	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// These are gitlab-runner's.
const (
	prepareAttempts   = 3
	prepareRetryDelay = 3 * time.Second
)

// driverWorkspace is a workspace in the environment of a custom executor's driver. Each stage is one call of run_exec.
type driverWorkspace struct {
	*engine
	// attempt is nil unless its cleanup is due.
	attempt *attempt
	// needsAgent is the platform of a guest that has said that it has no agent, until it is sent one.
	needsAgent *guest.Platform
	// hasReplied is true once a reply of the guest has come through the driver.
	hasReplied bool
	// hasFiles is true while the guest may have files of the job, and an agent to remove them.
	hasFiles bool
}

// prepare has the driver make its environment, and asks what that needs.
func (w *driverWorkspace) prepare(ctx context.Context) error {
	w.setPreparing("its driver to prepare the environment")
	if err := w.backend.processGuard().Start(nil); err != nil {
		return err
	}
	ctx, cancel := withTimeout(ctx, w.plan.Driver.PrepareTimeout, "preparing the environment", "prepare_timeout")
	defer cancel()
	err := w.makeEnvironmentWithRetries(ctx)
	if err == nil {
		err = w.probe(ctx)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// makeEnvironmentWithRetries begins again after a failure of the driver's own, once it has cleaned up.
func (w *driverWorkspace) makeEnvironmentWithRetries(ctx context.Context) error {
	for next := 2; ; next++ {
		err := w.makeEnvironment(ctx)
		if !isDriversFault(ctx, err) || next > prepareAttempts {
			return err
		}
		w.log.Warnf("%v. Attempt %d of %d...", err, next, prepareAttempts)
		w.endAttempt()
		if !backoff.Sleep(ctx, prepareRetryDelay) {
			return err
		}
	}
}

// isDriversFault reports whether err is a failure that another call of the driver may not have.
func isDriversFault(ctx context.Context, err error) bool {
	_, isJobs := errors.AsType[*job.Failure](err)
	return err != nil && !isJobs && ctx.Err() == nil
}

func (w *driverWorkspace) makeEnvironment(ctx context.Context) (err error) {
	if w.attempt, err = w.newAttempt(); err != nil {
		return err
	}
	if err := w.attempt.configure(ctx); err != nil {
		return err
	}
	if title := w.attempt.settings.DriverTitle(); title != "" {
		w.log.Printf("Using the driver %s", title)
	}
	return w.attempt.runStep(ctx, "prepare_exec", w.plan.Driver.Prepare, streams{w.stdout, w.stderr})
}

func (w *driverWorkspace) endAttempt() {
	if w.attempt != nil {
		w.attempt.cleanUp()
		w.attempt = nil
	}
}

// probe runs prepare_script. A relative folder is taken from where that starts, as in gitlab-runner.
func (w *driverWorkspace) probe(ctx context.Context) error {
	scripts := w.newGuestScripts()
	reply, err := w.ask(ctx, guest.PrepareScript, scripts.Marker, scripts.Probe(w.attempt.settings.Hostname))
	if err != nil {
		return err
	}
	w.needsAgent = reply.NeedsAgent
	folders := w.attempt.folders()
	for _, dir := range []*string{&folders.Builds, &folders.Cache} {
		if !path.IsAbs(*dir) {
			*dir = path.Join(reply.WorkingDir, *dir)
		}
	}
	return w.attempt.moveTo(folders)
}

func (w *driverWorkspace) populate(ctx context.Context) error {
	w.setPreparing("its sources")
	w.hasFiles = true
	sources, cancel := withTimeout(ctx, w.plan.Source.Timeout, "the checkout", "get_sources_timeout")
	defer cancel()
	if err := w.runGuestSection(sources, sourcesSection, w.plan.Source.Attempts); err != nil {
		return err
	}
	if w.caches.AnyToRestore() {
		w.setPreparing("its cache")
		if err := w.runGuestSection(ctx, restoreSection, w.plan.Driver.CacheAttempts); err != nil {
			return err
		}
	}
	if len(w.plan.Dependencies) == 0 {
		return nil
	}
	w.setPreparing("the artifacts of earlier jobs")
	return w.runGuestSection(ctx, downloadSection, w.plan.Driver.DownloadAttempts)
}

func (w *driverWorkspace) scriptRunner(context.Context) (script.Runner, error) { return w, nil }

// newScript returns a script that needs no agent in the guest. It writes the file variables and reads $GITLAB_ENV by itself.
func (w *driverWorkspace) newScript(entries []string) script.Script {
	plan := w.attempt.plan
	commands := script.Script{
		Shell:        plan.Shell,
		Dir:          plan.ProjectDir,
		Env:          jobVariables(plan, w.status),
		EnvFile:      envFile(plan),
		Entries:      entries,
		IsStandalone: true,
	}
	for _, variable := range plan.Variables {
		if variable.File {
			commands.Files = append(commands.Files, script.File{Path: variable.Exported(plan.TempDir), Content: variable.Value})
		}
	}
	return commands
}

func (w *driverWorkspace) steps() (steps []gitlab.Step, afterScript []string) {
	return w.attempt.plan.Steps, w.attempt.plan.AfterScript
}

// Run implements script.Runner.
func (w *driverWorkspace) Run(ctx context.Context, command script.Command) (script.Result, error) {
	stage := command.Stage
	if stage == "step_script" { // drivers know it by its old name
		stage = "build_script"
	}
	exitCode, err := w.attempt.runScript(ctx, stage, command.Standalone(), streams{w.stdout, w.stderr})
	return script.Result{ExitCode: exitCode}, err
}

func (w *driverWorkspace) saveResults(ctx context.Context, succeeded bool) error {
	if !w.hasFiles {
		return nil
	}
	var cacheErr, uploadErr error
	if len(w.dueCaches(succeeded)) > 0 {
		cacheErr = w.runGuestSection(ctx, saveSection(succeeded), 1)
	}
	if len(w.dueArtifacts(succeeded)) > 0 {
		uploadErr = w.runGuestSection(ctx, uploadSection(succeeded), 1)
	}
	return cmp.Or(cacheErr, uploadErr)
}

// cleanUp removes the job's secrets from the guest, after a cancel or a timeout too, and runs cleanup_exec.
func (w *driverWorkspace) cleanUp(interrupt context.Context) {
	defer w.local.Close()
	defer w.endAttempt()
	if !w.hasFiles || interrupt.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeoutCause(interrupt, jobCleanupTimeout, fmt.Errorf("it took longer than %s", jobCleanupTimeout))
	defer cancel()
	run := func(ctx context.Context) error { return w.runInGuest(ctx, guest.CleanupFileVariables) }
	var err error
	if w.cleansUpProjectDir() {
		err = w.runStage(ctx, cleanupSection, run)
	} else {
		err = run(ctx)
		w.flushOutput()
	}
	if err != nil {
		w.log.Warnf("The job's files could not be cleaned up: %v", err)
	}
}

// runGuestSection runs the stage of that name in the guest's agent, up to attempts times while the driver fails.
func (w *driverWorkspace) runGuestSection(ctx context.Context, s section, attempts int) error {
	return w.runStage(ctx, s, func(ctx context.Context) error {
		retryable := func(err error) bool { return isDriversFault(ctx, err) }
		return retryUpTo(ctx, w.log, attempts, retryable, func() error { return w.runInGuest(ctx, guest.Stage(s.name)) })
	})
}

// runInGuest runs a stage in the guest's agent. A guest that turns out to have none gets the stage again, with one.
func (w *driverWorkspace) runInGuest(ctx context.Context, stage guest.Stage) error {
	for {
		var agent guest.PackedAgent
		if w.needsAgent != nil {
			var err error
			if agent, err = guest.PackAgent(*w.needsAgent); err != nil {
				w.hasFiles = false
				return err
			}
		}
		reply, err := w.request(ctx, stage, agent)
		switch {
		case reply.Result != nil:
			w.needsAgent = nil
			w.summary.Caches = append(w.summary.Caches, reply.Result.Caches...)
			return err
		case reply.NeedsAgent == nil && err != nil && agent != "" && ctx.Err() == nil:
			return agent.WithSizeAdvice(err)
		case reply.NeedsAgent == nil:
			return err
		case agent != "":
			w.hasFiles = false
			return guest.CannotInstall(*reply.NeedsAgent, guest.CopyPath(w.attempt.plan))
		}
		w.needsAgent = reply.NeedsAgent
	}
}

// request calls run_exec once for a stage of the guest's agent.
func (w *driverWorkspace) request(ctx context.Context, stage guest.Stage, agent guest.PackedAgent) (guest.Reply, error) {
	plan := *w.attempt.plan
	plan.Driver = nil
	plan.Shell.Login = false // whether a profile is read is the driver's choice
	encoded, err := plan.Encode()
	if err != nil {
		return guest.Reply{}, err
	}
	scripts := w.newGuestScripts()
	request := guest.Request{Stage: stage, Status: string(w.status), Plan: encoded, Marker: scripts.Marker}
	return w.ask(ctx, stage, scripts.Marker, scripts.Stage(request, agent))
}

func (w *driverWorkspace) newGuestScripts() guest.Scripts {
	self, _ := os.Executable() // it is only one of the places to look
	return guest.Scripts{Marker: guest.NewMarker(), Copy: guest.CopyPath(w.attempt.plan), HostAgent: self, Unheard: !w.hasReplied}
}

// ask has run_exec run POSIX commands, and returns their reply. A failure in that says more than the driver's exit code, so it wins.
// With no reply the driver is trusted, since some skip stages on purpose.
func (w *driverWorkspace) ask(ctx context.Context, stage guest.Stage, marker guest.Marker, commands string) (guest.Reply, error) {
	replies := guest.NewReplies(marker)
	output := streams{replies.Filter(w.stdout), replies.Filter(w.stderr)}
	exitCode, err := w.attempt.runScript(ctx, string(stage), script.ViaPOSIX(w.attempt.plan.Shell, commands), output)
	reply := replies.Finish()
	w.hasReplied = w.hasReplied || reply != guest.Reply{}
	switch {
	case reply.Result != nil && reply.Result.Failure != nil:
		err = reply.Result.Failure
	case exitCode != 0:
		err = &job.Failure{Reason: gitlab.ScriptFailure, ExitCode: exitCode, Message: fmt.Sprintf("the stage %s ended with exit code %d", stage, exitCode)}
	}
	return reply, err
}
