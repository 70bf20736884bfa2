package manager

import (
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/status"
)

func TestACellThatFailsItsJobsIsSetAsideProbedAndBroughtBack(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("bad", refusing)
		m := f.start(withCells("bad", "good"))
		for range breakerThreshold {
			f.enqueue().expectRunning("bad", "good")
		}
		contains(t, "why the cell is set aside", f.expectCell(m, "bad", status.CircuitOpen).Why, "its jobs keep failing: system")
		f.enqueue().expectRunning("good")

		pass(minCooldown)
		f.expectCell(m, "bad", status.Probing)
		f.enqueue().expectRunning("bad", "good")
		pass(minCooldown)
		f.expectCell(m, "bad", status.CircuitOpen) // for twice as long

		f.cluster.set("bad", fakeCell{pending: true})
		pass(minCooldown)
		probe := f.enqueue().expectRunning("bad")
		f.enqueue().expectRunning("good") // there is one probe at a time
		probe.pod().start()
		pass(0)
		f.expectCell(m, "bad", status.Taking)
		f.enqueue().expectRunning("bad")
	})
}

func TestPollingResumesWhenTheOnlyCellsCooldownEnds(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("only", refusing)
		f.start(withCells("only"))
		for range breakerThreshold {
			f.enqueue().expectFailed(gitlab.SystemFailure)
		}
		f.cluster.set("only", fakeCell{})
		queued := f.enqueue()
		equal(t, "cells tried", queued.cellsTried(), nil)
		pass(minCooldown)
		queued.expectRunning("only")
	})
}

func TestACellStaysInService(t *testing.T) {
	runWithFixture(t, "if its jobs fail by their own fault", func(_ *testing.T, f *fixture) {
		m := f.start(withCells("a"))
		for range breakerThreshold {
			f.enqueue().report(job.Failf(gitlab.SystemFailure, "a job can report any reason"))
		}
		f.expectCell(m, "a", status.Taking)
	})
	runWithFixture(t, "if its failures are not in a row", func(_ *testing.T, f *fixture) {
		m := f.start(withCells("a"))
		for range breakerThreshold {
			f.enqueue().succeed()
			f.enqueue().evict()
			f.enqueue().evict()
		}
		f.expectCell(m, "a", status.Taking)
	})
	runWithFixture(t, "if the runner has no cells", func(_ *testing.T, f *fixture) {
		f.cluster.set("", refusing)
		m := f.start(testConfig{})
		for range breakerThreshold {
			f.enqueue().expectFailed(gitlab.SystemFailure)
		}
		f.expectCell(m, "", status.Taking)
	})
}

func TestTheCooldownDoublesAndOneFailureAfterAProbeRestartsIt(t *testing.T) {
	var breaker circuitBreaker
	now := time.Now()
	breaker.recordFailure(now, "", breakerThreshold-1)
	for _, want := range []float64{15, 30, 60, 120, 240, 300, 300} {
		equal(t, "whether one more failure opens the breaker", breaker.recordFailure(now, "", 1), true)
		equal(t, "the cooldown in seconds", breaker.cooldown.Seconds(), want)

		// These are jobs that were placed before the breaker opened.
		breaker.recordSuccess()
		equal(t, "whether an older job restarts the cooldown", breaker.recordFailure(now, "", breakerThreshold), false)

		now = now.Add(breaker.cooldown)
		equal(t, "whether a job is admitted early", breaker.admits(now.Add(-1)), false)
		equal(t, "whether a probe is admitted", breaker.admits(now), true)
		breaker.recordProbeSuccess()
	}
}
