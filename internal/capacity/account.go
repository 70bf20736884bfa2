package capacity

import "slices"

// Account is the reservations of one runner entry. Its caller does one thing at a time, and publishes each share
// that it is given, on condition that no other share has changed since the view.
//
// While room is scarce, each reservation is such a write. While it is plentiful, the entry holds a standing claim
// on the most that it can have outstanding, and writes nothing. That is safe however late the pods' watch is: a pod
// stays outstanding until its own manager sees it, so the manager whose view is newest misses at most what is claimed.
type Account struct {
	name string
	// most caps the reservations that are outstanding at once.
	most  int
	holds []*Hold

	// standing is the standing claim that is known to be published, or nil.
	standing Load
	unit     Size
	idle     int
	fence    uint64
}

// NewAccount returns the account of an entry that has that many job requests open at once.
func NewAccount(name string, requests int) *Account {
	return &Account{name: name, most: 2 * requests} // while one job's pod is created, the next request is open
}

type holdState int

const (
	granted holdState = iota
	waiting
	// created holds count until the view has their pod.
	created
)

// Hold is room for one job.
type Hold struct {
	size    Size
	state   holdState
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
	takeStanding = 5
	keepStanding = 4
)

// Reserve holds room for a job request. If there is a claim, the hold may be used only once that is published.
func (a *Account) Reserve(v View, unit Size) (*Hold, *Claim, *Shortage) {
	a.unit = unit
	a.catchUp(v)
	hold := &Hold{size: unit, state: waiting}
	if len(v.Quotas.Limiting(unit)) > 0 && len(a.holds)-a.count(waiting) >= a.most {
		return nil, nil, &Shortage{Reason: Behind}
	}
	others := a.demand(v)
	a.holds = append(a.holds, hold)
	claim, short := a.grant(v, hold, others)
	if short != nil {
		a.drop(hold)
		return nil, nil, short
	}
	return hold, claim, nil
}

// Resize gives a hold its job's real size. If that is more than was reserved, it returns false, and the hold waits
// for Admit: a job that kept what it had could deadlock with another. A hold that was released waits too.
func (a *Account) Resize(v View, hold *Hold, size Size) bool {
	if !a.Has(hold) {
		hold.state = waiting
		a.holds = append(a.holds, hold)
	}
	if hold.state != granted || !v.Quotas.Within(size, hold.size) {
		hold.state = waiting
	}
	hold.size = size
	return hold.state == granted
}

// Admit grants a waiting hold, in order of arrival. If there is a claim, the hold may be used only once that is published.
func (a *Account) Admit(v View, hold *Hold) (*Claim, *Shortage) {
	a.catchUp(v)
	others := a.demand(v)
	others.waiting = nil
	for _, earlier := range a.holds[:slices.Index(a.holds, hold)] {
		if earlier.state == waiting {
			others.waiting = others.waiting.Plus(earlier.size)
		}
	}
	return a.grant(v, hold, others)
}

func (a *Account) grant(v View, hold *Hold, others demand) (*Claim, *Shortage) {
	if len(v.Quotas.Limiting(hold.size)) == 0 {
		hold.state = granted
		return nil, nil
	}
	if short := v.shortage(hold.size, others); short != nil {
		return nil, short
	}
	if v.Version < v.Fence {
		return nil, &Shortage{Reason: Behind}
	}
	hold.state = granted
	claim := a.claim(v, true)
	if claim.standing && claim.Share.Held.equal(a.standing) {
		return nil, nil
	}
	a.standing = nil
	return claim, nil
}

// Confirm checks a claim that is not published yet against quotas that were read after the view was taken.
func (a *Account) Confirm(v View, claim *Claim, live Quotas) *Shortage {
	v.Quotas = live
	others := a.sharesOfOthers(v)
	for _, size := range claim.Share.Held {
		if short := v.shortage(size, demand{held: others.held.Plus(claim.Share.Held.Minus(size)...)}); short != nil {
			return short
		}
	}
	return nil
}

// Tidy returns the share that gives back what is no longer needed, and shows what is waiting. It is nil if the published one does.
func (a *Account) Tidy(v View) *Claim {
	a.catchUp(v)
	published, listed := v.Shares[a.name]
	claim := a.claim(v, a.standing != nil)
	if !claim.standing {
		a.standing = nil
	}
	if claim.Share.sameClaims(published) {
		return nil
	}
	needed := claim.Share.Held.Plus(claim.Share.Waiting...)
	if !listed && len(v.Quotas.Limiting(needed...)) == 0 {
		return nil
	}
	return claim
}

