package pool

import (
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-ci/berth/internal/schedule"
)

const (
	// blindPatience is how long a machine that does not answer is kept if jobs that we know nothing of may be on it.
	blindPatience = 3 * time.Hour
	// orderPatience is how long after a provider's promise a machine may take to be listed.
	orderPatience = time.Minute
	// Creation rests after a failure, twice as long each time.
	firstRest, longestRest = 2 * time.Second, 5 * time.Minute
)

// Limits are a pool's settings. Of the counts, only Capacity must not be 0: for the others, that is no limit.
type Limits struct {
	// Capacity is a machine's jobs at once, and MaxUses those in its life.
	Capacity, MaxUses int
	// MaxMachines counts every phase. MaxGrowth counts those that are on their way.
	MaxMachines, MaxGrowth int
	// Rate is machines a second, and Burst how many of those can be saved up.
	Rate  float64
	Burst int
	// BootTimeout is for a machine to be listed and again for it to answer, and SilenceTimeout for one that has stopped.
	BootTimeout, SilenceTimeout time.Duration
	DeletionRetry               time.Duration
}

// Phase is the pool's view of a machine.
type Phase string

// The phases.
const (
	Booting     Phase = "booting"
	Ready       Phase = "ready"
	Unreachable Phase = "unreachable"
	Deleting    Phase = "deleting"
	// Foreign machines are another runner's. They are neither used nor deleted.
	Foreign Phase = "foreign"
)

// Usage is what a machine says of itself.
type Usage struct {
	Uses, Jobs, Reserved int
	IdleSince            time.Time
	// BusyUntil is the latest that any of its jobs can end.
	BusyUntil time.Time
	// Shared means that another manager is connected too.
	Shared bool
	// Unfit says why it should get no more jobs, or is empty.
	Unfit string
}

// Machine is one of a fleet.
type Machine struct {
	Instance
	Usage
	Phase Phase
	// Seen is when it was first listed.
	Seen time.Time
	// Inherited means that this manager did not ask for it.
	Inherited bool

	// hope is until when the slots of a machine that does not answer are counted on.
	hope time.Time
	// giveUp is when a machine that does not answer is deleted, or when one that is Deleting is deleted again.
	giveUp time.Time
	// missed means that the last listing lacked it.
	missed bool
}

// isSilent reports whether the machine should answer, and does not.
func (m *Machine) isSilent() bool { return m.Phase == Booting || m.Phase == Unreachable }

// isExpected reports whether the machine does not answer, but is likely to soon.
func (m *Machine) isExpected(now time.Time) bool { return m.isSilent() && now.Before(m.hope) }

// Order is machines that were asked for, and are not listed yet.
type Order struct {
	// owed counts the machines that no listing has had yet.
	owed int
	// expires is zero until the provider has answered.
	expires time.Time
}

// isOver reports whether no more machines are expected from it.
func (o *Order) isOver(now time.Time) bool {
	expired := !o.expires.IsZero() && !now.Before(o.expires)
	return o.owed == 0 || expired
}

// Fleet is the state of a pool. Its user does one thing at a time, and gives it the time.
type Fleet struct {
	limits   Limits
	policies schedule.Policies

	machines []*Machine
	byID     map[string]*Machine
	listed   bool
	pending  pending
	orders   []*Order

	failures  int
	restUntil time.Time
	// throttle has a token for each machine that may be created. It is nil without Limits.Rate.
	throttle *rate.Limiter
}

// NewFleet returns a fleet that decides nothing until it has been shown a listing.
func NewFleet(limits Limits, policies schedule.Policies) *Fleet {
	f := &Fleet{limits: limits, policies: policies, byID: map[string]*Machine{}}
	if limits.Rate > 0 {
		f.throttle = rate.NewLimiter(rate.Limit(limits.Rate), limits.Burst)
	}
	return f
}

// Machines returns the fleet's own, which only it may change.
func (f *Fleet) Machines() []*Machine { return f.machines }

// Machine returns nil for an unknown id.
func (f *Fleet) Machine(id string) *Machine { return f.byID[id] }

// Observe takes in a listing that was begun at now, and returns the machines that have gone.
func (f *Fleet) Observe(listing Listing, now time.Time) (gone []*Machine) {
	present := make(map[string]bool, len(listing.Instances))
	delivered := false
	for _, instance := range listing.Instances {
		m := f.byID[instance.ID]
		switch {
		case m == nil:
			m = f.admit(instance, now)
			delivered = delivered || instance.State != StateDeleting
		case m.State == StateDeleting && instance.State != StateDeleting:
			continue // it was made anew under its old name: the old one goes now, and the next listing adds the new one
		case m.Phase == Booting && m.State != instance.State:
			f.awaitBoot(m, instance)
		}
		present[instance.ID] = true
		m.Instance = instance
		m.missed = false
		if m.State == StateDeleting && m.Phase != Deleting && m.Phase != Foreign {
			f.setDeleting(m, now)
		}
	}
	gone = f.removeUnlisted(present, now)
	f.orders = slices.DeleteFunc(f.orders, func(order *Order) bool { return order.isOver(now) })
	f.listed = true
	f.pending.observe(listing, delivered, now)
	return gone
}

