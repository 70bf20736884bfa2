package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/job"
)

const (
	renewInterval = 10 * time.Second
	leaseDuration = 30 * time.Second
)

// managerLease is this manager's own Lease, which it renews to show that it is alive.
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

// startManagerLease creates the Lease, and renews it until stop.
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

// currentUID returns the Lease's UID, which changes if the Lease is deleted and created again.
func (l *managerLease) currentUID() types.UID {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.uid
}

// renew writes the Lease, or creates it if it was deleted.
// That also takes it back from a manager that took this one for dead. Both then track those jobs, which is harmless.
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

// renewalError returns why the last renewal failed, or nil. It shows a network fault that a watch would not notice.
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

// releaseLeases gives up this manager's own Lease, and deletes those that it has taken over and that no pod names.
// One that a pod still names needs no write: it is free as soon as its holder's own Lease is.
func (e *Executor) releaseLeases() {
	ctx, cancel := context.WithTimeout(context.Background(), watchLag)
	defer cancel()
	podsUnknown := e.jobsLeftRunning.Load() || e.cache.staleError() != nil
	pods, _ := e.cache.podsOf(e.owner)
	leases := e.cache.leasesOf(e.owner)
	leases[e.managerName] = leaseState{holder: e.managerName}
	for name, lease := range leases {
		if lease.holder != e.managerName {
			continue
		}
		inUse := podsUnknown || slices.ContainsFunc(pods, func(pod *podState) bool {
			return pod.manager == name && !e.cache.isRemoved(pod.podKey)
		})
		if inUse && name != e.managerName {
			continue
		}
		if err := e.cache.client.releaseLease(ctx, name, inUse); err != nil {
			e.log.Warn("Other managers will take over only when this one's Lease expires", "error", err)
		}
	}
}

// releaseLease clears the holder of a Lease that pods name, so that another manager takes it at once, and deletes any other.
func (c *client) releaseLease(ctx context.Context, name string, inUse bool) error {
	return backoff.Retry(ctx, isTransient, func() error {
		if inUse {
			return c.setHolder(ctx, name, "", "")
		}
		return c.deleteObject(ctx, deleteLease, name, "", 0)
	})
}

// setHolder sets a Lease's holder and renews it. A version that is not empty is a precondition.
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
