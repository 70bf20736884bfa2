//go:build e2e

package e2e

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestWhileItsRegistryIsDownAJobFallsBackToTheImagesOnItsNode(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	var down atomic.Bool
	image := serveImage(t, "bin/sh", staticShell(t), func(w http.ResponseWriter, _ *http.Request) bool {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return true
		}
		return false
	})
	// The agent's image is in no registry, so the helper falls back for every job.
	c.Table = "namespace = '" + c.namespace + `'
pull_policy = ["always", "if-not-present"]`
	c.Start(rig.Config{})
	spec := gitlabsim.Spec{
		Image:    image,
		Services: []gitlab.Image{{Name: image, Alias: "db", Command: []string{"sh", "-c", "exit 0"}}},
		Script:   []string{"echo 'ran' once"},
	}
	const fallback = `WARNING: Trying the pull policy if-not-present, since the image "`
	c.Enqueue(spec).Expect(rig.Want{Once: []string{"ran once", fallback + agentImage}, Lacks: []string{fallback + image}})

	down.Store(true)
	c.Enqueue(spec).Expect(rig.Want{Once: []string{"ran once", fallback + image + `" for the build`, fallback + image + `" for the db`}})
	c.expectNo("pods,secrets")
}

func TestAServiceAloneFallsBackBeforeAnyHookHasRun(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Start(rig.Config{Table: `allowed_pull_policies = ["never", "if-not-present"]`, Runner: `pre_get_sources_script = "echo 'hook' ran"`})
	service := gitlab.Image{Name: serveImage(t, "bin/sh", staticShell(t), nil), Command: []string{"sh", "-c", "exit 0"}, PullPolicy: []string{"never", "if-not-present"}}
	c.Enqueue(gitlabsim.Spec{Services: []gitlab.Image{service}, Script: []string{"true"}}).
		Expect(rig.Want{Once: []string{"Running with berth", "Trying the pull policy if-not-present", "hook ran"}})
	c.expectNo("pods,secrets")
}
