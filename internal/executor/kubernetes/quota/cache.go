package quota

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-ci/berth/internal/broadcast"
	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
)

// Cache holds what decides a namespace's room: its quotas, the sizes of all its pods, and the managers' claims.
// It implements podcache.Observer, which is how it learns of job pods and of the claims.
type Cache struct {
	// namespace has the rights, the watches and the managers' Leases.
	namespace *podcache.Cache
	client    *kubeapi.Client
	log       *slog.Logger

	mu     sync.Mutex
	quotas capacity.Quotas
	// quotasAdded counts the quotas that have appeared, each of which may refuse a pod that passed before.
	quotasAdded int
	// pods is the sum of all pods, both jobs' and others.
	pods capacity.Load
	// warmPods is the part of it that waits for a job.
	warmPods capacity.Load
	// podsVersion is the resource version that the watch of job pods has reached.
	podsVersion uint64
	// podsResized means that the sums have changed since that version.
	podsResized bool
	// otherPods are those that are no job's, by name. They are watched only once there is a quota, and are nil until they are listed.
	otherPods map[string]capacity.Size
	// otherLoad is the sum of otherPods.
	otherLoad capacity.Load
	// headroom is what a rollout of managerPods would add.
	headroom capacity.Load
	// managerPods are those of otherPods that run a Berth manager.
	managerPods capacity.ManagerPods
	claims      claimsLease
	// managers names those that have a Lease, with or without a share.
	managers    map[string]bool
	watchErrors map[*kubeapi.ListWatcher]error
	// changed is notified at each change.
	changed broadcast.Signal
	// scarce is notified only at those after which a standing claim may have to go.
	scarce broadcast.Signal
	lag    statusLagTimer
	// sharesRevision counts the changes of the claims, and the Leases that were given up.
	sharesRevision uint64

	// live is the last answer of liveSharesOf.
	live atomic.Pointer[liveShares]

	// startMu guards started and denied, and lets only one runner entry start the watch.
	startMu         sync.Mutex
	started, denied bool
	watchOtherPods  func()
}

// NewCache returns an empty cache. It must be the observer that the namespace's cache is started with.
func NewCache(namespace *podcache.Cache, log *slog.Logger) *Cache {
	return &Cache{
		namespace:   namespace,
		client:      namespace.Client,
		log:         log,
		watchErrors: map[*kubeapi.ListWatcher]error{},
	}
}

// parseVersion returns a resource version as a number, or 0. It relies on one resource's versions growing, as they do with etcd.
func parseVersion(text string) uint64 {
	version, _ := strconv.ParseUint(text, 10, 64)
	return version
}

// StartWatch starts watching the namespace's quotas, unless another runner entry has. It returns false without the right to.
func (q *Cache) StartWatch(ctx context.Context) (bool, error) {
	q.startMu.Lock()
	defer q.startMu.Unlock()
	if q.started {
		return !q.denied, nil
	}
	denied, err := q.client.CheckAccess(ctx, kubeapi.FeatureQuotas)
	if err != nil {
		return false, err
	}
	if len(denied) > 0 {
		q.started = true
		q.denied = true
		q.log.Warn("Missing RBAC: " + denied.Describe(kubeapi.FeatureQuotas))
		return false, nil
	}
	others := q.newOtherPodsWatcher()
	q.watchOtherPods = sync.OnceFunc(func() { q.namespace.StartWatch(others) })
	quotas := q.newListWatcher(kubeapi.ListQuotas, kubeapi.WatchQuotas, "", &corev1.ResourceQuotaList{}, q.replaceQuotas, q.updateQuota)
	if err := kubeapi.RetryWhileThrottled(ctx, func() error { return quotas.Relist(ctx) }); err != nil {
		return false, err
	}
	q.namespace.StartWatch(quotas)
	q.started = true
	return true, nil
}

// newListWatcher returns a watcher whose errors make this cache stale.
func (q *Cache) newListWatcher(list, watch kubeapi.Call, selector string, empty runtime.Object,
	onList func([]runtime.Object), change func(runtime.Object, bool),
) *kubeapi.ListWatcher {
	w := &kubeapi.ListWatcher{
		Client:    q.client,
		ListCall:  list,
		WatchCall: watch,
		Selector:  selector,
		NewList:   empty.DeepCopyObject,
		OnList:    onList,
		OnEvent:   change,
	}
	w.OnHealth = func(err error) {
		q.mu.Lock()
		defer q.mu.Unlock()
		defer q.changed.Notify()
		if err == nil {
			delete(q.watchErrors, w)
		} else {
			q.watchErrors[w] = err
		}
	}
	return w
}

func (q *Cache) newOtherPodsWatcher() *kubeapi.ListWatcher {
	return q.newListWatcher(kubeapi.ListPods, kubeapi.WatchPods, "!"+jobpod.OwnerLabel, &corev1.PodList{}, q.replaceOtherPods, q.updateOtherPod)
}

// notifyLocked follows each change of the quotas, the sums or the claims. It does once what is the same for all of the namespace's gates.
func (q *Cache) notifyLocked() {
	q.changed.Notify()
	view := q.viewLocked()
	if view.MayBeScarce() {
		q.scarce.Notify()
	}
	q.lag.observe(view.Lags(view.Shares.Total().Max...))
}

