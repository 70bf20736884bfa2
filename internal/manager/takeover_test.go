package manager

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

// takeovers are the ways in which a manager can be taken for dead. Each returns before the manager has noticed.
var takeovers = map[string]func(*fixture){
	"a pause": func(f *fixture) { f.suspendedFor.Add(int64(time.Minute)) },
	"a lost Lease": func(f *fixture) {
		f.cluster.locked(func() {
			for _, each := range f.cluster.executors {
				each.leaseErr = journal.ErrTakenOver
			}
		})
	},
}

func TestAManagerSaysNothingOfAJobThatAnotherHasTakenOver(t *testing.T) {
	for name, takeOver := range takeovers {
		runWithFixture(t, name, func(t *testing.T, f *fixture) {
			f.start(testConfig{})
			taken := f.enqueue()
			takeOver(f)
			// The other manager has placed the job again, so this one sees only that its pod has gone.
			check(t, taken.pod().Remove(t.Context()))
			taken.pod().end(job.Outcome{Failure: job.Failf(gitlab.SystemFailure, "the pod was deleted")})
			pass(time.Minute)

			taken.expectState(gitlab.Running)
			equal(t, "lines on the job", f.logged("job="), 1)
			equal(t, "failures counted", f.metric("gitlab_runner_failed_jobs_total"), 0)
			equal(t, "warnings", f.logged("Starting over"), 1)
			f.enqueue().expectRunning()
		})
	}
}

func TestAManagerThatStartsOverAdoptsTheJobsThatAreStillFree(t *testing.T) {
	for name, takeOver := range takeovers {
		runWithFixture(t, name, func(t *testing.T, f *fixture) {
			f.cluster.set("", fakeCell{hasJournal: true})
			m := f.start(testConfig{})
			running := f.enqueue()
			f.cluster.set("", waitingForQuota)
			waiting := f.enqueue()

			f.cluster.set("", fakeCell{hasJournal: true})
			takeOver(f)
			pass(2 * pickupTime)
			equal(t, "jobs in the status", m.Status().JobCount(), 2)
			running.expectRanOnce()
			waiting.expectRanOnce()
			equal(t, "results logged", f.logged("Job succeeded"), 2)
		})
	}
}

// takeOverAtPlace has the cell taken over just as it is given a job. When it opens again, it is next.
func (f *fixture) takeOverAtPlace(takeOver func(*fixture), first, next fakeCell) {
	first.beforePlace = func(context.Context, executor.PlaceRequest) error {
		f.cluster.set("", next)
		takeOver(f)
		return journal.ErrTakenOver
	}
	f.cluster.set("", first)
}

func TestAJobThatNoOtherManagerKnowsStillRunsAfterATakeover(t *testing.T) {
	for name, takeOver := range takeovers {
		runWithFixture(t, name, func(_ *testing.T, f *fixture) {
			f.takeOverAtPlace(takeOver, fakeCell{hasJournal: true}, fakeCell{hasJournal: true})
			f.start(testConfig{})
			arrived := f.enqueue()
			pass(pickupTime)
			arrived.expectRanOnce()
		})
	}
}

func TestAManagerThatStopsWithoutACellFailsOnlyAJobThatNobodyElseHas(t *testing.T) {
	for _, want := range []gitlab.State{gitlab.Failed, gitlab.Running} {
		runWithFixture(t, string(want), func(_ *testing.T, f *fixture) {
			f.takeOverAtPlace(takeovers["a lost Lease"], fakeCell{}, fakeCell{openErr: errNoAnswer})
			m := f.start(testConfig{})
			arrived := f.enqueue()
			pass(pickupTime)
			if want == gitlab.Running {
				arrived.appendAsAgent()
			}
			f.stop(m)
			arrived.expectState(want)
		})
	}
}

func TestAJobThatStartsOverDuringAReloadStillRuns(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.takeOverAtPlace(takeovers["a lost Lease"], fakeCell{hasJournal: true}, fakeCell{openErr: errNoAnswer})
		m := f.start(testConfig{})
		arrived := f.enqueue()
		pass(pickupTime)
		f.cluster.set("", fakeCell{hasJournal: true})
		f.reload(m, testConfig{runner: "request_concurrency = 3"})
		pass(pickupTime)
		arrived.expectRanOnce()
	})
}

func TestTwoCopiesOfAJobAreRecoveredInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recovering recoveringJobs
		began := time.Now()
		time.AfterFunc(time.Minute, recovering.awaitTurn(1))
		recovering.awaitTurn(2)()
		equal(t, "the wait of another job", time.Since(began), 0)
		recovering.awaitTurn(1)()
		equal(t, "the wait of the second copy", time.Since(began), time.Minute)
	})
}

func TestOnlyALongStandstillIsAPause(t *testing.T) {
	now := time.Now()
	pauses := newSuspendDetector(func() time.Time { return now })
	for _, step := range []struct {
		gap  time.Duration
		want int
	}{{time.Second, 0}, {maxSuspension, 0}, {-time.Hour, 0}, {maxSuspension + time.Second, 1}, {0, 1}} {
		now = now.Add(step.gap)
		equal(t, "pauses after "+step.gap.String(), pauses.count(), step.want)
	}
}
