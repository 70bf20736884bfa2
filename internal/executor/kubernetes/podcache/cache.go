package podcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-ci/berth/internal/broadcast"
	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/job"
)

// Cache holds the pods and Leases of every Berth runner in one namespace, and keeps them up to date by watches.
type Cache struct {
	// Client acts in the cache's namespace.
	Client *kubeapi.Client
	// clusterWide is true if pods are watched in all namespaces.
	clusterWide bool
	denied      kubeapi.DeniedCalls
	observer    Observer
	log         *slog.Logger
	// StartWatch runs a kubeapi.ListWatcher until the cache is closed.
	StartWatch func(*kubeapi.ListWatcher)
	stop       context.CancelFunc
	watches    sync.WaitGroup

	mu   sync.Mutex
	pods map[Key]*Pod // never changed in place
	// byRunner has an entry for each runner that has a pod.
	byRunner map[job.Owner]*runnerPods
	// idle has the warm pods among them that wait for a job.
	idle        map[Key]*Pod
	idleChanged broadcast.Signal
	leases      Leases
	// held has the answers of LeasesIfAllAlive that still stand.
	held map[job.Owner]heldLeases
	// trackers has the pods that this manager is responsible for. A tracker may exist before its pod, and after it.
	trackers map[Key]*Tracker
	// terminationHandlers are called for each untracked pod that begins to terminate. The key is a manager's name.
	terminationHandlers map[string]func(*Pod)
	// endHandlers are called for each state of a pod that has ended. The key is a manager's name.
	endHandlers map[string]func(*Pod)
	// watchErrors holds the error of each watch that is behind.
	watchErrors map[kubeapi.Call]error
	// recoveredAt is when a watch last caught up after an error.
	recoveredAt time.Time
}

// Observer is told what the watches show, so that the quota cache needs no watch of its own for job pods and Leases.
// All but SetPodsVersion are called with the cache's lock held.
type Observer interface {
	// ResizeJobPod gets each change of a pod in the cache's own namespace.
	ResizeJobPod(before, after QuotaUse)
	// SetPodsVersion gets each resource version that the watch of pods has reached.
	SetPodsVersion(version string)
	// ReplaceLeases gets each list of Leases.
	ReplaceLeases(leases []*coordinationv1.Lease)
	// UpdateLease gets each change after that.
	UpdateLease(lease *coordinationv1.Lease, deleted bool)
}

// QuotaUse is what a pod counts for against quotas. It is zero for one that does not exist.
type QuotaUse struct {
	Size capacity.Size
	// Idle is the same size for a warm pod that waits for a job, and otherwise zero.
	Idle capacity.Size
}

// Tracker holds the latest state of one pod, and signals each change of it.
type Tracker struct {
	changed chan struct{}
	// pod is nil until the pod is seen as a job's, and then its last state, even after its deletion.
	pod *Pod
	// removed means that this manager has deleted the pod, and the watch has yet to show that.
	removed bool
	// kept is the same for a pod that this manager has marked as kept.
	kept bool
}

// DeletedTracker returns a tracker for a pod that is taken to be deleted, and whose last state will not be seen. It never changes.
func DeletedTracker(pod *Pod) *Tracker { return &Tracker{pod: pod.asMissedDeletion()} }

// Changed receives after each change of the pod. It serves one reader.
func (t *Tracker) Changed() <-chan struct{} { return t.changed }

// New returns an empty cache for the client's namespace. It makes no call.
func New(c *kubeapi.Client, log *slog.Logger) *Cache {
	return &Cache{
		Client:              c,
		log:                 log,
		pods:                map[Key]*Pod{},
		byRunner:            map[job.Owner]*runnerPods{},
		idle:                map[Key]*Pod{},
		endHandlers:         map[string]func(*Pod){},
		trackers:            map[Key]*Tracker{},
		terminationHandlers: map[string]func(*Pod){},
		watchErrors:         map[kubeapi.Call]error{},
	}
}

