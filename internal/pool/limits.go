package pool

import (
	"math"
	"time"
)

// Limits are a pool's settings. A count or rate of 0 means no limit, except that Capacity must be set.
type Limits struct {
	// Capacity is how many jobs a machine runs at once.
	Capacity int
	// MaxUses is how many jobs a machine ever runs.
	MaxUses int
	// MaxMachines caps the machines of every phase together.
	MaxMachines int
	// MaxGrowth caps the machines that were asked for and are not ready yet.
	MaxGrowth int
	// Rate is how many machines may be created each second, and Burst how many at once.
	Rate  float64
	Burst int
	// BootTimeout is how long a machine may take to be listed, and then again to answer.
	BootTimeout time.Duration
	// UnreachableTimeout is how long an idle machine is kept after it has stopped answering.
	UnreachableTimeout time.Duration
	// DeletionRetry is the wait before a machine that is still listed is deleted again.
	DeletionRetry time.Duration
}

// freeSlots returns how many more jobs a machine could run at once.
func (l Limits) freeSlots(usage Usage) int {
	if usage.Unhealthy != "" {
		return 0
	}
	free := l.Capacity - usage.Jobs
	if l.MaxUses > 0 {
		free = min(free, l.MaxUses-usage.Uses)
	}
	return max(free, 0)
}

// slotsWhenNew returns how many jobs a new machine can run at once.
func (l Limits) slotsWhenNew() int { return l.freeSlots(Usage{}) }

// MachinesFor returns how many new machines it takes to have that many free slots, as far as the cap allows.
func (l Limits) MachinesFor(slots int) int {
	each := l.slotsWhenNew()
	return min((slots+each-1)/each, headroom(l.MaxMachines, 0))
}

// headroom returns how much of a limit is left. A limit of 0 is none.
func headroom(limit, used int) int {
	if limit == 0 {
		return math.MaxInt32
	}
	return max(limit-used, 0)
}
