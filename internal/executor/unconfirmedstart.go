package executor

import (
	"cmp"
	"context"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/jobstop"
)

// UnconfirmedStart is the Placement of a job whose start has failed, and that may have run all the same, as when a reply was lost.
// Its executor has removed what it could, and Adopt finds the rest.
type UnconfirmedStart struct {
	Job job.Record
	Err error
}

// Record implements Placement.
func (f UnconfirmedStart) Record() job.Record { return f.Job }

// IsRecorded implements Placement.
func (UnconfirmedStart) IsRecorded() bool { return false }

// Wait implements Placement. It returns at once, and does not leave the job, since no other manager may find it.
func (f UnconfirmedStart) Wait(ctx context.Context, _ Observer) (job.Outcome, bool) {
	return job.Outcome{Failure: cmp.Or(jobstop.Cause(ctx), job.AsFailure(f.Err))}, true
}

// NeverRan implements Placement.
func (UnconfirmedStart) NeverRan() bool { return false }

// Node implements Placement.
func (UnconfirmedStart) Node() string { return "" }

// Leave implements Placement.
func (UnconfirmedStart) Leave() {}

// Remove implements Placement.
func (UnconfirmedStart) Remove(context.Context) error { return nil }
