// Package pauselease keeps pauses in the managers' own namespace, with one Lease for each.
// Nobody renews such a Lease. It is the kind of object that managers may already watch, and that holds no secret.
package pauselease

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/pause"
)

// key is both the label that marks the Leases, and the annotation that holds a pause.Pause as JSON.
const key = "berth-ci.github.io/paused"

// leaseName returns the name of the target's Lease. An entry's name can be any text, so it is a hash.
func leaseName(target pause.Target) string {
	return fmt.Sprintf("berth-paused-%.10x", sha256.Sum256([]byte(target.Runner+"\x00"+target.Cell)))
}

// Encode returns the Lease of a pause. It has no holder until a manager confirms it.
func Encode(p pause.Pause) (*coordinationv1.Lease, error) {
	text, err := json.Marshal(p)
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Name:        leaseName(p.Target),
		Labels:      map[string]string{key: "true"},
		Annotations: map[string]string{key: string(text)},
	}}, err
}

// Decode returns the pause in a Lease.
func Decode(lease *coordinationv1.Lease) (p pause.Pause, err error) {
	if err := json.Unmarshal([]byte(lease.Annotations[key]), &p); err != nil {
		return p, fmt.Errorf("the Lease %s is damaged, and should be deleted: %w", lease.Name, err)
	}
	if lease.Name != leaseName(p.Target) { // `berth resume` could not remove it
		return p, fmt.Errorf("the Lease %s was not made for %s, and should be deleted", lease.Name, p.Target)
	}
	return p, nil
}

// confirmedBy returns the manager that has confirmed the Lease's pause, or "".
func confirmedBy(lease *coordinationv1.Lease) string {
	if lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

// Store is the pauses of one namespace.
type Store struct{ Client *kubeapi.Client }

func (s Store) String() string {
	return "namespace " + s.Client.Namespace + " of cluster " + s.Client.Host
}

// List returns the stored pauses. It leaves out a damaged one, as managers do.
func (s Store) List(ctx context.Context) (pauses pause.List, err error) {
	var leases coordinationv1.LeaseList
	err = s.Client.Do(ctx, kubeapi.Request{Call: kubeapi.ListPauses, Options: &metav1.ListOptions{LabelSelector: key}, Into: &leases})
	for i := range leases.Items {
		if p, err := Decode(&leases.Items[i]); err == nil {
			pauses = append(pauses, p)
		}
	}
	return pauses, s.Client.WithLocation(err)
}

// Put stores a pause, in place of any other of its target. Either way, a manager has yet to confirm it.
func (s Store) Put(ctx context.Context, p pause.Pause) error {
	lease, err := Encode(p)
	if err != nil {
		return err
	}
	err = s.Client.Do(ctx, kubeapi.Request{Call: kubeapi.CreatePause, Body: lease})
	if apierrors.IsAlreadyExists(err) {
		lease.Spec.HolderIdentity = new("")
		err = s.patch(ctx, lease)
	}
	return s.Client.WithLocation(err)
}

// patch sets the fields that the Lease has. A resource version among them is a precondition.
func (s Store) patch(ctx context.Context, lease *coordinationv1.Lease) error {
	patch, err := json.Marshal(lease)
	if err != nil {
		return err
	}
	return s.Client.Do(ctx, kubeapi.Request{Call: kubeapi.PatchPause, Name: lease.Name, Patch: patch})
}

// Delete removes the target's pause, if it has one.
func (s Store) Delete(ctx context.Context, target pause.Target) error {
	return s.Client.WithLocation(s.Client.DeleteObject(ctx, kubeapi.DeletePause, leaseName(target), "", 0))
}

// AwaitConfirmation waits until ctx ends for a manager to confirm each target's pause. It returns the targets that none has confirmed.
// The error is why it could not tell.
func (s Store) AwaitConfirmation(ctx context.Context, targets []pause.Target) (unconfirmed []pause.Target, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	unconfirmed = targets
	watcher := s.newListWatcher(func(leases leasesByName) {
		unconfirmed = nil
		for _, target := range targets {
			if lease := leases[leaseName(target)]; lease == nil || confirmedBy(lease) == "" {
				unconfirmed = append(unconfirmed, target)
			}
		}
		if unconfirmed == nil {
			cancel()
		}
	})
	watcher.OnHealth = func(health error) {
		err = health
		if apierrors.IsForbidden(health) {
			cancel()
		}
	}
	watcher.Run(ctx)
	if unconfirmed == nil {
		return nil, nil
	}
	return unconfirmed, s.Client.WithLocation(err)
}

type leasesByName map[string]*coordinationv1.Lease

// newListWatcher returns a watcher that passes all Leases to onChange after each change. onChange must not keep the map.
func (s Store) newListWatcher(onChange func(leasesByName)) *kubeapi.ListWatcher {
	leases := leasesByName{}
	return &kubeapi.ListWatcher{
		Client:    s.Client,
		ListCall:  kubeapi.ListPauses,
		WatchCall: kubeapi.WatchPauses,
		Selector:  key,
		NewList:   func() runtime.Object { return &coordinationv1.LeaseList{} },
		OnList: func(objects []runtime.Object) {
			clear(leases)
			for _, object := range objects {
				if lease, ok := object.(*coordinationv1.Lease); ok {
					leases[lease.Name] = lease
				}
			}
			onChange(leases)
		},
		OnEvent: func(object runtime.Object, deleted bool) {
			lease, ok := object.(*coordinationv1.Lease)
			if !ok {
				return
			}
			if deleted {
				delete(leases, lease.Name)
			} else {
				leases[lease.Name] = lease
			}
			onChange(leases)
		},
	}
}