// removeUnlisted removes the machines that a listing lacks, and returns them.
func (f *Fleet) removeUnlisted(present map[string]bool, now time.Time) (gone []*Machine) {
	for _, m := range f.machines {
		if present[m.ID] {
			continue
		}
		if m.Phase == Ready && !m.missed { // it still answers, so one listing is not believed
			m.missed = true
			continue
		}
		if m.Phase == Booting && !m.Inherited {
			f.fail(now)
		}
		delete(f.byID, m.ID)
		gone = append(gone, m)
	}
	if len(gone) > 0 {
		f.machines = slices.DeleteFunc(f.machines, func(m *Machine) bool { return f.byID[m.ID] == nil })
	}
	return gone
}

func (f *Fleet) admit(instance Instance, now time.Time) *Machine {
	m := &Machine{Instance: instance, Phase: Booting, Seen: now, Inherited: true}
	i := slices.IndexFunc(f.orders, func(order *Order) bool { return order.owed > 0 })
	if i >= 0 && instance.State != StateDeleting {
		f.orders[i].owed--
		m.Inherited = false
	}
	f.awaitBoot(m, instance)
	if !f.listed && instance.mayHaveJobs() { // it booted before this manager started, so it should answer at once
		m.hope = now.Add(f.limits.SilenceTimeout)
	}
	f.machines = append(f.machines, m)
	f.byID[m.ID] = m
	return m
}

func (f *Fleet) awaitBoot(m *Machine, instance Instance) {
	m.hope = m.Seen.Add(f.limits.BootTimeout)
	m.giveUp = m.hope
	if m.Inherited && instance.mayHaveJobs() {
		m.giveUp = m.hope.Add(blindPatience)
	}
}

// Heard takes in what a machine says of itself.
func (f *Fleet) Heard(m *Machine, usage Usage) {
	if m.Phase == Booting && usage.Uses == 0 && usage.Unfit == "" { // so creation works again
		f.failures = 0
		f.restUntil = time.Time{}
	}
	m.Usage = usage
	if m.Phase == Booting || m.Phase == Unreachable {
		m.Phase = Ready
	}
}

// Lost notes that a machine has stopped answering. That is no proof that its jobs have stopped.
func (f *Fleet) Lost(m *Machine, now time.Time) {
	if m.Phase != Ready {
		return
	}
	m.Phase = Unreachable
	m.hope = now.Add(f.limits.SilenceTimeout)
	m.giveUp = m.hope
	if m.Shared {
		m.giveUp = now.Add(blindPatience)
	}
	if m.BusyUntil.After(m.giveUp) {
		m.giveUp = m.BusyUntil
	}
}

// Condemn gives up on a new machine at once.
func (f *Fleet) Condemn(m *Machine, now time.Time) {
	m.hope = now
	m.giveUp = now
}

// Disown leaves a machine to another runner.
func (f *Fleet) Disown(m *Machine) {
	m.Phase = Foreign
	m.Usage = Usage{}
}

// BeginDeleting notes that the provider is about to be asked, by this manager or another.
func (f *Fleet) BeginDeleting(m *Machine, now time.Time) {
	unhealthyWhenNew := m.Phase == Ready && m.Uses == 0 && m.Unfit != ""
	if m.Phase == Booting || unhealthyWhenNew {
		f.fail(now)
	}
	f.setDeleting(m, now)
}

// setDeleting moves a machine to that phase, and sets when its deletion is asked for again.
func (f *Fleet) setDeleting(m *Machine, now time.Time) {
	m.Phase = Deleting
	m.giveUp = now.Add(f.limits.DeletionRetry)
}

// BeginCreating notes that the provider is about to be asked.
func (f *Fleet) BeginCreating(count int, now time.Time) *Order {
	if f.throttle != nil {
		f.throttle.ReserveN(now, count)
	}
	order := &Order{owed: count}
	f.orders = append(f.orders, order)
	return order
}

// Answered takes in the provider's answer to an order.
func (f *Fleet) Answered(order *Order, err error, now time.Time) {
	if err != nil {
		order.expires = now
		f.fail(now)
		return
	}
	order.expires = now.Add(orderPatience)
}

// fail counts the failures of one rest as one, since machines that are made together fail together.
func (f *Fleet) fail(now time.Time) {
	if now.Before(f.restUntil) {
		return
	}
	delay := min(firstRest<<min(f.failures, 10), longestRest)
	f.restUntil = now.Add(delay)
	f.failures++
}

// tokensAt returns how many machines the throttle lets be created.
func (f *Fleet) tokensAt(now time.Time) int {
	if f.throttle == nil {
		return math.MaxInt32
	}
	return int(f.throttle.TokensAt(now))
}

// Expecting reports whether a listing is likely to bring news soon.
func (f *Fleet) Expecting(now time.Time) bool {
	machinesAreComing := len(f.orders) > 0 || (f.pending.count > 0 && !f.pending.stalled)
	if !f.listed || machinesAreComing {
		return true
	}
	return slices.ContainsFunc(f.machines, func(m *Machine) bool {
		silentWithJobs := m.isSilent() && m.Jobs > 0
		return m.missed || m.Phase == Deleting || m.isExpected(now) || silentWithJobs
	})
}