// timeLagIn records in that histogram how long the quotas' status lags.
func (q *Cache) timeLagIn(histogram prometheus.Observer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lag.histogram = histogram
}

// staleError returns why the cache cannot be trusted, or nil.
func (q *Cache) staleError() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, err := range q.watchErrors {
		return fmt.Errorf("the view of the namespace's quotas is stale: %w", err)
	}
	return nil
}

func quotasOf(objects []runtime.Object) (quotas capacity.Quotas) {
	for _, object := range objects {
		if quota, ok := object.(*corev1.ResourceQuota); ok {
			quotas = append(quotas, capacity.NewQuota(quota))
		}
	}
	return quotas
}

func (q *Cache) replaceQuotas(objects []runtime.Object) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.notifyLocked()
	q.setQuotasLocked(quotasOf(objects))
}

func (q *Cache) updateQuota(object runtime.Object, deleted bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.notifyLocked()
	for _, quota := range quotasOf([]runtime.Object{object}) {
		quotas := slices.DeleteFunc(slices.Clone(q.quotas), func(other capacity.Quota) bool { return other.Name == quota.Name })
		if !deleted {
			quotas = append(quotas, quota)
		}
		q.setQuotasLocked(quotas)
	}
}

// setQuotasLocked stores the quotas, and starts the watch of other pods at the first one.
func (q *Cache) setQuotasLocked(quotas capacity.Quotas) {
	slices.SortFunc(quotas, func(a, b capacity.Quota) int { return cmp.Compare(a.Name, b.Name) })
	if len(quotas) > len(q.quotas) {
		q.quotasAdded++
		q.watchOtherPods()
	}
	q.quotas = quotas
}

func (q *Cache) replaceOtherPods(objects []runtime.Object) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.notifyLocked()
	q.pods = q.pods.Minus(q.otherLoad...)
	q.otherPods = map[string]capacity.Size{}
	q.managerPods = capacity.ManagerPods{}
	q.otherLoad = nil
	q.headroom = nil
	for _, object := range objects {
		q.setOtherPodLocked(object, false)
	}
}

func (q *Cache) updateOtherPod(object runtime.Object, deleted bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.notifyLocked()
	q.setOtherPodLocked(object, deleted)
}

// setOtherPodLocked stores or forgets a pod that is no job's, and updates the sums.
func (q *Cache) setOtherPodLocked(object runtime.Object, deleted bool) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return
	}
	before := q.otherPods[pod.Name]
	delete(q.otherPods, pod.Name)
	if !deleted {
		q.otherPods[pod.Name] = capacity.SizeOf(pod)
	}
	q.pods = q.pods.Minus(before).Plus(q.otherPods[pod.Name])
	q.otherLoad = q.otherLoad.Minus(before).Plus(q.otherPods[pod.Name])
	if isManagerPod(pod) {
		delete(q.managerPods, pod.Name)
		if manager, ok := capacity.NewManagerPod(pod); ok && !deleted {
			q.managerPods[pod.Name] = manager
		}
		q.headroom = q.managerPods.Headroom()
	}
}

// isManagerPod reports whether a pod runs a Berth manager.
// It goes by the variable that the chart and the operator give every manager, since users choose the labels.
func isManagerPod(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(container corev1.Container) bool {
		return slices.ContainsFunc(container.Env, func(variable corev1.EnvVar) bool { return variable.Name == config.AgentImageVariable })
	})
}

// ResizeJobPod changes a job pod's part of the sum. It wakes nobody, since SetPodsVersion follows and does.
func (q *Cache) ResizeJobPod(before, after podcache.QuotaUse) {
	if !before.Size.Equal(after.Size) || !before.Idle.Equal(after.Idle) {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.pods = q.pods.Minus(before.Size).Plus(after.Size)
		q.warmPods = q.warmPods.Minus(before.Idle).Plus(after.Idle)
		q.podsResized = true
	}
}

// SetPodsVersion records how far the watch of job pods has come.
func (q *Cache) SetPodsVersion(version string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.podsVersion = parseVersion(version)
	if q.podsResized {
		q.podsResized = false
		q.notifyLocked()
	} else {
		q.changed.Notify()
	}
}

// ReadQuotas lists the namespace's quotas, past any cache.
func ReadQuotas(ctx context.Context, c *kubeapi.Client) (capacity.Quotas, error) {
	var list corev1.ResourceQuotaList
	if err := c.Do(ctx, kubeapi.Request{Call: kubeapi.ListQuotas, Options: &metav1.ListOptions{}, Into: &list}); err != nil {
		return nil, err
	}
	objects, err := meta.ExtractList(&list)
	return quotasOf(objects), err
}

// ReadOtherPods returns the size of the pods that are no job's, and the headroom for the managers among them.
// Both are empty without the right to list pods.
func ReadOtherPods(ctx context.Context, c *kubeapi.Client) (pods, headroom capacity.Load) {
	cache := &Cache{client: c}
	_ = cache.newOtherPodsWatcher().Relist(ctx)
	return cache.otherLoad, cache.headroom
}