// Start checks the manager's rights, lists the pods and Leases, and starts their watches. They run until Close.
func (n *Cache) Start(ctx context.Context, scope kubeapi.WatchScope, observer Observer) error {
	c := n.Client
	n.observer = observer
	if scope != kubeapi.JobNamespace {
		if err := n.loadAccess(ctx, scope); err != nil {
			return err
		}
	}
	var watchers []*kubeapi.ListWatcher
	if scope != kubeapi.LeasesOnly {
		watchers = append(watchers, n.newPodWatcher())
	}
	if scope != kubeapi.JobNamespace && n.Allows(kubeapi.FeatureLeases) {
		watchers = append(watchers, &kubeapi.ListWatcher{
			Client:    c,
			ListCall:  kubeapi.ListLeases,
			WatchCall: kubeapi.WatchLeases,
			NewList:   func() runtime.Object { return &coordinationv1.LeaseList{} },
			OnList:    n.replaceLeases,
			OnEvent:   n.updateLease,
		})
	}
	for _, w := range watchers {
		w.Selector = jobpod.OwnerLabel
		w.OnHealth = func(err error) { n.setWatchError(w.WatchCall, err) }
		if err := kubeapi.RetryWhileThrottled(ctx, func() error { return w.Relist(ctx) }); err != nil {
			return err
		}
	}
	ctx, n.stop = context.WithCancel(context.WithoutCancel(ctx))
	n.StartWatch = func(w *kubeapi.ListWatcher) { n.watches.Go(func() { w.Run(ctx) }) }
	for _, w := range watchers {
		n.StartWatch(w)
	}
	return nil
}

func (n *Cache) newPodWatcher() *kubeapi.ListWatcher {
	client := n.Client
	if n.clusterWide {
		client = client.InNamespace(metav1.NamespaceAll)
	}
	return &kubeapi.ListWatcher{
		Client:    client,
		ListCall:  kubeapi.ListPods,
		WatchCall: kubeapi.WatchPods,
		NewList:   func() runtime.Object { return &corev1.PodList{} },
		OnList:    n.replacePods,
		OnEvent:   n.updatePod,
		OnVersion: n.observer.SetPodsVersion,
	}
}

// ErrNoJournalAccess is the error of Start for kubeapi.LeasesOnly, if the manager lacks a right.
var ErrNoJournalAccess = errors.New("missing RBAC")

// requireJournalAccess returns an error unless the manager has all the rights that a journal needs.
func (n *Cache) requireJournalAccess(ctx context.Context) error {
	denied, err := n.Client.CheckAccess(ctx, kubeapi.FeatureLeases, kubeapi.FeatureJournal)
	if err != nil || len(denied) == 0 {
		return err
	}
	calls := slices.Concat(denied[kubeapi.FeatureLeases], denied[kubeapi.FeatureJournal])
	return fmt.Errorf("%w: the manager may not %s", ErrNoJournalAccess, strings.Join(calls, ", "))
}

// loadAccess finds out which features the manager has the rights for, and warns of the others.
func (n *Cache) loadAccess(ctx context.Context, scope kubeapi.WatchScope) (err error) {
	if scope == kubeapi.LeasesOnly {
		return n.requireJournalAccess(ctx)
	}
	if n.denied, err = n.Client.CheckAccess(ctx, kubeapi.BaseFeatures...); err != nil {
		return err
	}
	if err := n.denied.FatalError(); err != nil {
		return err
	}
	for feature := range n.denied {
		n.log.Warn("Missing RBAC: " + n.denied.Describe(feature))
	}
	if scope != kubeapi.AllNamespaces {
		return nil
	}
	denied, err := n.Client.InNamespace(metav1.NamespaceAll).CheckAccess(ctx, kubeapi.FeatureJobs)
	n.clusterWide = len(denied) == 0
	if !n.clusterWide {
		n.log.Warn("Missing RBAC: " + kubeapi.WithoutClusterWideRights)
	}
	return err
}

// Allows reports whether the manager has the rights for one of kubeapi.BaseFeatures.
func (n *Cache) Allows(feature *kubeapi.Feature) bool { return n.denied[feature] == nil }

// Covers reports whether the cache watches that namespace's pods.
func (n *Cache) Covers(namespace string) bool {
	return n.clusterWide || namespace == n.Client.Namespace
}

// Close ends the watches, and waits for them.
func (n *Cache) Close() {
	n.stop()
	n.watches.Wait()
}

// setWatchError records that a watch is behind or, with nil, that it has caught up.
func (n *Cache) setWatchError(watch kubeapi.Call, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err != nil {
		n.watchErrors[watch] = err
	} else if n.watchErrors[watch] != nil {
		delete(n.watchErrors, watch)
		n.recoveredAt = time.Now()
	}
}

// StaleError returns why the cache cannot be trusted, or nil.
func (n *Cache) StaleError() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := cmp.Or(n.watchErrors[kubeapi.WatchPods], n.watchErrors[kubeapi.WatchLeases]); err != nil {
		return fmt.Errorf("the view of cluster %s is stale: %w", n.Client.Host, err)
	}
	return nil
}

