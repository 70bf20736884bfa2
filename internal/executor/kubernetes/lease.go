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
	// renewed is by our clock, so that the managers' clocks need not agree.
	renewed time.Time
}

func newLeaseState(lease *coordinationv1.Lease, now time.Time) leaseState {
	state := leaseState{
		uid:     lease.UID,
		version: lease.ResourceVersion,
		owner:   job.Owner(lease.Labels[jobpod.OwnerLabel]),
		renewed: now,
	}
	if lease.Spec.HolderIdentity != nil {
		state.holder = *lease.Spec.HolderIdentity
	}
	return state
}

// leases are by name.
type leases map[string]leaseState

// lives reports whether the manager of that name does. Silence counts against it only if trustSilence.
func (l leases) lives(manager string, now time.Time, trustSilence bool) bool {
	lease, ok := l[manager]
	return ok && lease.holder == manager && (!trustSilence || now.Sub(lease.renewed) <= leaseDuration)
}

func (v *view) replaceLeases(objects []runtime.Object) {
	v.mu.Lock()
	defer v.mu.Unlock()
	var claims *coordinationv1.Lease
	found := leases{}
	for _, object := range objects {
		lease, ok := object.(*coordinationv1.Lease)
		if !ok {
			continue
		}
		state := newLeaseState(lease, time.Now())
		if before := v.leases[lease.Name]; before.version == state.version {
			state = before
		} else if v.leases == nil && lease.Spec.RenewTime != nil {
			state.renewed = lease.Spec.RenewTime.Time // at the start there is only the holder's clock to go by
		}
		found[lease.Name] = state
		if lease.Name == ledgerName {
			claims = lease
		}
	}
	v.leases = found
	v.books.replaceLedger(claims)
}

func (v *view) changeLease(object runtime.Object, deleted bool) {
	lease, ok := object.(*coordinationv1.Lease)
	if !ok {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if deleted {
		delete(v.leases, lease.Name)
	} else {
		v.leases[lease.Name] = newLeaseState(lease, time.Now())
	}
	if lease.Name == ledgerName {
		v.books.changeLedger(lease, deleted)
	}
}

func (v *view) leasesOf(owner job.Owner) leases {
	v.mu.Lock()
	defer v.mu.Unlock()
	found := maps.Clone(v.leases)
	maps.DeleteFunc(found, func(_ string, lease leaseState) bool { return lease.owner != owner })
	return found
}

// trustsSilence is false after an outage of the API server: every Lease is old then, so their holders get time to renew.
func (v *view) trustsSilence() bool { return v.freshFor(renewInterval + watchLag) }

// lives reports whether a manager of any runner does.
func (v *view) lives(manager string) bool {
	trustSilence := v.trustsSilence()
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.leases.lives(manager, time.Now(), trustSilence)
}

// signOfLife is this manager's own Lease.
type signOfLife struct {
	client   *client
	owner    job.Owner
	name     string
	cancel   context.CancelFunc
	renewing sync.WaitGroup

	mu  sync.Mutex
	err error
	uid types.UID
}

func startSignOfLife(ctx context.Context, c *client, owner job.Owner, name string) (*signOfLife, error) {
	s := &signOfLife{client: c, owner: owner, name: name}
	if err := retryWhileThrottled(ctx, func() error { return s.create(ctx) }); err != nil {
		return nil, err
	}
	ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	s.renewing.Go(func() {
		for backoff.Sleep(ctx, renewInterval) {
			_ = backoff.Retry(ctx, func(error) bool { return true }, func() error { return s.renew(ctx) })
		}
	})
	return s, nil
}

func (s *signOfLife) create(ctx context.Context) error {
	var created coordinationv1.Lease
	err := s.client.do(ctx, request{
		call: createLease,
		into: &created,
		body: &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: s.name, Labels: map[string]string{jobpod.OwnerLabel: string(s.owner)}},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity:       &s.name,
				RenewTime:            new(metav1.NowMicro()),
				LeaseDurationSeconds: new(int32(leaseDuration.Seconds())),
			},
		},
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uid = cmp.Or(created.UID, s.uid)
	return err
}

func (s *signOfLife) id() types.UID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.uid
}

// renew also takes the Lease back from a manager that took this one for dead. Both then look after those jobs, which is harmless.
func (s *signOfLife) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, renewInterval/2)
	defer cancel()
	err := s.client.setHolder(ctx, s.name, s.name, "")
	if apierrors.IsNotFound(err) {
		err = s.create(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
	return err
}

// trouble returns why the last renewal failed, or nil. A watch can be cut off without a word, but a write cannot.
func (s *signOfLife) trouble() error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return fmt.Errorf("the manager cannot renew its Lease in cluster %s: %w", s.client.host, s.err)
	}
	return nil
}

// stop ends the renewals.
func (s *signOfLife) stop() {
	s.cancel()
	s.renewing.Wait()
}

// giveUp lets another manager take a Lease at once, or removes it if no pod names it.
func (c *client) giveUp(ctx context.Context, name string, inUse bool) error {
	return backoff.Retry(ctx, transient, func() error {
		if inUse {
			return c.setHolder(ctx, name, "", "")
		}
		return c.remove(ctx, deleteLease, name, "", 0)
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
