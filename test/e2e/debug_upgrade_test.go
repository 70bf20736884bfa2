//go:build e2e && release

package e2e

import (
	"syscall"
	"testing"

	"github.com/berth-ci/berth/test/jobs"
	"github.com/berth-ci/berth/test/rig"
)

// keepAndRollBack leaves a kept job to a manager of the previous release.
func keepAndRollBack(r *rig.Rig) rig.Job {
	r.T.Helper()
	first := r.Start(rig.Config{Table: keepOne})
	job := failToKeep(r, jobs.ToDebug(""), "--")
	first.WaitLog(" kept")
	first.Stop(syscall.SIGTERM)
	release{program: *previousProgram, agentImage: previousAgentImage}.start(r, rig.Config{})
	return job
}

func expectOneResult(t *testing.T, job rig.Job) {
	t.Helper()
	if got := job.Expect(rig.Want{State: "failed", Once: []string{"Job failed"}}); got.FinalUpdates != 1 {
		t.Errorf("the job has %d final updates", got.FinalUpdates)
	}
}

func TestReleasesBeforeKeptJobsRemoveThemOnKubernetes(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	job := keepAndRollBack(c.Rig)
	c.expectNo("pods,secrets")
	expectOneResult(t, job)
}

func TestReleasesBeforeKeptJobsRemoveThemOnDocker(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	job := keepAndRollBack(e.Rig)
	e.expectNoJobs()
	expectOneResult(t, job)
}
