package adoption

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/job"
)

// ManagerLease is this manager's own Lease, which it renews to show that it is alive.
type ManagerLease struct {
	client *kubeapi.Client
	owner  job.Owner
	name   string
	cancel context.CancelFunc
	loop   sync.WaitGroup

	mu  sync.Mutex
	err error
	uid types.UID
}

// StartLease creates the Lease, and renews it until Stop.
func StartLease(ctx context.Context, c *kubeapi.Client, owner job.Owner, name string) (*ManagerLease, error) {
	l := &ManagerLease{client: c, owner: owner, name: name}
	if err := kubeapi.RetryWhileThrottled(ctx, func() error { return l.create(ctx) }); err != nil {
		return nil, err
	}
	ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	l.loop.Go(func() {
		for backoff.Sleep(ctx, podcache.RenewInterval) {
			_ = backoff.Retry(ctx, func(error) bool { return true }, func() error { return l.renew(ctx) })
		}
	})
	return l, nil
}

func (l *ManagerLease) create(ctx context.Context) error {
	var created coordinationv1.Lease
	err := l.client.Do(ctx, kubeapi.Request{
		Call: kubeapi.CreateLease,
		Into: &created,
		Body: &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: l.name, Labels: map[string]string{jobpod.OwnerLabel: string(l.owner)}},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity:       &l.name,
				RenewTime:            new(metav1.NowMicro()),
				LeaseDurationSeconds: new(int32(podcache.LeaseDuration.Seconds())),
			},
		},
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	l.uid = cmp.Or(created.UID, l.uid)
	return err
}

// UID returns the Lease's UID, which changes if the Lease is deleted and created again.
func (l *ManagerLease) UID() types.UID {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.uid
}

// renew writes the Lease, or creates it if it was deleted.
// That also takes it back from a manager that took this one for dead. Both then track those jobs, which is harmless.
func (l *ManagerLease) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, podcache.RenewInterval/2)
	defer cancel()
	err := setHolder(ctx, l.client, l.name, l.name, "")
	if apierrors.IsNotFound(err) {
		err = l.create(ctx)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = err
	return err
}

// RenewalError returns why the last renewal failed, or nil. It shows a network fault that a watch would not notice.
// A nil Lease has no error.
func (l *ManagerLease) RenewalError() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return fmt.Errorf("the manager cannot renew its Lease in cluster %s: %w", l.client.Host, l.err)
	}
	return nil
}

// Stop ends the renewals.
func (l *ManagerLease) Stop() {
	l.cancel()
	l.loop.Wait()
}

// setHolder sets a Lease's holder and renews it. A version that is not empty is a precondition.
func setHolder(ctx context.Context, c *kubeapi.Client, name, holder, version string) error {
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
	return c.Do(ctx, kubeapi.Request{Call: kubeapi.PatchLease, Name: name, Patch: encoded})
}
