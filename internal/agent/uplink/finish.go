package uplink

import (
	"context"
	"errors"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
)

// These bound how long a job's result waits for a log that does not move although GitLab answers heartbeats.
// The longest is within the time for which a job's token outlives its timeout.
const (
	unavailableLogTimeout = 4 * time.Minute
	refusedLogTimeout     = 30 * time.Second
	canceledLogTimeout    = 10 * time.Second
)

// Flush sends all that has been written, through an outage of any length, until ctx ends.
func (u *Uplink) Flush(ctx context.Context) error {
	var delays backoff.Backoff
	lastProgress := time.Now()
	for {
		before := u.sender.position.sent
		err := u.sender.sendPending(ctx)
		if err == nil || errors.Is(err, ErrEnded) || ctx.Err() != nil {
			return err
		}
		wasDown := u.AwaitGitLab(ctx)
		if wasDown || u.sender.position.sent > before {
			lastProgress = time.Now()
			delays = backoff.Backoff{}
			continue
		}
		left := u.logTimeout(err) - time.Since(lastProgress)
		if left <= 0 {
			return err
		}
		delay := min(delays.Next(err), maxInterval, left)
		if !backoff.Sleep(ctx, delay) {
			return err
		}
	}
}

// logTimeout returns how long the result waits for a log whose appends fail with err.
func (u *Uplink) logTimeout(err error) time.Duration {
	switch {
	case u.Canceling.Err() != nil:
		return canceledLogTimeout
	case gitlab.Recoverable(err):
		return unavailableLogTimeout
	}
	return refusedLogTimeout
}

// Finish sends the rest of the log, then the final state. A log that cannot be sent does not keep the state from GitLab.
// Nothing may be written once it is called.
func (u *Uplink) Finish(ctx context.Context, final gitlab.Update) error {
	u.logErr = u.Flush(ctx)
	if errors.Is(u.logErr, ErrEnded) {
		return u.logErr
	}
	if u.sender.matchesGitLab() {
		final.Output = u.spool.output()
	}
	return u.job.Finish(ctx, final)
}

// LogErr returns why Finish could not send the end of the log, or nil.
func (u *Uplink) LogErr() error { return u.logErr }
