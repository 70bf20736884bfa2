package planner

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const oneStep = `[{"name":"a","script":"echo $HOME"}]`

// withRun gives the job those `run:` steps, and the empty script that an older GitLab sends with them.
func withRun(steps string) option {
	return func(in *Input) {
		in.Payload.Run = steps
		in.Payload.Steps = []gitlab.Step{{Name: "script"}, {Name: "after_script", Script: []string{"ls"}}}
	}
}

func withStepRunnerImage(in *Input) { in.Runner.StepRunnerImage = "steps:1" }

func TestRunStepsBecomeAScriptThatStartsStepRunner(t *testing.T) {
	onPath := job.StepRunner{OnPath: true}
	restricted := inContainers(ImagePolicy{Default: "alpine", AllowedImages: []string{"alpine"}, PullPolicies: []string{"never"}})
	for name, c := range map[string]struct {
		options []option
		command string
		want    job.StepRunner
	}{
		"on a host":      {[]option{withStepRunnerImage}, "step-runner ci", onPath},
		"from the image": {[]option{inAlpine}, "step-runner ci", onPath},
		"in PowerShell":  {[]option{func(in *Input) { in.Runner.Shell = job.PowerShell }}, "step-runner ci", onPath},
		"an empty STEPS": {[]option{withVariables("STEPS=")}, "step-runner ci", onPath},
		"from step_runner_image": {
			[]option{restricted, withStepRunnerImage}, "/berth/step-runner ci",
			job.StepRunner{From: job.Container{Image: "steps:1", PullPolicies: []string{"never"}}},
		},
	} {
		plan := mustBuild(t, append(c.options, withRun(" "+strings.ReplaceAll(oneStep, ",", ",\n")))...)
		diff := cmp.Diff([]gitlab.Step{{Name: "script", Script: []string{c.command}}}, plan.Steps) +
			cmp.Diff([]string{"ls"}, plan.AfterScript) +
			cmp.Diff(c.want, plan.StepRunner) +
			expectVariable("STEPS", oneStep)(plan)
		if diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAJobWithAScriptGetsNoStepRunner(t *testing.T) {
	for _, run := range []string{"", "[]", "null"} {
		plan := mustBuild(t, inAlpine, withStepRunnerImage, withRun(run), withScript("make"))
		if diff := cmp.Diff(job.StepRunner{}, plan.StepRunner) + expectVariable("STEPS", "not set")(plan); diff != "" {
			t.Errorf("run is %q (-want +got):\n%s", run, diff)
		}
	}
}

func TestAJobWithRunStepsCanBePlannedAgain(t *testing.T) {
	in := ordinaryInput(withRun(oneStep))
	for range 2 {
		if _, err := Build(in); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRunStepsThatCannotBePassedOnAreRefused(t *testing.T) {
	for _, run := range []string{`[`, `{}`, `[1]`, `[null]`, `"[]"`} {
		expectRefusal(t, gitlab.ConfigurationError, "is not a list of steps", withRun(run))
	}
	asSecret := func(in *Input) { in.Payload.Secrets = map[string]gitlab.Secret{"STEPS": {}} }
	expectRefusal(t, gitlab.ConfigurationError, "the job has no script", withRun("[]"), func(in *Input) { in.Payload.Steps = nil })
	expectRefusal(t, gitlab.ConfigurationError, "cannot have both", withRun(oneStep), withScript("make"))
	expectRefusal(t, gitlab.ConfigurationError, "a variable named STEPS", withRun(oneStep), withVariables("STEPS=1"))
	expectRefusal(t, gitlab.ConfigurationError, "a variable named STEPS", withRun(oneStep), asSecret)
	expectRefusal(t, gitlab.Unsupported, "holds 128 KiB", withRun(`[{"script":"`+strings.Repeat("x", job.MaxVariableSize)+`"}]`))
}
