package manager

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// The interval between heartbeats starts short, since most cancels come early.
	// It then doubles, since each heartbeat counts against GitLab's rate limits.
	minHeartbeatInterval, maxHeartbeatInterval = 5 * time.Second, 30 * time.Second
	// adoptionGracePeriod is how long an executor has to show that an adopted job's agent runs already.
	adoptionGracePeriod = 5 * time.Second
	// reportGracePeriod is how long an agent has, after the job's deadline, to report by itself.
	reportGracePeriod = 20 * time.Second
	// overdueAnswers is how many answered heartbeats in a row show that an overdue agent could have reported.
	overdueAnswers = 3
)

// jobWatchdog sends heartbeats for a job until its agent runs, and stops the job when it is canceled or out of time.
type jobWatchdog struct {
	record job.Record
	// prepareTimeout is 0 for none.
	prepareTimeout time.Duration
	update         func(context.Context, gitlab.Update) (gitlab.Reply, error)
	// delay returns what the job waits for.
	delay func() job.Delay
	stop  func(cause error)
}

// start watches the job until ctx ends. The caller calls agentStarted once the job's agent runs.
func (w jobWatchdog) start(ctx context.Context, running *sync.WaitGroup) (agentStarted func()) {
	pending, agentStarted := context.WithCancel(ctx)
	running.Go(func() { w.enforceStartDeadline(pending) })
	running.Go(func() {
		w.heartbeatUntilStarted(pending)
		w.scheduleDeadline(ctx, running)
	})
	return agentStarted
}

// scheduleDeadline calls enforceDeadline once the job is overdue. Until then it needs no goroutine, whose stack would be much of a job's memory.
func (w jobWatchdog) scheduleDeadline(ctx context.Context, running *sync.WaitGroup) {
	overdue, cancel := context.WithDeadline(ctx, w.record.Deadline.Add(reportGracePeriod))
	running.Add(1)
	context.AfterFunc(overdue, func() {
		defer running.Done()
		defer cancel()
		if ctx.Err() == nil {
			w.enforceDeadline(ctx)
		}
	})
}

// enforceStartDeadline stops a job that is still pending at its timeout or at prepare_timeout.
func (w jobWatchdog) enforceStartDeadline(pending context.Context) {
	deadline := w.record.Deadline
	failure := w.record.TimedOutDuring
	if limit := w.record.Accepted.Add(w.prepareTimeout); w.prepareTimeout > 0 && limit.Before(deadline) {
		deadline = limit
		failure = func(delay job.Delay) *job.Failure {
			return delay.OutOfTime(fmt.Sprintf("prepare_timeout (%s)", w.prepareTimeout))
		}
	}
	if backoff.Sleep(pending, max(time.Until(deadline), adoptionGracePeriod)) {
		w.stop(failure(w.delay()))
	}
}

// heartbeatUntilStarted tells GitLab that the job is running, and stops it if the answer shows a cancel.
func (w jobWatchdog) heartbeatUntilStarted(pending context.Context) {
	interval := minHeartbeatInterval
	for wait := interval; backoff.Sleep(pending, wait); {
		reply, err := w.update(pending, gitlab.Update{State: gitlab.Running})
		interval = min(2*interval, maxHeartbeatInterval)
		wait = interval + new(backoff.Backoff).Next(err) // jitter, and any Retry-After
		refusal, _ := errors.AsType[*gitlab.StatusError](err)
		if gitlab.Ended(err) && refusal != nil && (refusal.JobStatus == gitlab.Success || refusal.JobStatus == gitlab.Failed) {
			backoff.Sleep(pending, reportGracePeriod) // a short job can be over before its executor shows that it has begun
		}
		switch {
		case pending.Err() != nil: // the agent started during the call
		case gitlab.Ended(err), reply.Status == gitlab.Canceling, reply.Status == gitlab.Canceled:
			w.stop(job.Canceled())
		}
	}
}

// enforceDeadline stops a job that is past its timeout, if its agent has not.
// It waits while GitLab is down or a proxy answers for it, since the agent may then be waiting to report.
func (w jobWatchdog) enforceDeadline(ctx context.Context) {
	expiry := w.record.TokenExpiry()
	interval := minHeartbeatInterval
	for answers := 0; time.Now().Before(expiry); {
		_, err := w.update(ctx, gitlab.Update{State: gitlab.Running})
		if gitlab.Recoverable(err) || gitlab.Intercepted(err) {
			answers = 0
			interval = min(2*interval, maxHeartbeatInterval)
		} else {
			answers++
			interval = minHeartbeatInterval
		}
		if answers == overdueAnswers {
			break
		}
		if !backoff.Sleep(ctx, min(max(interval, backoff.Requested(err)), time.Until(expiry))) {
			return
		}
	}
	if delay := w.delay(); !delay.IsZero() {
		w.stop(w.record.TimedOutDuring(delay))
		return
	}
	w.stop(w.record.TimedOut())
}
