// Package uplink sends a running job's log, heartbeats and result to GitLab, and learns of a cancel from the replies.
// The log goes through a file, so the job never waits for GitLab, and memory does not grow while GitLab is down.
package uplink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/joblog"
)

const (
	firstInterval   = time.Second
	defaultInterval = 3 * time.Second
	// maxInterval is the longest gap between calls, and so bounds how long a cancel goes unnoticed.
	maxInterval = 30 * time.Second
)

var (
	// ErrEnded means that GitLab has ended the job, and takes nothing more.
	ErrEnded = errors.New("GitLab has ended the job")
	// ErrAborted is the ErrEnded of a job that was cancelled.
	ErrAborted = fmt.Errorf("%w: it was canceled", ErrEnded)
)

// Job is the API of one running job. *gitlab.Job implements it.
type Job interface {
	Update(ctx context.Context, update gitlab.Update) (gitlab.Reply, error)
	AppendLog(ctx context.Context, offset int64, data []byte, debug bool) (gitlab.Reply, error)
	Finish(ctx context.Context, final gitlab.Update) error
}

// Options describe a job's log.
type Options struct {
	// ScratchDir is where the log's file goes.
	ScratchDir string
	// Preamble begins the log, whether or not GitLab already has that.
	Preamble []byte
	// Debug makes GitLab restrict who may read the log.
	Debug      bool
	Timestamps bool
}

// Uplink is an io.Writer for the job's log. Of Run, Flush and Finish, one runs at a time.
type Uplink struct {
	job     Job
	options Options
	spool   *spool
	sender  sender

	// Canceling is done once the job's user has asked it to stop. Ended is done once GitLab takes nothing more,
	// and its cause is an ErrEnded.
	Canceling, Ended context.Context
	markCanceling    context.CancelFunc
	markEnded        context.CancelCauseFunc

	wake     chan struct{}
	down     atomic.Bool
	interval atomic.Int64
	// logErr is why Finish left the end of the log unsent.
	logErr error
	// warnOfLoss runs when the spool first refuses a write.
	warnOfLoss sync.Once
}

// Open starts a log. It makes no call.
func Open(job Job, options Options) (*Uplink, error) {
	spool, err := newSpool(options.ScratchDir)
	if err != nil {
		return nil, err
	}
	u := &Uplink{job: job, options: options, spool: spool, wake: make(chan struct{}, 1)}
	preamble := int64(len(options.Preamble))
	u.sender = sender{
		spool:     spool,
		appendLog: u.appendLog,
		warning:   u.warning,
		position:  position{sent: preamble, end: preamble},
		limit:     gitlab.MaxLogChunk,
	}
	u.interval.Store(int64(defaultInterval))
	u.Canceling, u.markCanceling = context.WithCancel(context.Background())
	u.Ended, u.markEnded = context.WithCancelCause(context.Background())
	_, err = spool.append(options.Preamble)
	return u, err
}

// SetPreamble replaces the preamble with a later one. It must come before anything is sent.
func (u *Uplink) SetPreamble(preamble []byte) error {
	if bytes.Equal(preamble, u.options.Preamble) {
		return nil
	}
	size := int64(len(preamble))
	u.sender.position = position{sent: size, end: size}
	return u.spool.replaceStart(int64(len(u.options.Preamble)), preamble)
}

// Close drops the log's file.
func (u *Uplink) Close() { u.spool.close() }

// Write adds to the log.
func (u *Uplink) Write(p []byte) (int, error) {
	size, err := u.spool.append(p)
	if err != nil {
		u.warnOfLoss.Do(func() {
			notice := u.warning(fmt.Sprintf("Parts of the log are missing from here on: %v", err))
			if !u.spool.beginsLine(size) {
				notice = append([]byte("\n"), notice...)
			}
			u.spool.appendPastLimit(notice)
		})
		return 0, err
	}
	sizeBefore := size - int64(len(p))
	filledChunk := size/gitlab.MaxLogChunk != sizeBefore/gitlab.MaxLogChunk
	if filledChunk {
		u.SendNow()
	}
	return len(p), nil
}

// SendNow makes Run send the log without waiting for the next interval.
func (u *Uplink) SendNow() {
	select {
	case u.wake <- struct{}{}:
	default:
	}
}

