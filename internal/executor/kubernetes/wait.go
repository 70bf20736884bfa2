package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/jobstop"
	"github.com/berth-ci/berth/internal/journal"
)

// Wait implements executor.Placement.
func (p *placement) Wait(ctx context.Context, observer executor.Observer) (job.Outcome, bool) {
	p.observer = observer
	pod, stopCause := p.awaitEnd(ctx)
	if sizes := p.executor.sizes; sizes != nil && pod != nil && p.cache != p.executor.cache { // the history follows only that cache
		sizes.AddRun(pod)
	}
	switch {
	case stopCause != nil:
		p.executor.log.Debug("Stopping a job's pod", "job", p.record.ID, "cause", p.record.Mask(stopCause.Message))
		outcome := jobstop.Stop(ctx, stopCause, p.stopAndWait)
		if p.replacement != nil && !outcome.Reported && jobstop.Cause(ctx) == nil {
			p.replaceIfNothingRan(p.replacement)
		}
		return outcome, true
	case pod == nil:
		p.Leave()
		return job.Outcome{}, false
	case p.mayPlaceAgain(pod):
		p.podToReplace = pod
		failure, _ := pod.EndFailure() // the next pod need not wait for a better explanation
		return job.Outcome{Failure: failure}, true
	}
	return p.outcomeOf(context.WithoutCancel(ctx), pod), true
}

// Leave implements executor.Placement. It stops tracking the pod.
func (p *placement) Leave() {
	if p.isDone {
		return
	}
	p.journalRunningJob()
	p.leavePod()
}

// leavePod gives the job's pod up to Adopt.
func (p *placement) leavePod() {
	p.isDone = true
	p.executor.jobsLeftRunning.Store(true)
	p.executor.adopted.remove(p.record.ID)
	p.cache.Untrack(p.Key, false)
	p.releaseCache()
}

// awaitEnd follows the pod, and returns it once it has ended, or else the reason to stop it.
// It returns neither if the job is to be left to another manager.
func (p *placement) awaitEnd(ctx context.Context) (*podcache.Pod, *job.Failure) {
	for {
		pod := p.cache.Latest(p.tracker)
		now := time.Now()
		servicesReported := true
		if pod != nil {
			// A lost node never confirms a deletion.
			if pod.Ended() || (pod.Terminating() && p.isOverdue(pod.DeletionDeadline.Add(statusLag), now)) {
				return pod, nil
			}
			if p.agentHasLog(pod) {
				p.markStarted(pod, now)
			}
			if failure := p.reasonToStop(ctx, pod, now); failure != nil {
				return nil, failure
			}
			p.reportDelay(ctx, pod, now)
			servicesReported = p.reportEndedServices(ctx, pod)
			p.forwardServiceLogs(ctx, pod)
		}
		starting := pod == nil || !pod.Started()
		if starting && p.isOverdue(p.startDeadline(), now) {
			return nil, p.startTimeoutFailure(ctx, pod)
		}

		var tick <-chan time.Time
		if starting || !servicesReported || p.needsTimer(pod) {
			tick = time.After(time.Second)
		} else if p.plan != nil {
			tick = time.After(podcache.NoPlanLag)
		}
		select {
		case <-p.tracker.Changed():
		case <-tick:
		case <-ctx.Done():
			return nil, jobstop.Cause(ctx)
		}
	}
}

// agentHasLog reports whether the agent writes the job's log, and may run its code.
func (p *placement) agentHasLog(pod *podcache.Pod) bool {
	return pod.AgentHasLog() && !p.awaitsServices(pod)
}

// markStarted tells the manager so. It forgets the plan, unless this is a warm pod that may yet prove never to have got it.
func (p *placement) markStarted(pod *podcache.Pod, now time.Time) {
	if !pod.MayLackPlan(now) {
		p.plan = nil
	}
	p.logToJob = func(string) {}
	p.observer.Started()
}

// isOverdue reports whether a deadline has passed while the cache is fresh. Only a fresh cache proves that something has not happened.
func (p *placement) isOverdue(deadline, now time.Time) bool {
	return now.After(deadline) && p.cache.FreshFor(statusLag)
}

// reasonToStop returns why a pod that has not ended will never finish its job, or nil.
func (p *placement) reasonToStop(ctx context.Context, pod *podcache.Pod, now time.Time) *job.Failure {
	if p.replacement = p.replacementFor(pod); p.replacement != nil {
		p.observer.SaveToJournal() // the Secret goes with the pod
		return p.replacement.failure
	}
	if failure := pod.FatalFailure(now); failure != nil && p.cache.FreshFor(0) {
		return failure
	}
	if pod.BuildExitedEarly(now) && p.cache.FreshFor(podcache.HelperExitLag) {
		build := pod.Container(jobpod.BuildName)
		return build.EarlyExitFailure(p.lastLinesOf(ctx, build))
	}
	return nil
}