// Published says that a claim was written.
func (a *Account) Published(claim *Claim) {
	a.standing = nil
	if claim.standing {
		a.standing = claim.Share.Held
	}
}

// Withdraw undoes the grant of a hold whose claim could not be published. The hold waits, until Admit or Release.
func (a *Account) Withdraw(hold *Hold) { hold.state = waiting }

// Created says that the hold's job has all its objects, and that its pod was stored at that version.
func (a *Account) Created(hold *Hold, version uint64) {
	hold.state = created
	hold.version = version
}

// Release gives back a hold that has no pod.
func (a *Account) Release(hold *Hold) {
	if hold.state != created {
		a.drop(hold)
	}
}

// Has reports whether a hold is still the account's.
func (a *Account) Has(hold *Hold) bool { return slices.Contains(a.holds, hold) }

// NoteIdle says that GitLab had no job.
func (a *Account) NoteIdle() { a.idle++ }

// Rest says that the entry asks for no more jobs, so that it needs only what it holds.
func (a *Account) Rest() {
	a.unit = Size{}
	a.standing = nil
}

// Scarce reports whether the last reservation needed a claim of its own.
func (a *Account) Scarce(v View) bool { return a.standing == nil && len(v.Quotas.Limiting(a.unit)) > 0 }

// Held returns how many reservations are outstanding.
func (a *Account) Held() int { return a.count(granted) + a.count(created) }

// Waiting returns how many jobs have no room yet.
func (a *Account) Waiting() int { return a.count(waiting) }

// Fence returns the newest pod that the account's share has covered.
func (a *Account) Fence() uint64 {
	fence := a.fence
	for _, hold := range a.holds {
		fence = max(fence, hold.version)
	}
	return fence
}

func (a *Account) drop(hold *Hold) {
	a.holds = slices.DeleteFunc(a.holds, func(other *Hold) bool { return other == hold })
}

// catchUp forgets the holds whose pods the view counts, and a standing claim that others have taken for a dead manager's.
func (a *Account) catchUp(v View) {
	seen := func(hold *Hold) bool { return hold.state == created && hold.version <= v.Version }
	for _, hold := range a.holds {
		if seen(hold) {
			a.fence = max(a.fence, hold.version)
		}
	}
	a.holds = slices.DeleteFunc(a.holds, seen)
	if !v.Shares[a.name].Held.equal(a.standing) {
		a.standing = nil
	}
}

func (a *Account) count(state holdState) (count int) {
	for _, hold := range a.holds {
		if hold.state == state {
			count++
		}
	}
	return count
}

func (a *Account) load(state holdState) (load Load) {
	for _, hold := range a.holds {
		if hold.state == state {
			load = load.Plus(hold.size)
		}
	}
	return load
}

func (a *Account) sharesOfOthers(v View) (others demand) {
	for name, share := range v.Shares {
		if name != a.name {
			others.held = others.held.Plus(share.Held...)
			others.waiting = others.waiting.Plus(share.Waiting...)
		}
	}
	return others
}

func (a *Account) demand(v View) demand {
	others := a.sharesOfOthers(v)
	return demand{
		unseen:  a.load(created),
		held:    others.held.Plus(a.load(granted)...),
		waiting: others.waiting.Plus(a.load(waiting)...),
	}
}

// claim returns the share that covers the holds. A standing claim only grows, so that jobs of mixed sizes cost no writes.
func (a *Account) claim(v View, mayStand bool) *Claim {
	held := a.load(granted).Plus(a.load(created)...)
	share := Share{Most: Load{a.unit.Times(a.most)}.atLeast(held), Held: held, Waiting: a.load(waiting), Idle: a.idle}
	most := share.Most.atLeast(a.standing)
	margin := takeStanding
	if a.standing != nil {
		margin = keepStanding
	}
	standing := mayStand && a.plentiful(v, most.Plus(share.Waiting...), margin)
	if standing {
		share.Most = most
		share.Held = most
	}
	return &Claim{Share: share, Fence: a.fence, standing: standing}
}

func (a *Account) plentiful(v View, own Load, halves int) bool {
	all := own
	for name, share := range v.Shares {
		if name != a.name {
			all = all.Plus(share.Most...).Plus(share.Waiting...)
		}
	}
	return !slices.ContainsFunc(v.Quotas.Limiting(own...), func(limit Limit) bool {
		return exceeds(times(limit.Of(all...), halves), times(v.roomFor(a.unit, limit, nil), 2))
	})
}
