package quota

import (
	"context"
	"errors"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
)

// updateAllocator changes the allocator, and wakes releaseLoop to publish the result.
func (g *Gate) updateAllocator(change func(*capacity.Allocator)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change(g.allocator)
	g.wakeReleaseLoop()
}

func (g *Gate) wakeReleaseLoop() {
	select {
	case g.allocatorChanged <- struct{}{}:
	default:
	}
}

// StopIntake gives up the room that is held for job requests to come.
func (g *Gate) StopIntake() { g.updateAllocator((*capacity.Allocator).StopReserving) }

// releaseLoop calls releaseUnused after each change that concerns the entry, until ctx ends.
func (g *Gate) releaseLoop(ctx context.Context) {
	var retries backoff.Backoff
	for {
		changed, err := g.releaseUnused(ctx)
		g.declines.logRecovery()
		if err == nil {
			retries = backoff.Backoff{}
		} else if !errors.Is(err, errClaimsConflict) {
			if !backoff.Sleep(ctx, retries.Next(err)) {
				return
			}
			g.log.Debug("Room could not be given back yet", "error", err)
			continue
		}
		if g.cache.shareIsVoid(g.managerName) {
			// No snapshot shows its share, so each write would wake the loop for another.
			changed = nil
		}
		select {
		case <-changed:
		case <-g.allocatorChanged:
		case <-time.After(backoff.UntilNextSecond()): // no watch announces the expiry of a dead manager's claims
		case <-ctx.Done():
			return
		}
	}
}

// releaseUnused publishes the entry's share, if it holds room that is no longer needed or its waiting jobs have changed.
// The channel, unless nil, is closed when a change of the cache calls for another look.
func (g *Gate) releaseUnused(ctx context.Context) (<-chan struct{}, error) {
	g.claimMu.Lock()
	defer g.claimMu.Unlock()
	s := g.cache.Snapshot()
	g.mu.Lock()
	claim := g.allocator.Reconcile(s.View)
	dependence := g.allocator.Dependence()
	g.mu.Unlock()
	switch {
	case claim != nil:
		return s.changed, g.publish(ctx, s, claim)
	case dependence == capacity.OnScarcity:
		return s.scarce, nil
	case dependence == capacity.OnNothing:
		return nil, nil
	}
	return s.changed, nil
}

// Close stops the gate and removes the entry's share, so that the other managers need not wait for it to expire.
func (g *Gate) Close() {
	g.metrics.remove(g)
	g.stop()
	g.loop.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), podcache.WatchLag)
	defer cancel()
	err := backoff.Retry(ctx, kubeapi.IsTransient, func() error {
		s := g.cache.Snapshot()
		if _, listed := s.claims.shares.Of(g.managerName); !listed {
			return nil
		}
		g.mu.Lock()
		fence := g.allocator.Fence()
		g.mu.Unlock()
		return g.cache.publishShare(ctx, s, g.managerName, nil, fence)
	})
	if err != nil {
		g.log.Warn("This manager's claims on quota stay until its Lease is gone", "error", err)
	}
}
