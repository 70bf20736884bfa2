package agent

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/berth-ci/berth/internal/agent/checkout"
	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/joblog"
)

// Git and artifacts have servers of their own behind GitLab, and can fail while its API answers.
const (
	partialOutageTimeout = 3 * time.Minute
	// noServerTimeout is shorter, since the address may as well be wrong.
	noServerTimeout = time.Minute
)

// retryThroughOutage retries a transfer through an outage of GitLab of any length, and for some minutes if only the transfer fails.
func (e *engine) retryThroughOutage(ctx context.Context, log joblog.Messages, transient func(error) bool, transfer func() error) error {
	return outageRetrier{log: log, awaitGitLab: e.uplink.AwaitGitLab}.run(ctx, transient, transfer)
}

// outageRetrier implements retryThroughOutage.
type outageRetrier struct {
	log joblog.Messages
	// awaitGitLab returns once GitLab's API answers.
	awaitGitLab func(context.Context) (wasDown bool)
}

func (r outageRetrier) run(ctx context.Context, transient func(error) bool, transfer func() error) error {
	var delays backoff.Backoff
	var failingSince time.Time
	for {
		err := transfer()
		if err == nil || !transient(err) || ctx.Err() != nil {
			return err
		}
		if failingSince.IsZero() || gitlab.StatusCode(err) == http.StatusTooManyRequests { // a rate limit is no failure
			failingSince = time.Now()
		}
		r.log.Warnf("%v", err)
		wasDown := r.awaitGitLab(ctx)
		failingFor := time.Since(failingSince)
		switch {
		case ctx.Err() != nil:
			return err
		case wasDown:
			r.log.Printf("GitLab was unreachable. Trying again...")
			delays = backoff.Backoff{}
			failingSince = time.Time{}
			continue
		case failingFor >= timeoutAfter(err):
			return err
		}
		delay := max(delays.Next(err), failingFor/4) // each try may move gigabytes
		if !backoff.Sleep(ctx, delay) {
			return err
		}
	}
}

// timeoutAfter returns how long a transfer may keep failing with err while GitLab's API answers.
func timeoutAfter(err error) time.Duration {
	if errors.Is(err, checkout.ErrNoServer) {
		return noServerTimeout
	}
	return partialOutageTimeout
}

// retryDelay is the pause between the tries of retryUpTo.
const retryDelay = time.Second

// retryUpTo calls transfer up to tries times, for as long as its error is retryable.
func retryUpTo(ctx context.Context, log joblog.Messages, tries int, retryable func(error) bool, transfer func() error) error {
	err := transfer()
	for try := 2; try <= tries && retryable(err); try++ {
		if !backoff.Sleep(ctx, retryDelay) {
			break
		}
		log.Warnf("%v. Attempt %d of %d...", err, try, tries)
		err = transfer()
	}
	return err
}
