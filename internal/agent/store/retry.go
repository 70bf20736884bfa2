package store

import (
	"context"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
)

// A cache only saves time, so a call waits out only a short outage. A long transfer that breaks still gets its tries.
const (
	outageTimeout = 15 * time.Second
	minTries      = 3
)

var (
	fullTimeouts = gitlab.Timeouts{Stall: outageTimeout, Answer: outageTimeout, PerMiB: time.Second}
	// shortTimeouts are for a bucket that is down.
	shortTimeouts = gitlab.Timeouts{Stall: 3 * time.Second, Answer: 3 * time.Second, PerMiB: 100 * time.Millisecond}
)

// retry repeats a call through a short outage. After a stall or a longer outage the bucket counts as down,
// and each call gets one short try until the bucket answers again.
func (b *Bucket) retry(ctx context.Context, call func(gitlab.Timeouts) error) error {
	if b.down.Load() {
		return b.tryBriefly(call)
	}
	var (
		delays   backoff.Backoff
		deadline time.Time
	)
	for try := 1; ; try++ {
		err := call(fullTimeouts)
		if try == 1 {
			deadline = time.Now().Add(outageTimeout)
		}
		left := time.Until(deadline)
		switch {
		case !gitlab.Transient(err) || ctx.Err() != nil:
			return err
		case gitlab.Stalled(err): // it may have been only that connection
			return b.tryBriefly(call)
		case left <= 0 && try >= minTries:
			b.down.Store(true)
			return err
		}
		delay := min(delays.Next(err), left)
		if !backoff.Sleep(ctx, delay) {
			return err
		}
	}
}

// tryBriefly makes one try with short timeouts, and records whether the bucket is down.
func (b *Bucket) tryBriefly(call func(gitlab.Timeouts) error) error {
	err := call(shortTimeouts)
	b.down.Store(gitlab.Transient(err))
	return err
}
