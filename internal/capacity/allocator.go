package capacity

import "slices"

// Allocator grants room to the job requests of one runner entry. It is not safe for concurrent use. Its caller publishes
// each Claim that it is given, on condition that no other share has changed since the view.
//
// While room is scarce, each allocation costs such a write. While it is plentiful, the entry holds a standing claim
// on the most that it can have outstanding, and writes nothing. That is safe however late the pods' watch is: a pod
// stays outstanding until its own manager sees it, so the manager whose view is newest misses at most what is claimed.
type Allocator struct {
	name string
	// maxOutstanding caps the allocations that are granted or created at once.
	maxOutstanding int
	allocations    []*Allocation

	// standing is the standing claim that is known to be published, or nil.
	standing Load
	// reservationSize is what the last job request reserved.
	reservationSize Size
	emptyPolls      int
	// fence is the version of the newest created pod that the view has shown.
	fence uint64
}

// NewAllocator returns the allocator of an entry that has that many job requests open at once.
func NewAllocator(name string, requests int) *Allocator {
	return &Allocator{name: name, maxOutstanding: 2 * requests} // while one job's pod is created, the next request is open
}

type allocationState int

const (
	// granted means that the room is held for a job request, or for a job whose pod does not exist yet.
	granted allocationState = iota
	// waiting means that a job needs the room, and does not have it.
	waiting
	// created means that the pod exists. The allocation counts until the view shows that pod.
	created
)

// Allocation is room for one job.
type Allocation struct {
	size  Size
	state allocationState
	// version is the resource version of the pod, once that is created.
	version uint64
}

// Claim is a share that must be published before the room in it is used.
type Claim struct {
	Share Share
	// Fence is the resource version of the newest pod that the share no longer covers.
	Fence    uint64
	standing bool
}

// Standing reports whether the claim covers later allocations too.
func (c *Claim) Standing() bool { return c.standing }

// The room, in halves of what all entries may hold, at which a standing claim is taken and kept. The margin is for
// managers that have just joined, and that a late watch does not show yet: a rollout doubles their number.
const (
	takeStandingHalves = 5
	keepStandingHalves = 4
)

// Reserve allocates room for a job request. If there is a claim, the allocation may be used only once that is published.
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

// Resize gives an allocation its job's real size, and reports whether it is still granted. One that must grow, or was released,
// loses its room and waits for Admit: a job that kept what it had could deadlock with another.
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

// Admit grants a waiting allocation, in order of arrival. If there is a claim, the allocation may be used only once that is published.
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

// grant gives an allocation its room, if that is left after the others' demand. It returns no claim if the standing one covers it.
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

// Reconcile returns the claim that gives back what is no longer needed, and shows what is waiting. It is nil if the published share does.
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

// MarkPublished records that a claim was written.
func (a *Allocator) MarkPublished(claim *Claim) {
	a.standing = nil
	if claim.standing {
		a.standing = claim.Share.Held
	}
}

// Revoke undoes the grant of an allocation whose claim could not be published. It then waits, until Admit or Release.
func (a *Allocator) Revoke(allocation *Allocation) { allocation.state = waiting }

// MarkCreated records that the allocation's job has all its objects, and that its pod was stored at that resource version.
func (a *Allocator) MarkCreated(allocation *Allocation, version uint64) {
	allocation.state = created
	allocation.version = version
}

// Release gives back an allocation, unless its pod was created.
func (a *Allocator) Release(allocation *Allocation) {
	if allocation.state != created {
		a.drop(allocation)
	}
}

// Has reports whether an allocation is still the allocator's.
func (a *Allocator) Has(allocation *Allocation) bool {
	return slices.Contains(a.allocations, allocation)
}

// RecordEmptyPoll counts a job request for which GitLab had no job.
func (a *Allocator) RecordEmptyPoll() { a.emptyPolls++ }

// StopReserving records that the entry asks for no more jobs, so that it claims only what it has allocated.
func (a *Allocator) StopReserving() {
	a.reservationSize = Size{}
	a.standing = nil
}

// Scarce reports whether the last allocation needed a claim of its own.
func (a *Allocator) Scarce(v View) bool {
	return a.standing == nil && len(v.Quotas.LimitsFor(a.reservationSize)) > 0
}

// Held returns how many allocations are granted or created.
func (a *Allocator) Held() int { return a.count(granted) + a.count(created) }

// Waiting returns how many jobs have no room yet.
func (a *Allocator) Waiting() int { return a.count(waiting) }

// Fence returns the resource version of the newest pod that the entry's share has covered.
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

// syncWithView forgets the allocations whose pods the view now counts,
// and a standing claim that other managers have dropped because they took this one for dead.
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

// load adds up the allocations in that state.
func (a *Allocator) load(state allocationState) (load Load) {
	for _, allocation := range a.allocations {
		if allocation.state == state {
			load = load.Plus(allocation.size)
		}
	}
	return load
}

// sharesOfOthers adds up what the other entries hold and wait for.
func (a *Allocator) sharesOfOthers(v View) (others demand) {
	for name, share := range v.Shares {
		if name != a.name {
			others.held = others.held.Plus(share.Held...)
			others.waiting = others.waiting.Plus(share.Waiting...)
		}
	}
	return others
}

// demand adds up what all entries, this one too, hold and wait for.
func (a *Allocator) demand(v View) demand {
	others := a.sharesOfOthers(v)
	return demand{
		unseen:  a.load(created),
		held:    others.held.Plus(a.load(granted)...),
		waiting: others.waiting.Plus(a.load(waiting)...),
	}
}

// buildClaim returns the claim that covers the allocations, which is a standing one if mayStand and room is plentiful.
// A standing claim only grows, so that jobs of mixed sizes cost no writes.
func (a *Allocator) buildClaim(v View, mayStand bool) *Claim {
	held := a.load(granted).Plus(a.load(created)...)
	share := Share{Max: Load{a.reservationSize.Times(a.maxOutstanding)}.atLeast(held), Held: held, Waiting: a.load(waiting), EmptyPolls: a.emptyPolls}
	maximum := share.Max.atLeast(a.standing)
	margin := takeStandingHalves
	if a.standing != nil {
		margin = keepStandingHalves
	}
	standing := mayStand && a.hasPlenty(v, maximum.Plus(share.Waiting...), margin)
	if standing {
		share.Max = maximum
		share.Held = maximum
	}
	return &Claim{Share: share, Fence: a.fence, standing: standing}
}

// hasPlenty reports whether each limit has room for that many halves of what all entries may hold.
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
