package pool

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// newcomerGrace keeps a machine that another manager has made for a waiting job until that manager has reached it too.
const newcomerGrace = 10 * time.Second

// Decision is what to do now.
type Decision struct {
	Create int
	// Overdue counts the pending machines that are waited for no longer.
	Overdue int
	// Retire are to be deleted if all of their slots can be claimed. Delete cannot be asked, or have been.
	Retire, Delete []Removal
}

// Removal is a machine that should go, and why.
type Removal struct {
	*Machine
	Why string
}

// census is the fleet in numbers.
type census struct {
	// total counts all machines, with those that were asked for.
	total int
	// growing counts the machines that were asked for or are booting.
	growing int
	jobs    int
	// spare counts the slots without a job, on machines that are ready or expected.
	spare int
	// reserved counts those of them that a job request holds.
	reserved int
}

// slots returns how many more jobs the machine could run at once.
func (l Limits) slots(usage Usage) int {
	if usage.Unfit != "" {
		return 0
	}
	free := l.Capacity - usage.Jobs
	if l.MaxUses > 0 {
		free = min(free, l.MaxUses-usage.Uses)
	}
	return max(free, 0)
}

// slotsWhenNew returns how many jobs a new machine can run at once.
func (l Limits) slotsWhenNew() int { return l.slots(Usage{}) }

// MachinesFor returns how many new machines it takes to have that many free slots, as far as the cap allows.
func (l Limits) MachinesFor(slots int) int {
	each := l.slotsWhenNew()
	return min((slots+each-1)/each, headroom(l.MaxMachines, 0))
}

func (f *Fleet) count(now time.Time) census {
	unlisted := 0
	for _, order := range f.orders {
		unlisted += order.owed
	}
	unlisted = max(unlisted, f.pending.count)

	c := census{
		total:   len(f.machines) + unlisted,
		growing: unlisted,
		spare:   unlisted * f.limits.slotsWhenNew(),
	}
	for _, m := range f.machines {
		c.jobs += m.Jobs
		if m.Phase != Ready && !m.isExpected(now) {
			continue
		}
		c.spare += f.limits.slots(m.Usage)
		c.reserved += m.Reserved
		if m.Phase == Booting {
			c.growing++
		}
	}
	return c
}

func headroom(limit, used int) int {
	if limit == 0 {
		return math.MaxInt32
	}
	return max(limit-used, 0)
}

// Decide is a pure function of the fleet, the time, and the number of accepted jobs that wait for a slot.
func (f *Fleet) Decide(now time.Time, waiting int) Decision {
	policy, _ := f.policies.At(now)
	c := f.count(now)
	wanted := policy.Wanted(c.jobs) + waiting
	if f.pending.overdue { // no job is promised a machine now, so only a spare one can show that they come again
		wanted = max(wanted, 1)
	}
	return f.decide(now, c, wanted, policy.IdleTime)
}

// DecideLeaving is Decide for a manager that takes no more jobs, and so leaves the idle machines to its successor.
func (f *Fleet) DecideLeaving(now time.Time, waiting int) Decision {
	return f.decide(now, f.count(now), waiting, math.MaxInt64)
}

func (f *Fleet) decide(now time.Time, c census, wanted int, idleTime time.Duration) Decision {
	if !f.listed {
		return Decision{}
	}
	d := Decision{
		Create:  f.countToCreate(now, c, wanted),
		Overdue: f.pending.late(f.limits.BootTimeout, now),
	}

	// Remove the machines that are of no more use.
	var idle []*Machine
	staying := c.total
	for _, m := range f.machines {
		due := !now.Before(m.giveUp)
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
		case f.limits.slots(m.Usage) == 0:
			staying--
			d.Retire = append(d.Retire, Removal{m, cmp.Or(m.Unfit, "it has served its jobs")})
		default:
			idle = append(idle, m)
		}
	}

	// Remove the idle ones that are not wanted, the longest idle first.
	slices.SortStableFunc(idle, func(a, b *Machine) int { return a.IdleSince.Compare(b.IdleSince) })
	spare := c.spare
	for _, m := range idle {
		slots := f.limits.slots(m.Usage)
		switch {
		case f.limits.MaxMachines > 0 && staying > f.limits.MaxMachines:
			d.Retire = append(d.Retire, Removal{m, "there are too many machines"})
		case spare-slots >= wanted && m.hasIdled(idleTime, now):
			d.Retire = append(d.Retire, Removal{m, "it is idle"})
		default:
			continue
		}
		staying--
		spare -= slots
	}
	return d
}

// countToCreate returns how many machines to ask for in order to have the wanted slots, within every limit.
func (f *Fleet) countToCreate(now time.Time, c census, wanted int) int {
	missing := wanted - c.spare
	if missing <= 0 || now.Before(f.restUntil) {
		return 0
	}
	return min(
		f.limits.MachinesFor(missing),
		headroom(f.limits.MaxMachines, c.total),
		headroom(f.limits.MaxGrowth, c.growing),
		f.tokensAt(now),
	)
}

// hasIdled reports whether the machine has been without a job for long enough to be removed.
func (m *Machine) hasIdled(idleTime time.Duration, now time.Time) bool {
	if m.Inherited && m.Uses == 0 {
		idleTime = max(idleTime, newcomerGrace)
	}
	return now.Sub(m.IdleSince) >= idleTime
}

// Open returns the machines that have a slot to reserve, the best first: filling some lets the others become idle.
func (f *Fleet) Open() (open []*Machine) {
	for _, m := range f.machines {
		if m.Phase == Ready && !m.missed && f.limits.slots(m.Usage) > m.Reserved {
			open = append(open, m)
		}
	}
	slices.SortStableFunc(open, func(a, b *Machine) int {
		return cmp.Or(b.Jobs-a.Jobs, b.IdleSince.Compare(a.IdleSince))
	})
	return open
}

// Growing reports whether any machine has been asked for that is not ready yet.
func (f *Fleet) Growing(now time.Time) bool { return f.count(now).growing > 0 }

// Room returns how many more jobs may be asked for. Unless the policy is preemptive, that counts machines which could be made for them,
// but not while the provider fails to make any.
func (f *Fleet) Room(now time.Time) (room int, preemptive bool) {
	policy, _ := f.policies.At(now)
	if !f.listed || policy.Preemptive || f.pending.failing() || now.Before(f.restUntil) {
		for _, m := range f.Open() {
			room += f.limits.slots(m.Usage) - m.Reserved
		}
		return room, true
	}
	c := f.count(now)
	onNewMachines := headroom(f.limits.MaxMachines, c.total) * f.limits.slotsWhenNew()
	return c.spare - c.reserved + onNewMachines, false
}
