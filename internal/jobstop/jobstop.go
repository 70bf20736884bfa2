// Package jobstop decides the outcome of a job that its manager stops, wherever its agent runs.
package jobstop

import (
	"context"
	"errors"

	"github.com/berth-ci/berth/internal/job"
)

// Cause returns the failure that ctx was ended with, or nil.
func Cause(ctx context.Context) *job.Failure {
	failure, _ := errors.AsType[*job.Failure](context.Cause(ctx))
	return failure
}

// Stop ends a job for that cause, and returns its outcome. If the agent has reported first, GitLab keeps that result, so it wins.
//
// stopAndWait tells the agent to stop, waits until it writes no more, and returns the outcome that it left, or the zero value.
// Its context does not end with ctx, which has usually ended already, so it sets its own time limit.
func Stop(ctx context.Context, cause *job.Failure, stopAndWait func(context.Context) job.Outcome) job.Outcome {
	if outcome := stopAndWait(context.WithoutCancel(ctx)); outcome.Reported {
		return outcome
	}
	return job.Outcome{Failure: cause}
}
