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
	// total and growing count machines. The rest count slots: spare ones are ready or coming, and may be reserved.
	total, growing        int
	jobs, spare, reserved int
	owed                  int
}

// slots returns how many more jobs the machine could run at once.
func (l Limits) slots(usage Usage) int {
	free := l.Capacity - usage.Jobs
	if l.MaxUses > 0 {
		free = min(free, l.MaxUses-usage.Uses)
	}
	if usage.Unfit != "" {
		return 0
	}
	return max(free, 0)
}

// MachinesFor returns how many new machines it takes to have that many free slots, as far as the cap allows.
func (l Limits) MachinesFor(slots int) int {
	each := l.slots(Usage{})
	return min((slots+each-1)/each, headroom(l.MaxMachines, 0))
}

func (f *Fleet) count(now time.Time) (c census) {
	for _, order := range f.orders {
		c.owed += order.owed
	}
	c.owed = max(c.owed, f.pending.count)
	c.total, c.growing, c.spare = len(f.machines)+c.owed, c.owed, c.owed*f.limits.slots(Usage{})
	for _, m := range f.machines {
		c.jobs += m.Jobs
		if hoped := (m.Phase == Booting || m.Phase == Unreachable) && now.Before(m.hope); hoped || m.Phase == Ready {
			c.spare, c.reserved = c.spare+f.limits.slots(m.Usage), c.reserved+m.Reserved
			if m.Phase == Booting {
				c.growing++
			}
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

func (f *Fleet) decide(now time.Time, c census, wanted int, idleTime time.Duration) (d Decision) {
	if !f.listed {
		return d
	}
	limits, leaving := f.limits, 0
	d.Overdue = f.pending.late(limits.BootTimeout, now)
	if short := wanted - c.spare; short > 0 && !now.Before(f.restUntil) {
		d.Create = min(limits.MachinesFor(short), headroom(limits.MaxMachines, c.total), headroom(limits.MaxGrowth, c.growing), f.tokensAt(now))
	}
	var idle []*Machine
	for _, m := range f.machines {
		switch due := !now.Before(m.giveUp); {
		case m.Phase == Deleting:
			if leaving++; due {
				d.Delete = append(d.Delete, Removal{m, "it is still there"})
			}
		case m.Phase == Booting && due:
			d.Delete = append(d.Delete, Removal{m, "it did not become ready"})
		case m.Phase == Unreachable && due:
			d.Delete = append(d.Delete, Removal{m, "it stopped answering"})
		case m.Phase != Ready || m.Jobs+m.Reserved > 0:
		case limits.slots(m.Usage) == 0:
			d.Retire = append(d.Retire, Removal{m, cmp.Or(m.Unfit, "it has served its jobs")})
		default:
			idle = append(idle, m)
		}
	}

	slices.SortStableFunc(idle, func(a, b *Machine) int { return a.IdleSince.Compare(b.IdleSince) })
	staying := c.total - leaving - len(d.Retire)
	for _, m := range idle {
		slots, unused := limits.slots(m.Usage), now.Sub(m.IdleSince)
		switch {
		case limits.MaxMachines > 0 && staying > limits.MaxMachines:
			d.Retire = append(d.Retire, Removal{m, "there are too many machines"})
		case c.spare-slots >= wanted && unused >= idleTime && (m.Uses > 0 || !m.Inherited || unused >= newcomerGrace):
			d.Retire = append(d.Retire, Removal{m, "it is idle"})
		default:
			continue
		}
		staying, c.spare = staying-1, c.spare-slots
	}
	return d
}

// Open returns the machines that have a slot to reserve, the best first: filling some lets the others become idle.
func (f *Fleet) Open() (open []*Machine) {
	for _, m := range f.machines {
		if m.Phase == Ready && !m.missed && f.limits.slots(m.Usage) > m.Reserved {
			open = append(open, m)
		}
	}
	slices.SortStableFunc(open, func(a, b *Machine) int { return cmp.Or(b.Jobs-a.Jobs, b.IdleSince.Compare(a.IdleSince)) })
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
	return c.spare - c.reserved + headroom(f.limits.MaxMachines, c.total)*f.limits.slots(Usage{}), false
}
