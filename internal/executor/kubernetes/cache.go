package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/job"
)

// namespaceCache holds the pods and Leases of every Berth runner in one namespace, and keeps them up to date by watches.
type namespaceCache struct {
	client *client
	// clusterWide is true if pods are watched in all namespaces.
	clusterWide bool
	denied      deniedCalls
	quotas      *quotaCache
	log         *slog.Logger
	// startWatch runs a listWatcher until the cache is closed.
	startWatch func(*listWatcher)
	stop       context.CancelFunc
	watches    sync.WaitGroup

	mu     sync.Mutex
	pods   map[podKey]*podState // never changed in place
	leases leaseStates
	// trackers has the pods that this manager is responsible for. A tracker may exist before its pod, and after it.
	trackers map[podKey]*podTracker
	// terminationHandlers are called for each untracked pod that begins to terminate.
	terminationHandlers map[*Executor]func(*podState)
	// watchErrors holds the error of each watch that is behind.
	watchErrors map[Call]error
	// recoveredAt is when a watch last caught up after an error.
	recoveredAt time.Time
}

// podTracker holds the latest state of one pod, and signals each change of it.
type podTracker struct {
	changed chan struct{}
	// pod is nil until the pod is seen, and then its last state, even after its deletion.
	pod *podState
	// removed means that this manager has deleted the pod, and the watch has yet to show that.
	removed bool
}

// openNamespaceCache checks the manager's rights, lists the pods and Leases, and starts their watches.
func openNamespaceCache(ctx context.Context, c *client, scope watchScope, log *slog.Logger) (*namespaceCache, error) {
	n := &namespaceCache{
		client:              c,
		quotas:              newQuotaCache(),
		log:                 log,
		pods:                map[podKey]*podState{},
		trackers:            map[podKey]*podTracker{},
		terminationHandlers: map[*Executor]func(*podState){},
		watchErrors:         map[Call]error{},
	}
	if scope != jobNamespace {
		if err := n.loadAccess(ctx, scope); err != nil {
			return nil, err
		}
	}
	watchers := []*listWatcher{{
		client:    c,
		listCall:  listPods,
		watchCall: watchPods,
		newList:   func() runtime.Object { return &corev1.PodList{} },
		onList:    n.replacePods,
		onEvent:   n.updatePod,
		onVersion: n.quotas.setPodsVersion,
	}}
	if n.clusterWide {
		watchers[0].client = c.inNamespace(metav1.NamespaceAll)
	}
	if scope != jobNamespace && n.allows(featureLeases) {
		watchers = append(watchers, &listWatcher{
			client:    c,
			listCall:  listLeases,
			watchCall: watchLeases,
			newList:   func() runtime.Object { return &coordinationv1.LeaseList{} },
			onList:    n.replaceLeases,
			onEvent:   n.updateLease,
		})
	}
	for _, w := range watchers {
		w.selector = jobpod.OwnerLabel
		w.onHealth = func(err error) { n.setWatchError(w.watchCall, err) }
		if err := retryWhileThrottled(ctx, func() error { return w.relist(ctx) }); err != nil {
			return nil, err
		}
	}
	ctx, n.stop = context.WithCancel(context.WithoutCancel(ctx))
	n.startWatch = func(w *listWatcher) { n.watches.Go(func() { w.run(ctx) }) }
	for _, w := range watchers {
		n.startWatch(w)
	}
	return n, nil
}

// loadAccess finds out which features the manager has the rights for, and warns of the others.
func (n *namespaceCache) loadAccess(ctx context.Context, scope watchScope) (err error) {
	if n.denied, err = n.client.checkAccess(ctx, baseFeatures...); err != nil {
		return err
	}
	if err := n.denied.fatalError(); err != nil {
		return err
	}
	for feature := range n.denied {
		n.log.Warn("Missing RBAC: " + n.denied.describe(feature))
	}
	if scope != allNamespaces {
		return nil
	}
	denied, err := n.client.inNamespace(metav1.NamespaceAll).checkAccess(ctx, featureJobs)
	n.clusterWide = len(denied) == 0
	if !n.clusterWide {
		n.log.Warn("Missing RBAC: " + withoutClusterWideRights)
	}
	return err
}

// allows reports whether the manager has the rights for one of baseFeatures.
func (n *namespaceCache) allows(feature *Feature) bool { return n.denied[feature] == nil }

// covers reports whether the cache watches that namespace's pods.
func (n *namespaceCache) covers(namespace string) bool {
	return n.clusterWide || namespace == n.client.namespace
}

func (n *namespaceCache) close() {
	n.stop()
	n.watches.Wait()
}

