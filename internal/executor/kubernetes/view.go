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
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-ci/berth/internal/job"
)

// view is what a manager knows of one namespace: the pods and Leases of every Berth runner in it.
type view struct {
	client  *client
	allowed map[*Feature]bool
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	pods   map[string]*podState // never changed in place
	leases map[string]leaseState
	// trackers are the pods that this manager looks after, by name. One may come before its pod, and stay after it.
	trackers map[string]*tracker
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

func openView(ctx context.Context, c *client, log *slog.Logger) (_ *view, err error) {
	v := &view{
		client: c, pods: map[string]*podState{}, trackers: map[string]*tracker{},
		mourners: map[*Executor]func(*podState){}, troubles: map[Call]error{},
	}
	if v.allowed, err = allowedFeatures(ctx, c, log); err != nil {
		return nil, err
	}
	followers := []*follower{{
		list: listPods, watch: watchPods, newList: func() runtime.Object { return &corev1.PodList{} },
		replace: v.replacePods, change: v.changePod,
	}}
	if v.allowed[handover] {
		followers = append(followers, &follower{
			list: listLeases, watch: watchLeases, newList: func() runtime.Object { return &coordinationv1.LeaseList{} },
			replace: v.replaceLeases, change: v.changeLease,
		})
	}
	for _, f := range followers {
		f.client, f.health = c, func(err error) { v.setTrouble(f.watch, err) }
		if err := retryWhileThrottled(ctx, func() error { return f.relist(ctx) }); err != nil {
			return nil, err
		}
	}
	ctx, v.stop = context.WithCancel(context.WithoutCancel(ctx))
	for _, f := range followers {
		v.running.Go(func() { f.run(ctx) })
	}
	return v, nil
}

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
			delete(missing, pod.Name)
			v.setPod(newPodState(pod, v.pods[pod.Name], time.Now()))
		}
	}
	for _, pod := range missing {
		last := *pod
		last.gone, last.goneUnseen = true, true
		v.setPod(&last)
	}
}

func (v *view) changePod(object runtime.Object, deleted bool) {
	if pod, ok := object.(*corev1.Pod); ok {
		v.mu.Lock()
		defer v.mu.Unlock()
		state := newPodState(pod, v.pods[pod.Name], time.Now())
		state.gone = deleted
		v.setPod(state)
	}
}

func (v *view) setPod(pod *podState) {
	before := v.pods[pod.name]
	if v.pods[pod.name] = pod; pod.gone {
		delete(v.pods, pod.name)
	}
	t := v.trackers[pod.name]
	switch {
	case t == nil && before != nil && !before.going() && pod.going():
		for _, mourn := range v.mourners {
			mourn(pod)
		}
	case t == nil:
	case t.finished && pod.gone:
		delete(v.trackers, pod.name)
	default:
		t.pod = pod
		select {
		case t.changed <- struct{}{}:
		default:
		}
	}
}

// track begins to follow a pod, which need not exist yet. It returns nil if this manager already does.
func (v *view) track(name string) *tracker {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.trackers[name] != nil {
		return nil
	}
	v.trackers[name] = &tracker{changed: make(chan struct{}, 1), pod: v.pods[name]}
	return v.trackers[name]
}

func (v *view) latest(t *tracker) *podState {
	v.mu.Lock()
	defer v.mu.Unlock()
	return t.pod
}

// untrack stops following a pod. One that was deleted stays ours until it is seen to go, lest it be adopted again.
func (v *view) untrack(name string, deleted bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if t := v.trackers[name]; t != nil && deleted && v.pods[name] != nil {
		t.finished = true
	} else {
		delete(v.trackers, name)
	}
}

// removed reports whether this manager has deleted the pod, although the view may still show it.
func (v *view) removed(name string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	t := v.trackers[name]
	return v.pods[name] == nil || (t != nil && t.finished)
}

// podsOf returns a runner's pods, and those among them that this manager does not look after.
func (v *view) podsOf(owner job.Owner) (all, untracked []*podState) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for name, pod := range v.pods {
		if pod.owner != owner {
			continue
		}
		if all = append(all, pod); v.trackers[name] == nil {
			untracked = append(untracked, pod)
		}
	}
	return all, untracked
}

// mourn has the executor called, under the view's lock, with each untracked pod that begins to go. Nil ends that.
func (v *view) mourn(e *Executor, call func(*podState)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.mourners[e] = call; call == nil {
		delete(v.mourners, e)
	}
}

func (v *view) replaceLeases(objects []runtime.Object) {
	v.mu.Lock()
	defer v.mu.Unlock()
	leases := map[string]leaseState{}
	for _, object := range objects {
		if lease, ok := object.(*coordinationv1.Lease); ok {
			state := newLeaseState(lease, time.Now())
			if before := v.leases[lease.Name]; before.version == state.version {
				state = before
			} else if v.leases == nil && lease.Spec.RenewTime != nil {
				state.renewed = lease.Spec.RenewTime.Time // at the start there is only the holder's clock to go by
			}
			leases[lease.Name] = state
		}
	}
	v.leases = leases
}

func (v *view) changeLease(object runtime.Object, deleted bool) {
	if lease, ok := object.(*coordinationv1.Lease); ok {
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.leases[lease.Name] = newLeaseState(lease, time.Now()); deleted {
			delete(v.leases, lease.Name)
		}
	}
}

func (v *view) leasesOf(owner job.Owner) leases {
	v.mu.Lock()
	defer v.mu.Unlock()
	found := leases{}
	for name, lease := range v.leases {
		if lease.owner == owner {
			found[name] = lease
		}
	}
	return found
}
