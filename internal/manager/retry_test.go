package manager

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// retryingPod is a fakePod whose first tries are lost at once.
type retryingPod struct {
	*fakePod
	retries
	worthRetrying bool
}

// retries says how a cell's pods are lost and placed again.
type retries struct {
	lostTries int
	// placeAgain may be nil. mayHaveRun means that its error leaves no proof.
	placeAgain func(context.Context) error
	mayHaveRun bool
}

func (p *retryingPod) Wait(ctx context.Context, observer executor.Observer) (job.Outcome, bool) {
	if p.lostTries == 0 {
		return p.fakePod.Wait(ctx, observer)
	}
	p.lostTries--
	p.worthRetrying = true
	return job.Outcome{Failure: job.Failf(gitlab.SystemFailure, "the pod was rejected")}, true
}

func (p *retryingPod) WorthRetrying() bool { return p.worthRetrying }

func (p *retryingPod) NeverRan() bool {
	return p.worthRetrying || (!p.mayHaveRun && p.fakePod.NeverRan())
}

func (p *retryingPod) PlaceAgain(ctx context.Context) error {
	p.worthRetrying = false
	if p.placeAgain == nil {
		return nil
	}
	return p.placeAgain(ctx)
}

func TestTriesInOneCellAreNeitherMovesNorFailuresOfTheCell(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("a", fakeCell{retries: retries{lostTries: 2 * breakerThreshold}})
		f.start(withCells("a", "b"))
		f.enqueue().expectRunning("a")
		f.enqueue().expectRunning("a")
		equal(t, "place times counted", f.metric("berth_job_start_seconds", "place"), 2)
	})
}

func TestAJobThatItsCellCannotPlaceAgain(t *testing.T) {
	refuse := func(context.Context) error { return errors.New("the second pod was refused") }
	runWithFixture(t, "moves if it never ran", func(_ *testing.T, f *fixture) {
		f.cluster.set("a", fakeCell{pending: true, retries: retries{lostTries: 1, placeAgain: refuse}})
		f.start(withCells("a", "b"))
		f.enqueue().expectRunning("a", "b").expectLogged("Leaving cell a", "the second pod was refused")
	})
	runWithFixture(t, "fails if it may have run", func(t *testing.T, f *fixture) {
		f.cluster.set("a", fakeCell{pending: true, retries: retries{lostTries: 1, placeAgain: refuse, mayHaveRun: true}})
		f.start(withCells("a", "b"))
		failed := f.enqueue()
		failed.expectFailed(gitlab.SystemFailure, "the second pod was refused")
		equal(t, "cells tried", failed.cellsTried(), []string{"a"})
	})
}

func TestAManagerThatStopsWhileItPlacesAJobAgainHandsItOver(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		finishLate := func(ctx context.Context) error {
			<-ctx.Done()
			time.Sleep(time.Second)
			return nil
		}
		f.cluster.set("a", fakeCell{pending: true, retries: retries{lostTries: 1, placeAgain: finishLate}})
		m := f.start(withCells("a"))
		waiting := f.enqueue()
		f.stop(m)
		waiting.expectState(gitlab.Running)
		equal(t, "the pod was removed", waiting.pod().isRemoved(), false)
	})
}

func TestAnAdoptedJobIsPlacedAgainInItsOwnCellOnly(t *testing.T) {
	adopt := func(f *fixture, placeAgain func(context.Context) error) testJob {
		f.cluster.set("a", fakeCell{pending: true})
		first := f.start(withCells("a"))
		waiting := f.enqueue()
		f.stop(first)
		f.cluster.locked(func() { f.cluster.adoptedRetries = retries{lostTries: 1, placeAgain: placeAgain} })
		f.start(withCells("a", "b"))
		pass(time.Minute)
		return waiting
	}
	runWithFixture(t, "its next pod runs", func(_ *testing.T, f *fixture) {
		waiting := adopt(f, nil)
		waiting.expectState(gitlab.Running)
		waiting.pod().start()
		waiting.succeed()
	})
	runWithFixture(t, "its next pod is refused", func(t *testing.T, f *fixture) {
		failed := adopt(f, func(context.Context) error { return errors.New("the second pod was refused") })
		failed.expectFailed(gitlab.SystemFailure, "the second pod was refused")
		equal(t, "cells tried", failed.cellsTried(), []string{"a"})
	})
}
