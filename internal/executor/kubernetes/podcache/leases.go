package podcache

import (
	"maps"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// RenewInterval is how often a manager renews its Lease.
	RenewInterval = 10 * time.Second
	// LeaseDuration is how long a Lease lasts without a renewal.
	LeaseDuration = 30 * time.Second
	// WatchLag is how far the watch of pods may trail the watch of Leases. It also bounds the requests that clean up.
	WatchLag = 3 * time.Second
)

// JournalAnnotation marks the Lease of a manager that writes and reads journals.
const JournalAnnotation = "berth-ci.github.io/journal"

// Lease is what the cache keeps of a manager's Lease. A pod's label names a Lease, whose holder is responsible for the pod.
// So one write takes over all the jobs of a manager that has gone, and only one survivor's write can win.
type Lease struct {
	UID     types.UID
	Version string
	owner   job.Owner
	// Holder is the Lease's own name while its manager runs, empty after a clean exit, and then the name of the manager that took over.
	Holder string
	// RenewedAt is when this manager saw the last renewal, so that the managers' clocks need not agree.
	RenewedAt time.Time
	// ReadsJournals is false for a manager of an early release, or one without the rights.
	ReadsJournals bool
	// WarmShape is that of the warm pods of which the manager keeps a share, or empty.
	WarmShape string
}

func newLease(lease *coordinationv1.Lease, now time.Time) Lease {
	state := Lease{
		UID:       lease.UID,
		Version:   lease.ResourceVersion,
		owner:     job.Owner(lease.Labels[jobpod.OwnerLabel]),
		RenewedAt: now,

		ReadsJournals: lease.Annotations[JournalAnnotation] == "true",
		WarmShape:     lease.Annotations[jobpod.WarmShapeLabel],
	}
	if lease.Spec.HolderIdentity != nil {
		state.Holder = *lease.Spec.HolderIdentity
	}
	return state
}

// Leases holds Leases by name.
type Leases map[string]Lease

// IsAlive reports whether a manager holds its own Lease and, if mayExpire, has renewed it in time.
func (l Leases) IsAlive(manager string, now time.Time, mayExpire bool) bool {
	lease, ok := l[manager]
	return ok && lease.Holder == manager && (!mayExpire || now.Sub(lease.RenewedAt) <= LeaseDuration)
}

// replaceLeases applies a list.
func (n *Cache) replaceLeases(objects []runtime.Object) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var listed []*coordinationv1.Lease
	found := Leases{}
	for _, object := range objects {
		lease, ok := object.(*coordinationv1.Lease)
		if !ok {
			continue
		}
		state := newLease(lease, time.Now())
		if before := n.leases[lease.Name]; before.Version == state.Version {
			state = before
		} else if n.leases == nil && lease.Spec.RenewTime != nil {
			state.RenewedAt = lease.Spec.RenewTime.Time // at the start there is only the holder's clock to go by
		}
		found[lease.Name] = state
		listed = append(listed, lease)
	}
	n.leases = found
	n.held = nil
	n.observer.ReplaceLeases(listed)
}

// updateLease applies one watch event.
func (n *Cache) updateLease(object runtime.Object, deleted bool) {
	lease, ok := object.(*coordinationv1.Lease)
	if !ok {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	before, state := n.leases[lease.Name], newLease(lease, time.Now())
	if deleted {
		delete(n.leases, lease.Name)
	} else {
		n.leases[lease.Name] = state
	}
	before.Version, before.RenewedAt = state.Version, state.RenewedAt
	if isRenewal := !deleted && before == state; !isRenewal {
		delete(n.held, before.owner)
		delete(n.held, state.owner)
	}
	n.observer.UpdateLease(lease, deleted)
}

// LeasesOf returns a copy of the Leases of one runner's managers.
func (n *Cache) LeasesOf(owner job.Owner) Leases {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.leasesOfLocked(owner)
}

func (n *Cache) leasesOfLocked(owner job.Owner) Leases {
	found := maps.Clone(n.leases)
	maps.DeleteFunc(found, func(_ string, lease Lease) bool { return lease.owner != owner })
	return found
}

// heldLeases are a runner's Leases at a time when each was held by its own manager. Only an event or the first expiry can end that.
type heldLeases struct {
	leases Leases
	until  time.Time
}

// LeasesIfAllAlive returns a runner's Leases, or false if any of its managers may have gone. They must not be changed, and may lack renewals.
// Each cell asks every second, and so the answer is kept.
func (n *Cache) LeasesIfAllAlive(owner job.Owner, now time.Time) (Leases, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if held := n.held[owner]; now.Before(held.until) {
		return held.leases, true
	}
	held := heldLeases{leases: n.leasesOfLocked(owner), until: now.Add(LeaseDuration)}
	for name, lease := range held.leases {
		if !held.leases.IsAlive(name, now, true) {
			return nil, false
		}
		if expiry := lease.RenewedAt.Add(LeaseDuration); expiry.Before(held.until) {
			held.until = expiry
		}
	}
	if n.held == nil {
		n.held = map[job.Owner]heldLeases{}
	}
	n.held[owner] = held
	return held.leases, true
}

// LeasesMayExpire reports whether a Lease that was not renewed counts as expired.
// It is false for a while after an outage of the API server: every Lease is old then, so their holders get time to renew.
func (n *Cache) LeasesMayExpire() bool { return n.FreshFor(RenewInterval + WatchLag) }

// IsAlive reports whether a manager, of any runner, holds a Lease that has not expired.
func (n *Cache) IsAlive(manager string) bool {
	mayExpire := n.LeasesMayExpire()
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.leases.IsAlive(manager, time.Now(), mayExpire)
}
