package warmpods

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/logonce"
	"github.com/berth-ci/berth/internal/schedule"
)

const (
	// reconcileInterval is how often the pods are compared with the schedule and the managers' Leases. That makes no call.
	reconcileInterval = time.Second
	// settleTime is the wait after a pod has changed. A job that has just claimed one has its kubelet to itself meanwhile.
	settleTime = 400 * time.Millisecond
	// claimTimeout is how long a pod may stay idle after a claim was begun. Its deletion is conditional, so a late claim is safe.
	claimTimeout = 10 * time.Second
	// failureBackoff is how long no pod is created after one has broken or was refused.
	failureBackoff = 30 * time.Second
)

// reconciler keeps a manager's share of the pods. It is for one goroutine.
type reconciler struct {
	*Pool
	target *schedule.Target
	// admissionPullsAlways is true once a pod has shown that.
	admissionPullsAlways bool
	// backoffUntil is when pods may be created again.
	backoffUntil time.Time
	problem      logonce.Problem
}

// run reconciles until ctx ends, and then withdraws.
func (r *reconciler) run(ctx context.Context) {
	defer r.withdraw()
	for {
		_, changed := r.Pods.IdlePods()
		if err := r.reconcile(ctx); err != nil && ctx.Err() == nil {
			r.report(err)
		}
		select {
		case <-changed:
		case <-time.After(reconcileInterval - settleTime):
		case <-ctx.Done():
		}
		if !backoff.Sleep(ctx, settleTime) {
			return
		}
	}
}

// reconcile deletes and creates pods until this manager has its share.
func (r *reconciler) reconcile(ctx context.Context) error {
	if r.Pods.StaleError() != nil || r.Lease.Check() != nil {
		return nil
	}
	now := time.Now()
	managers := r.managers(now)
	if r.isPaused() {
		return r.keepNone(ctx, managers)
	}
	if !slices.Contains(managers, r.Lease.Name()) && now.After(r.backoffUntil) {
		return r.announce(ctx, new(r.Template.Hash()))
	}
	wanted := r.wanted(managers, now)
	own := r.ownPods()
	r.record(wanted, own)

	c := decide(own, shareOf(wanted, r.Lease.Name(), managers), now)
	if err := r.deleteAll(ctx, slices.Concat(c.remove, r.halfClaimed(now))); err != nil {
		return err
	}
	if c.failure != nil {
		return fmt.Errorf("a warm pod has failed: %w", c.failure)
	}
	if c.missing == 0 || now.Before(r.backoffUntil) || !r.IsHealthy() {
		return nil
	}
	return r.createPods(ctx, c.missing)
}

// keepNone deletes this manager's idle pods while it is paused, and leaves its share to any manager that is not.
func (r *reconciler) keepNone(ctx context.Context, managers []string) error {
	own := r.ownPods()
	r.record(0, own)
	if err := r.deleteAll(ctx, own); err != nil {
		return err
	}
	if slices.Contains(managers, r.Lease.Name()) {
		return r.announce(ctx, nil)
	}
	return nil
}

// managers returns the live managers that keep pods of this shape.
func (r *reconciler) managers(now time.Time) (names []string) {
	leases := r.Pods.LeasesOf(r.owner)
	mayExpire := r.Pods.LeasesMayExpire()
	for name, lease := range leases {
		if lease.WarmShape == r.Template.Hash() && leases.IsAlive(name, now, mayExpire) {
			names = append(names, name)
		}
	}
	return names
}

// wanted returns how many pods all managers together keep now. It is none while a job's pod finds the nodes full, since it may need their place.
func (r *reconciler) wanted(managers []string, now time.Time) int {
	pods := r.Pods.PodsOf(r.owner)
	jobs := slices.DeleteFunc(pods, func(pod *podcache.Pod) bool { return pod.Ended() || !slices.Contains(managers, pod.Manager) })
	wanted := r.target.At(now, len(jobs))
	if slices.ContainsFunc(jobs, (*podcache.Pod).LacksNodeResources) {
		return 0
	}
	return wanted
}

