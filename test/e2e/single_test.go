//go:build e2e

package e2e

import (
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/test/rig"
)

// expectSingleRuns has one run-single finish a job, and another abort the next.
func expectSingleRuns(r *rig.Rig) {
	r.T.Helper()
	start := func() *rig.Manager {
		return r.LaunchCommand("run-single", r.TOML(rig.Config{}), "--runner", "rig", "--max-builds", "1", "--shutdown-timeout", "120")
	}
	expectExit := func(manager *rig.Manager) {
		if code := manager.Wait(); code != 0 {
			r.T.Errorf("run-single exited with %d", code)
		}
	}
	finished := r.Script("true")
	aborted := r.Script("echo waiting", "sleep 300")
	expectExit(start())
	finished.Expect(rig.Want{})

	manager := start()
	aborted.AwaitLine("waiting")
	manager.Signal(syscall.SIGTERM)
	aborted.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure, Once: []string{"aborted: the runner got the signal"}})
	expectExit(manager)
}

func TestRunSingleLeavesNothingOnKubernetes(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.quota("pods", "pods: 1", "")
	expectSingleRuns(c.Rig)
	c.expectNo("pods,secrets")
}

func TestRunSingleLeavesNothingOnDocker(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	expectSingleRuns(e.Rig)
	e.expectNoJobs()
}
