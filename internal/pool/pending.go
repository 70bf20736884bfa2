package pool

import "time"

// pendingMachines tracks the machines that a group has accepted a request for, and has not created.
// A cloud accepts any request, and then tries to fill it without a time limit.
type pendingMachines struct {
	count int
	// stalled means that the provider reports why they are not coming.
	stalled bool
	// since is when the group last had none pending, or created a machine with no failure to report.
	since time.Time
	// overdue lasts from a wait that ran out until the next machine is listed.
	overdue bool
}

// observe updates the count from a listing.
func (p *pendingMachines) observe(listing Listing, hasNewMachine bool, now time.Time) {
	if p.count == 0 || (hasNewMachine && listing.Stalled == nil) {
		p.since = now
	}
	p.count = listing.Pending
	p.stalled = listing.Stalled != nil
	p.overdue = p.overdue && !hasNewMachine
}

// countOverdue returns how many have been pending for longer than the timeout.
func (p *pendingMachines) countOverdue(timeout time.Duration, now time.Time) int {
	if now.Sub(p.since) < timeout {
		return 0
	}
	return p.count
}

// failing reports whether a machine that is asked for now is unlikely to come.
func (p *pendingMachines) failing() bool { return p.stalled || p.overdue }

// MarkOverdue notes that Decision.Overdue has been acted on. Those that stay pending are overdue again after another BootTimeout.
func (f *Fleet) MarkOverdue(now time.Time) {
	f.pending.since = now
	f.pending.overdue = true
	f.recordCreateFailure(now)
}