// setWatchError records that a watch is behind or, with nil, that it has caught up.
func (n *namespaceCache) setWatchError(watch Call, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err != nil {
		n.watchErrors[watch] = err
	} else if n.watchErrors[watch] != nil {
		delete(n.watchErrors, watch)
		n.recoveredAt = time.Now()
	}
}

// staleError returns why the cache cannot be trusted, or nil.
func (n *namespaceCache) staleError() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := cmp.Or(n.watchErrors[watchPods], n.watchErrors[watchLeases]); err != nil {
		return fmt.Errorf("the view of cluster %s is stale: %w", n.client.host, err)
	}
	return nil
}

// freshFor reports whether the cache has been up to date for that long, so that what it does not show has not happened.
func (n *namespaceCache) freshFor(d time.Duration) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.watchErrors) == 0 && time.Since(n.recoveredAt) >= d
}

// replacePods applies a list. A pod that is not in it was deleted while the watch was broken.
func (n *namespaceCache) replacePods(objects []runtime.Object) {
	n.mu.Lock()
	defer n.mu.Unlock()
	missing := maps.Clone(n.pods)
	for _, object := range objects {
		if pod, ok := object.(*corev1.Pod); ok {
			delete(missing, keyOf(pod))
			n.setPodLocked(newPodState(pod, n.pods[keyOf(pod)], time.Now()))
		}
	}
	for _, pod := range missing {
		n.setPodLocked(pod.asMissedDeletion())
	}
}

// updatePod applies one watch event.
func (n *namespaceCache) updatePod(object runtime.Object, deleted bool) {
	if pod, ok := object.(*corev1.Pod); ok {
		n.mu.Lock()
		defer n.mu.Unlock()
		state := newPodState(pod, n.pods[keyOf(pod)], time.Now())
		state.deleted = deleted
		n.setPodLocked(state)
	}
}

// setPodLocked stores a pod's state, and passes it to the quota cache and to the pod's tracker.
func (n *namespaceCache) setPodLocked(pod *podState) {
	before := n.pods[pod.podKey]
	if pod.deleted {
		delete(n.pods, pod.podKey)
	} else {
		n.pods[pod.podKey] = pod
	}
	if pod.namespace == n.client.namespace {
		n.quotas.resizeJobPod(quotaSizeOf(before), quotaSizeOf(pod))
	}
	t := n.trackers[pod.podKey]
	switch {
	case t == nil:
		if before != nil && !before.terminating() && pod.terminating() {
			for _, handler := range n.terminationHandlers {
				handler(pod)
			}
		}
	case t.removed && pod.deleted:
		delete(n.trackers, pod.podKey)
	default:
		t.pod = pod
		select {
		case t.changed <- struct{}{}:
		default:
		}
	}
}

// quotaSizeOf returns what a pod counts for against quotas, which is nothing for a nil or deleted one.
func quotaSizeOf(pod *podState) capacity.Size {
	if pod == nil || pod.deleted {
		return capacity.Size{}
	}
	return pod.size
}

// track makes this manager responsible for a pod, which need not exist yet. It returns nil if the pod is tracked already.
func (n *namespaceCache) track(key podKey) *podTracker {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.trackers[key] != nil {
		return nil
	}
	n.trackers[key] = &podTracker{changed: make(chan struct{}, 1), pod: n.pods[key]}
	return n.trackers[key]
}

// latest returns a tracked pod's last state, or nil if it was never seen.
func (n *namespaceCache) latest(t *podTracker) *podState {
	n.mu.Lock()
	defer n.mu.Unlock()
	return t.pod
}

// untrack undoes track. A pod that was deleted stays tracked until the watch shows that, or Adopt would pick it up again.
func (n *namespaceCache) untrack(key podKey, deleted bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if t := n.trackers[key]; t != nil && deleted && n.pods[key] != nil {
		t.removed = true
	} else {
		delete(n.trackers, key)
	}
}

// isRemoved reports whether a pod is gone, or has been deleted by this manager although the cache still shows it.
func (n *namespaceCache) isRemoved(key podKey) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	t := n.trackers[key]
	return n.pods[key] == nil || (t != nil && t.removed)
}

// podsOf returns a runner's pods, and those among them that this manager does not track.
func (n *namespaceCache) podsOf(owner job.Owner) (all, untracked []*podState) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for key, pod := range n.pods {
		if pod.owner != owner {
			continue
		}
		all = append(all, pod)
		if n.trackers[key] == nil {
			untracked = append(untracked, pod)
		}
	}
	return all, untracked
}

// onPodTerminating sets an executor's handler for untracked pods that begin to terminate, or with nil removes it.
// The handler is called with n.mu held.
func (n *namespaceCache) onPodTerminating(e *Executor, handler func(*podState)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if handler == nil {
		delete(n.terminationHandlers, e)
	} else {
		n.terminationHandlers[e] = handler
	}
}
