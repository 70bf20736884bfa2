package kubernetes

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// stopGrace is the grace period of a pod that the manager stops. Its agent only has to flush the log.
	stopGrace = 5 * time.Second
	// forceDeleteGrace is how long a pod that was deleted by force may still run: a kubelet allows two seconds whatever is asked.
	forceDeleteGrace = 2500 * time.Millisecond
	// statusLag is how long a kubelet may take to report what has happened.
	statusLag = 5 * time.Second
	// attemptsPerTry keeps the pods' names apart where two cells share a namespace.
	attemptsPerTry = 1000
)

// placement is a job and its current pod.
type placement struct {
	executor *Executor
	record   job.Record
	// plan is kept for as long as the job might be placed again.
	plan *job.Plan
	// logToJob adds to the job's log before its agent starts. It is nil for an adopted job.
	logToJob        func(string)
	loggedQuotaWait bool
	// tryOtherCell is the order's while the job is being placed, and otherwise nil.
	tryOtherCell func() bool
	// unarmed is true until the pod's Secret may exist. Without that, nothing can run.
	secretMayExist bool
	// reservation is what the next pod has of the quotas, or nil.
	reservation *reservation
	// waitingSince is when the wait for a running pod began. A wait for quota comes before it.
	waitingSince time.Time

	attempt int
	podKey
	uid             types.UID
	perJobNamespace bool
	// size is that of the pod as it was created, which is known before the watch shows it.
	size capacity.Size

	// cache shows the pod's namespace until leave is called, and client acts in it.
	cache        *namespaceCache
	releaseCache func()
	client       *client
	tracker      *podTracker

	recreateBackoff backoff.Backoff
	// endedServices is what the agent has been told about its services.
	endedServices job.EndedServices
	// forwardedLogs is what it has been given of their logs.
	forwardedLogs string
	logsReadAt    time.Time
}

func (p *placement) Record() job.Record { return p.record }

func (p *placement) lastState() *podState {
	if p.tracker == nil {
		return nil
	}
	return p.cache.latest(p.tracker)
}

func (p *placement) NeverRan() bool {
	return !p.secretMayExist || p.plan != nil && p.lastState() != nil && p.lastState().neverRan()
}

func (p *placement) Node() string {
	if pod := p.lastState(); pod != nil {
		return pod.node
	}
	return ""
}

func (p *placement) moveToOtherCell() bool {
	return !p.secretMayExist && p.tryOtherCell != nil && p.tryOtherCell()
}

func (p *placement) startDeadline() time.Time {
	return p.waitingSince.Add(p.executor.site.StartTimeout)
}

func (p *placement) Wait(ctx context.Context, started func()) (job.Outcome, bool) {
	for {
		pod, stop := p.awaitEnd(ctx, started)
		switch {
		case stop != nil:
			return p.stop(context.WithoutCancel(ctx), stop), true
		case pod == nil:
			p.executor.jobsLeftRunning.Store(true)
			p.cache.untrack(p.podKey, false)
			p.releaseCache()
			return job.Outcome{}, false
		case p.plan == nil || !pod.neverRan() || time.Until(p.startDeadline()) < statusLag:
			return p.outcomeOf(context.WithoutCancel(ctx), pod), true
		}
		if err := p.placeAgain(ctx, pod); err != nil {
			return job.Outcome{Failure: cmp.Or(executor.StopCause(ctx), job.AsFailure(err))}, true
		}
	}
}

// awaitEnd returns the pod once it is over, or else why it must be stopped, or neither if the job is to be left.
func (p *placement) awaitEnd(ctx context.Context, started func()) (*podState, *job.Failure) {
	cache := p.cache
	for {
		pod := cache.latest(p.tracker)
		now := time.Now()
		// Only an up-to-date view proves that something has not happened.
		overdue := func(deadline time.Time) bool { return now.After(deadline) && cache.freshFor(statusLag) }
		reported := true
		if pod != nil {
			if pod.everStarted {
				p.plan = nil
			}
			if pod.ended() || (pod.terminating() && overdue(pod.deletionDeadline.Add(statusLag))) { // a lost node never confirms
				return pod, nil
			}
			if pod.container(jobpod.HelperName).running {
				started()
			}
			if failure := pod.fatalFailure(now); failure != nil && cache.freshFor(0) {
				return nil, failure
			}
			if pod.buildExitedEarly(now) && cache.freshFor(helperExitLag) {
				build := pod.container(jobpod.BuildName)
				return nil, build.earlyExitFailure(p.lastLinesOf(ctx, build))
			}
			reported = p.reportEndedServices(ctx, pod)
			p.forwardServiceLogs(ctx, pod)
		}
		settled := pod != nil && pod.started()
		if !settled && overdue(p.startDeadline()) {
			return nil, p.startTimeoutFailure(ctx, pod)
		}

		var tick <-chan time.Time
		if !settled || !reported || pod.container(jobpod.BuildName).terminated || pod.terminating() || cache.staleError() != nil || p.record.DebugServices {
			tick = time.After(time.Second)
		}
		select {
		case <-p.tracker.changed:
		case <-tick:
		case <-ctx.Done():
			return nil, executor.StopCause(ctx)
		}
	}
}

