package executor

import (
	"context"
	"time"
)

// Reservation is room for one job. GitLab never takes a job back, so each job request is backed by one.
type Reservation interface {
	// Scarce reports whether others may need this very room, so that it must not be held during a long poll.
	Scarce() bool
	// Unused releases the room because GitLab had no job.
	Unused()
	// Release gives the room back, unless a job was placed in it. Releasing twice is harmless.
	Release()
}

// Unlimited is the reservation of a place whose only limits are the manager's own.
type Unlimited struct{}

// Scarce implements Reservation.
func (Unlimited) Scarce() bool { return false }

// Unused implements Reservation.
func (Unlimited) Unused() {}

// Release implements Reservation.
func (Unlimited) Release() {}

// Room is what a place has left, for all managers together. It is zero where only the manager's own limits apply.
type Room struct {
	// Jobs is how many more would fit, or nil for no limit.
	Jobs *int
	// Bound says what sets Jobs.
	Bound string
	// Quotas are those that a job counts against, with the one that sets Jobs first.
	Quotas []Quota
	// Broken is why no job is asked for although there may be room, or empty.
	Broken string
	// WarmPods is nil where none are kept.
	WarmPods *WarmPods
}

// WarmPods is how a place's warm pods stand. status.WarmPods explains the figures.
type WarmPods struct {
	Ready, Wanted int
	Hits          int
	Misses        map[string]int
	Trouble       string
}

// Quota is one resource of a ResourceQuota. status.Quota explains the figures.
type Quota struct {
	Name, Resource     string
	Hard, Used, Free   string
	Reservation, Usual string
	Headroom           string
	Held, Waiting      string
}

// NoRoomError is Reserve's error when no job fits. It says when to try again. The executor has logged the cause.
type NoRoomError struct {
	// Changed is closed when there may be room. It may be nil.
	Changed <-chan struct{}
	// Retry is the longest to wait for that.
	Retry time.Duration
	// Brief means that the place is not full, so the manager does not turn to a later cell.
	Brief bool
}

func (*NoRoomError) Error() string { return "there is no room for a job" }

// Wait waits until it is time to try again. It returns false if ctx ends first.
func (e *NoRoomError) Wait(ctx context.Context) bool {
	select {
	case <-e.Changed:
	case <-time.After(e.Retry):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
