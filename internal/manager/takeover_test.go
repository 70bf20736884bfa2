package manager

import (
	"context"
	"testing"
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

func TestAJobThatNoOtherManagerKnowsStillRunsAfterATakeover(t *testing.T) {
	for name, takeOver := range takeovers {
		runWithFixture(t, name, func(_ *testing.T, f *fixture) {
			f.cluster.set("", fakeCell{hasJournal: true, beforePlace: func(context.Context, executor.PlaceRequest) error {
				f.cluster.set("", fakeCell{hasJournal: true})
				takeOver(f)
				return journal.ErrTakenOver
			}})
			f.start(testConfig{})
			arrived := f.enqueue()
			pass(pickupTime)
			arrived.expectRanOnce()
		})
	}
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
