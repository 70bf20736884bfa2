package kubernetes

import (
	"context"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/gitlab"
)

// NeverRan implements executor.Placement. The proof is that the pod has no Plan yet, or what podcache.Pod.NeverRan finds in its status.
func (p *placement) NeverRan() bool {
	if !p.mayHavePlan || p.podToReplace != nil {
		return true
	}
	pod := p.lastState()
	return p.plan != nil && pod != nil && pod.NeverRan()
}

// mayPlaceAgain reports whether a pod that has ended is proved never to have run, and another has time to start.
func (p *placement) mayPlaceAgain(pod *podcache.Pod) bool {
	if failure, _ := pod.EndFailure(); failure != nil && failure.Reason == gitlab.Unsupported { // the next pod would end in the same way
		return false
	}
	return p.plan != nil && pod.NeverRan() && time.Until(p.startDeadline()) >= statusLag
}

// WorthRetrying implements executor.Retrier.
func (p *placement) WorthRetrying() bool { return p.podToReplace != nil }

// PlaceAgain implements executor.Retrier. It deletes the pod that never ran, and creates the job's next within the same poll_timeout.
func (p *placement) PlaceAgain(ctx context.Context) error {
	pod := p.podToReplace
	p.podToReplace = nil
	cause, _ := pod.EndFailure()
	if p.replacement != nil {
		cause = p.replacement.failure
	}
	p.executor.log.Info("Job is placed again, since its pod never ran", "job", p.record.ID, "cause", p.record.Mask(cause.Message))
	// Until the next pod exists, the job has no record here, and there may be no journal. So a manager that is exiting goes on for stopGrace.
	finishing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })
	defer stop()
	if !pod.Deleted && pod.Warm == nil {
		backoff.Sleep(ctx, p.recreateBackoff.Next(nil)) // a node that refuses one pod may refuse the next
	}
	if err := backoff.Retry(finishing, kubeapi.IsTransient, func() error { return p.deletePod(finishing) }); err != nil {
		return err
	}
	p.cache.Untrack(p.Key, true)
	return p.create(finishing)
}
