package manager

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

func (f *fixture) startSingle(c testConfig, limits SingleOptions) *Single {
	f.t.Helper()
	single, err := StartSingle(f.t.Context(), f.config(c), f.options(), limits)
	check(f.t, err)
	f.managers = append(f.managers, single.Manager)
	pass(pickupTime)
	return single
}

// expectDoneAfter lets the time pass, and checks whether the manager has shut down.
func expectDoneAfter(t *testing.T, single *Single, span time.Duration, want bool) {
	t.Helper()
	pass(span)
	select {
	case <-single.Done():
		equal(t, "done", true, want)
	default:
		equal(t, "done", false, want)
	}
}

func TestASingleRunsExactlyItsJobsOneAtATime(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		first, second, third := f.enqueue(), f.enqueue(), f.enqueue()
		single := f.startSingle(testConfig{runner: "request_concurrency = 3"}, SingleOptions{MaxJobs: 2})
		first.expectRunning()
		second.expectState(gitlabsim.Pending)
		first.report(nil)
		second.expectRunning()
		expectDoneAfter(t, single, time.Minute, false)
		second.succeed()
		expectDoneAfter(t, single, time.Second, true)
		third.expectState(gitlabsim.Pending)
	})
}

func TestASinglesLastJobMayComeWhileItIsIdle(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		single := f.startSingle(testConfig{runner: "request_concurrency = 3"}, SingleOptions{MaxJobs: 1})
		expectDoneAfter(t, single, time.Hour+10*time.Second, false)
		first, second := f.enqueue(), f.enqueue()
		first.expectRunning().succeed()
		expectDoneAfter(t, single, time.Second, true)
		second.expectState(gitlabsim.Pending)
	})
}

func TestTheWaitTimeoutCountsFromTheEndOfTheLastJob(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		single := f.startSingle(testConfig{}, SingleOptions{WaitTimeout: 5 * time.Minute})
		pass(4 * time.Minute)
		long := f.enqueue().expectRunning()
		pass(20 * time.Minute)
		long.succeed()
		pass(4 * time.Minute)
		f.enqueue().expectRunning().succeed()
		expectDoneAfter(t, single, 4*time.Minute, false)
		expectDoneAfter(t, single, 2*time.Minute, true)
	})
}

func TestASingleThatGetsNoJobEndsAtTheWaitTimeout(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		single := f.startSingle(testConfig{}, SingleOptions{MaxJobs: 1, WaitTimeout: time.Minute})
		expectDoneAfter(t, single, 2*time.Minute, true)
		equal(t, "log lines", f.logged("--wait-timeout"), 1)
	})
}

func TestAnAbortFailsTheRunningJob(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		single := f.startSingle(testConfig{}, SingleOptions{})
		running := f.enqueue().expectRunning()
		equal(t, "has a job", single.HasOwnJob(), true)
		single.Abort("terminated")
		expectDoneAfter(t, single, 10*time.Second, true)
		running.expectFailed(gitlab.SystemFailure, "aborted: terminated")
		running.expectRemoved(true)
		equal(t, "has a job", single.HasOwnJob(), false)
	})
}

func TestAnAbortFailsAJobThatAnOpenRequestStillBrings(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		release := f.delayNextJobRequest()
		single := f.startSingle(testConfig{}, SingleOptions{})
		late := f.enqueue()
		single.Abort("terminated")
		release()
		expectDoneAfter(t, single, 10*time.Second, true)
		late.expectFailed(gitlab.SystemFailure, "aborted: terminated")
	})
}

func TestAnAdoptedJobIsNeitherCountedNorAborted(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		earlier := f.start(testConfig{})
		adopted := f.enqueue().expectRunning()
		f.stop(earlier)
		single := f.startSingle(testConfig{}, SingleOptions{MaxJobs: 1})
		equal(t, "log lines", []int{f.logged("Job adopted"), f.logged("--max-builds")}, []int{1, 0})
		single.Abort("terminated")
		expectDoneAfter(t, single, time.Minute, false)
		equal(t, "has a job", single.HasOwnJob(), false)
		adopted.succeed()
		expectDoneAfter(t, single, time.Second, true)
	})
}

func TestASingleTakesJobsOnlyForTheNamedRunner(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		other := f.gitlab.AddRunner()
		both := testConfig{tail: f.runnerEntry("other", other)}
		_, err := StartSingle(t.Context(), f.config(both), f.options(), SingleOptions{Runner: "absent"})
		contains(t, "the error", fmt.Sprint(err), `no runner named "absent"`)

		f.startSingle(both, SingleOptions{Runner: "other"})
		ignored := f.enqueue()
		f.enqueueFor(other, gitlabsim.Spec{}).expectRunning().succeed()
		pass(time.Minute)
		ignored.expectState(gitlabsim.Pending)
	})
}
