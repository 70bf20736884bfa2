package pool

import "time"

// Phase is the pool's view of a machine.
type Phase string

// The phases. Their values are also labels of a metric.
const (
	// Booting machines have not answered this manager yet.
	Booting     Phase = "booting"
	Ready       Phase = "ready"
	Unreachable Phase = "unreachable"
	Deleting    Phase = "deleting"
	// Foreign machines are another runner's. They are neither used nor deleted.
	Foreign Phase = "foreign"
)

// Usage is what a machine reports of itself.
type Usage struct {
	// Uses counts the jobs that it has ever had.
	Uses int
	// Jobs counts the slots that have a job, and Reserved those that a job request holds.
	Jobs, Reserved int
	IdleSince      time.Time
	// BusyUntil is the latest that any of its jobs can end.
	BusyUntil time.Time
	// Shared means that another manager is connected too.
	Shared bool
	// Unhealthy says why it should get no more jobs, or is empty.
	Unhealthy string
}

// Machine is all that the fleet knows of one machine.
type Machine struct {
	Instance
	Usage
	Phase       Phase
	FirstListed time.Time
	// Discovered means that this manager did not ask for it.
	Discovered bool

	// expectedUntil is until when the slots of a machine that does not answer are counted on.
	expectedUntil time.Time
	// deleteAt is when a machine that does not answer is deleted, or when one that is Deleting is deleted again.
	deleteAt time.Time
	// missedListing means that the last listing lacked it.
	missedListing bool
}

// isSilent reports whether the machine should answer, and does not.
func (m *Machine) isSilent() bool { return m.Phase == Booting || m.Phase == Unreachable }

// isExpected reports whether the machine does not answer, but is likely to soon.
func (m *Machine) isExpected(now time.Time) bool { return m.isSilent() && now.Before(m.expectedUntil) }

// hasIdled reports whether the machine has been without a job for long enough to be removed.
func (m *Machine) hasIdled(idleTime time.Duration, now time.Time) bool {
	if m.Discovered && m.Uses == 0 {
		idleTime = max(idleTime, newMachineGrace)
	}
	return now.Sub(m.IdleSince) >= idleTime
}
