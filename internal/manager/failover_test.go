package manager

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
)

func TestAJobThatACellRefusesMovesToTheNext(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("bad", refusing)
		m := f.start(withCells("bad", "good"))
		moved := f.enqueue().expectRunning("bad", "good")
		moved.expectLogged("Running with berth", "Leaving cell bad", "refused the pod")
		equal(t, "earlier tries", moved.pod().order.Failovers, 1)
		equal(t, "the plan's preamble", moved.pod().order.Plan.Preamble, moved.Snapshot().Trace)
		equal(t, "the job's cell in the status", m.Status().Runners[0].Jobs[0].Cell, "good")
		equal(t, "moves counted", f.metric("berth_job_moves_total", "bad"), 1)
		equal(t, "plan times counted", f.metric("berth_job_start_seconds", "plan"), 1)
	})
}

func TestAJobMovesOnlyOnProofAndOnlyIfAnotherCellCouldDoBetter(t *testing.T) {
	for name, test := range map[string]struct {
		err        error
		wantGroups string // the first letter of each cell that is tried
	}{
		"the reply to its creation was lost": {errNoAnswer, "a"},
		"its image is wrong":                 {job.Failf(gitlab.ImagePullFailure, "no such image"), "a"},
		"every cell fails it":                {errors.New("refused"), "aaa"},
		"it fits no cell of a group":         {job.Failf(gitlab.ConfigurationError, "too large"), "ab"},
	} {
		runWithFixture(t, name, func(t *testing.T, f *fixture) {
			for _, cell := range []string{"a-1", "a-2", "a-3", "a-4", "b"} {
				f.cluster.set(cell, refuseWith(test.err))
			}
			f.start(withCells("a count = 4", "b"))
			var groups strings.Builder
			for _, cell := range slices.Compact(f.enqueue().expectState(gitlab.Failed).cellsTried()) {
				groups.WriteByte(cell[0])
			}
			equal(t, "groups tried", groups.String(), test.wantGroups)
		})
	}
}

func TestAJobWhosePodIsEvicted(t *testing.T) {
	runWithFixture(t, "moves if it never ran", func(_ *testing.T, f *fixture) {
		f.cluster.set("a", fakeCell{pending: true})
		f.start(withCells("a", "b"))
		evicted := f.enqueue()
		evicted.evict()
		evicted.expectRunning("a", "b")
	})
	runWithFixture(t, "fails if it has started", func(t *testing.T, f *fixture) {
		f.start(withCells("a", "b"))
		evicted := f.enqueue()
		evicted.evict()
		evicted.expectFailed(gitlab.SystemFailure, "evicted")
		equal(t, "cells tried", evicted.cellsTried(), []string{"a"})
	})
	runWithFixture(t, "fails if it may have started unseen", func(t *testing.T, f *fixture) {
		f.cluster.set("a", fakeCell{pending: true, noProof: true})
		f.start(withCells("a", "b"))
		evicted := f.enqueue()
		evicted.evict()
		evicted.expectFailed(gitlab.SystemFailure, "evicted")
		equal(t, "cells tried", evicted.cellsTried(), []string{"a"})
	})
	runWithFixture(t, "fails if the pod cannot be removed", func(t *testing.T, f *fixture) {
		f.cluster.set("a", fakeCell{pending: true, removeErr: errors.New("forbidden")})
		f.start(withCells("a", "b"))
		evicted := f.enqueue()
		evicted.evict()
		evicted.expectFailed(gitlab.SystemFailure, "evicted")
		equal(t, "cells tried", evicted.cellsTried(), []string{"a"})
	})
}

func TestAJobSkipsTheCellsThatRejectItsPlan(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		for _, cell := range []string{"small", "medium"} {
			f.cluster.set(cell, fakeCell{reviewErr: job.Failf(gitlab.ConfigurationError, "too large")})
		}
		f.start(withCells("small", "medium", "large"))
		f.enqueue().expectRunning("large").expectLogged("Running with berth")
	})
}

func TestAJobThatMovesToACellAtItsLimit(t *testing.T) {
	wait := func(f *fixture) (running, waiting testJob) {
		f.cluster.set("bad", refusing)
		f.start(withCells("good limit = 1", "bad"))
		running = f.enqueue().expectRunning("good")
		waiting = f.enqueue()
		pass(2 * time.Minute)
		return running, waiting.expectUnplaced()
	}
	runWithFixture(t, "waits for the limit", func(_ *testing.T, f *fixture) {
		running, waiting := wait(f)
		running.succeed()
		waiting.expectRunning("bad", "good")
	})
	runWithFixture(t, "fails after three minutes", func(_ *testing.T, f *fixture) {
		_, waiting := wait(f)
		pass(time.Minute)
		waiting.expectFailed(gitlab.SystemFailure, "refused the pod")
	})
	runWithFixture(t, "fails if the manager stops", func(_ *testing.T, f *fixture) {
		f.cluster.set("good", stuck) // a running job would give up its slot at the stop
		f.cluster.set("bad", refusing)
		m := f.start(withCells("good limit = 1", "bad"))
		f.enqueue()
		waiting := f.enqueue().expectUnplaced()
		f.stop(m)
		waiting.expectFailed(gitlab.SystemFailure, "refused the pod")
	})
}

// outOfQuota is a cell in which a job waits, and asks each second whether another cell has room.
var outOfQuota = fakeCell{beforePlace: func(ctx context.Context, order executor.PlaceRequest) error {
	for ctx.Err() == nil && !order.Move() {
		time.Sleep(time.Second)
	}
	return job.Failf(gitlab.SystemFailure, "the quota is used up").WithCause(job.CauseNoCapacity)
}}

func TestAWaitingJobMovesOnceAnotherCellHasRoom(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.cluster.set("a", outOfQuota)
		f.cluster.set("b", fakeCell{quota: new(0)})
		f.start(withCells("a", "b"))
		waiting := f.enqueue()
		pass(time.Minute)
		waiting.expectUnplaced()

		f.cluster.set("b", fakeCell{})
		pass(2 * time.Second)
		waiting.expectRunning("a", "b")
		for range breakerThreshold { // a wait is not the cell's failure, so jobs still try it
			f.enqueue().expectRunning("a", "b")
		}
	})
}

func TestAWaitingJobDoesNotMoveBack(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("a", outOfQuota)
		f.cluster.set("b", outOfQuota)
		f.start(withCells("a", "b"))
		waiting := f.enqueueSpec(gitlabsim.Spec{Timeout: time.Minute})
		pass(time.Minute)
		waiting.expectFailed(gitlab.SystemFailure, "the timeout of 1m0s passed")
		equal(t, "cells tried", waiting.cellsTried(), []string{"a", "b"})
	})
}
