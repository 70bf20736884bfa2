package agent

import (
	"context"
	"errors"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/job"
)

// exitNotFound returns a shell's exit code for a program that it could not find.
func exitNotFound(shell job.Shell) int {
	if shell.Name == job.PowerShell {
		return 1
	}
	return exitCommandNotFound
}

// explainStepFailure returns the error of the job's script, or a better one if it failed for lack of step-runner.
// It looks only afterwards, since pre_build_script may be what supplies the program.
func (e *engine) explainStepFailure(ctx context.Context, runner script.Runner, stage section, err error) error {
	failure, _ := errors.AsType[*job.Failure](err)
	if !e.plan.StepRunner.OnPath || failure == nil || failure.ExitCode != exitNotFound(e.plan.Shell) {
		return err
	}
	lookup := e.stageScript(stage, []string{"/bin/sh -c 'command -v " + job.StepRunnerProgram + "'"}) // which any shell can run
	if result, lookupErr := runner.Run(ctx, lookup.Command()); lookupErr != nil || result.ExitCode == 0 {
		return err // it was a step that ended with that code
	}
	return e.plan.MissingStepRunner()
}
