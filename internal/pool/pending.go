package pool

import "time"

// pending is the machines that a group owes. A cloud accepts any order, and then tries to fill it without limit.
type pending struct {
	count   int
	stalled bool
	// since is when the group last owed nothing, or made a machine with no failure to report.
	since time.Time
	// overdue lasts from a wait that ran out until the next machine is listed.
	overdue bool
}

// observe takes in a listing, which has a new machine if delivered is set.
func (p *pending) observe(listing Listing, delivered bool, now time.Time) {
	if p.count == 0 || (delivered && listing.Stalled == nil) {
		p.since = now
	}
	p.count = listing.Pending
	p.stalled = listing.Stalled != nil
	p.overdue = p.overdue && !delivered
}

// late returns how many have been owed for longer than the timeout.
func (p *pending) late(timeout time.Duration, now time.Time) int {
	if now.Sub(p.since) < timeout {
		return 0
	}
	return p.count
}

// failing means that a machine which is asked for now is unlikely to come.
func (p *pending) failing() bool { return p.stalled || p.overdue }

// MarkOverdue notes that Decision.Overdue has been acted on. Those that stay pending are overdue again after another BootTimeout.
func (f *Fleet) MarkOverdue(now time.Time) {
	f.pending.since = now
	f.pending.overdue = true
	f.fail(now)
}