// FreshFor reports whether the cache has been up to date for that long, so that what it does not show has not happened.
func (n *Cache) FreshFor(d time.Duration) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.watchErrors) == 0 && time.Since(n.recoveredAt) >= d
}

// replacePods applies a list. A pod that is not in it was deleted while the watch was broken.
func (n *Cache) replacePods(objects []runtime.Object) {
	n.mu.Lock()
	defer n.mu.Unlock()
	missing := maps.Clone(n.pods)
	for _, object := range objects {
		if pod, ok := object.(*corev1.Pod); ok {
			delete(missing, KeyOf(pod))
			n.setPodLocked(newPod(pod, n.pods[KeyOf(pod)], time.Now()))
		}
	}
	for _, pod := range missing {
		n.setPodLocked(pod.asMissedDeletion())
	}
}

// updatePod applies one watch event.
func (n *Cache) updatePod(object runtime.Object, deleted bool) {
	if pod, ok := object.(*corev1.Pod); ok {
		n.mu.Lock()
		defer n.mu.Unlock()
		state := newPod(pod, n.pods[KeyOf(pod)], time.Now())
		state.Deleted = deleted
		n.setPodLocked(state)
	}
}

// setPodLocked stores a pod's state, and passes it to the observer and to the pod's tracker.
func (n *Cache) setPodLocked(pod *Pod) {
	before := n.pods[pod.Key]
	if pod.Deleted {
		delete(n.pods, pod.Key)
	} else {
		n.pods[pod.Key] = pod
	}
	n.indexByRunnerLocked(before, pod)
	if pod.Namespace == n.Client.Namespace {
		n.observer.ResizeJobPod(quotaUseOf(before), quotaUseOf(pod))
		n.indexIdleLocked(before, pod)
	}
	if pod.Ended() {
		for _, handler := range n.endHandlers {
			handler(pod)
		}
	}
	t := n.trackers[pod.Key]
	switch {
	case t == nil:
		if before != nil && !before.Terminating() && pod.Terminating() {
			for _, handler := range n.terminationHandlers {
				handler(pod)
			}
		}
	case t.removed && pod.Deleted, t.kept && !pod.awaitsKeptLabel():
		n.setTrackerLocked(pod.Key, nil)
	case pod.IsIdle() && !pod.Deleted: // the claim is not in view yet
	default:
		t.pod = pod
		select {
		case t.changed <- struct{}{}:
		default:
		}
	}
}

func quotaUseOf(pod *Pod) QuotaUse {
	switch {
	case pod == nil || pod.Deleted:
		return QuotaUse{}
	case pod.IsIdle() && !pod.Terminating():
		return QuotaUse{Size: pod.Size, Idle: pod.Size}
	}
	return QuotaUse{Size: pod.Size}
}

// Track makes this manager responsible for a pod, which need not exist yet. It returns nil if the pod is tracked already.
func (n *Cache) Track(key Key) *Tracker {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.trackers[key] != nil {
		return nil
	}
	t := &Tracker{changed: make(chan struct{}, 1)}
	if pod := n.pods[key]; !pod.IsIdle() {
		t.pod = pod
	}
	n.setTrackerLocked(key, t)
	return t
}

// Latest returns a tracked pod's last state, or nil if it was never seen.
func (n *Cache) Latest(t *Tracker) *Pod {
	n.mu.Lock()
	defer n.mu.Unlock()
	return t.pod
}

// Untrack undoes Track. A pod that was deleted stays tracked until the watch shows that, or Adopt would pick it up again.
func (n *Cache) Untrack(key Key, deleted bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if t := n.trackers[key]; t != nil && deleted && n.pods[key] != nil {
		t.removed = true
	} else {
		n.setTrackerLocked(key, nil)
	}
}

// IsRemoved reports whether a pod is gone, or has been deleted by this manager although the cache still shows it.
func (n *Cache) IsRemoved(key Key) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	t := n.trackers[key]
	return n.pods[key] == nil || (t != nil && t.removed)
}

// OnPodTerminating sets a manager's handler for untracked pods that begin to terminate, or with nil removes it.
// The handler is called with n.mu held.
func (n *Cache) OnPodTerminating(manager string, handler func(*Pod)) {
	n.setHandler(n.terminationHandlers, manager, handler)
}

// OnPodEnded is the same for each state of any pod that has ended.
func (n *Cache) OnPodEnded(manager string, handler func(*Pod)) {
	n.setHandler(n.endHandlers, manager, handler)
}

func (n *Cache) setHandler(handlers map[string]func(*Pod), manager string, handler func(*Pod)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if handler == nil {
		delete(handlers, manager)
	} else {
		handlers[manager] = handler
	}
}
