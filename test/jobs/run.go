package jobs

import (
	"slices"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var runStepCases = []jobCase{
	{"run steps go to the step-runner on the PATH", everywhere, runSteps},
	{"without step-runner, run steps fail as unsupported", everywhere, noStepRunner},
	{"run steps that cannot be passed on are refused", everywhere, badRunSteps},
}

// StepRunner stands in for GitLab's step-runner, and takes the same two commands. It runs no step, but shows what it was given.
const StepRunner = `#!/bin/sh
case "$#:$1" in
2:bootstrap) exec cp "$0" "$2/step-runner" ;;
1:ci) [ "$PWD" = "$CI_PROJECT_DIR" ] && printf 'steps: %s\n' "$STEPS" && exit "${STEPS_EXIT_CODE:-0}" ;;
esac
echo "step-runner was started wrongly: $*"
exit 64
`

// RunSteps are as GitLab sends them, with all that a shell or an expansion could damage.
const RunSteps = `[{"name":"greet","script":"echo '$HOME' \"${{ job.CI_JOB_ID }}\" <é> $$\n"},{"name":"b","step":"./b","inputs":{"n":12345678901234567890}}]`

// withStepRunner returns a job with steps, which a hook gives the stand-in. Its folder is one that the job's user can read.
func withStepRunner(exitCode string) gitlabsim.Spec {
	const install = `mkdir -p "$RUNNER_TEMP_PROJECT_DIR/bin" && cd "$RUNNER_TEMP_PROJECT_DIR/bin" && cp "$STAND_IN" step-runner && chmod 755 step-runner`
	return gitlabsim.Spec{
		Run: RunSteps,
		Variables: append(vars("PATH", "$RUNNER_TEMP_PROJECT_DIR/bin:/usr/local/bin:/usr/bin:/bin", "STEPS_EXIT_CODE", exitCode),
			gitlab.Variable{Key: "STAND_IN", Value: StepRunner, File: true, Raw: true}),
		Inputs: []gitlab.Input{input("unused", gitlab.StringInput, `""`)},
		Edit: func(payload *gitlab.Payload) {
			payload.Hooks = []gitlab.Step{{Name: "pre_get_sources_script", Script: []string{install}}}
		},
	}
}

func runSteps(_ *testing.T, r *rig.Rig) {
	passing, failing := r.Enqueue(withStepRunner("0")), r.Enqueue(withStepRunner("127"))
	passing.Expect(rig.Want{Lines: []string{"$ step-runner ci", "steps: " + RunSteps, "post-build"}})
	failing.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.ScriptFailure, ExitCode: 127, Lines: []string{"steps: " + RunSteps}})
}

func noStepRunner(_ *testing.T, r *rig.Rig) {
	advice := "Add it to the image, or set step_runner_image"
	if !slices.Contains(inContainers, r.Executor) {
		advice = "Install it there"
	}
	r.Enqueue(gitlabsim.Spec{Run: RunSteps, Variables: append(noCheckout(), vars("PATH", "/usr/bin:/bin")...)}).Expect(rig.Want{
		State: gitlab.Failed, Reason: gitlab.Unsupported, Once: []string{"need GitLab's step-runner program", advice},
	})
}

func badRunSteps(_ *testing.T, r *rig.Rig) {
	for cause, spec := range map[string]gitlabsim.Spec{
		"cannot have a variable named STEPS": {Run: RunSteps, Variables: vars("STEPS", "mine")},
		"`run:` is not a list of steps":      {Run: `{"name":"greet"}`},
	} {
		r.Enqueue(spec).Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.ConfigurationError, Once: []string{cause}, Lacks: []string{"step-runner ci"}})
	}
}
