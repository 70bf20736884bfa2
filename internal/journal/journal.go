// Package journal stores the accepted jobs of which no executor has a record, so that they outlive their manager.
//
// A job is put in a journal before it waits, and before it leaves a pod or a cell. It is deleted once an executor has its record,
// or GitLab has its result. A job can be in both a journal and an executor, and the executor's record then wins.
//
// [Files] keeps a journal on the manager's machine, and package secretjournal keeps one in a cluster.
package journal

import (
	"context"
	"errors"
)

// Journal holds one manager's entries for one runner. It is safe for concurrent use, with one call at a time for each job.
type Journal interface {
	// Put stores an entry, in place of any for the same job. After an error it may still be stored later.
	Put(ctx context.Context, entry Entry) error
	// IsStored reports whether an entry for the job is known to be stored, although it may not be the latest. It makes no call.
	IsStored(jobID int64) bool
	// Delete removes a job's entry, if there is one. It does not wait for a server, and retries by itself.
	Delete(jobID int64)
	// Release makes a job's entry an orphan, for this manager or another.
	Release(jobID int64)
	// Orphans takes over the entries that have no manager. Each goes to one manager. It is called every second, and is cheap when there are none.
	Orphans(ctx context.Context) []Entry
	// ConfirmLease returns ErrTakenOver if another manager may have taken the entries over.
	// While that is not known it waits, and returns another error if ctx ends first.
	ConfirmLease(ctx context.Context) error
	// CanHandOver reports whether the next manager can be expected to find an entry that is released now.
	CanHandOver() bool
	// Close releases the entries that are left.
	Close()
}

// ErrTakenOver means that this manager's Lease has expired, and that another may have its jobs.
var ErrTakenOver = errors.New("another manager has taken over this one's Lease")
