package pool

import (
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-ci/berth/internal/schedule"
)

const (
	// unknownJobsTimeout is how long a machine that does not answer is kept, if it may have jobs that this manager does not know.
	unknownJobsTimeout = 3 * time.Hour
	// createRequestTimeout is how long a machine may take to be listed, once its provider has accepted the request.
	createRequestTimeout = time.Minute
	// firstCreateBackoff is how long no machine is created after a failure. It doubles with each further one.
	firstCreateBackoff = 2 * time.Second
	maxCreateBackoff   = 5 * time.Minute
)

// CreateRequest is a call of Provider.Create whose machines are not all listed yet.
type CreateRequest struct {
	// unlisted counts the machines that no listing has had yet.
	unlisted int
	// expires is zero until the provider has answered.
	expires time.Time
}

// isOver reports whether no more machines are expected from it.
func (r *CreateRequest) isOver(now time.Time) bool {
	expired := !r.expires.IsZero() && !now.Before(r.expires)
	return r.unlisted == 0 || expired
}

// Fleet is the state of a pool. It reads no clock, and is not safe for concurrent use.
type Fleet struct {
	limits   Limits
	policies schedule.Policies

	// machines are in the order in which they were first listed.
	machines []*Machine
	byID     map[string]*Machine
	// listed means that there has been a listing.
	listed   bool
	pending  pendingMachines
	requests []*CreateRequest

	// createFailures counts the failures since a new machine last became ready. No machine is created before backoffUntil.
	createFailures int
	backoffUntil   time.Time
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

// Machines returns all machines. The caller must not change them.
func (f *Fleet) Machines() []*Machine { return f.machines }

// Machine returns the machine with that id, or nil.
func (f *Fleet) Machine(id string) *Machine { return f.byID[id] }

// Observe updates the fleet from a listing that was begun at now, and returns the machines that have gone.
func (f *Fleet) Observe(listing Listing, now time.Time) (gone []*Machine) {
	present := make(map[string]bool, len(listing.Instances))
	hasNewMachine := false
	for _, instance := range listing.Instances {
		m := f.byID[instance.ID]
		switch {
		case m == nil:
			m = f.add(instance, now)
			hasNewMachine = hasNewMachine || instance.State != StateDeleting
		case m.State == StateDeleting && instance.State != StateDeleting:
			continue // it was made anew under its old name: the old one goes now, and the next listing adds the new one
		case m.Phase == Booting && m.State != instance.State:
			f.setBootDeadlines(m, instance)
		}
		present[instance.ID] = true
		m.Instance = instance
		m.missedListing = false
		if m.State == StateDeleting && m.Phase != Deleting && m.Phase != Foreign {
			f.setDeleting(m, now)
		}
	}
	gone = f.removeUnlisted(present, now)
	f.requests = slices.DeleteFunc(f.requests, func(request *CreateRequest) bool { return request.isOver(now) })
	f.listed = true
	f.pending.observe(listing, hasNewMachine, now)
	return gone
}

// removeUnlisted removes the machines that a listing lacks, and returns them.
func (f *Fleet) removeUnlisted(present map[string]bool, now time.Time) (gone []*Machine) {
	for _, m := range f.machines {
		if present[m.ID] {
			continue
		}
		if m.Phase == Ready && !m.missedListing { // it still answers, so one listing is not believed
			m.missedListing = true
			continue
		}
		if m.Phase == Booting && !m.Discovered {
			f.recordCreateFailure(now)
		}
		delete(f.byID, m.ID)
		gone = append(gone, m)
	}
	if len(gone) > 0 {
		f.machines = slices.DeleteFunc(f.machines, func(m *Machine) bool { return f.byID[m.ID] == nil })
	}
	return gone
}

// add adds a machine that is listed for the first time, and counts it towards a request that still lacks one.
func (f *Fleet) add(instance Instance, now time.Time) *Machine {
	m := &Machine{Instance: instance, Phase: Booting, FirstListed: now, Discovered: true}
	i := slices.IndexFunc(f.requests, func(request *CreateRequest) bool { return request.unlisted > 0 })
	if i >= 0 && instance.State != StateDeleting {
		f.requests[i].unlisted--
		m.Discovered = false
	}
	f.setBootDeadlines(m, instance)
	if !f.listed && instance.mayHaveJobs() { // it booted before this manager started, so it should answer at once
		m.expectedUntil = now.Add(f.limits.UnreachableTimeout)
	}
	f.machines = append(f.machines, m)
	f.byID[m.ID] = m
	return m
}

// setBootDeadlines sets how long a booting machine is expected, and when it is deleted if it never answers.
func (f *Fleet) setBootDeadlines(m *Machine, instance Instance) {
	m.expectedUntil = m.FirstListed.Add(f.limits.BootTimeout)
	m.deleteAt = m.expectedUntil
	if m.Discovered && instance.mayHaveJobs() {
		m.deleteAt = m.expectedUntil.Add(unknownJobsTimeout)
	}
}

// ObserveUsage updates a machine from its own report, which also shows that it is ready.
func (f *Fleet) ObserveUsage(m *Machine, usage Usage) {
	if m.Phase == Booting && usage.Uses == 0 && usage.Unhealthy == "" { // so creation works again
		f.createFailures = 0
		f.backoffUntil = time.Time{}
	}
	m.Usage = usage
	if m.Phase == Booting || m.Phase == Unreachable {
		m.Phase = Ready
	}
}

// MarkUnreachable notes that a machine has stopped answering.
// That is no proof that its jobs have stopped, so it is kept for as long as any may run.
func (f *Fleet) MarkUnreachable(m *Machine, now time.Time) {
	if m.Phase != Ready {
		return
	}
	m.Phase = Unreachable
	m.expectedUntil = now.Add(f.limits.UnreachableTimeout)
	m.deleteAt = m.expectedUntil
	if m.Shared {
		m.deleteAt = now.Add(unknownJobsTimeout)
	}
	if m.BusyUntil.After(m.deleteAt) {
		m.deleteAt = m.BusyUntil
	}
}

// MarkFailed has a booting machine deleted at once.
func (f *Fleet) MarkFailed(m *Machine, now time.Time) {
	m.expectedUntil = now
	m.deleteAt = now
}

// MarkForeign notes that a machine is another runner's.
func (f *Fleet) MarkForeign(m *Machine) {
	m.Phase = Foreign
	m.Usage = Usage{}
}

// BeginDeleting notes that this manager or another is about to have the machine deleted.
// A machine that was never of use counts as a failed creation.
func (f *Fleet) BeginDeleting(m *Machine, now time.Time) {
	unhealthyWhenNew := m.Phase == Ready && m.Uses == 0 && m.Unhealthy != ""
	if m.Phase == Booting || unhealthyWhenNew {
		f.recordCreateFailure(now)
	}
	f.setDeleting(m, now)
}

// setDeleting moves a machine to that phase, and sets when its deletion is asked for again.
func (f *Fleet) setDeleting(m *Machine, now time.Time) {
	m.Phase = Deleting
	m.deleteAt = now.Add(f.limits.DeletionRetry)
}

// BeginCreating notes that the provider is about to be asked for machines. Its answer goes to EndCreating.
func (f *Fleet) BeginCreating(count int, now time.Time) *CreateRequest {
	if f.throttle != nil {
		f.throttle.ReserveN(now, count)
	}
	request := &CreateRequest{unlisted: count}
	f.requests = append(f.requests, request)
	return request
}

// EndCreating notes the provider's answer to a request.
func (f *Fleet) EndCreating(request *CreateRequest, err error, now time.Time) {
	if err != nil {
		request.expires = now
		f.recordCreateFailure(now)
		return
	}
	request.expires = now.Add(createRequestTimeout)
}

// recordCreateFailure pauses creation. Failures during one pause count as one, since machines that are created together fail together.
func (f *Fleet) recordCreateFailure(now time.Time) {
	if now.Before(f.backoffUntil) {
		return
	}
	delay := min(firstCreateBackoff<<min(f.createFailures, 10), maxCreateBackoff)
	f.backoffUntil = now.Add(delay)
	f.createFailures++
}

// tokensAt returns how many machines the throttle lets be created.
func (f *Fleet) tokensAt(now time.Time) int {
	if f.throttle == nil {
		return math.MaxInt32
	}
	return int(f.throttle.TokensAt(now))
}

// ExpectsChange reports whether the next listing is likely to differ from the last, and so should come soon.
func (f *Fleet) ExpectsChange(now time.Time) bool {
	machinesAreComing := len(f.requests) > 0 || (f.pending.count > 0 && !f.pending.stalled)
	if !f.listed || machinesAreComing {
		return true
	}
	return slices.ContainsFunc(f.machines, func(m *Machine) bool {
		silentWithJobs := m.isSilent() && m.Jobs > 0
		return m.missedListing || m.Phase == Deleting || m.isExpected(now) || silentWithJobs
	})
}
