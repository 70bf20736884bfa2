package capacity

import "slices"

// Allocator is the reservations of one runner entry. Its caller does one thing at a time, and publishes each share
// that it is given, on condition that no other share has changed since the view.
//
// While room is scarce, each reservation is such a write. While it is plentiful, the entry holds a standing claim
// on the most that it can have outstanding, and writes nothing. That is safe however late the pods' watch is: a pod
// stays outstanding until its own manager sees it, so the manager whose view is newest misses at most what is claimed.
type Allocator struct {
	name string
	// maxOutstanding caps the reservations that are outstanding at once.
	maxOutstanding int
	allocations    []*Allocation

	// standing is the standing claim that is known to be published, or nil.
	standing        Load
	reservationSize Size
	emptyPolls      int
	fence           uint64
}

// NewAccount returns the account of an entry that has that many job requests open at once.
func NewAccount(name string, requests int) *Allocator {
	return &Allocator{name: name, maxOutstanding: 2 * requests} // while one job's pod is created, the next request is open
}

type allocationState int

const (
	granted allocationState = iota
	waiting
	// created holds count until the view has their pod.
	created
)

// Allocation is room for one job.
type Allocation struct {
	size    Size
	state   allocationState
	version uint64
}

// Claim is a share to publish.
type Claim struct {
	Share Share
	// Fence is the newest pod that the share no longer covers.
	Fence    uint64
	standing bool
}

// Standing reports whether the claim covers later reservations too.
func (c *Claim) Standing() bool { return c.standing }

// The room, in halves of what all entries may hold, at which a standing claim is taken and kept. The margin is for
// managers that have just joined, and that a late watch does not show yet: a rollout doubles their number.
const (
	takeStandingHalves = 5
	keepStandingHalves = 4
)

// Reserve holds room for a job request. If there is a claim, the hold may be used only once that is published.
func (a *Allocator) Reserve(v View, size Size) (*Allocation, *Claim, *Shortage) {
	a.reservationSize = size
	a.syncWithView(v)
	allocation := &Allocation{size: size, state: waiting}
	if len(v.Quotas.LimitsFor(size)) > 0 && len(a.allocations)-a.count(waiting) >= a.maxOutstanding {
		return nil, nil, &Shortage{Reason: ViewBehind}
	}
	others := a.demand(v)
	a.allocations = append(a.allocations, allocation)
	claim, short := a.grant(v, allocation, others)
	if short != nil {
		a.drop(allocation)
		return nil, nil, short
	}
	return allocation, claim, nil
}

// Resize gives a hold its job's real size. If that is more than was reserved, it returns false, and the hold waits
// for Admit: a job that kept what it had could deadlock with another. A hold that was released waits too.
func (a *Allocator) Resize(v View, allocation *Allocation, size Size) bool {
	if !a.Has(allocation) {
		allocation.state = waiting
		a.allocations = append(a.allocations, allocation)
	}
	if allocation.state != granted || !v.Quotas.Within(size, allocation.size) {
		allocation.state = waiting
	}
	allocation.size = size
	return allocation.state == granted
}

// Admit grants a waiting hold, in order of arrival. If there is a claim, the hold may be used only once that is published.
func (a *Allocator) Admit(v View, allocation *Allocation) (*Claim, *Shortage) {
	a.syncWithView(v)
	others := a.demand(v)
	others.waiting = nil
	for _, earlier := range a.allocations[:slices.Index(a.allocations, allocation)] {
		if earlier.state == waiting {
			others.waiting = others.waiting.Plus(earlier.size)
		}
	}
	return a.grant(v, allocation, others)
}

func (a *Allocator) grant(v View, allocation *Allocation, others demand) (*Claim, *Shortage) {
	if len(v.Quotas.LimitsFor(allocation.size)) == 0 {
		allocation.state = granted
		return nil, nil
	}
	if short := v.shortage(allocation.size, others); short != nil {
		return nil, short
	}
	if v.Version < v.Fence {
		return nil, &Shortage{Reason: ViewBehind}
	}
	allocation.state = granted
	claim := a.buildClaim(v, true)
	if claim.standing && claim.Share.Held.equal(a.standing) {
		return nil, nil
	}
	a.standing = nil
	return claim, nil
}

// Confirm checks a claim that is not published yet against quotas that were read after the view was taken.
func (a *Allocator) Confirm(v View, claim *Claim, live Quotas) *Shortage {
	v.Quotas = live
	others := a.sharesOfOthers(v)
	for _, size := range claim.Share.Held {
		if short := v.shortage(size, demand{held: others.held.Plus(claim.Share.Held.Minus(size)...)}); short != nil {
			return short
		}
	}
	return nil
}

// Reconcile returns the share that gives back what is no longer needed, and shows what is waiting. It is nil if the published one does.
func (a *Allocator) Reconcile(v View) *Claim {
	a.syncWithView(v)
	published, listed := v.Shares[a.name]
	claim := a.buildClaim(v, a.standing != nil)
	if !claim.standing {
		a.standing = nil
	}
	if claim.Share.sameClaims(published) {
		return nil
	}
	needed := claim.Share.Held.Plus(claim.Share.Waiting...)
	if !listed && len(v.Quotas.LimitsFor(needed...)) == 0 {
		return nil
	}
	return claim
}

