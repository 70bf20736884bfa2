package docker

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// leavePlacedJob leaves a job that has its helper and its network, and has not started.
func leavePlacedJob(t *testing.T, d *fakeDaemon) {
	t.Helper()
	m := d.open()
	_, err := m.place(withService)
	must(t, err)
	m.close()
}

func TestAManagerThatLosesItsJobDuringAnOutageLeavesItAlone(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		first := d.open()
		running := first.start()
		first.link.cut()
		synctest.Wait()
		adopted := d.open().adoptJob()
		adopted.awaitStart()
		first.link.restore()

		d.exit(jobID, jobspec.HelperRole, 137, "")
		running.wantLeft()
		adopted.wantFailure(gitlab.SystemFailure, "exit code 137")
	})
}

func TestAManagerThatLosesItsJobDuringAPullDoesNotStartIt(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		pulled := make(chan struct{})
		d.intercept("pull", 1, func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			<-pulled
			serve(w, r)
		})
		pulling := d.open().run()
		synctest.Wait()
		d.change(jobID, jobspec.HelperRole, func(c *fakeContainer) { c.name = "berth-owner-9-helper-another" })
		close(pulled)
		pulling.wantLeft()
		equal(t, "starts", d.startsOf(jobID), 0)
	})
}

func TestAnAdoptedJobWhoseBuildContainerNeverStartedGetsItStarted(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		first := d.open()
		d.intercept("start build", 1, func(http.ResponseWriter, *http.Request, http.HandlerFunc) {})
		first.start().leave()
		first.close()
		d.change(jobID, jobspec.HelperRole, func(c *fakeContainer) { delete(c.files, job.PlanFile) }) // as an older agent does at once
		equal(t, "whether the job runs", d.isRunning(jobID), false)
		d.open().adoptJob().succeed()
	})
}

func TestAJobWhoseHelperWaitsForItsImagesIsLaunchedByTheNextManager(t *testing.T) {
	for _, hostRestarts := range []bool{false, true} {
		onDocker(t, func(t *testing.T, d *fakeDaemon) {
			leaveJobDuringPull(t, d)
			if hostRestarts {
				d.exit(jobID, jobspec.HelperRole, 0, "")
			}
			adopted := d.open().adoptJob()
			adopted.awaitStart()
			equal(t, "the service's endpoints", len(d.agentsLaunch().Endpoints[0]), 1)
			adopted.succeed()
		})
	}
}

func leaveJobDuringPull(t *testing.T, d *fakeDaemon) {
	t.Helper()
	slowPulls(d)
	first := d.open()
	pulling := first.run(withService)
	time.Sleep(time.Second)
	pulling.leave()
	first.close()
	equal(t, "whether the helper runs", d.container(jobspec.HelperRole).state.Running, true)
}

func TestAPlanThatWasEditedInTheHelperIsNotLaunched(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		leaveJobDuringPull(t, d)
		plan := d.agentsPlan()
		plan.Services[0].Image = "not-allowed:1"
		edited, err := plan.Encode()
		must(t, err)
		d.change(jobID, jobspec.HelperRole, func(c *fakeContainer) { c.files[job.PlanFile] = string(edited) })
		d.open().adoptJob().wantFailure(gitlab.SystemFailure, "has been changed")
		equal(t, "starts", d.startsOf(jobID), 0)
	})
}

func TestAPlanIsNotReadBackOnceJobCodeMayHaveRun(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		first := d.open()
		first.start().leave()
		first.close()
		d.change(jobID, jobspec.HelperRole, func(c *fakeContainer) { c.files[job.PlanFile] = "forged by a hook" })
		d.open().adoptJob().succeed()
		equal(t, "pulls", d.count("pull"), 1)
	})
}

func TestAnUnstartedJobWhosePlanCannotBeReadFails(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		leavePlacedJob(t, d)
		d.change(jobID, jobspec.HelperRole, func(c *fakeContainer) { c.files[job.PlanFile] = "another release's" })
		adopted := d.open().adoptJob()
		adopted.wantFailure(gitlab.SystemFailure, "the next cannot start it")
		adopted.removeAll()
		equal(t, "starts", d.startsOf(jobID), 0)
	})
}

func TestAHelperWithoutItsJobsRecordIsRemoved(t *testing.T) {
	for name, damage := range map[string]func(*fakeContainer){
		"it has none":          func(c *fakeContainer) { delete(c.files, jobspec.RecordFile) },
		"it is cut short":      func(c *fakeContainer) { c.files[jobspec.RecordFile] = "{" },
		"it has another job's": func(c *fakeContainer) { c.files[jobspec.RecordFile] = `{"version": 1, "id": 10, "token": "other"}` },
	} {
		t.Run(name, func(t *testing.T) {
			onDocker(t, func(t *testing.T, d *fakeDaemon) {
				leavePlacedJob(t, d)
				d.change(jobID, jobspec.HelperRole, damage)
				d.open().wantNoAdoption()
				equal(t, "what is left", d.objectsOf(jobID), nil)
			})
		})
	}
}

func TestAnAdoptionThatFailsHalfWayIsFinishedByTheNextCall(t *testing.T) {
	for name, fault := range map[string]func(*fakeDaemon){
		"the rename's reply is lost": func(d *fakeDaemon) { d.loseReply("rename helper") },
		"the record cannot be read":  func(d *fakeDaemon) { d.fail("read helper", 1, "input/output error") },
	} {
		t.Run(name, func(t *testing.T) {
			onDocker(t, func(t *testing.T, d *fakeDaemon) {
				leavePlacedJob(t, d)
				m := d.open()
				fault(d)
				m.wantNoAdoption()
				contains(t, "the manager's log", m.managerLog.String(), "could not be adopted or removed yet")
				m.adoptJob().succeed()
			})
		})
	}
}

func TestWhatAJobLeavesWithoutItsHelperIsSweptAway(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		first := d.open()
		first.start(withService).leave()
		first.close()
		d.remove(jobID, jobspec.HelperRole)
		d.open().wantNoAdoption()
		equal(t, "what is left", d.objectsOf(jobID), nil)
		d.edit(func() { equal(t, "reused volumes", len(d.volumes), 1) })
	})
}

func TestAJobThatCouldNotBeRemovedIsFoundAgain(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		m := d.open()
		running := m.start()
		d.finish(jobID, job.Outcome{Reported: true})
		running.result()
		d.fail("remove build", always, "device or resource busy")
		if err := running.Remove(t.Context()); err == nil {
			t.Fatal("Remove reported no error")
		}
		d.fail("remove build", 2, "device or resource busy")
		adopted := m.adoptJob()
		outcome, _ := adopted.result()
		equal(t, "the outcome", outcome, job.Outcome{Reported: true})
		adopted.removeAll()
		equal(t, "starts", d.startsOf(jobID), 1)
	})
}

func TestNetworksAndVolumesAreListedOnlyOnceInAWhile(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		m := d.open()
		for range 60 {
			m.wantNoAdoption()
			time.Sleep(time.Second)
		}
		equal(t, "lists", []int{d.count("list"), d.count("list networks"), d.count("list volumes")}, []int{60, 2, 2})
	})
}