func (r *reconciler) ownPods() []*podcache.Pod {
	return slices.DeleteFunc(r.idlePods(), func(pod *podcache.Pod) bool { return pod.Manager != r.Lease.Name() })
}

// halfClaimed returns the idle pods whose claim was begun long ago, and forgets the claims of those that are idle no longer.
func (r *reconciler) halfClaimed(now time.Time) (pods []*podcache.Pod) {
	idle := r.idlePods()
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, began := range r.claimBegan {
		switch at := slices.IndexFunc(idle, func(pod *podcache.Pod) bool { return pod.Name == name }); {
		case at < 0:
			delete(r.claimBegan, name)
		case now.Sub(began) > claimTimeout:
			pods = append(pods, idle[at])
		}
	}
	return pods
}

// record updates the status and the metrics.
func (r *reconciler) record(wanted int, own []*podcache.Pod) {
	ready := len(slices.DeleteFunc(slices.Clone(own), func(pod *podcache.Pod) bool { return !pod.IsClaimable() }))
	r.metrics.setPods(ready, len(own)-ready)
	hasRecovered := ready > 0 && time.Now().After(r.backoffUntil) && r.problem.Ended()
	if hasRecovered {
		r.log.Info("Warm pods work again")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status.Wanted = wanted
	if hasRecovered {
		r.status.Trouble = ""
	}
}

// report backs off after an error, and logs it unless it goes on. Jobs still run, each in a new pod.
func (r *reconciler) report(err error) {
	r.backoffUntil = time.Now().Add(failureBackoff)
	if r.problem.Occurred("") {
		r.log.Warn("Warm pods cannot be kept, so jobs wait for new pods", "error", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status.Trouble = err.Error()
}

// announce says on this manager's Lease which shape it keeps a share of, or with nil that it keeps none.
func (r *reconciler) announce(ctx context.Context, shape *string) error {
	patch := kubeapi.AnnotationPatch("", map[string]*string{jobpod.WarmShapeLabel: shape})
	return r.Pods.Client.Do(ctx, kubeapi.Request{Call: kubeapi.AnnounceWarmPods, Name: r.Lease.Name(), Patch: patch})
}

func (r *reconciler) deleteAll(ctx context.Context, pods []*podcache.Pod) error {
	var deletes errgroup.Group
	for _, pod := range pods {
		deletes.Go(func() error { return r.Pods.DeleteIdle(ctx, pod) })
	}
	return deletes.Wait()
}

// withdraw leaves this manager's share to the others, and deletes its idle pods. A pod that changes meanwhile takes another try.
func (r *reconciler) withdraw() {
	ctx, cancel := context.WithTimeout(context.Background(), podcache.WatchLag)
	defer cancel()
	r.metrics.forgetPods()
	var err error
	for own := r.ownPods(); len(own) > 0 && err == nil; own = r.ownPods() {
		err = r.deleteAll(ctx, own)
	}
	if r.Lease.Check() == nil {
		err = errors.Join(err, r.announce(ctx, nil))
	}
	if err != nil {
		r.log.Warn("This manager's warm pods stay until another takes over, or they time out", "error", err)
	}
}

// RemoveOrphans deletes a runner's idle pods whose manager has gone. That is for the manager that holds its Lease, or for any if there is none.
// A manager that keeps no warm pods does this too.
func RemoveOrphans(ctx context.Context, cache *podcache.Cache, owner job.Owner, managerName string, leases podcache.Leases) (err error) {
	pods, _ := cache.IdlePods()
	for _, pod := range pods {
		if pod.Owner != jobpod.WarmOwner(owner) || pod.Manager == managerName {
			continue
		}
		lease, hasLease := leases[pod.Manager]
		if lease.Holder == managerName || !hasLease && time.Since(pod.Warm.SeenAt) > podcache.WatchLag {
			err = errors.Join(err, cache.DeleteIdle(ctx, pod))
		}
	}
	return err
}
