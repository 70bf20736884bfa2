package docker

import (
	"net/http"
	"slices"
	"testing"

	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	stepRunnerImage = "steps:1"
	fakeStepRunner  = "the step-runner program"
)

func withRunSteps(payload *gitlab.Payload) { payload.Run, payload.Steps = `[{"name":"a"}]`, nil }

func (d *fakeDaemon) openWithStepRunner(image string) *manager {
	d.pullable[stepRunnerImage] = imageOf(d.t, "sha256:step-runner", `{}`)
	m := d.open()
	m.runner.StepRunnerImage = image
	return m
}

func (d *fakeDaemon) hasStepRunnerContainer() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.containers, func(c *fakeContainer) bool { return c.is(jobID, jobspec.StepRunnerRole) })
}

func TestStepRunnerIsCopiedOnlyForAJobWithRunSteps(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		m := d.openWithStepRunner(stepRunnerImage)
		running := m.start(withService, withRunSteps)
		equal(t, "the copy", d.helperFile(job.SharedStepRunner), fakeStepRunner)
		equal(t, "whether its container is left", d.hasStepRunnerContainer(), false)
		equal(t, "the service's image", d.container(jobspec.ServiceRole).Image, "sha256:postgres")
		running.succeed()
	})
	onDocker(t, func(_ *testing.T, d *fakeDaemon) { d.openWithStepRunner("absent:1").start().succeed() })
}

func TestStepRunnerIsCopiedAlthoughAConnectionBreaks(t *testing.T) {
	for _, step := range []string{"create step-runner", "read step-runner", "remove step-runner"} {
		onDocker(t, func(t *testing.T, d *fakeDaemon) {
			m := d.openWithStepRunner(stepRunnerImage)
			broke := false
			d.intercept(step, 1, func(http.ResponseWriter, *http.Request, http.HandlerFunc) {
				broke = true
				panic(http.ErrAbortHandler)
			})
			running := m.start(withRunSteps)
			equal(t, "whether it broke at "+step, broke, true)
			equal(t, "the copy", d.helperFile(job.SharedStepRunner), fakeStepRunner)
			running.succeed()
		})
	}
}

func TestAStepRunnerImageThatGivesNoProgramFailsTheJobBeforeItStarts(t *testing.T) {
	for image, want := range map[string]job.Failure{
		buildImage: {Reason: gitlab.Unsupported, Message: `step_runner_image "alpine:3" has none at /step-runner`},
		"absent:1": {Reason: gitlab.ImagePullFailure, Message: `the image "absent:1" cannot be pulled`},
	} {
		onDocker(t, func(t *testing.T, d *fakeDaemon) {
			failed := d.openWithStepRunner(image).run(withRunSteps)
			failed.wantFailure(want.Reason, want.Message)
			equal(t, "NeverRan", failed.NeverRan(), true)
			failed.removeAll()
		})
	}
}
