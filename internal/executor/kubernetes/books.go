package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
)

// books is what a view knows of its namespace's room: the quotas, all pods' sizes, and the managers' claims.
type books struct {
	mu     sync.Mutex
	quotas capacity.Quotas
	// additions counts the quotas that have appeared, each of which may refuse a pod that passed before.
	additions int
	pods      capacity.Load
	// version is how far the watch of job pods has come.
	version uint64
	// otherPods are not Berth's. They are watched only once there is a quota, and are nil until they are listed.
	otherPods map[string]capacity.Size
	// otherLoad is their sum. managerPods are among them, and need that headroom.
	otherLoad, headroom capacity.Load
	managerPods         capacity.ManagerPods
	ledger              ledger
	troubles            map[*follower]error
	changed             chan struct{}

	opening            sync.Mutex
	opened, mayNotRead bool
	watchOtherPods     func()
}

func newBooks() *books { return &books{troubles: map[*follower]error{}, changed: make(chan struct{})} }

// parseVersion relies on the versions of one resource being numbers that grow, as they are with etcd.
func parseVersion(text string) uint64 {
	version, _ := strconv.ParseUint(text, 10, 64)
	return version
}

// openBooks begins to watch the namespace's quotas, unless another runner entry has. It returns false without the right to.
func (v *view) openBooks(ctx context.Context) (bool, error) {
	b := v.books
	b.opening.Lock()
	defer b.opening.Unlock()
	if b.opened {
		return !b.mayNotRead, nil
	}
	refused, err := v.client.refused(ctx, heedingQuotas)
	if err != nil {
		return false, err
	}
	if len(refused) > 0 {
		b.opened = true
		b.mayNotRead = true
		v.log.Warn("Missing RBAC: " + refused.describe(heedingQuotas))
		return false, nil
	}
	others := b.otherPodsFollower(v.client)
	b.watchOtherPods = sync.OnceFunc(func() { v.follow(others) })
	quotas := b.follower(v.client, listQuotas, watchQuotas, "", &corev1.ResourceQuotaList{}, b.replaceQuotas, b.changeQuota)
	if err := retryWhileThrottled(ctx, func() error { return quotas.relist(ctx) }); err != nil {
		return false, err
	}
	v.follow(quotas)
	b.opened = true
	return true, nil
}

func (b *books) follower(c *client, list, watch Call, selector string, empty runtime.Object,
	replace func([]runtime.Object), change func(runtime.Object, bool),
) *follower {
	f := &follower{
		client:   c,
		list:     list,
		watch:    watch,
		selector: selector,
		newList:  empty.DeepCopyObject,
		replace:  replace,
		change:   change,
	}
	f.health = func(err error) {
		b.mu.Lock()
		defer b.mu.Unlock()
		defer b.notifyLocked()
		if err == nil {
			delete(b.troubles, f)
		} else {
			b.troubles[f] = err
		}
	}
	return f
}

func (b *books) otherPodsFollower(c *client) *follower {
	return b.follower(c, listPods, watchPods, "!"+jobpod.OwnerLabel, &corev1.PodList{}, b.replaceOtherPods, b.changeOtherPod)
}

// notifyLocked wakes all who wait for a change.
func (b *books) notifyLocked() {
	close(b.changed)
	b.changed = make(chan struct{})
}

func (b *books) stale() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, err := range b.troubles {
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

func (b *books) replaceQuotas(objects []runtime.Object) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.notifyLocked()
	b.setQuotas(quotasOf(objects))
}

func (b *books) changeQuota(object runtime.Object, deleted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.notifyLocked()
	for _, quota := range quotasOf([]runtime.Object{object}) {
		quotas := slices.DeleteFunc(slices.Clone(b.quotas), func(other capacity.Quota) bool { return other.Name == quota.Name })
		if !deleted {
			quotas = append(quotas, quota)
		}
		b.setQuotas(quotas)
	}
}

func (b *books) setQuotas(quotas capacity.Quotas) {
	slices.SortFunc(quotas, func(a, b capacity.Quota) int { return cmp.Compare(a.Name, b.Name) })
	if len(quotas) > len(b.quotas) {
		b.additions++
		b.watchOtherPods()
	}
	b.quotas = quotas
}

func (b *books) replaceOtherPods(objects []runtime.Object) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.notifyLocked()
	b.pods = b.pods.Minus(b.otherLoad...)
	b.otherPods = map[string]capacity.Size{}
	b.managerPods = capacity.ManagerPods{}
	b.otherLoad = nil
	b.headroom = nil
	for _, object := range objects {
		b.setOtherPod(object, false)
	}
}

func (b *books) changeOtherPod(object runtime.Object, deleted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.notifyLocked()
	b.setOtherPod(object, deleted)
}

func (b *books) setOtherPod(object runtime.Object, deleted bool) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return
	}
	before := b.otherPods[pod.Name]
	delete(b.otherPods, pod.Name)
	if !deleted {
		b.otherPods[pod.Name] = capacity.SizeOf(pod)
	}
	b.pods = b.pods.Minus(before).Plus(b.otherPods[pod.Name])
	b.otherLoad = b.otherLoad.Minus(before).Plus(b.otherPods[pod.Name])
	if runsManager(pod) {
		delete(b.managerPods, pod.Name)
		if manager, ok := capacity.NewManagerPod(pod); ok && !deleted {
			b.managerPods[pod.Name] = manager
		}
		b.headroom = b.managerPods.Headroom()
	}
}

// runsManager goes by the variable that the chart and the operator give every manager, since users choose the labels.
func runsManager(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(container corev1.Container) bool {
		return slices.ContainsFunc(container.Env, func(variable corev1.EnvVar) bool { return variable.Name == config.AgentImageVariable })
	})
}

// resizeJobPod is followed by advance, which announces it.
func (b *books) resizeJobPod(before, after capacity.Size) {
	if !before.Equal(after) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.pods = b.pods.Minus(before).Plus(after)
	}
}

func (b *books) advance(version string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.notifyLocked()
	b.version = parseVersion(version)
}

// statement is the books at one moment.
type statement struct {
	capacity.View
	ledger    ledger
	additions int
	// incomplete is set until the pods that are not Berth's have been listed.
	incomplete error
	// changed is closed once there is a newer statement.
	changed <-chan struct{}
}

var errNotListed = errors.New("the namespace's pods are not listed yet")

func (v *view) statement() statement {
	b := v.books
	b.mu.Lock()
	s := statement{
		View: capacity.View{
			Quotas:  b.quotas,
			Pods:    b.pods,
			Version: b.version,
			Shares:  maps.Clone(b.ledger.shares),
			Fence:   b.ledger.currentFence(),
		},
		ledger:    b.ledger,
		additions: b.additions,
		changed:   b.changed,
	}
	s.OtherPods = b.otherLoad
	s.Headroom = b.headroom
	if len(b.quotas) > 0 && b.otherPods == nil {
		s.incomplete = errNotListed
	}
	b.mu.Unlock()
	// A manager's Lease comes before its first claim, and by the same watch.
	if v.allows(handover) {
		maps.DeleteFunc(s.Shares, func(manager string, _ capacity.Share) bool { return !v.lives(manager) })
	}
	return s
}
