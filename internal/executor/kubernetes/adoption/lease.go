package adoption

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/broadcast"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

// leaseValidity is how long after a renewal was sent no other manager can have taken the Lease. It leaves time for a write that follows the check.
const leaseValidity = podcache.LeaseDuration - 5*time.Second

// ManagerLease is this manager's own Lease, which it renews to show that it is alive. It never takes it back from another manager.
// Check, Confirm and RenewalError treat a nil one as a Lease that cannot be lost.
type ManagerLease struct {
	client *kubeapi.Client
	object metav1.ObjectMeta
	cancel context.CancelFunc
	loop   sync.WaitGroup

	mu sync.Mutex
	// err is that of the last renewal. journal.ErrTakenOver is final.
	err        error
	uid        types.UID
	validUntil time.Time
	// renewed is notified after each try at a renewal.
	renewed broadcast.Signal
}

// StartLease creates the Lease, and renews it until Stop or until it is taken over.
func StartLease(ctx context.Context, cache *podcache.Cache, owner job.Owner, name string) (*ManagerLease, error) {
	l := &ManagerLease{
		client: cache.Client,
		object: metav1.ObjectMeta{Name: name, Labels: map[string]string{jobpod.OwnerLabel: string(owner)}},
	}
	if cache.Allows(kubeapi.FeatureJournal) {
		l.object.Annotations = map[string]string{podcache.JournalAnnotation: "true"}
	}
	err := kubeapi.RetryWhileThrottled(ctx, func() error {
		l.validUntil = time.Now().Add(leaseValidity)
		return l.create(ctx)
	})
	if err != nil {
		return nil, err
	}
	ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	l.loop.Go(func() { l.renewLoop(ctx) })
	return l, nil
}

func (l *ManagerLease) create(ctx context.Context) error {
	var created coordinationv1.Lease
	err := l.client.Do(ctx, kubeapi.Request{
		Call: kubeapi.CreateLease,
		Into: &created,
		Body: &coordinationv1.Lease{
			ObjectMeta: l.object,
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity:       new(l.Name()),
				RenewTime:            new(metav1.NowMicro()),
				LeaseDurationSeconds: new(int32(podcache.LeaseDuration.Seconds())),
			},
		},
	})
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.uid = created.UID
	}
	return err
}

// Name returns the Lease's name, which is also the manager's.
func (l *ManagerLease) Name() string { return l.object.Name }

// UID returns the Lease's UID, which changes if the Lease is deleted and created again.
func (l *ManagerLease) UID() types.UID {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.uid
}

func (l *ManagerLease) renewLoop(ctx context.Context) {
	stillHeld := func(err error) bool { return !errors.Is(err, journal.ErrTakenOver) }
	for backoff.Sleep(ctx, podcache.RenewInterval) {
		err := backoff.Retry(ctx, stillHeld, func() error { return l.renew(ctx) })
		if !stillHeld(err) {
			return
		}
	}
}

// renew writes the Lease, unless it has another holder. One that was deleted is created again, if it cannot have expired first.
func (l *ManagerLease) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, podcache.RenewInterval/2)
	defer cancel()
	sent := time.Now()
	err := replaceHolder(ctx, l.client, l.Name(), l.Name())
	switch {
	case apierrors.IsNotFound(err) && l.Check() == nil:
		err = l.create(ctx)
	case apierrors.IsNotFound(err), apierrors.IsInvalid(err):
		err = journal.ErrTakenOver
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = err
	if err == nil {
		l.validUntil = sent.Add(leaseValidity)
	}
	l.renewed.Notify()
	return err
}

var errNotRenewed = errors.New("the manager has not renewed its Lease in time")

// Check returns nil if no other manager can have taken the Lease, and journal.ErrTakenOver if one may have.
// Any other error means that only the next renewal can tell.
func (l *ManagerLease) Check() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case errors.Is(l.err, journal.ErrTakenOver):
		return l.err
	case time.Now().After(l.validUntil):
		return errNotRenewed
	}
	return nil
}

// Confirm is Check, but waits for a renewal that can tell, until ctx ends.
func (l *ManagerLease) Confirm(ctx context.Context) error {
	if l == nil {
		return nil
	}
	for {
		renewed := l.renewed.Next()
		if err := l.Check(); !errors.Is(err, errNotRenewed) {
			return err
		}
		select {
		case <-renewed:
		case <-ctx.Done():
			return errNotRenewed
		}
	}
}

// RenewalError returns why the last renewal failed, or nil. It shows a network fault that a watch would not notice.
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

// replaceHolder renews a manager's own Lease with that holder. If another manager has it, the API server answers "invalid".
func replaceHolder(ctx context.Context, c *kubeapi.Client, name, holder string) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value string `json:"value"`
	}
	encoded, err := json.Marshal([]operation{
		{Op: "test", Path: "/spec/holderIdentity", Value: name},
		{Op: "replace", Path: "/spec/holderIdentity", Value: holder},
		{Op: "replace", Path: "/spec/renewTime", Value: time.Now().UTC().Format(metav1.RFC3339Micro)},
	})
	if err != nil {
		return err
	}
	return c.Do(ctx, kubeapi.Request{Call: kubeapi.PatchLease, Name: name, JSONPatch: encoded})
}

// takeLease makes holder the holder of another manager's Lease, if that is still at the version.
func takeLease(ctx context.Context, c *kubeapi.Client, name, holder, version string) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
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
