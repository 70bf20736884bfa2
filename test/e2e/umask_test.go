//go:build e2e

package e2e

import (
	"testing"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestWithoutUmaskAnEntrypointOwnsTheCheckoutOnDocker(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	e.Start(rig.Config{Tail: "[runners.feature_flags]\nFF_DISABLE_UMASK_FOR_DOCKER_EXECUTOR = true"})
	spec := underEntrypoint("testbed.local/nonroot:1", `echo entered | tee "$CI_PROJECT_DIR/README.md" && exec "$@"`, `stat -c "%u %a" README.md`)
	spec.Variables = nil
	e.Enqueue(spec).Expect(rig.Want{Lines: []string{"entered", "1000 644"}})
}

func TestWithoutUmaskAHelperThatCannotChangeOwnersSaysSo(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Start(rig.Config{Tail: "[runners.kubernetes.helper_container_security_context]\nrun_as_user = 1234"})
	c.Enqueue(gitlabsim.Spec{
		Image: "testbed.local/nonroot:1", Variables: variables("FF_DISABLE_UMASK_FOR_KUBERNETES_EXECUTOR", "true"),
		Script: []string{"echo edited >README.md; touch src/new ../sibling"},
	}).Expect(rig.Want{Once: []string{"writable by all in spite of the FF_DISABLE_UMASK flag"}})
}
