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

// view is what a manager knows of one namespace: the pods and Leases of every Berth runner in it.
type view struct {
	client *client
	// everywhere is true if pods are watched in all namespaces.
	everywhere bool
	refused    refusals
	books      *books
	log        *slog.Logger
	// follow runs a follower until the view is closed.
	follow  func(*follower)
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	pods   map[podKey]*podState // never changed in place
	leases leases
	// trackers are the pods that this manager looks after. One may come before its pod, and stay after it.
	trackers map[podKey]*tracker
	// mourners hear of other managers' pods as those begin to go.
	mourners map[*Executor]func(*podState)
	// troubles holds each watch that is behind, and recovered is when the last one caught up.
	troubles  map[Call]error
	recovered time.Time
}

// tracker follows one pod.
type tracker struct {
	changed chan struct{}
	// pod is nil until the pod is seen, and then its last state, even once it has gone.
	pod *podState
	// finished means that the pod only has to go.
	finished bool
}

func openView(ctx context.Context, c *client, reach reach, log *slog.Logger) (*view, error) {
	v := &view{
		client:   c,
		books:    newBooks(),
		log:      log,
		pods:     map[podKey]*podState{},
		trackers: map[podKey]*tracker{},
		mourners: map[*Executor]func(*podState){},
		troubles: map[Call]error{},
	}
	if reach != visit {
		if err := v.checkAccess(ctx, reach); err != nil {
			return nil, err
		}
	}
	followers := []*follower{{
		client:   c,
		list:     listPods,
		watch:    watchPods,
		newList:  func() runtime.Object { return &corev1.PodList{} },
		replace:  v.replacePods,
		change:   v.changePod,
		progress: v.books.advance,
	}}
	if v.everywhere {
		followers[0].client = c.in(metav1.NamespaceAll)
	}
	if reach != visit && v.allows(handover) {
		followers = append(followers, &follower{
			client:  c,
			list:    listLeases,
			watch:   watchLeases,
			newList: func() runtime.Object { return &coordinationv1.LeaseList{} },
			replace: v.replaceLeases,
			change:  v.changeLease,
		})
	}
	for _, f := range followers {
		f.selector = jobpod.OwnerLabel
		f.health = func(err error) { v.setTrouble(f.watch, err) }
		if err := retryWhileThrottled(ctx, func() error { return f.relist(ctx) }); err != nil {
			return nil, err
		}
	}
	ctx, v.stop = context.WithCancel(context.WithoutCancel(ctx))
	v.follow = func(f *follower) { v.running.Go(func() { f.run(ctx) }) }
	for _, f := range followers {
		v.follow(f)
	}
	return v, nil
}

func (v *view) checkAccess(ctx context.Context, reach reach) (err error) {
	if v.refused, err = v.client.refused(ctx, usualFeatures...); err != nil {
		return err
	}
	if err := v.refused.fatal(); err != nil {
		return err
	}
	for feature := range v.refused {
		v.log.Warn("Missing RBAC: " + v.refused.describe(feature))
	}
	if reach != roaming {
		return nil
	}
	refused, err := v.client.in(metav1.NamespaceAll).refused(ctx, runningJobs)
	v.everywhere = len(refused) == 0
	if !v.everywhere {
		v.log.Warn("Missing RBAC: " + roamingWithout)
	}
	return err
}

func (v *view) allows(feature *Feature) bool { return v.refused[feature] == nil }

func (v *view) covers(namespace string) bool { return v.everywhere || namespace == v.client.namespace }

func (v *view) close() {
	v.stop()
	v.running.Wait()
}

func (v *view) setTrouble(watch Call, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err != nil {
		v.troubles[watch] = err
	} else if v.troubles[watch] != nil {
		delete(v.troubles, watch)
		v.recovered = time.Now()
	}
}

// stale returns why the view cannot be trusted, or nil.
func (v *view) stale() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := cmp.Or(v.troubles[watchPods], v.troubles[watchLeases]); err != nil {
		return fmt.Errorf("the view of cluster %s is stale: %w", v.client.host, err)
	}
	return nil
}

// freshFor reports whether the view has been up to date for that long, so that what it lacks has not happened.
func (v *view) freshFor(d time.Duration) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.troubles) == 0 && time.Since(v.recovered) >= d
}

func (v *view) replacePods(objects []runtime.Object) {
	v.mu.Lock()
	defer v.mu.Unlock()
	missing := maps.Clone(v.pods)
	for _, object := range objects {
		if pod, ok := object.(*corev1.Pod); ok {
			delete(missing, keyOf(pod))
			v.setPod(newPodState(pod, v.pods[keyOf(pod)], time.Now()))
		}
	}
	for _, pod := range missing {
		last := *pod
		last.gone = true
		last.goneUnseen = true
		v.setPod(&last)
	}
}

func (v *view) changePod(object runtime.Object, deleted bool) {
	if pod, ok := object.(*corev1.Pod); ok {
		v.mu.Lock()
		defer v.mu.Unlock()
		state := newPodState(pod, v.pods[keyOf(pod)], time.Now())
		state.gone = deleted
		v.setPod(state)
	}
}

func (v *view) setPod(pod *podState) {
	before := v.pods[pod.podKey]
	if pod.gone {
		delete(v.pods, pod.podKey)
	} else {
		v.pods[pod.podKey] = pod
	}
	if pod.namespace == v.client.namespace {
		v.books.resizeJobPod(sizeOf(before), sizeOf(pod))
	}
	t := v.trackers[pod.podKey]
	switch {
	case t == nil && before != nil && !before.going() && pod.going():
		for _, mourn := range v.mourners {
			mourn(pod)
		}
	case t == nil:
	case t.finished && pod.gone:
		delete(v.trackers, pod.podKey)
	default:
		t.pod = pod
		select {
		case t.changed <- struct{}{}:
		default:
		}
	}
}

func sizeOf(pod *podState) capacity.Size {
	if pod == nil || pod.gone {
		return capacity.Size{}
	}
	return pod.size
}

// track begins to follow a pod, which need not exist yet. It returns nil if this manager already does.
func (v *view) track(key podKey) *tracker {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.trackers[key] != nil {
		return nil
	}
	v.trackers[key] = &tracker{changed: make(chan struct{}, 1), pod: v.pods[key]}
	return v.trackers[key]
}

func (v *view) latest(t *tracker) *podState {
	v.mu.Lock()
	defer v.mu.Unlock()
	return t.pod
}

// untrack stops following a pod. One that was deleted stays ours until it is seen to go, lest it be adopted again.
func (v *view) untrack(key podKey, deleted bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if t := v.trackers[key]; t != nil && deleted && v.pods[key] != nil {
		t.finished = true
	} else {
		delete(v.trackers, key)
	}
}

// removed reports whether this manager has deleted the pod, although the view may still show it.
func (v *view) removed(key podKey) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	t := v.trackers[key]
	return v.pods[key] == nil || (t != nil && t.finished)
}

// podsOf returns a runner's pods, and those among them that this manager does not look after.
func (v *view) podsOf(owner job.Owner) (all, untracked []*podState) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for key, pod := range v.pods {
		if pod.owner != owner {
			continue
		}
		all = append(all, pod)
		if v.trackers[key] == nil {
			untracked = append(untracked, pod)
		}
	}
	return all, untracked
}

// mourn has the executor called, under the view's lock, with each untracked pod that begins to go. Nil ends that.
func (v *view) mourn(e *Executor, call func(*podState)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if call == nil {
		delete(v.mourners, e)
	} else {
		v.mourners[e] = call
	}
}
