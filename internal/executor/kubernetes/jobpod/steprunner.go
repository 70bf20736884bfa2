package jobpod

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/job"
)

// StepRunnerInitName is the init container that copies GitLab's step-runner from step_runner_image.
const StepRunnerInitName = "install-step-runner"

// installStepRunner adds that container, if the job needs it. GitLab's image has no shell, so the program copies itself.
// Like installAgent, it comes after the patches, and takes the helper's resources and rights.
func (t *Template) installStepRunner(spec *corev1.PodSpec, plan *job.Plan) {
	if !plan.StepRunner.IsCopied() {
		return
	}
	from := plan.StepRunner.From
	helper := findContainer(spec.Containers, HelperName)
	spec.InitContainers = slices.Insert(spec.InitContainers, 0, corev1.Container{
		Name:                     StepRunnerInitName,
		Image:                    from.Image,
		ImagePullPolicy:          t.pullPolicy(StepRunnerInitName, from.PullPolicies),
		Command:                  []string{job.StepRunnerInImage, "bootstrap", job.SharedDir},
		Resources:                helper.Resources,
		SecurityContext:          helper.SecurityContext,
		VolumeMounts:             []corev1.VolumeMount{sharedMount},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	})
}
