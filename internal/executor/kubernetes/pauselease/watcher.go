package pauselease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/broadcast"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/logonce"
	"github.com/berth-ci/berth/internal/pause"
)

// loadTimeout is how long a start waits for the pauses. A manager whose jobs run elsewhere must not depend on its own API server.
const loadTimeout = 20 * time.Second

var errMissingRights = errors.New("missing RBAC")

// Watcher keeps a manager's pauses up to date. While its watch is broken, the last that it has seen stay in force.
type Watcher struct {
	store  Store
	active *pause.Active
	log    *slog.Logger
	leases *kubeapi.ListWatcher
	// behind and damaged are for the goroutine that lists and watches.
	behind, damaged logonce.Problem

	mu sync.Mutex
	// unconfirmed has the Lease of each pause that is in force here, and that no manager has confirmed.
	unconfirmed map[pause.Target]*coordinationv1.Lease
	changed     broadcast.Signal
}

// NewWatcher returns a watcher that makes no call yet.
func NewWatcher(store Store, active *pause.Active, log *slog.Logger) *Watcher {
	w := &Watcher{store: store, active: active, log: log}
	w.leases = store.newListWatcher(w.apply)
	w.leases.OnHealth = w.logHealth
	return w
}

// Load reads the pauses, so that a manager knows them before it asks for a job. An error means that it may not, or that ctx has ended.
// If the API server is away or in trouble for loadTimeout, or does not accept the token just now, it warns and leaves the list to Run.
func (w *Watcher) Load(ctx context.Context) error {
	trying, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	var retries backoff.Backoff
	for {
		err := w.loadOnce(trying)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errMissingRights), !kubeapi.IsTransient(err):
			return w.store.Client.WithLocation(err)
		}
		if apierrors.IsUnauthorized(err) || !backoff.Sleep(trying, retries.Next(err)) {
			w.log.Warn("Starting without knowing of any pause, since pauses cannot be read", "error", w.store.Client.WithLocation(err))
			w.behind.Occurred("")
			return ctx.Err()
		}
	}
}

func (w *Watcher) loadOnce(ctx context.Context) error {
	denied, err := w.store.Client.CheckAccess(ctx, kubeapi.FeaturePausing)
	if err != nil {
		return err
	}
	if len(denied) > 0 {
		return fmt.Errorf("%w: %s", errMissingRights, denied.Describe(kubeapi.FeaturePausing))
	}
	return w.leases.Relist(ctx)
}

// Run watches the pauses from Load on, until ctx ends.
func (w *Watcher) Run(ctx context.Context) { w.leases.Run(ctx) }

func (w *Watcher) logHealth(err error) {
	switch {
	case err != nil && w.behind.Occurred(""):
		w.log.Warn("Pauses cannot be read, so this manager does not learn of a change", "error", w.store.Client.WithLocation(err))
	case err == nil && w.behind.Ended():
		w.log.Info("Pauses can be read again")
	}
}

// apply puts the pauses in force, and only then offers them to Confirm.
func (w *Watcher) apply(leases leasesByName) {
	var (
		pauses  pause.List
		damaged error
	)
	unconfirmed := map[pause.Target]*coordinationv1.Lease{}
	for _, lease := range leases {
		p, err := Decode(lease)
		if err != nil {
			damaged = errors.Join(damaged, err)
			continue
		}
		pauses = append(pauses, p)
		if confirmedBy(lease) == "" {
			unconfirmed[p.Target] = lease
		}
	}
	if damaged == nil {
		w.damaged.Ended()
	} else if w.damaged.Occurred("") {
		w.log.Warn("A pause has no effect", "error", damaged)
	}
	w.active.Set(pause.FromLeases, pauses)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.unconfirmed = unconfirmed
	w.changed.Notify()
}

// Confirm makes this manager the holder of each new pause whose target it has, until ctx ends.
// That tells `berth pause` that the name and the namespace were right.
func (w *Watcher) Confirm(ctx context.Context, manager string, has func(pause.Target) bool) {
	for ctx.Err() == nil {
		w.mu.Lock()
		unconfirmed := w.unconfirmed
		changed := w.changed.Next()
		w.mu.Unlock()
		for target, lease := range unconfirmed {
			if has(target) {
				w.confirmOne(ctx, manager, lease)
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (w *Watcher) confirmOne(ctx context.Context, manager string, lease *coordinationv1.Lease) {
	err := backoff.Retry(ctx, kubeapi.IsTransient, func() error {
		return w.store.patch(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: lease.Name, ResourceVersion: lease.ResourceVersion},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &manager},
		})
	})
	if err != nil { // as a rule, another manager was first
		w.log.Debug("This manager has not confirmed a pause", "error", err)
	}
}
