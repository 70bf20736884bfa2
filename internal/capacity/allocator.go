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
	allocations    allocations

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
	return a.allocate(v, size)
}

// ReserveForWarmPod is Reserve for a warm pod, which takes only room that no job, job request or other warm pod has.
func (a *Allocator) ReserveForWarmPod(v View, size Size) (*Allocation, *Claim, *Shortage) {
	return a.allocate(v.keepingWarmPods(), size)
}

func (a *Allocator) allocate(v View, size Size) (*Allocation, *Claim, *Shortage) {
	a.syncWithView(v)
	if len(v.Quotas.LimitsFor(size)) > 0 && a.Held() >= a.maxOutstanding {
		return nil, nil, &Shortage{Reason: ViewBehind}
	}
	others := a.demand(v)
	allocation := &Allocation{size: size}
	a.allocations.enqueue(allocation)
	claim, short := a.grant(v, allocation, others)
	if short != nil {
		a.allocations.drop(allocation)
		return nil, nil, short
	}
	return allocation, claim, nil
}

// Resize gives an allocation its job's real size, and reports whether it is still granted. One that must grow, or was released,
// loses its room and waits for Admit: a job that kept what it had could deadlock with another.
func (a *Allocator) Resize(v View, allocation *Allocation, size Size) bool {
	if !a.Has(allocation) {
		a.allocations.enqueue(allocation)
	}
	state := waiting
	if allocation.state == granted && v.Quotas.Within(size, allocation.size) {
		state = granted
	}
	a.allocations.set(allocation, state, size)
	return allocation.state == granted
}

// Admit grants a waiting allocation, in order of arrival. If there is a claim, the allocation may be used only once that is published.
func (a *Allocator) Admit(v View, allocation *Allocation) (*Claim, *Shortage) {
	a.syncWithView(v)
	others := a.demand(v)
	others.waiting = nil
	for other := range a.allocations.inState[waiting] {
		if other.arrival < allocation.arrival {
			others.waiting = others.waiting.Plus(other.size)
		}
	}
	return a.grant(v, allocation, others)
}

// grant gives an allocation its room, if that is left after the others' demand. It returns no claim if the standing one covers it.
func (a *Allocator) grant(v View, allocation *Allocation, others demand) (*Claim, *Shortage) {
	if len(v.Quotas.LimitsFor(allocation.size)) == 0 {
		a.allocations.set(allocation, granted, allocation.size)
		return nil, nil
	}
	if short := v.shortage(allocation.size, others); short != nil {
		return nil, short
	}
	if v.Version < v.Fence {
		return nil, &Shortage{Reason: ViewBehind}
	}
	a.allocations.set(allocation, granted, allocation.size)
	allocation.needsWarmRoom = len(v.WarmPods) > 0 && v.keepingWarmPods().shortage(allocation.size, demand{unseen: others.unseen, held: others.held}) != nil
	claim := a.buildClaim(v, true)
	if claim.standing && claim.Share.Held.equal(a.standing) {
		return nil, nil
	}
	a.standing = nil
	return claim, nil
}

