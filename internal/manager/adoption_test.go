package manager

import (
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/status"
)

func TestTheNextManagerAdoptsARunningJobAndItsSlot(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		config := testConfig{concurrent: 1}
		first := f.start(config)
		running := f.enqueue()
		f.stop(first)
		queued := f.enqueue()

		second := f.start(config)
		pass(time.Minute)
		queued.expectState(gitlabsim.Pending)
		equal(t, "the adopted job's phase", second.Status().Runners[0].Jobs[0].Phase, status.JobRunning)
		equal(t, "adoptions", f.logged("Job adopted"), 1)
		equal(t, "jobs counted as accepted", f.metric("gitlab_runner_jobs_total"), 0)
		equal(t, "start times counted", f.metric("berth_job_start_seconds"), 0)

		running.succeed()
		running.expectRemoved(true)
		queued.expectRunning()
	})
}

func TestAManagerThatRunsAdoptsEvenOverItsLimit(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		first := f.start(testConfig{})
		orphans := []testJob{f.enqueue(), f.enqueue()}
		survivor := f.start(testConfig{concurrent: 1})
		equal(t, "the survivor's jobs", survivor.Status().JobCount(), 0)
		f.stop(first)
		pass(time.Second)
		equal(t, "the survivor's jobs", survivor.Status().JobCount(), 2)

		orphans[0].succeed()
		queued := f.enqueue().expectState(gitlabsim.Pending)
		orphans[1].succeed()
		queued.expectRunning()
	})
}

func TestOnlyItsOwnRunnerFailsAJobWhosePodDiedWithoutAManager(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		first := f.start(testConfig{})
		evicted := f.enqueue()
		f.stop(first)
		evicted.evict()

		own := f.runner
		f.runner = f.gitlab.AddRunner()
		f.start(testConfig{})
		evicted.expectState(gitlab.Running)

		f.runner = own
		f.start(testConfig{})
		evicted.expectFailed(gitlab.SystemFailure, "evicted")
		evicted.expectRemoved(true)
	})
}

func TestAnAdoptedJobNeverMovesAndLeavesItsCellInService(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("a", fakeCell{pending: true})
		first := f.start(withCells("a"))
		pending := []testJob{f.enqueue(), f.enqueue(), f.enqueue()}
		f.stop(first)
		second := f.start(withCells("a"))
		f.reload(second, withCells("a", "b"))
		for _, each := range pending {
			each.evict()
			each.expectFailed(gitlab.SystemFailure, "evicted")
			equal(t, "cells tried", each.cellsTried(), []string{"a"})
		}
		f.expectCell(second, "a", status.Taking)
	})
}

func TestAnAdoptedJobKeepsItsDeadline(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		config := testConfig{runner: `prepare_timeout = "1m"`}
		first := f.start(config)
		hung := f.enqueueSpec(gitlabsim.Spec{Timeout: 10 * time.Minute})
		f.stop(first)
		pass(5 * time.Minute)
		f.start(config)
		pass(10 * time.Minute)
		hung.expectFailed(gitlab.ExecutionTimeout, "timeout of 10m0s")
		equal(t, "the job's duration", hung.Snapshot().Finished.Sub(hung.Snapshot().Accepted), 10*time.Minute+30*time.Second)
	})
}

func TestAPodOutlivesAManagerThatCouldNotReportItsFailure(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		first := f.start(testConfig{})
		evicted := f.enqueue()
		f.gitlab.SetOutage(gitlabsim.BadGateway)
		evicted.evict()
		f.stop(first)
		evicted.expectRemoved(false)

		f.gitlab.SetOutage(gitlabsim.None)
		f.start(testConfig{})
		evicted.expectFailed(gitlab.SystemFailure, "evicted")
		evicted.expectRemoved(true)
	})
}

func TestAnAdoptedJobCountsAgainstItsOwnCell(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		config := withCells("a limit = 1", "b limit = 1", "c limit = 1")
		first := f.start(config)
		f.enqueue().expectRunning("a")
		inB := f.enqueue().expectRunning("b")
		f.stop(first)
		f.cluster.set("a", fakeCell{openDelay: time.Second}) // so that cell c finds the jobs
		f.cluster.set("b", fakeCell{openDelay: time.Second})
		f.start(config)
		f.enqueue().expectRunning("c")
		queued := f.enqueue().expectState(gitlabsim.Pending)
		inB.succeed()
		queued.expectRunning("b")
	})
}