// GitLabDown reports whether the last call failed to reach GitLab.
func (u *Uplink) GitLabDown() bool { return u.down.Load() }

// AwaitFirstReply waits until GitLab confirms the job. It waits out a server's transient errors, but gives up
// after the timeout with no answer or only refusals: that is how a blocked route looks.
//
// It asks by sending what has been written, and by a heartbeat only if GitLab does not take the log.
func (u *Uplink) AwaitFirstReply(ctx context.Context, timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	shouldRetry := func(err error) bool { return !errors.Is(err, ErrEnded) && time.Now().Before(deadline) }
	return backoff.Retry(ctx, shouldRetry, func() error {
		err := u.firstCall(ctx)
		if gitlab.Transient(err) && gitlab.StatusCode(err) != 0 {
			deadline = time.Now().Add(timeout)
		}
		return err
	})
}

func (u *Uplink) firstCall(ctx context.Context) error {
	if !u.sender.pending() {
		return u.heartbeat(ctx)
	}
	if err := u.sender.sendPending(ctx); err == nil || errors.Is(err, ErrEnded) {
		return err
	}
	return u.heartbeat(ctx)
}

// AwaitGitLab returns once GitLab answers, and reports whether it had been down.
func (u *Uplink) AwaitGitLab(ctx context.Context) (wasDown bool) {
	_ = backoff.Retry(ctx, isOutage, func() error {
		err := u.heartbeat(ctx)
		wasDown = wasDown || isOutage(err)
		return err
	})
	return wasDown
}

// isOutage reports whether a call failed without an answer from GitLab itself.
func isOutage(err error) bool { return gitlab.Recoverable(err) || gitlab.Intercepted(err) }

// Run sends the log as often as GitLab asks, and heartbeats while it sends none, until ctx or the job ends.
// A log that is refused or throttled does not hold the heartbeats back, since their replies tell of a cancel.
func (u *Uplink) Run(ctx context.Context) {
	due := newSchedule(time.Now())
	timer := time.NewTimer(firstInterval)
	defer timer.Stop()
	for u.Ended.Err() == nil {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-u.wake:
			due.sendLogNow(time.Now())
		}
		if !time.Now().Before(due.log) {
			u.sendLog(ctx, due)
		}
		if !time.Now().Before(due.heartbeat) {
			err := u.heartbeat(ctx)
			due.afterHeartbeat(time.Now(), err)
		}
		timer.Reset(time.Until(due.next()))
	}
}

// sendLog sends what is pending, and schedules the next append.
func (u *Uplink) sendLog(ctx context.Context, due *schedule) {
	if !u.sender.pending() {
		due.afterIdle(time.Now(), time.Duration(u.interval.Load()))
		return
	}
	err := u.sender.sendPending(ctx)
	due.afterLog(time.Now(), time.Duration(u.interval.Load()), err)
}

// appendLog makes one append, unless the job has ended, and returns the size of GitLab's log.
func (u *Uplink) appendLog(ctx context.Context, offset int64, data []byte) (size int64, err error) {
	if u.Ended.Err() != nil {
		return 0, context.Cause(u.Ended)
	}
	reply, err := u.job.AppendLog(ctx, offset, data, u.options.Debug)
	return reply.LogSize, u.handleReply(reply, err)
}

// warning formats a warning as a line of the log.
func (u *Uplink) warning(text string) []byte {
	var line bytes.Buffer
	joblog.New(&line, joblog.Options{Timestamps: u.options.Timestamps}).Warnf("%s", text)
	return line.Bytes()
}

// heartbeat tells GitLab that the job is still running.
func (u *Uplink) heartbeat(ctx context.Context) error {
	reply, err := u.job.Update(ctx, gitlab.Update{State: gitlab.Running})
	return u.handleReply(reply, err)
}

// handleReply acts on what any reply says about the job. It returns an ErrEnded if GitLab has ended the job, and else err.
func (u *Uplink) handleReply(reply gitlab.Reply, err error) error {
	u.down.Store(isOutage(err))
	if reply.Interval > 0 {
		u.interval.Store(int64(min(reply.Interval, maxInterval)))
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
