package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/job"
)

const (
	renewInterval = 10 * time.Second
	leaseDuration = 30 * time.Second
)

// leaseState is a manager's Lease. A pod's label names a Lease, and whoever holds that Lease looks after the pod.
// So one write takes over all the jobs of a manager that has gone, and only one survivor's write can win.
type leaseState struct {
	uid     types.UID
	version string
	owner   job.Owner
	// holder is the Lease's own name while its manager lives, empty after a clean exit, and then the heir's.
	holder string
	// renewedAt is by our clock, so that the managers' clocks need not agree.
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

// leaseStates are by name.
type leaseStates map[string]leaseState

// isAlive reports whether the manager of that name does. Silence counts against it only if trustSilence.
func (l leaseStates) isAlive(manager string, now time.Time, mayExpire bool) bool {
	lease, ok := l[manager]
	return ok && lease.holder == manager && (!mayExpire || now.Sub(lease.renewedAt) <= leaseDuration)
}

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

func (n *namespaceCache) leasesOf(owner job.Owner) leaseStates {
	n.mu.Lock()
	defer n.mu.Unlock()
	found := maps.Clone(n.leases)
	maps.DeleteFunc(found, func(_ string, lease leaseState) bool { return lease.owner != owner })
	return found
}

// leasesMayExpire is false after an outage of the API server: every Lease is old then, so their holders get time to renew.
func (n *namespaceCache) leasesMayExpire() bool { return n.freshFor(renewInterval + watchLag) }

// isAlive reports whether a manager of any runner does.
func (n *namespaceCache) isAlive(manager string) bool {
	mayExpire := n.leasesMayExpire()
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.leases.isAlive(manager, time.Now(), mayExpire)
}

// managerLease is this manager's own Lease.
type managerLease struct {
	client *client
	owner  job.Owner
	name   string
	cancel context.CancelFunc
	loop   sync.WaitGroup

	mu  sync.Mutex
	err error
	uid types.UID
}

func startManagerLease(ctx context.Context, c *client, owner job.Owner, name string) (*managerLease, error) {
	l := &managerLease{client: c, owner: owner, name: name}
	if err := retryWhileThrottled(ctx, func() error { return l.create(ctx) }); err != nil {
		return nil, err
	}
	ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	l.loop.Go(func() {
		for backoff.Sleep(ctx, renewInterval) {
			_ = backoff.Retry(ctx, func(error) bool { return true }, func() error { return l.renew(ctx) })
		}
	})
	return l, nil
}

func (l *managerLease) create(ctx context.Context) error {
	var created coordinationv1.Lease
	err := l.client.do(ctx, request{
		call: createLease,
		into: &created,
		body: &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: l.name, Labels: map[string]string{jobpod.OwnerLabel: string(l.owner)}},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity:       &l.name,
				RenewTime:            new(metav1.NowMicro()),
				LeaseDurationSeconds: new(int32(leaseDuration.Seconds())),
			},
		},
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	l.uid = cmp.Or(created.UID, l.uid)
	return err
}

func (l *managerLease) currentUID() types.UID {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.uid
}

// renew also takes the Lease back from a manager that took this one for dead. Both then look after those jobs, which is harmless.
func (l *managerLease) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, renewInterval/2)
	defer cancel()
	err := l.client.setHolder(ctx, l.name, l.name, "")
	if apierrors.IsNotFound(err) {
		err = l.create(ctx)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = err
	return err
}

// renewalError returns why the last renewal failed, or nil. A watch can be cut off without a word, but a write cannot.
func (l *managerLease) renewalError() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return fmt.Errorf("the manager cannot renew its Lease in cluster %s: %w", l.client.host, l.err)
	}
	return nil
}

// stop ends the renewals.
func (l *managerLease) stop() {
	l.cancel()
	l.loop.Wait()
}

// releaseLease lets another manager take a Lease at once, or removes it if no pod names it.
func (c *client) releaseLease(ctx context.Context, name string, inUse bool) error {
	return backoff.Retry(ctx, isTransient, func() error {
		if inUse {
			return c.setHolder(ctx, name, "", "")
		}
		return c.deleteObject(ctx, deleteLease, name, "", 0)
	})
}

// setHolder changes a Lease, if it is still at that version or the version is empty.
func (c *client) setHolder(ctx context.Context, name, holder, version string) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion,omitempty"`
		} `json:"metadata"`
		Spec coordinationv1.LeaseSpec `json:"spec"`
	}
	patch.Metadata.ResourceVersion = version
	patch.Spec = coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: new(metav1.NowMicro())}
	encoded, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return c.do(ctx, request{call: patchLease, name: name, patch: encoded})
}
