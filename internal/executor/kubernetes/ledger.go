package kubernetes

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
)

// The managers of a namespace keep their claims in one Lease, so that one write covers every quota that a pod is under.
// Managers of other releases read it too.
const (
	ledgerName = "berth-claims"
	// ledgerOwner gives it the label that Leases are watched by. No runner has that name.
	ledgerOwner = "claims"
	// shareAnnotation is followed by the name of a manager's Lease. The share is void once that has expired.
	shareAnnotation = "claims.berth-ci.github.io/"
	fenceAnnotation = "berth-ci.github.io/fence"
)

// ledger is that Lease. Without the right to Leases it is only in memory, and serves this manager's entries. Its maps are never changed in place.
type ledger struct {
	exists  bool
	version uint64
	shares  map[string]capacity.Share
	// idleAt is when each manager was last seen to have asked for a job in vain, by our clock.
	idleAt  map[string]time.Time
	fence   uint64
	fenceAt time.Time
}

// currentFence lets an old fence lapse: after etcd is restored from a backup, no watch may ever reach it.
func (l ledger) currentFence() uint64 {
	if time.Since(l.fenceAt) > leaseDuration {
		return 0
	}
	return l.fence
}

// after returns the ledger as that object has it. Nil means that there is none.
func (l ledger) after(lease *coordinationv1.Lease, now time.Time) ledger {
	next := ledger{
		version: l.version,
		shares:  map[string]capacity.Share{},
		idleAt:  map[string]time.Time{},
		fence:   l.fence,
		fenceAt: l.fenceAt,
	}
	if lease == nil {
		return next
	}
	next.exists = true
	next.version = parseVersion(lease.ResourceVersion)
	if fence := parseVersion(lease.Annotations[fenceAnnotation]); fence != l.fence {
		next.fence = fence
		next.fenceAt = now
	}
	for key, value := range lease.Annotations {
		var share capacity.Share
		if manager, ok := strings.CutPrefix(key, shareAnnotation); ok && json.Unmarshal([]byte(value), &share) == nil {
			next.shares[manager] = share
			next.idleAt[manager] = l.idleAt[manager]
			if before, known := l.shares[manager]; known && before.Idle != share.Idle {
				next.idleAt[manager] = now
			}
		}
	}
	return next
}

func (b *books) replaceLedger(lease *coordinationv1.Lease) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.notifyLocked()
	b.ledger = b.ledger.after(lease, time.Now())
}

// changeLedger ignores what is older than the reply to this manager's last write.
func (b *books) changeLedger(lease *coordinationv1.Lease, deleted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.notifyLocked()
	if version := parseVersion(lease.ResourceVersion); version >= b.ledger.version {
		if deleted {
			lease = nil
			b.ledger.version = version
		}
		b.ledger = b.ledger.after(lease, time.Now())
	}
}

var errOvertaken = errors.New("another manager has changed the claims")

// publish sets a manager's share, or with nil removes it, unless the ledger has changed since the statement.
// It drops the shares of dead managers too, and the last one to leave removes the Lease.
func (v *view) publish(ctx context.Context, s statement, manager string, share *capacity.Share, fence uint64) error {
	shares := map[string]capacity.Share{}
	maps.Copy(shares, s.Shares)
	delete(shares, manager)
	if share != nil {
		shares[manager] = *share
	}
	if !v.allows(handover) {
		return v.books.publishLocally(s, shares)
	}
	// Only our own is encoded, since another release's may have fields that this one does not know.
	changes := map[string]*string{fenceAnnotation: new(strconv.FormatUint(max(fence, s.Fence), 10))}
	for name := range s.ledger.shares {
		if _, stays := shares[name]; !stays {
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
	write := ledgerWrite(s.ledger, changes, len(shares) == 0)
	if len(shares) > 0 {
		write.into = &written
	}
	err := v.client.do(ctx, write)
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err):
		return errOvertaken
	case err == nil && len(shares) > 0:
		v.books.changeLedger(&written, false)
	}
	return err
}

func ledgerWrite(before ledger, changes map[string]*string, empty bool) request {
	version := strconv.FormatUint(before.version, 10)
	switch {
	case empty:
		return request{
			call: deleteLease,
			name: ledgerName,
			body: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &version}},
		}
	case before.exists:
		return request{call: patchLease, name: ledgerName, patch: annotationPatch(version, changes)}
	}
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: ledgerName, Labels: map[string]string{jobpod.OwnerLabel: ledgerOwner}}}
	for key, value := range changes {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, key, *value)
	}
	return request{call: createLease, body: lease}
}

func (b *books) publishLocally(s statement, shares map[string]capacity.Share) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.notifyLocked()
	if b.ledger.version != s.ledger.version {
		return errOvertaken
	}
	b.ledger = ledger{version: b.ledger.version + 1, shares: shares}
	return nil
}
