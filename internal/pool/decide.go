package pool

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// newMachineGrace is how long an unused machine that another manager has created is kept at least.
// That manager may have a job waiting for it, and not have reached it yet.
const newMachineGrace = 10 * time.Second

// Decision is what the caller should do now.
type Decision struct {
	// Create is how many machines to ask for.
	Create int
	// Overdue counts the pending machines that are waited for no longer.
	Overdue int
	// Retire are machines that answer. Each is to be deleted only if it confirms that no slot is in use.
	Retire []Removal
	// Delete are to be deleted outright: they do not answer, or an earlier deletion has had no effect.
	Delete []Removal
}

// Removal is a machine that should go, and why.
type Removal struct {
	*Machine
	Why string
}

// totals are the fleet's machines and slots, counted.
type totals struct {
	// machines counts all machines, with those that were asked for.
	machines int
	// growing counts the machines that were asked for or are booting.
	growing int
	jobs    int
	// free counts the slots without a job, on machines that are ready or expected.
	free int
	// reserved counts those of them that a job request holds.
	reserved int
}

// totals counts the machines that are listed, and those that were asked for.
func (f *Fleet) totals(now time.Time) totals {
	unlisted := 0
	for _, request := range f.requests {
		unlisted += request.unlisted
	}
	unlisted = max(unlisted, f.pending.count)

	c := totals{
		machines: len(f.machines) + unlisted,
		growing:  unlisted,
		free:     unlisted * f.limits.slotsWhenNew(),
	}
	for _, m := range f.machines {
		c.jobs += m.Jobs
		if m.Phase != Ready && !m.isExpected(now) {
			continue
		}
		c.free += f.limits.freeSlots(m.Usage)
		c.reserved += m.Reserved
		if m.Phase == Booting {
			c.growing++
		}
	}
	return c
}

// Decide returns what to do now, given how many accepted jobs wait for a slot. It changes nothing.
func (f *Fleet) Decide(now time.Time, waiting int) Decision {
	policy, _ := f.policies.At(now)
	c := f.totals(now)
	wanted := policy.Wanted(c.jobs) + waiting
	if f.pending.overdue { // no job can cause a creation now, so only a spare machine can show that it works again
		wanted = max(wanted, 1)
	}
	return f.decide(now, c, wanted, policy.IdleTime)
}

// DecideDraining is Decide for a manager that takes no more jobs. It leaves the idle machines to the next manager.
func (f *Fleet) DecideDraining(now time.Time, waiting int) Decision {
	return f.decide(now, f.totals(now), waiting, math.MaxInt64)
}

// DecidePaused is Decide for a manager that takes no jobs for now. It creates machines only for the jobs that wait, and keeps none spare.
// An idle machine still has the policy's idle time: the pause may be short, and a manager that is not paused may want that machine.
func (f *Fleet) DecidePaused(now time.Time, waiting int) Decision {
	policy, _ := f.policies.At(now)
	return f.decide(now, f.totals(now), waiting, policy.IdleTime)
}

// decide aims at the wanted number of free slots, and removes a machine beyond those once it has been idle for idleTime.
func (f *Fleet) decide(now time.Time, c totals, wanted int, idleTime time.Duration) Decision {
	if !f.listed {
		return Decision{}
	}
	d := Decision{
		Create:  f.countToCreate(now, c, wanted),
		Overdue: f.pending.countOverdue(f.limits.BootTimeout, now),
	}

	// Remove the machines that are of no more use.
	var idle []*Machine
	staying := c.machines
	for _, m := range f.machines {
		due := !now.Before(m.deleteAt)
		switch {
		case m.Phase == Deleting:
			staying--
			if due {
				d.Delete = append(d.Delete, Removal{m, "it is still there"})
			}
		case m.Phase == Booting && due:
			d.Delete = append(d.Delete, Removal{m, "it did not become ready"})
		case m.Phase == Unreachable && due:
			d.Delete = append(d.Delete, Removal{m, "it stopped answering"})
		case m.Phase != Ready || m.Jobs+m.Reserved > 0:
			// It is expected, foreign or in use.
		case f.limits.freeSlots(m.Usage) == 0:
			staying--
			d.Retire = append(d.Retire, Removal{m, cmp.Or(m.Unhealthy, "it has served its jobs")})
		default:
			idle = append(idle, m)
		}
	}

	// Remove the idle ones that are not wanted, the longest idle first.
	slices.SortStableFunc(idle, func(a, b *Machine) int { return a.IdleSince.Compare(b.IdleSince) })
	free := c.free
	for _, m := range idle {
		slots := f.limits.freeSlots(m.Usage)
		switch {
		case f.limits.MaxMachines > 0 && staying > f.limits.MaxMachines:
			d.Retire = append(d.Retire, Removal{m, "there are too many machines"})
		case free-slots >= wanted && m.hasIdled(idleTime, now):
			d.Retire = append(d.Retire, Removal{m, "it is idle"})
		default:
			continue
		}
		staying--
		free -= slots
	}
	return d
}

// countToCreate returns how many machines to ask for in order to have the wanted slots, within every limit.
func (f *Fleet) countToCreate(now time.Time, c totals, wanted int) int {
	missing := wanted - c.free
	if missing <= 0 || now.Before(f.backoffUntil) {
		return 0
	}
	return min(
		f.limits.MachinesFor(missing),
		headroom(f.limits.MaxMachines, c.machines),
		headroom(f.limits.MaxGrowth, c.growing),
		f.tokensAt(now),
	)
}

// SlotsToReserve returns how many of a machine's slots have neither a job nor a reservation, by its last report.
func (f *Fleet) SlotsToReserve(m *Machine) int { return f.limits.freeSlots(m.Usage) - m.Reserved }

// Available returns the machines that have a slot to reserve. The busiest come first, so that the others can become idle.
func (f *Fleet) Available() (available []*Machine) {
	for _, m := range f.machines {
		if m.Phase == Ready && !m.missedListing && f.SlotsToReserve(m) > 0 {
			available = append(available, m)
		}
	}
	slices.SortStableFunc(available, func(a, b *Machine) int {
		return cmp.Or(b.Jobs-a.Jobs, b.IdleSince.Compare(a.IdleSince))
	})
	return available
}

// Growing reports whether any machine has been asked for that is not ready yet.
func (f *Fleet) Growing(now time.Time) bool { return f.totals(now).growing > 0 }

// Room returns how many more jobs may be asked for, and whether each needs a slot that is ready.
// That is so under a preemptive policy, and while creation fails. Otherwise, the slots of machines that could be created count too.
func (f *Fleet) Room(now time.Time) (room int, preemptive bool) {
	policy, _ := f.policies.At(now)
	if !f.listed || policy.Preemptive || f.pending.failing() || now.Before(f.backoffUntil) {
		for _, m := range f.Available() {
			room += f.SlotsToReserve(m)
		}
		return room, true
	}
	c := f.totals(now)
	onNewMachines := headroom(f.limits.MaxMachines, c.machines) * f.limits.slotsWhenNew()
	return c.free - c.reserved + onNewMachines, false
}
