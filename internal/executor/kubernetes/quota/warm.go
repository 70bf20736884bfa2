package quota

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
)

const (
	// evictionInterval is how long a quota's status is given to show that warm pods have gone, before more are deleted.
	evictionInterval = 500 * time.Millisecond
	// evictionTimeout is how long a job waits for their quota in all. Something else may have taken it, and admission then has the last word.
	evictionTimeout = 10 * time.Second
)

// ErrNotMeasured is the error of ReserveForWarmPod until a job request has found out what admission charges for a pod.
var ErrNotMeasured = errors.New("the size of a job's pod is not known yet")

// ReserveForWarmPod holds room for a warm pod, if no job or job request needs it. It does not wait.
func (g *Gate) ReserveForWarmPod(ctx context.Context) (*Reservation, error) {
	if err := g.cache.staleError(); err != nil {
		return nil, err
	}
	size := g.sizes.estimate(g.sizes.usual)
	if !size.final && len(g.cache.Snapshot().Quotas) > 0 {
		return nil, ErrNotMeasured
	}
	r := &Reservation{gate: g}
	_, err := g.claimRoom(ctx, r, func(s Snapshot) (claim *capacity.Claim, shortage *capacity.Shortage) {
		r.allocation, claim, shortage = g.allocator.ReserveForWarmPod(s.View, size.Size)
		return claim, shortage
	})
	if err != nil {
		r.Release()
		return nil, err
	}
	return r, nil
}

// EvictWarmPods deletes the idle warm pods, of any runner, whose quota the reservation needs for a new pod, and waits until that is free.
// It calls beforeWait first, unless there is nothing to do.
func (r *Reservation) EvictWarmPods(ctx context.Context, pod PodWithSizeKey, beforeWait func()) {
	if _, shortage := r.shortageForNewPod(); shortage == nil {
		return
	}
	beforeWait()
	ctx, cancel := context.WithTimeout(ctx, evictionTimeout)
	defer cancel()
	r.evictUntilFree(ctx)
	// Admission has a watch of its own, which may be behind this one. Any other refusal is for the real create to meet.
	_ = backoff.Retry(ctx, kubeapi.IsQuotaExceeded, func() error {
		return r.gate.cache.client.Do(ctx, kubeapi.Request{Call: kubeapi.CreatePod, Body: pod.pod, DryRun: true})
	})
}

func (r *Reservation) shortageForNewPod() (Snapshot, *capacity.Shortage) {
	g := r.gate
	s := g.cache.Snapshot()
	g.mu.Lock()
	defer g.mu.Unlock()
	return s, g.allocator.ShortageForNewPod(s.View, r.allocation)
}

// evictUntilFree deletes warm pods until the cache shows room for the reservation's pod, or ctx ends.
func (r *Reservation) evictUntilFree(ctx context.Context) {
	g := r.gate
	var (
		evictedAt time.Time
		failed    bool
	)
	for {
		s, shortage := r.shortageForNewPod()
		if shortage == nil {
			return
		}
		// A status that lags may still count the pods that have just been deleted.
		if !s.Lags(g.sizes.UsualSize()) && !failed || time.Since(evictedAt) >= evictionInterval {
			failed = !g.deleteWarmPods(ctx, shortage)
			evictedAt = time.Now()
		}
		noRoom := executor.NoRoomError{Changed: s.changed, Retry: evictionInterval}
		if !noRoom.Wait(ctx) {
			return
		}
	}
}

// deleteWarmPods deletes as many as make up for the shortage. The newest go first, since they are the least likely to be ready.
func (g *Gate) deleteWarmPods(ctx context.Context, shortage *capacity.Shortage) (ok bool) {
	pods, _ := g.cache.namespace.IdlePods()
	sizes := make([]capacity.Size, len(pods))
	for i, pod := range pods {
		sizes[i] = pod.Size
	}
	var deletes errgroup.Group
	for _, position := range shortage.WarmPodsToDelete(sizes) {
		deletes.Go(func() error { return g.cache.namespace.DeleteIdle(ctx, pods[position]) })
	}
	err := deletes.Wait()
	if err != nil && ctx.Err() == nil {
		g.log.Warn("A warm pod whose quota a job needs could not be deleted", "error", err)
	}
	return err == nil
}
