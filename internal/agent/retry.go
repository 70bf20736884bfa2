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

// retryThroughOutage repeats a transfer through an outage of GitLab of any length, and for some minutes if only the transfer fails.
func (e *engine) retryThroughOutage(ctx context.Context, transient func(error) bool, transfer func() error) error {
	return outageRetrier{log: e.log, awaitGitLab: e.uplink.AwaitGitLab}.run(ctx, transient, transfer)
}

type outageRetrier struct {
	log         *joblog.Log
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
			r.log.Printf("GitLab was away. Trying again...")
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

func timeoutAfter(err error) time.Duration {
	if errors.Is(err, checkout.ErrNoServer) {
		return noServerTimeout
	}
	return partialOutageTimeout
}
