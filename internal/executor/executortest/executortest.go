// Package executortest checks that an executor keeps the promises of the executor package.
//
// The caller runs each case on a new platform. A case starts no subtest, so it can run in a synctest bubble:
//
//	for _, c := range executortest.Cases() {
//		t.Run(c.Name, func(t *testing.T) {
//			synctest.Test(t, func(t *testing.T) { c.Run(t, newPlatform(t)) })
//		})
//	}
package executortest

import (
	"cmp"
	"context"
	"testing"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/jobstop"
)

// Platform is where a case's jobs run, such as a cluster or a Docker daemon. It has room for at least two jobs.
//
// The platform plays the jobs' agents. An agent starts without the case's help, and then runs until Finish, until Kill,
// or until its executor stops it. An agent that is stopped ends without having reported to GitLab.
type Platform struct {
	// Runner is the entry that jobs are planned for.
	Runner *config.Runner
	// RealTime means that the case runs outside a synctest bubble, and so cannot wait out an executor's timers
	// to see that something does not happen.
	RealTime bool

	// Open returns the executor of a new manager. The case closes it, once.
	Open func(owner job.Owner) (executor.Executor, error)
	// Starts counts how often an agent has started with the job's plan, even after the job was removed.
	Starts func(jobID int64) int
	// Running reports whether the job's agent runs now.
	Running func(jobID int64) bool
	// Finish makes the job's running agent write that outcome and exit.
	Finish func(jobID int64, outcome job.Outcome)
	// Kill ends the job's running agent without an outcome.
	Kill func(jobID int64)
	// Objects names all that the platform holds for the job, such as its containers or its folder.
	Objects func(jobID int64) []string

	// HoldStarts keeps agents from starting until Lose. Both are nil unless the executor's placements are Retriers.
	// A case calls it before Open.
	HoldStarts func()
	// Lose takes away the pod or machine of a job that is held.
	Lose func(jobID int64)
}

// Case is one promise that every executor keeps.
type Case struct {
	Name string
	run  func(*fixture)
}

// Run checks the promise. Its executors are closed, and its goroutines have ended, when it returns.
func (c Case) Run(t *testing.T, platform Platform) {
	t.Helper()
	f := &fixture{t: t, platform: platform}
	defer f.closeAll()
	c.run(f)
}

// WaitWithRetries is Wait for an executor's own tests. As a manager does, it places the job again for as long as that is worthwhile.
func WaitWithRetries(ctx context.Context, placement executor.Placement, observer executor.Observer) (job.Outcome, bool) {
	for {
		outcome, ended := placement.Wait(ctx, observer)
		retrier := executor.RetrierOf(placement)
		if retrier == nil {
			return outcome, ended
		}
		if err := retrier.PlaceAgain(ctx); err != nil {
			return job.Outcome{Failure: cmp.Or(jobstop.Cause(ctx), job.AsFailure(err))}, true
		}
	}
}
