package kubernetes

import (
	"maps"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/job"
)

// leaseState is what the cache keeps of a manager's Lease. A pod's label names a Lease, whose holder is responsible for the pod.
// So one write takes over all the jobs of a manager that has gone, and only one survivor's write can win.
type leaseState struct {
	uid     types.UID
	version string
	owner   job.Owner
	// holder is the Lease's own name while its manager runs, empty after a clean exit, and then the name of the manager that took over.
	holder string
	// renewedAt is when this manager saw the last renewal, so that the managers' clocks need not agree.
	renewedAt time.Time
}

func newLeaseState(lease *coordinationv1.Lease, now time.Time) leaseState {
	state := leaseState{
		uid:       lease.UID,
		version:   lease.ResourceVersion,
		owner:     job.Owner(lease.Labels[jobpod.OwnerLabel]),
		renewedAt: now,
	}
	if lease.Spec.HolderIdentity != nil {
		state.holder = *lease.Spec.HolderIdentity
	}
	return state
}

// leaseStates holds Leases by name.
type leaseStates map[string]leaseState

// isAlive reports whether a manager holds its own Lease and, if mayExpire, has renewed it in time.
func (l leaseStates) isAlive(manager string, now time.Time, mayExpire bool) bool {
	lease, ok := l[manager]
	return ok && lease.holder == manager && (!mayExpire || now.Sub(lease.renewedAt) <= leaseDuration)
}

// replaceLeases applies a list.
func (n *namespaceCache) replaceLeases(objects []runtime.Object) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var claims *coordinationv1.Lease
	found := leaseStates{}
	for _, object := range objects {
		lease, ok := object.(*coordinationv1.Lease)
		if !ok {
			continue
		}
		state := newLeaseState(lease, time.Now())
		if before := n.leases[lease.Name]; before.version == state.version {
			state = before
		} else if n.leases == nil && lease.Spec.RenewTime != nil {
			state.renewedAt = lease.Spec.RenewTime.Time // at the start there is only the holder's clock to go by
		}
		found[lease.Name] = state
		if lease.Name == claimsLeaseName {
			claims = lease
		}
	}
	n.leases = found
	n.quotas.replaceClaims(claims)
}

// updateLease applies one watch event.
func (n *namespaceCache) updateLease(object runtime.Object, deleted bool) {
	lease, ok := object.(*coordinationv1.Lease)
	if !ok {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if deleted {
		delete(n.leases, lease.Name)
	} else {
		n.leases[lease.Name] = newLeaseState(lease, time.Now())
	}
	if lease.Name == claimsLeaseName {
		n.quotas.updateClaims(lease, deleted)
	}
}

// leasesOf returns a copy of the Leases of one runner's managers.
func (n *namespaceCache) leasesOf(owner job.Owner) leaseStates {
	n.mu.Lock()
	defer n.mu.Unlock()
	found := maps.Clone(n.leases)
	maps.DeleteFunc(found, func(_ string, lease leaseState) bool { return lease.owner != owner })
	return found
}

// leasesMayExpire reports whether a Lease that was not renewed counts as expired.
// It is false for a while after an outage of the API server: every Lease is old then, so their holders get time to renew.
func (n *namespaceCache) leasesMayExpire() bool { return n.freshFor(renewInterval + watchLag) }

// isAlive reports whether a manager, of any runner, holds a Lease that has not expired.
func (n *namespaceCache) isAlive(manager string) bool {
	mayExpire := n.leasesMayExpire()
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.leases.isAlive(manager, time.Now(), mayExpire)
}