// needsTimer reports whether a pod that has started must be looked at again even if it does not change.
func (p *placement) needsTimer(pod *podcache.Pod) bool {
	return pod.Container(jobpod.BuildName).Terminated ||
		pod.Terminating() ||
		p.cache.StaleError() != nil ||
		p.record.DebugServices
}

// awaitState returns the pod's state once it satisfies wanted, or after timeLimit. It is nil if the pod was never seen.
func (p *placement) awaitState(timeLimit time.Duration, wanted func(*podcache.Pod) bool) *podcache.Pod {
	timeout := time.After(timeLimit)
	for {
		pod := p.cache.Latest(p.tracker)
		if pod != nil && wanted(pod) {
			return pod
		}
		select {
		case <-p.tracker.Changed():
		case <-timeout:
			return pod
		}
	}
}

// startTimeoutFailure explains a pod that did not start in time. It reads events only if the pod's status does not say why.
func (p *placement) startTimeoutFailure(ctx context.Context, pod *podcache.Pod) *job.Failure {
	e := p.executor
	failure := job.Failf(gitlab.SystemFailure, "it was created, but vanished before it was seen")
	if pod != nil {
		failure = pod.PendingFailure()
	}
	if failure == nil {
		detail := "Its events may say why"
		if p.mayReadEvents() {
			detail = cmp.Or(e.clusters.events.explain(ctx, p.client, pod, p.progress.warning), "There is no warning, so an image may be too large to pull in that time")
		}
		failure = job.Failf(gitlab.SystemFailure, "node %s was still setting it up. %s", pod.Node, detail)
	}
	cause := cmp.Or(failure.Cause, job.CauseStartTimeout)
	return job.Failf(failure.Reason, "the job's pod did not start within %s (poll_timeout): %s", e.executorInfo.StartTimeout, failure.Message).WithCause(cause)
}

// stopAndWait deletes the pod, waits until its agent writes no more, and returns the outcome that it left, or the zero value.
func (p *placement) stopAndWait(ctx context.Context) job.Outcome {
	deleting, cancel := context.WithTimeout(ctx, 2*stopGrace)
	defer cancel()
	err := backoff.Retry(deleting, kubeapi.IsTransient, func() error {
		if err := p.executor.lease.Check(); err != nil {
			return err
		}
		return p.client.DeleteObject(deleting, kubeapi.DeletePod, p.Name, p.uid, int64(stopGrace.Seconds()))
	})
	if errors.Is(err, journal.ErrTakenOver) {
		return job.Outcome{}
	}
	if err != nil { // the agent will stop when GitLab tells it that the job has failed
		p.executor.log.Warn("Job's pod could not be stopped", "job", p.record.ID, "error", err)
	}
	pod := p.awaitState(stopGrace+statusLag, (*podcache.Pod).Ended)
	if pod == nil {
		return job.Outcome{}
	}
	outcome, _ := pod.AgentOutcome()
	return outcome
}

// outcomeOf returns the outcome of a pod that has ended, once its agent can write no more.
func (p *placement) outcomeOf(ctx context.Context, pod *podcache.Pod) job.Outcome {
	if outcome, _ := pod.AgentOutcome(); outcome.Reported {
		return outcome
	}
	if pod.Terminating() {
		p.observer.SaveToJournal() // the Secret goes with the pod
	}
	failure, certain := pod.EndFailure()
	if !certain {
		pod = p.awaitState(statusLag, func(pod *podcache.Pod) bool {
			_, certain := pod.EndFailure()
			return certain
		})
		failure, _ = pod.EndFailure()
	}
	if pod.Deleted && pod.Node != "" && !pod.Container(jobpod.HelperName).Terminated {
		backoff.Sleep(ctx, forceDeleteGrace)
	}
	// Services exit when their pod is deleted or evicted, which says nothing about them.
	if services := pod.DescribeFailedServices(); services != "" && !pod.Terminating() && pod.DisruptionFailure() == nil {
		failure = &job.Failure{
			Reason:   failure.Reason,
			Cause:    failure.Cause,
			ExitCode: failure.ExitCode,
			Message:  failure.Message + "\n" + services,
		}
	}
	return job.Outcome{Failure: failure}
}
