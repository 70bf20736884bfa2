package jobpod

import (
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
)

func TestOnlyAJobWithRunStepsGetsStepRunnerFromAnInitContainer(t *testing.T) {
	const entry = "step_runner_image = 'steps:1'\n" + kubernetes +
		"pull_policy = 'never'\nhelper_memory_limit = '64Mi'\npod_security_context.run_as_non_root = true"
	_, withScript := mustBuild(t, entry, jobWith())
	equal(t, len(withScript.Pod.Spec.InitContainers), 0)

	payload := jobWith()
	payload.Run, payload.Steps = `[{"name":"a"}]`, nil
	payload.Services = []gitlab.Image{{Name: "db", Alias: StepRunnerInitName}}
	_, objects := mustBuild(t, entry, payload)
	new(Template).ApplyDefaults(objects.Pod, Defaults{})
	spec := objects.Pod.Spec
	equal(t, names(spec.Containers), []string{HelperName, BuildName, "svc-0"})
	if len(spec.InitContainers) != 1 {
		t.Fatalf("the init containers are %q", names(spec.InitContainers))
	}
	install := spec.InitContainers[0]
	equal(t, install.Command, []string{"/step-runner", "bootstrap", "/berth"})
	equal(t, []string{install.Image, string(install.ImagePullPolicy), install.Resources.Limits.Memory().String()}, []string{"steps:1", "Never", "64Mi"})
	equal(t, *install.SecurityContext.RunAsUser, agentUser)
}
