// Package uplink is a running job's line to GitLab. It sends the log, keeps the job alive and hears of a cancel.
// The log goes through a file, so the job never waits for GitLab, and memory does not grow while GitLab is away.
package uplink

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
)

const (
	firstInterval   = time.Second
	defaultInterval = 3 * time.Second
	// longestInterval bounds how long a cancel goes unheard when nobody is watching the log.
	longestInterval = 30 * time.Second
)

var (
	// ErrEnded means that GitLab has ended the job, and takes nothing more.
	ErrEnded = errors.New("GitLab has ended the job")
	// ErrAborted is the ErrEnded of a job that was cancelled.
	ErrAborted = fmt.Errorf("%w: it was canceled", ErrEnded)
)

// Uplink is an io.Writer for the job's log.
type Uplink struct {
	job   *gitlab.Job
	debug bool
	spool *spool

	// Canceling is done once the job's user has asked it to stop. Ended is done once GitLab takes nothing more,
	// and its cause is an ErrEnded.
	Canceling, Ended context.Context
	markCanceling    context.CancelFunc
	markEnded        context.CancelCauseFunc

	wake     chan struct{}
	away     atomic.Bool
	interval atomic.Int64

	sending  sync.Mutex
	position position
}

// Open starts a log that begins with the preamble, whether or not GitLab already has that. It makes no call.
func Open(job *gitlab.Job, scratchDir string, preamble []byte, debug bool) (*Uplink, error) {
	spool, err := newSpool(scratchDir)
	if err != nil {
		return nil, err
	}
	u := &Uplink{job: job, debug: debug, spool: spool, wake: make(chan struct{}, 1)}
	u.position = position{sent: int64(len(preamble)), end: int64(len(preamble))}
	u.interval.Store(int64(defaultInterval))
	u.Canceling, u.markCanceling = context.WithCancel(context.Background())
	u.Ended, u.markEnded = context.WithCancelCause(context.Background())
	_, err = spool.append(preamble)
	return u, err
}

// Close drops the log's file.
func (u *Uplink) Close() { u.spool.close() }

// Write adds to the log.
func (u *Uplink) Write(p []byte) (int, error) {
	size, err := u.spool.append(p)
	if err != nil {
		return 0, err
	}
	if size/gitlab.MaxLogChunk != (size-int64(len(p)))/gitlab.MaxLogChunk {
		u.Hurry()
	}
	return len(p), nil
}

// Hurry has Run send the log now.
func (u *Uplink) Hurry() {
	select {
	case u.wake <- struct{}{}:
	default:
	}
}

// Away reports whether the last call to GitLab failed.
func (u *Uplink) Away() bool { return u.away.Load() }

// Contact waits until GitLab confirms the job. It waits out errors that a server sent, but gives up after
// patience without any answer: that is how a blocked route looks.
func (u *Uplink) Contact(ctx context.Context, patience time.Duration) error {
	deadline := time.Now().Add(patience)
	return backoff.Retry(ctx, func(err error) bool {
		if gitlab.Transient(err) && gitlab.StatusCode(err) != 0 {
			deadline = time.Now().Add(patience)
		}
		return gitlab.Recoverable(err) && time.Now().Before(deadline)
	}, func() error { return u.heartbeat(ctx) })
}

// AwaitGitLab returns once GitLab answers, and reports whether it had been away.
func (u *Uplink) AwaitGitLab(ctx context.Context) (wasAway bool) {
	_ = backoff.Retry(ctx, gitlab.Recoverable, func() error {
		err := u.heartbeat(ctx)
		wasAway = wasAway || gitlab.Recoverable(err)
		return err
	})
	return wasAway
}

// Run sends the log, or else a sign of life, as often as GitLab asks, until ctx or the job ends.
func (u *Uplink) Run(ctx context.Context) {
	timer := time.NewTimer(firstInterval)
	defer timer.Stop()
	for u.Ended.Err() == nil {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-u.wake:
		}
		// A log that is refused, say by a firewall, must not cost the job its sign of life. Flush reports the error.
		if sent, err := u.flush(ctx); !sent || err != nil {
			u.AwaitGitLab(ctx)
		}
		timer.Reset(time.Duration(u.interval.Load()))
	}
}

// Flush sends all that has been written, through any outage, until ctx ends.
func (u *Uplink) Flush(ctx context.Context) error {
	_, err := u.flush(ctx)
	return err
}

func (u *Uplink) flush(ctx context.Context) (sent bool, err error) {
	u.sending.Lock()
	defer u.sending.Unlock()
	// Chasing a script that never stops printing would break GitLab's rate limit, so the goal moves only in an outage.
	goal := u.spool.length()
	for err == nil && u.position.sent < goal {
		sent = true
		tries := 0
		err = backoff.Retry(ctx, gitlab.Recoverable, func() error {
			if tries++; tries > 1 {
				goal = u.spool.length()
			}
			return u.sendChunk(ctx)
		})
	}
	return sent, err
}

func (u *Uplink) sendChunk(ctx context.Context) error {
	if u.Ended.Err() != nil {
		return context.Cause(u.Ended)
	}
	chunk, err := u.spool.read(u.position.next(u.spool.length()))
	if err != nil {
		return err
	}
	offset := u.position.sent + u.position.foreign
	reply, err := u.job.AppendLog(ctx, offset, chunk, u.debug)
	if err = u.hear(reply, err); err != nil {
		return err
	}
	if reply.LogSize == offset {
		return fmt.Errorf("GitLab refused the log at offset %d, which is the size that it reports", offset)
	}
	u.position.stored(reply.LogSize)
	return nil
}

func (u *Uplink) heartbeat(ctx context.Context) error {
	return u.hear(u.job.Update(ctx, gitlab.Update{State: gitlab.Running}))
}

// hear acts on what any answer says about the job.
func (u *Uplink) hear(reply gitlab.Reply, err error) error {
	u.away.Store(gitlab.Recoverable(err))
	if reply.Interval > 0 {
		u.interval.Store(int64(min(reply.Interval, longestInterval)))
	}
	if refusal, ok := errors.AsType[*gitlab.StatusError](err); ok {
		reply.Status = refusal.JobStatus
	}
	switch {
	case reply.Status == gitlab.Canceled:
		err = ErrAborted
	case gitlab.Ended(err):
		err = fmt.Errorf("%w: %w", ErrEnded, err)
	case reply.Status == gitlab.Failed:
		err = ErrEnded
	case reply.Status == gitlab.Canceling:
		u.markCanceling()
	}
	if errors.Is(err, ErrEnded) {
		u.markEnded(err)
	}
	return err
}

// Finish sends the rest of the log, then the final state. A log that cannot be sent does not hold the state back.
// Nothing may be written once it is called.
func (u *Uplink) Finish(ctx context.Context, final gitlab.Update) error {
	err := u.Flush(ctx)
	if errors.Is(err, ErrEnded) {
		return err
	}
	if err == nil && u.position.foreign == 0 {
		final.Output = u.spool.output()
	}
	return u.job.Finish(ctx, final)
}
