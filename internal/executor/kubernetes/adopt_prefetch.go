package kubernetes

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
)

// prefetchedJobs holds the jobs that prefetchRecord has read.
type prefetchedJobs struct {
	reads sync.WaitGroup

	mu   sync.Mutex
	jobs map[*placement]prefetchedPod
}

func (p *prefetchedJobs) isEmpty() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.jobs) == 0
}

// prefetchedPod is a pod as it was when it began to terminate, and when that was.
type prefetchedPod struct {
	pod *podcache.Pod
	at  time.Time
}

// prefetchRecord reads the record of another manager's job whose pod is terminating, before the Secret is deleted with the pod.
// That manager may have been killed a moment ago, and nobody would know until its Lease expires.
func (e *Executor) prefetchRecord(pod *podcache.Pod) {
	now := time.Now()
	if pod.Owner != e.owner || probablyDeletedByManager(pod, e.executorInfo.StartTimeout, now) {
		return
	}
	e.prefetched.reads.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), podcache.WatchLag)
		defer cancel()
		p, err := e.loadPlacement(ctx, pod)
		if err != nil {
			e.log.Debug("The record of another manager's job was not saved", "job", pod.JobID, "error", err)
			return
		}
		p.tracker = podcache.DeletedTracker(pod)
		e.prefetched.mu.Lock()
		defer e.prefetched.mu.Unlock()
		e.prefetched.jobs[p] = prefetchedPod{pod: pod, at: now}
	})
}

// probablyDeletedByManager reports whether a terminating pod's state gave its own manager a reason to delete it.
// That is true of nearly every pod, and saves the other managers a request for each.
func probablyDeletedByManager(p *podcache.Pod, startTimeout time.Duration, now time.Time) bool {
	outcome, _ := p.AgentOutcome()
	slowToStart := !p.BuildCreated && now.Sub(p.Created) > startTimeout/2
	return outcome.Reported || p.FatalFailure(now) != nil || slowToStart
}

// adoptPrefetched returns the prefetched jobs whose manager turned out to be dead, and forgets those whose manager did not.
func (e *Executor) adoptPrefetched(leases podcache.Leases, now time.Time) []executor.Placement {
	if e.prefetched.isEmpty() {
		return nil
	}
	podsByJob := map[string][]*podcache.Pod{}
	for _, pod := range e.cache.PodsOf(e.owner) {
		podsByJob[pod.JobID] = append(podsByJob[pod.JobID], pod)
	}
	e.prefetched.mu.Lock()
	defer e.prefetched.mu.Unlock()
	var adopted []executor.Placement
	for p, prefetched := range e.prefetched.jobs {
		last := prefetched.pod
		age := now.Sub(prefetched.at)
		hasPod := len(podsByJob[last.JobID]) > 0
		placedAgain := slices.ContainsFunc(podsByJob[last.JobID], func(pod *podcache.Pod) bool { return pod.Name != last.Name })
		lease, hasLease := leases[last.Manager]
		managerGone := !hasLease || lease.Holder != last.Manager
		// The Lease's holder may find a job that never ran in the journal, and run it.
		holdsLease := lease.Holder == e.managerName
		mayBeInJournal := e.journal != nil && lease.ReadsJournals && !last.BuildCreated && (!holdsLease || !e.journal.HasRead(last.Manager))
		switch {
		case placedAgain, age > 2*podcache.LeaseDuration, e.journal != nil && e.journal.Has(p.record.ID):
			delete(e.prefetched.jobs, p)
		case mayBeInJournal:
		case managerGone && !hasPod && age > 2*podcache.WatchLag:
			delete(e.prefetched.jobs, p)
			adopted = append(adopted, p)
		}
	}
	return adopted
}
