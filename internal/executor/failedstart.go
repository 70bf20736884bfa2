package executor

import (
	"cmp"
	"context"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/jobstop"
)

// FailedStart is the Placement of a job whose start has failed with no proof that it never ran, as when a reply was lost.
// Its executor has removed what it could, and Adopt finds the rest.
type FailedStart struct {
	Job job.Record
	Err error
}

// Record implements Placement.
func (f FailedStart) Record() job.Record { return f.Job }

// Wait implements Placement. It returns at once, and does not leave the job, since no other manager may find it.
func (f FailedStart) Wait(ctx context.Context, _ Observer) (job.Outcome, bool) {
	return job.Outcome{Failure: cmp.Or(jobstop.Cause(ctx), job.AsFailure(f.Err))}, true
}

// NeverRan implements Placement.
func (FailedStart) NeverRan() bool { return false }

// Node implements Placement.
func (FailedStart) Node() string { return "" }

// Leave implements Placement.
func (FailedStart) Leave() {}

// Remove implements Placement.
func (FailedStart) Remove(context.Context) error { return nil }
