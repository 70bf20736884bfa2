package quota

import (
	"errors"
	"maps"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
)

// Snapshot is the Cache at one moment.
type Snapshot struct {
	capacity.View
	claims      claimsLease
	quotasAdded int
	// incomplete is errPodsNotListed until the pods that are no job's have been listed.
	incomplete error
	// changed is closed once there is a newer snapshot.
	changed <-chan struct{}
}

var errPodsNotListed = errors.New("the namespace's pods are not listed yet")

// Snapshot returns the current snapshot. Its View leaves out the shares of dead managers.
func (q *Cache) Snapshot() Snapshot {
	q.mu.Lock()
	s := Snapshot{
		View: capacity.View{
			Quotas:    q.quotas,
			OtherPods: q.otherLoad,
			Headroom:  q.headroom,
			Pods:      q.pods,
			Version:   q.podsVersion,
			Shares:    maps.Clone(q.claims.shares),
			Fence:     q.claims.currentFence(),
		},
		claims:      q.claims,
		quotasAdded: q.quotasAdded,
		changed:     q.changed.Next(),
	}
	if len(q.quotas) > 0 && q.otherPods == nil {
		s.incomplete = errPodsNotListed
	}
	q.mu.Unlock()
	maps.DeleteFunc(s.Shares, func(manager string, _ capacity.Share) bool { return q.shareIsVoid(manager) })
	return s
}

// shareIsVoid reports whether a manager's share counts for nothing, because it does not hold its Lease.
// That Lease comes before its first claim, and by the same watch.
func (q *Cache) shareIsVoid(manager string) bool {
	return q.namespace.Allows(kubeapi.FeatureLeases) && !q.namespace.IsAlive(manager)
}
