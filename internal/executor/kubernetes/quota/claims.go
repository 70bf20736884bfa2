package quota

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
)

// The managers of a namespace keep their claims in one Lease, so that one write covers every quota that a pod is under.
// Managers of other releases read it too.
const (
	claimsLeaseName = "berth-claims"
	// claimsLeaseOwner is its value of the label that Leases are watched by. No runner has that name.
	claimsLeaseOwner = "claims"
	// shareAnnotation is the prefix of each manager's annotation, before the name of its Lease. The share is void once that has expired.
	shareAnnotation = "claims.berth-ci.github.io/"
	// fenceAnnotation is the resource version that a manager's watch of pods must reach before it claims. No share covers the pods up to it.
	fenceAnnotation = "berth-ci.github.io/fence"
)

// claimsLease is the decoded claims Lease. Its maps are never changed in place.
// Without the right to Leases it exists only in memory, and serves this manager's entries.
type claimsLease struct {
	exists  bool
	version uint64
	shares  capacity.Shares
	// annotations are what the shares were decoded from.
	annotations map[string]string
	// emptyPollAt is when each manager was last seen to have asked for a job and got none, by this manager's clock.
	emptyPollAt map[string]time.Time
	fence       uint64
	fenceAt     time.Time
}

// currentFence returns the fence, or 0 once it is old: after etcd is restored from a backup, no watch may ever reach it.
func (l claimsLease) currentFence() uint64 {
	if time.Since(l.fenceAt) > podcache.LeaseDuration {
		return 0
	}
	return l.fence
}

// updatedFrom returns the claims that a newer Lease holds. A nil Lease holds none.
func (l claimsLease) updatedFrom(lease *coordinationv1.Lease, now time.Time) claimsLease {
	next := claimsLease{version: l.version, fence: l.fence, fenceAt: l.fenceAt}
	if lease == nil {
		return next
	}
	next.exists = true
	next.version = parseVersion(lease.ResourceVersion)
	if fence := parseVersion(lease.Annotations[fenceAnnotation]); fence != l.fence {
		next.fence = fence
		next.fenceAt = now
	}
	changes := decodeChanges(l.annotations, lease.Annotations)
	next.shares = l.shares.With(changes)
	next.annotations = lease.Annotations
	next.emptyPollAt = map[string]time.Time{}
	maps.Copy(next.emptyPollAt, l.emptyPollAt)
	for manager, share := range changes {
		before, known := l.shares.Of(manager)
		switch {
		case share == nil:
			delete(next.emptyPollAt, manager)
		case known && before.EmptyPolls != share.EmptyPolls:
			next.emptyPollAt[manager] = now
		}
	}
	return next
}

// decodeChanges decodes only the shares whose annotations differ, since every manager sees every claim. One that cannot be read is removed.
func decodeChanges(before, after map[string]string) capacity.ShareChanges {
	changes := capacity.ShareChanges{}
	for key := range before {
		if manager, isShare := strings.CutPrefix(key, shareAnnotation); isShare && after[key] == "" {
			changes[manager] = nil
		}
	}
	for key, value := range after {
		manager, isShare := strings.CutPrefix(key, shareAnnotation)
		if !isShare || value == before[key] {
			continue
		}
		share := &capacity.Share{}
		if json.Unmarshal([]byte(value), share) != nil {
			share = nil
		}
		changes[manager] = share
	}
	return changes
}

// setClaimsLocked stores newer claims.
func (q *Cache) setClaimsLocked(claims claimsLease) {
	q.claims = claims
	q.sharesRevision++
	q.notifyLocked()
}

