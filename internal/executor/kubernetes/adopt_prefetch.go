package kubernetes

import (
	"context"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/executor"
)

// prefetchRecord reads the record of another manager's job whose pod is terminating, before the Secret is deleted with the pod.
// That manager may have been killed a moment ago, and nobody would know until its Lease expires.
func (e *Executor) prefetchRecord(pod *podState) {
	now := time.Now()
	if pod.owner != e.owner || pod.probablyDeletedByManager(e.executorInfo.StartTimeout, now) {
		return
	}
	e.adoption.prefetches.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), watchLag)
		defer cancel()
		p, err := e.loadPlacement(ctx, pod)
		if err != nil {
			e.log.Debug("The record of another manager's job was not saved", "job", pod.jobID, "error", err)
			return
		}
		p.tracker = &podTracker{pod: pod.asMissedDeletion()}
		e.adoption.mu.Lock()
		defer e.adoption.mu.Unlock()
		e.adoption.prefetched[p] = now
	})
}

// probablyDeletedByManager reports whether a terminating pod's state gave its own manager a reason to delete it.
// That is true of nearly every pod, and saves the other managers a request for each.
func (p *podState) probablyDeletedByManager(startTimeout time.Duration, now time.Time) bool {
	outcome, _ := p.agentOutcome()
	slowToStart := !p.everStarted && now.Sub(p.created) > startTimeout/2
	return outcome.Reported || p.fatalFailure(now) != nil || slowToStart
}

// adoptPrefetched returns the prefetched jobs whose manager turned out to be dead, and forgets those whose manager did not.
func (e *Executor) adoptPrefetched(pods []*podState, leases leaseStates, now time.Time) []executor.Placement {
	e.adoption.mu.Lock()
	defer e.adoption.mu.Unlock()
	var adopted []executor.Placement
	for p, prefetchedAt := range e.adoption.prefetched {
		last := p.tracker.pod
		age := now.Sub(prefetchedAt)
		hasPod := slices.ContainsFunc(pods, func(pod *podState) bool { return pod.jobID == last.jobID })
		placedAgain := slices.ContainsFunc(pods, func(pod *podState) bool { return pod.jobID == last.jobID && pod.name != last.name })
		lease, hasLease := leases[last.manager]
		managerGone := !hasLease || lease.holder != last.manager
		switch {
		case placedAgain, age > 2*leaseDuration:
			delete(e.adoption.prefetched, p)
		case managerGone && !hasPod && age > 2*watchLag:
			delete(e.adoption.prefetched, p)
			adopted = append(adopted, p)
		}
	}
	return adopted
}