// ShortageForNewPod returns what warm pods must give up before a granted allocation's pod can be created, or nil.
//
// One that was granted beside the warm pods needs nothing, since all that are granted later leave it its room.
// Any other must leave theirs to all the rest, which is always possible once no warm pod is left.
func (a *Allocator) ShortageForNewPod(v View, allocation *Allocation) *Shortage {
	if !allocation.needsWarmRoom || allocation.state != granted {
		return nil
	}
	if v.Version < v.Fence {
		return &Shortage{Reason: ViewBehind}
	}
	a.syncWithView(v)
	others := a.demand(v)
	return v.keepingWarmPods().shortage(allocation.size, demand{unseen: others.unseen, held: others.held.Minus(allocation.size)})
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
	published, listed := v.Shares.Of(a.name)
	if !listed && len(v.Quotas) == 0 {
		return nil
	}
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

// Dependence says which changes of the view can give Reconcile something to publish, once it has returned nil.
type Dependence int

const (
	// OnAnyChange is for an entry that has allocations.
	OnAnyChange Dependence = iota
	// OnScarcity is for one that has only a standing claim, which it keeps unless View.MayBeScarce.
	OnScarcity
	// OnNothing is for one that holds no room.
	OnNothing
)

// Dependence lets an idle entry sleep through the pods of the others.
func (a *Allocator) Dependence() Dependence {
	switch {
	case a.Held()+a.Waiting() > 0:
		return OnAnyChange
	case a.standing != nil:
		return OnScarcity
	}
	return OnNothing
}

// MarkPublished records that a claim was written.
func (a *Allocator) MarkPublished(claim *Claim) {
	a.standing = nil
	if claim.standing {
		a.standing = claim.Share.Held
	}
}

// Revoke undoes the grant of an allocation whose claim could not be published. It then waits, until Admit or Release.
func (a *Allocator) Revoke(allocation *Allocation) {
	a.allocations.set(allocation, waiting, allocation.size)
}

// MarkCreated records that the allocation's job has all its objects, and that its pod was stored at that resource version.
func (a *Allocator) MarkCreated(allocation *Allocation, version uint64) {
	a.allocations.set(allocation, created, allocation.size)
	allocation.version = version
}

// Release gives back an allocation, unless its pod was created.
func (a *Allocator) Release(allocation *Allocation) {
	if allocation.state != created {
		a.allocations.drop(allocation)
	}
}

// Has reports whether an allocation is still the allocator's.
func (a *Allocator) Has(allocation *Allocation) bool { return a.allocations.has(allocation) }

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

// HasRoom reports whether the view has room for another reservation like the last.
func (a *Allocator) HasRoom(v View) bool {
	a.syncWithView(v)
	return v.shortage(a.reservationSize, a.demand(v)) == nil
}

// Held returns how many allocations are granted or created.
func (a *Allocator) Held() int { return a.allocations.count(granted) + a.allocations.count(created) }

// Waiting returns how many jobs have no room yet.
func (a *Allocator) Waiting() int { return a.allocations.count(waiting) }

// Fence returns the resource version of the newest pod that the entry's share has covered.
func (a *Allocator) Fence() uint64 {
	fence := a.fence
	for _, inState := range a.allocations.inState {
		for allocation := range inState {
			fence = max(fence, allocation.version)
		}
	}
	return fence
}

// syncWithView forgets the allocations whose pods the view now counts,
// and a standing claim that other managers have dropped because they took this one for dead.
func (a *Allocator) syncWithView(v View) {
	for allocation := range a.allocations.inState[created] {
		if allocation.version <= v.Version {
			a.fence = max(a.fence, allocation.version)
			a.allocations.drop(allocation)
		}
	}
	if published, _ := v.Shares.Of(a.name); !published.Held.equal(a.standing) {
		a.standing = nil
	}
}

// sharesOfOthers adds up what the other entries hold and wait for.
func (a *Allocator) sharesOfOthers(v View) demand {
	own, _ := v.Shares.Of(a.name)
	all := v.Shares.total
	return demand{held: all.Held.Minus(own.Held...), waiting: all.Waiting.Minus(own.Waiting...)}
}

// demand adds up what all entries, this one too, hold and wait for.
func (a *Allocator) demand(v View) demand {
	others := a.sharesOfOthers(v)
	return demand{
		unseen:  a.allocations.load[created],
		held:    others.held.Plus(a.allocations.load[granted]...),
		waiting: others.waiting.Plus(a.allocations.load[waiting]...),
	}
}

// buildClaim returns the claim that covers the allocations, which is a standing one if mayStand and room is plentiful.
// A standing claim only grows, so that jobs of mixed sizes cost no writes.
func (a *Allocator) buildClaim(v View, mayStand bool) *Claim {
	held := a.allocations.load[granted].Plus(a.allocations.load[created]...)
	share := Share{Max: Load{a.reservationSize.Times(a.maxOutstanding)}.atLeast(held), Held: held, Waiting: a.allocations.load[waiting], EmptyPolls: a.emptyPolls}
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

// hasPlenty reports whether each limit has room, beside the warm pods, for that many halves of what all entries may hold.
func (a *Allocator) hasPlenty(v View, own Load, halves int) bool {
	published, _ := v.Shares.Of(a.name)
	all := v.Shares.total.mostNeeded().Minus(published.mostNeeded()...).Plus(own...)
	return !slices.ContainsFunc(v.Quotas.LimitsFor(own...), func(limit Limit) bool {
		return exceeds(times(limit.Of(all...), halves), times(v.keepingWarmPods().roomFor(a.reservationSize, limit, nil), 2))
	})
}

// MayBeScarce reports whether any entry may have to give up its standing claim. It is hasPlenty for all of them at once,
// and so assumes the most headroom that any leaves.
func (v View) MayBeScarce() bool {
	all := v.Shares.total.mostNeeded()
	return slices.ContainsFunc(v.Quotas.LimitsFor(all...), func(limit Limit) bool {
		room := difference(v.keepingWarmPods().Room(limit), limit.Of(v.Headroom...))
		return exceeds(times(limit.Of(all...), keepStandingHalves), times(room, 2))
	})
}
