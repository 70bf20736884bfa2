package job

import "github.com/berth-ci/berth/internal/gitlab"

// Where GitLab's step-runner is.
const (
	// StepRunnerProgram is its name on a PATH.
	StepRunnerProgram = "step-runner"
	// StepRunnerInImage is the program in step_runner_image, as in GitLab's own image of it.
	StepRunnerInImage = "/" + StepRunnerProgram
	// SharedStepRunner is the build container's copy of that.
	SharedStepRunner = SharedDir + "/" + StepRunnerProgram
)

// StepRunner says where a job with `run:` steps gets the program that runs them. It is zero for a job with a script.
type StepRunner struct {
	// OnPath means that the job's image, or the host, must have it.
	OnPath bool
	// From has the image from which the executor copies it to SharedStepRunner, before the build container starts.
	From Container
}

// IsCopied reports whether the executor must supply the program.
func (s StepRunner) IsCopied() bool { return s.From.Image != "" }

// MissingStepRunner returns the failure of a job whose PATH has no step-runner.
func (p *Plan) MissingStepRunner() *Failure {
	const needs = "the job's `run:` steps need GitLab's " + StepRunnerProgram + " program"
	if p.Driver != nil {
		return Failf(gitlab.Unsupported, needs+", which is not on the PATH of the driver's environment. Install it there, or use `script:`")
	}
	if p.Build.Image == "" {
		return Failf(gitlab.Unsupported, needs+", which is not on the PATH of this runner's host. Install it there, or use `script:`")
	}
	return Failf(gitlab.Unsupported, needs+", which is not on the PATH of the image %q. Add it to the image, or set step_runner_image in the runner's config",
		p.Build.Image)
}