// awaitState returns the pod's state once it satisfies wanted, or after patience. It is nil if the pod was never seen.
func (p *placement) awaitState(timeLimit time.Duration, wanted func(*podState) bool) *podState {
	timeout := time.After(timeLimit)
	for {
		pod := p.cache.latest(p.tracker)
		if pod != nil && wanted(pod) {
			return pod
		}
		select {
		case <-p.tracker.changed:
		case <-timeout:
			return pod
		}
	}
}

// startTimeoutFailure explains a pod that did not start in time. Events are the last resort.
func (p *placement) startTimeoutFailure(ctx context.Context, pod *podState) *job.Failure {
	e := p.executor
	failure := job.Failf(gitlab.SystemFailure, "it was created, but vanished before it was seen")
	if pod != nil {
		failure = pod.pendingFailure()
	}
	if failure == nil {
		detail := "Its events may say why"
		if wanted := e.settings.PrintPodWarningEvents; p.cache.allows(featureEvents) && (wanted == nil || *wanted) {
			detail = cmp.Or(e.clusters.events.explain(ctx, p.client, pod), "There is no warning, so an image may be too large to pull in that time")
		}
		failure = job.Failf(gitlab.SystemFailure, "node %s was still setting it up. %s", pod.node, detail)
	}
	return job.Failf(failure.Reason, "the job's pod did not start within %s (poll_timeout): %s", e.site.StartTimeout, failure.Message).Because(cmp.Or(failure.Cause, job.CauseStartTimeout))
}

// stop ends the pod, and waits until its agent writes no more.
func (p *placement) stop(ctx context.Context, cause *job.Failure) job.Outcome {
	p.executor.log.Debug("Stopping a job's pod", "job", p.record.ID, "cause", p.record.Mask(cause.Message))
	deleting, cancel := context.WithTimeout(ctx, 2*stopGrace)
	defer cancel()
	err := backoff.Retry(deleting, isTransient, func() error {
		return p.client.deleteObject(deleting, deletePod, p.name, p.uid, int64(stopGrace.Seconds()))
	})
	if err != nil { // the agent will stop when GitLab tells it that the job has failed
		p.executor.log.Warn("Job's pod could not be stopped", "job", p.record.ID, "error", err)
	}
	if pod := p.awaitState(stopGrace+statusLag, (*podState).ended); pod != nil {
		if outcome, _ := pod.agentOutcome(); outcome.Reported {
			return outcome
		}
	}
	return job.Outcome{Failure: cause}
}

// outcomeOf returns how a pod that is over has ended.
func (p *placement) outcomeOf(ctx context.Context, pod *podState) job.Outcome {
	if outcome, _ := pod.agentOutcome(); outcome.Reported {
		return outcome
	}
	failure, certain := pod.endFailure()
	if !certain {
		pod = p.awaitState(statusLag, func(pod *podState) bool {
			_, certain := pod.endFailure()
			return certain
		})
		failure, _ = pod.endFailure()
	}
	if pod.deleted && pod.node != "" && !pod.container(jobpod.HelperName).terminated {
		backoff.Sleep(ctx, forceDeleteGrace)
	}
	// Services die with their pod, which says nothing about them.
	if services := pod.describeFailedServices(); services != "" && !pod.terminating() && pod.disruptionFailure() == nil {
		failure = &job.Failure{
			Reason:   failure.Reason,
			Cause:    failure.Cause,
			ExitCode: failure.ExitCode,
			Message:  failure.Message + "\n" + services,
		}
	}
	return job.Outcome{Failure: failure}
}

func (p *placement) placeAgain(ctx context.Context, pod *podState) error {
	cause, _ := pod.endFailure()
	p.executor.log.Info("Job is placed again, since its pod never ran", "job", p.record.ID, "cause", p.record.Mask(cause.Message))
	// Until the next pod exists, this process holds the job's only record, so a manager that is leaving sees it through.
	finishing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })
	defer stop()
	if !pod.deleted {
		backoff.Sleep(ctx, p.recreateBackoff.Next(nil)) // a node that refuses one pod may refuse the next
	}
	if err := backoff.Retry(finishing, isTransient, func() error { return p.deletePod(finishing) }); err != nil {
		return err
	}
	p.cache.untrack(p.podKey, true)
	return p.create(finishing)
}
