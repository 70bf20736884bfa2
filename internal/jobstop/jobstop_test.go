package jobstop

import (
	"context"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

func TestOnlyAReportedOutcomeWinsOverTheCauseOfAStop(t *testing.T) {
	cause := job.Canceled()
	for name, test := range map[string]struct{ left, want job.Outcome }{
		"the agent left nothing":    {job.Outcome{}, job.Outcome{Failure: cause}},
		"the agent was interrupted": {job.Outcome{Interrupted: true, Failure: job.Failf(gitlab.SystemFailure, "signal")}, job.Outcome{Failure: cause}},
		"the agent has reported":    {job.Outcome{Reported: true}, job.Outcome{Reported: true}},
	} {
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(cause)
		got := Stop(ctx, cause, func(ctx context.Context) job.Outcome {
			if ctx.Err() != nil {
				t.Errorf("%s: the stop has no time", name)
			}
			return test.left
		})
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestOnlyAFailureIsTheCauseOfAStop(t *testing.T) {
	failure := job.Canceled()
	for cause, want := range map[error]*job.Failure{failure: failure, errors.New("leaving"): nil} {
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(cause)
		if got := Cause(ctx); got != want {
			t.Errorf("%v: got %v", cause, got)
		}
	}
}
