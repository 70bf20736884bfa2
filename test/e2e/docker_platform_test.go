//go:build e2e

package e2e

import (
	"runtime"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestOneNameForTwoPlatformsOnDocker(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	const foreign = "s390x"
	e, image := newEngine(t), servePlatforms(t, runtime.GOARCH, foreign)
	e.Start(rig.Config{Table: "allowed_pull_policies = ['always', 'if-not-present', 'never']"})
	for _, step := range []struct{ platform, policy, want string }{
		{"", "always", runtime.GOARCH},
		{"linux/" + foreign, "if-not-present", foreign},
		{"linux/" + foreign, "never", foreign},
		{"linux/" + runtime.GOARCH, "if-not-present", runtime.GOARCH},
		{"linux/" + foreign, "always", foreign},
		{"", "always", runtime.GOARCH},
	} {
		e.Enqueue(gitlabsim.Spec{Image: image, Script: []string{`echo "runs on $ARCHITECTURE"`}, Edit: withImage(func(image *gitlab.Image) {
			image.PullPolicy, image.ExecutorOpts.Docker.Platform = []string{step.policy}, step.platform
		})}).Expect(rig.Want{Lines: []string{"runs on " + step.want}})
	}
	e.expectNoJobs()
}
