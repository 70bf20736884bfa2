package quota

import (
	"errors"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
)

// Snapshot is the Cache at one moment.
type Snapshot struct {
	capacity.View
	claims      claimsLease
	quotasAdded int
	// managers counts those that may compete for room. One that has never won has no share.
	managers int
	// incomplete is errPodsNotListed until the pods that are no job's have been listed.
	incomplete error
	// changed is closed once there is a newer snapshot.
	changed <-chan struct{}
	// scarce is closed once there is one in which a standing claim may have to go.
	scarce <-chan struct{}
}

var errPodsNotListed = errors.New("the namespace's pods are not listed yet")

// Snapshot returns the current snapshot. Its View leaves out the shares of dead managers.
func (q *Cache) Snapshot() Snapshot {
	q.mu.Lock()
	s := Snapshot{
		View:        q.viewLocked(),
		claims:      q.claims,
		quotasAdded: q.quotasAdded,
		managers:    len(q.managers),
		changed:     q.changed.Next(),
		scarce:      q.scarce.Next(),
	}
	if len(q.quotas) > 0 && q.otherPods == nil {
		s.incomplete = errPodsNotListed
	}
	revision := q.sharesRevision
	q.mu.Unlock()
	s.Shares = q.liveSharesOf(s.Shares, revision)
	return s
}

// viewLocked returns the view with all shares, even those of dead managers.
func (q *Cache) viewLocked() capacity.View {
	return capacity.View{
		Quotas:    q.quotas,
		OtherPods: q.otherLoad,
		Headroom:  q.headroom,
		Pods:      q.pods,
		WarmPods:  q.warmPods,
		Version:   q.podsVersion,
		Shares:    q.claims.shares,
		Fence:     q.claims.currentFence(),
	}
}

// expiryCheckInterval is how long a share may still count after its Lease has expired, which no event announces.
const expiryCheckInterval = 100 * time.Millisecond

// liveShares are the shares of one revision, without the void ones.
type liveShares struct {
	shares    capacity.Shares
	void      []string
	revision  uint64
	checkedAt time.Time
}

// liveSharesOf leaves out the shares of dead managers. It reuses its last answer, so that a snapshot does not cost a look at every Lease.
// A share that counts for too long only keeps room unused. To miss one could exceed the quota, so the void ones are checked each time.
func (q *Cache) liveSharesOf(all capacity.Shares, revision uint64) capacity.Shares {
	isBack := func(manager string) bool { return !q.shareIsVoid(manager) }
	last := q.live.Load()
	if last != nil && last.revision == revision && time.Since(last.checkedAt) < expiryCheckInterval && !slices.ContainsFunc(last.void, isBack) {
		return last.shares
	}
	next := &liveShares{revision: revision, checkedAt: time.Now()}
	removals := capacity.ShareChanges{}
	for manager := range all.All() {
		if q.shareIsVoid(manager) {
			next.void = append(next.void, manager)
			removals[manager] = nil
		}
	}
	next.shares = all.With(removals)
	q.live.Store(next)
	return next.shares
}

// shareIsVoid reports whether a manager's share counts for nothing, because it does not hold its Lease.
// That Lease comes before its first claim, and by the same watch.
func (q *Cache) shareIsVoid(manager string) bool {
	return q.namespace.Allows(kubeapi.FeatureLeases) && !q.namespace.IsAlive(manager)
}
