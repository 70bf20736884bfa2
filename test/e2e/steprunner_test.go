//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/jobs"
	"github.com/berth-ci/berth/test/rig"
)

// stepRunnerFile returns mkimage's option that puts the stand-in at /step-runner.
func stepRunnerFile(t *testing.T) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "step-runner")
	if err := os.WriteFile(file, []byte(jobs.StepRunner), 0o755); err != nil {
		t.Fatal(err)
	}
	return "--copy=" + file + ":step-runner"
}

func withStepRunnerImage(image string) rig.Config {
	return rig.Config{Runner: fmt.Sprintf("step_runner_image = %q", image)}
}

var (
	// stepsJob has an image that lacks step-runner, and a user who is not root.
	stepsJob = gitlabsim.Spec{Image: "testbed.local/nonroot:1", Run: jobs.RunSteps}
	stepsRan = rig.Want{Lines: []string{"$ /berth/step-runner ci", "steps: " + jobs.RunSteps}}

	noStepRunnerInImage = rig.Want{State: gitlab.Failed, Reason: gitlab.Unsupported, Once: []string{fmt.Sprintf("step_runner_image %q", busybox)}}
)

func TestStepRunnerImageOnDocker(t *testing.T) {
	t.Parallel()
	good, bad := newEngine(t), newEngine(t)
	good.Start(withStepRunnerImage(buildImage(t, stepRunnerFile(t)))) // like GitLab's, it has no other file and no command
	bad.Start(withStepRunnerImage(busybox))
	passing, failing := good.Enqueue(stepsJob), bad.Enqueue(stepsJob)
	passing.Expect(stepsRan)
	failing.Expect(noStepRunnerInImage)
	good.expectNoJobs()
	bad.expectNoJobs()
}

func TestStepRunnerImageOnKubernetes(t *testing.T) {
	t.Parallel()
	image, file := "testbed.local/"+uniqueName("steps")+":1", filepath.Join(t.TempDir(), "image.tar")
	command(t, testbedDir+"/mkimage", file, image, "--busybox", stepRunnerFile(t)) // the stand-in is a script
	command(t, "ctr", "-a", testbedDir+"/containerd.sock", "-n", "k8s.io", "images", "import", file)

	good, bad := newCluster(t), newCluster(t)
	config := withStepRunnerImage(image)
	config.Table = "pod_security_context.run_as_non_root = true"
	good.Start(config)
	bad.Start(withStepRunnerImage(busybox))
	passing, failing := good.Enqueue(stepsJob), bad.Enqueue(stepsJob)
	passing.Expect(stepsRan)
	failing.Expect(noStepRunnerInImage)
}