// MarkPublished says that a claim was written.
func (a *Allocator) MarkPublished(claim *Claim) {
	a.standing = nil
	if claim.standing {
		a.standing = claim.Share.Held
	}
}

// Revoke undoes the grant of a hold whose claim could not be published. The hold waits, until Admit or Release.
func (a *Allocator) Revoke(allocation *Allocation) { allocation.state = waiting }

// MarkCreated says that the hold's job has all its objects, and that its pod was stored at that version.
func (a *Allocator) MarkCreated(allocation *Allocation, version uint64) {
	allocation.state = created
	allocation.version = version
}

// Release gives back a hold that has no pod.
func (a *Allocator) Release(allocation *Allocation) {
	if allocation.state != created {
		a.drop(allocation)
	}
}

// Has reports whether a hold is still the account's.
func (a *Allocator) Has(allocation *Allocation) bool {
	return slices.Contains(a.allocations, allocation)
}

// RecordEmptyPoll says that GitLab had no job.
func (a *Allocator) RecordEmptyPoll() { a.emptyPolls++ }

// StopReserving says that the entry asks for no more jobs, so that it needs only what it holds.
func (a *Allocator) StopReserving() {
	a.reservationSize = Size{}
	a.standing = nil
}

// Scarce reports whether the last reservation needed a claim of its own.
func (a *Allocator) Scarce(v View) bool {
	return a.standing == nil && len(v.Quotas.LimitsFor(a.reservationSize)) > 0
}

// Held returns how many reservations are outstanding.
func (a *Allocator) Held() int { return a.count(granted) + a.count(created) }

// Waiting returns how many jobs have no room yet.
func (a *Allocator) Waiting() int { return a.count(waiting) }

// Fence returns the newest pod that the account's share has covered.
func (a *Allocator) Fence() uint64 {
	fence := a.fence
	for _, allocation := range a.allocations {
		fence = max(fence, allocation.version)
	}
	return fence
}

func (a *Allocator) drop(allocation *Allocation) {
	a.allocations = slices.DeleteFunc(a.allocations, func(other *Allocation) bool { return other == allocation })
}

// syncWithView forgets the holds whose pods the view counts, and a standing claim that others have taken for a dead manager's.
func (a *Allocator) syncWithView(v View) {
	seen := func(allocation *Allocation) bool {
		return allocation.state == created && allocation.version <= v.Version
	}
	for _, allocation := range a.allocations {
		if seen(allocation) {
			a.fence = max(a.fence, allocation.version)
		}
	}
	a.allocations = slices.DeleteFunc(a.allocations, seen)
	if !v.Shares[a.name].Held.equal(a.standing) {
		a.standing = nil
	}
}

func (a *Allocator) count(state allocationState) (count int) {
	for _, allocation := range a.allocations {
		if allocation.state == state {
			count++
		}
	}
	return count
}

func (a *Allocator) load(state allocationState) (load Load) {
	for _, allocation := range a.allocations {
		if allocation.state == state {
			load = load.Plus(allocation.size)
		}
	}
	return load
}

func (a *Allocator) sharesOfOthers(v View) (others demand) {
	for name, share := range v.Shares {
		if name != a.name {
			others.held = others.held.Plus(share.Held...)
			others.waiting = others.waiting.Plus(share.Waiting...)
		}
	}
	return others
}

func (a *Allocator) demand(v View) demand {
	others := a.sharesOfOthers(v)
	return demand{
		unseen:  a.load(created),
		held:    others.held.Plus(a.load(granted)...),
		waiting: others.waiting.Plus(a.load(waiting)...),
	}
}

// buildClaim returns the share that covers the holds. A standing claim only grows, so that jobs of mixed sizes cost no writes.
func (a *Allocator) buildClaim(v View, mayStand bool) *Claim {
	held := a.load(granted).Plus(a.load(created)...)
	share := Share{Max: Load{a.reservationSize.Times(a.maxOutstanding)}.atLeast(held), Held: held, Waiting: a.load(waiting), EmptyPolls: a.emptyPolls}
	most := share.Max.atLeast(a.standing)
	margin := takeStandingHalves
	if a.standing != nil {
		margin = keepStandingHalves
	}
	standing := mayStand && a.hasPlenty(v, most.Plus(share.Waiting...), margin)
	if standing {
		share.Max = most
		share.Held = most
	}
	return &Claim{Share: share, Fence: a.fence, standing: standing}
}

func (a *Allocator) hasPlenty(v View, own Load, halves int) bool {
	all := own
	for name, share := range v.Shares {
		if name != a.name {
			all = all.Plus(share.Max...).Plus(share.Waiting...)
		}
	}
	return !slices.ContainsFunc(v.Quotas.LimitsFor(own...), func(limit Limit) bool {
		return exceeds(times(limit.Of(all...), halves), times(v.roomFor(a.reservationSize, limit, nil), 2))
	})
}
