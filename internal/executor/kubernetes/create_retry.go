package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/quota"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// createWithRetry repeats a write for as long as the cluster may yet accept it. Meanwhile the runner asks for no more jobs,
// unless the refusal is in a namespace that other jobs do not use.
func (p *placement) createWithRetry(ctx context.Context, write func() error) error {
	e := p.executor
	defer e.setBlocked(p, nil)
	var (
		retries  backoff.Backoff
		previous error
	)
	for tries := 1; ; tries++ {
		answered := e.blockIfReplyIsSlow(p)
		err := e.lease.Check() // a manager that takes the Lease over runs the job from the journal
		if err == nil {
			done := e.backlog.add()
			err = write()
			done()
		}
		answered()
		if err == nil {
			return nil
		}
		if previous != nil && ctx.Err() != nil {
			return previous // it says more than that the context has ended
		}
		if kubeapi.IsQuotaExceeded(err) {
			e.clusters.capacityMetrics.CountRejection(e.runner)
			if p.client.Namespace == e.settings.Namespace && e.deleteWarmPodFor(ctx, err) {
				retries = backoff.Backoff{} // before its manager replaces it
			}
		}
		if final := finalError(err, tries, e.settings); final != nil {
			return final
		}
		if apierrors.IsConflict(err) && tries == 1 { // pods that are created together conflict over a quota's status
			continue
		}
		p.observer.SaveToJournal()
		if !apierrors.IsConflict(err) {
			p.reportRefusal(err, tries)
			if kubeapi.IsServerError(err) || p.client.Namespace == e.settings.Namespace {
				e.setBlocked(p, errors.New(p.record.Mask(err.Error())))
			}
			lasting := tries > 1 || errors.Is(err, context.DeadlineExceeded)
			if lasting && p.reserveOtherCell() {
				return job.Failf(gitlab.SystemFailure, "the cluster does not accept the job's pod: %v", err).WithCause(job.CauseRefused)
			}
		}
		if !backoff.Sleep(ctx, retries.Next(err)) {
			return err
		}
		previous = err
	}
}

// reportRefusal says that the job waits for the cluster. One error of the server's is not worth that.
func (p *placement) reportRefusal(err error, tries int) {
	switch {
	case kubeapi.IsQuotaExceeded(err):
		p.reportQuotaWait(err)
	case tries > 1:
		p.observer.Waiting(job.Delay{For: "the cluster to accept its pod", Detail: err.Error(), Cause: job.CauseRefused})
	}
}

// finalError returns the error with which to give up after that many tries, or nil to try again.
func finalError(err error, tries int, settings *config.Kubernetes) error {
	if _, tooLarge := capacity.ParseQuotaError(err.Error()); tooLarge != nil {
		return quota.TooLargeFailure(tooLarge)
	}
	limit, key := retryLimitFor(err, settings)
	switch {
	case limit > 0 && tries >= limit:
		return job.Failf(gitlab.SystemFailure, "the cluster did not accept the job's pod in %d tries (%s): %v", tries, key, err).WithCause(job.CauseRefused)
	case limit > 0 || kubeapi.MayBeAcceptedLater(err):
		return nil
	}
	return err
}

// slowReplyThreshold is how long a write may go unanswered before the runner stops asking for jobs.
const slowReplyThreshold = 5 * time.Second

// blockIfReplyIsSlow marks the job as blocked unless answered is called within slowReplyThreshold.
func (e *Executor) blockIfReplyIsSlow(p *placement) (answered func()) {
	noted := make(chan struct{})
	timer := time.AfterFunc(slowReplyThreshold, func() {
		defer close(noted)
		e.setBlocked(p, fmt.Errorf("no answer for %s", slowReplyThreshold))
	})
	return func() {
		if !timer.Stop() {
			<-noted
		}
	}
}

// retryLimitFor returns the config's limit on tries for an error, and the key that sets it. The limit is 0 if there is none.
func retryLimitFor(err error, settings *config.Kubernetes) (limit int, key string) {
	for text, tries := range settings.RetryLimits {
		if strings.Contains(err.Error(), text) {
			limit = max(limit, tries)
			key = "retry_limits"
		}
	}
	if limit == 0 && kubeapi.IsServerError(err) {
		return settings.RetryLimit, "retry_limit"
	}
	return limit, key
}

// objectCreator creates one object, over tries whose replies may be lost.
type objectCreator struct {
	writer, reader *kubeapi.Client
	create, get    kubeapi.Request
	// mayExist is true once a try has ended without a clear refusal.
	mayExist bool
}

// try sends the create once. If a quota refuses it, and an earlier try may have worked, it looks for the object:
// admission comes before the check of the name, so the object itself may be what has filled the quota.
func (c *objectCreator) try(ctx context.Context) error {
	err := c.writer.Do(ctx, c.create)
	switch {
	case err == nil:
	case kubeapi.IsTransient(err):
		c.mayExist = true
	case c.mayExist && kubeapi.IsQuotaExceeded(err):
		getErr := c.reader.Do(ctx, c.get)
		if getErr == nil {
			return nil
		}
	}
	return err
}

// refusalFailure explains to the job's author why its objects were not created.
func refusalFailure(err error, timeout time.Duration) *job.Failure {
	if failure, ok := errors.AsType[*job.Failure](err); ok {
		return failure
	}
	message := fmt.Sprintf("the cluster refused the job's pod: %v. "+
		"The job's image, services and variables, or the runner's [runners.kubernetes], must change to satisfy it", err)
	if kubeapi.MayBeAcceptedLater(err) {
		message = fmt.Sprintf("the cluster did not accept the job's pod within %s (poll_timeout): %v", timeout, err)
	}
	return job.Failf(gitlab.SystemFailure, "%s", message).WithCause(job.CauseRefused)
}
