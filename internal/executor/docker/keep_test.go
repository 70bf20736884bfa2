package docker

import (
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// failAndAskToBeKept has the job's helper exit, and its build container go on.
func (j *waitingJob) failAndAskToBeKept() {
	j.t.Helper()
	outcome := job.Outcome{Reported: true, Kept: true, Failure: job.Failf(gitlab.ScriptFailure, "exit code 1")}
	j.fake.change(jobID, jobspec.HelperRole, func(helper *fakeContainer) { j.fake.finishLocked(helper, outcome) })
	got, _ := j.result()
	equal(j.t, "the outcome", got, outcome)
}

func TestKeptContainersAreNotAdoptedAndGoOnTime(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		m := d.open(`keep_failed_jobs = {duration = "1m"}`)
		m.keepFailed = m.runner.Docker.KeepFailedJobs // as Open does, which cannot dial the fake
		running := m.start(withService)
		running.failAndAskToBeKept()
		must(t, running.Remove(t.Context()))
		must(t, running.Remove(t.Context()))
		other := d.open()
		for range 3 {
			equal(t, "the concurrent ids in use", m.UsedConcurrentIDs().Len(), 1)
			m.wantNoAdoption()
			other.wantNoAdoption()
			time.Sleep(25 * time.Second)
		}
		if len(d.objectsOf(jobID)) == 0 {
			t.Fatal("the job was removed before its time")
		}
		other.wantNoAdoption()
		equal(t, "what is left of the job", d.objectsOf(jobID), nil)
		m.wantNoAdoption()
		equal(t, "the concurrent ids in use", m.UsedConcurrentIDs().Len(), 0)
	})
}

func TestAJobCannotHaveItselfKept(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		running := d.open().start()
		running.failAndAskToBeKept()
		running.removeAll()
	})
}
