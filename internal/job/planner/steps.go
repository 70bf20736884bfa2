package planner

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// stepsVariable is where `step-runner ci` reads a job's `run:` steps.
const stepsVariable = "STEPS"

// withRunSteps returns a copy of the payload in which the `run:` steps have become a script that starts GitLab's step-runner,
// as under gitlab-runner on an executor without native steps. It returns a job that has none as it is. The error is a *Failure.
func (in *Input) withRunSteps() (*gitlab.Payload, error) {
	if in.Payload.Run == "" {
		return in.Payload, nil
	}
	payload := *in.Payload
	steps, err := compactSteps(payload.Run)
	isScript := func(step gitlab.Step) bool { return step.Name != afterScript }
	switch {
	case err != nil:
		return nil, err
	case steps == "":
		payload.Run = ""
		return &payload, nil
	case slices.ContainsFunc(payload.Steps, func(step gitlab.Step) bool { return isScript(step) && len(step.Script) > 0 }):
		return nil, job.Failf(gitlab.ConfigurationError, "a job cannot have both `run:` and `script:`, `before_script:` or `release:`")
	case hasStepsVariable(&payload):
		return nil, job.Failf(gitlab.ConfigurationError, "a job with `run:` cannot have a variable named %s, since that carries its steps", stepsVariable)
	case !job.FitsEnvironment(stepsVariable, steps):
		return nil, job.Failf(gitlab.Unsupported, "the job's `run:` steps are %d KiB of JSON, and the variable that carries them holds %s. Move some to a step's own file",
			len(steps)>>10, formatSize(job.MaxVariableSize))
	}
	payload.Variables = append(slices.Clone(payload.Variables), gitlab.Variable{Key: stepsVariable, Value: steps, Raw: true})
	payload.Steps = append(slices.DeleteFunc(slices.Clone(payload.Steps), isScript),
		gitlab.Step{Name: mainScript, Script: []string{in.stepRunnerCommand() + " ci"}})
	return &payload, nil
}

func hasStepsVariable(payload *gitlab.Payload) bool {
	_, isSecret := payload.Secrets[stepsVariable]
	return isSecret || newScope("", payload.Variables).find(stepsVariable).Value != ""
}

// compactSteps returns the JSON of a list of steps on one line, or "" for an empty list. What a step holds is for step-runner to judge.
func compactSteps(run string) (string, error) {
	var (
		steps   []*struct{}
		compact bytes.Buffer
	)
	if json.Unmarshal([]byte(run), &steps) != nil || slices.Contains(steps, nil) {
		return "", job.Failf(gitlab.ConfigurationError, "the job's `run:` is not a list of steps")
	}
	if len(steps) == 0 {
		return "", nil
	}
	err := json.Compact(&compact, []byte(run))
	return compact.String(), err
}

// copiesStepRunner reports whether a job with `run:` steps gets the program from step_runner_image.
func (in *Input) copiesStepRunner() bool { return !in.onHost() && in.Runner.StepRunnerImage != "" }

// stepRunnerCommand returns how a script starts the program.
func (in *Input) stepRunnerCommand() string {
	if in.copiesStepRunner() {
		return job.SharedStepRunner
	}
	return job.StepRunnerProgram
}

// stepRunner returns where a job's `run:` steps get their program. It is zero for a job with a script.
func (in *Input) stepRunner() (job.StepRunner, error) {
	switch {
	case in.Payload.Run == "":
		return job.StepRunner{}, nil
	case !in.copiesStepRunner():
		return job.StepRunner{OnPath: true}, nil
	}
	policies, err := in.ExecutorInfo.Images.pullPolicies(nil)
	return job.StepRunner{From: job.Container{Image: in.Runner.StepRunnerImage, PullPolicies: policies}}, err
}