// ReplaceLeases takes the claims from a list of Leases. There are none if it lacks the claims Lease.
func (q *Cache) ReplaceLeases(leases []*coordinationv1.Lease) {
	var claims *coordinationv1.Lease
	managers := map[string]bool{}
	for _, lease := range leases {
		if lease.Name == claimsLeaseName {
			claims = lease
		} else if isHeldByItsManager(lease) {
			managers[lease.Name] = true
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.managers = managers
	q.setClaimsLocked(q.claims.updatedFrom(claims, time.Now()))
}

// UpdateLease applies a watch event.
func (q *Cache) UpdateLease(lease *coordinationv1.Lease, deleted bool) {
	if lease.Name == claimsLeaseName {
		q.updateClaims(lease, deleted)
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if !deleted && isHeldByItsManager(lease) {
		q.managers[lease.Name] = true
		return
	}
	delete(q.managers, lease.Name)
	q.sharesRevision++ // its share is void now
}

func isHeldByItsManager(lease *coordinationv1.Lease) bool {
	return lease.Spec.HolderIdentity != nil && *lease.Spec.HolderIdentity == lease.Name
}

// updateClaims applies the Lease from a watch event or from the reply to a write, unless a newer one is known.
func (q *Cache) updateClaims(lease *coordinationv1.Lease, deleted bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if version := parseVersion(lease.ResourceVersion); version >= q.claims.version {
		if deleted {
			lease = nil
			q.claims.version = version
		}
		q.setClaimsLocked(q.claims.updatedFrom(lease, time.Now()))
	}
}

var errClaimsConflict = errors.New("another manager has changed the claims")

// publishShare sets a manager's share, or with nil removes it. It fails with errClaimsConflict if the claims have changed since the snapshot.
// It drops the shares of dead managers too, and deletes the Lease when no share is left.
func (q *Cache) publishShare(ctx context.Context, s Snapshot, manager string, share *capacity.Share, fence uint64) error {
	shares := s.Shares.With(capacity.ShareChanges{manager: share})
	if !q.namespace.Allows(kubeapi.FeatureLeases) {
		return q.publishLocally(s, shares)
	}
	// Only this manager's share is encoded, since another release's may have fields that this one does not know.
	changes := map[string]*string{fenceAnnotation: new(strconv.FormatUint(max(fence, s.Fence), 10))}
	for name := range s.claims.shares.All() {
		if _, stays := shares.Of(name); !stays {
			changes[shareAnnotation+name] = nil
		}
	}
	if share != nil {
		encoded, err := json.Marshal(share)
		if err != nil {
			return err
		}
		changes[shareAnnotation+manager] = new(string(encoded))
	}

	var written coordinationv1.Lease
	write := claimsRequest(s.claims, changes, shares.Len() == 0)
	if shares.Len() > 0 {
		write.Into = &written
	}
	err := q.client.Do(ctx, write)
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err):
		return errClaimsConflict
	case err == nil && shares.Len() > 0:
		q.updateClaims(&written, false)
	}
	return err
}

// claimsRequest returns the conditional create, patch or delete that makes those changes to the claims Lease.
func claimsRequest(before claimsLease, changes map[string]*string, empty bool) kubeapi.Request {
	version := strconv.FormatUint(before.version, 10)
	switch {
	case empty:
		return kubeapi.Request{
			Call: kubeapi.DeleteLease,
			Name: claimsLeaseName,
			Body: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &version}},
		}
	case before.exists:
		return kubeapi.Request{Call: kubeapi.PatchLease, Name: claimsLeaseName, Patch: kubeapi.AnnotationPatch(version, changes)}
	}
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: claimsLeaseName, Labels: map[string]string{jobpod.OwnerLabel: claimsLeaseOwner}}}
	for key, value := range changes {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, key, *value)
	}
	return kubeapi.Request{Call: kubeapi.CreateLease, Body: lease}
}

// publishLocally is publishShare for a manager that has no right to Leases.
func (q *Cache) publishLocally(s Snapshot, shares capacity.Shares) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.claims.version != s.claims.version {
		return errClaimsConflict
	}
	q.setClaimsLocked(claimsLease{version: q.claims.version + 1, shares: shares})
	return nil
}
