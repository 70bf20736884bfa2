// Package backoff paces the retries of a call to a server that is away.
package backoff

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

const (
	// firstStep is the longest first delay.
	firstStep = 200 * time.Millisecond
	// maxStep is the longest delay. It is low so that work resumes within seconds of a server's return.
	maxStep = 4 * time.Second
	// longestRequested caps the wait that a server asks for, so that GitLab does not drop a job for its silence meanwhile.
	longestRequested = 5 * time.Minute
)

// Throttled is an error that carries the wait its server asked for.
type Throttled interface {
	error
	RetryAfter() time.Duration
}

// Backoff yields growing, jittered delays. The zero value is ready to use.
type Backoff struct{ step time.Duration }

// Next returns the delay that follows err. It is never shorter than what a Throttled error asks for.
func (b *Backoff) Next(err error) time.Duration {
	b.step = min(max(2*b.step, firstStep), maxStep)
	return b.step/2 + rand.N(b.step/2) + Requested(err)
}

// Requested returns the wait that a Throttled error asks for, or 0.
func Requested(err error) time.Duration {
	if throttled, ok := errors.AsType[Throttled](err); ok {
		return min(throttled.RetryAfter(), longestRequested)
	}
	return 0
}

// ParseRetryAfter reads the value of a Retry-After header, which is seconds or a date.
func ParseRetryAfter(value string, now time.Time) (wait time.Duration, ok bool) {
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(at.Sub(now), 0), true
	}
	return 0, false
}

// Sleep waits for d. It returns false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// UntilNextSecond returns the time until the clock's next full second.
// Checks that wait for it share one wake-up of the process, which costs more than they do.
func UntilNextSecond() time.Duration { return time.Second - time.Duration(time.Now().Nanosecond()) }

// Retry calls attempt until it succeeds, fails with an error that is not transient, or ctx ends.
// It returns the last error that says more than "ctx ended".
func Retry(ctx context.Context, transient func(error) bool, attempt func() error) error {
	var (
		delays Backoff
		last   error
	)
	for {
		err := attempt()
		if err != nil && last != nil && ctx.Err() != nil {
			return last
		}
		if err == nil || !transient(err) {
			return err
		}
		if !Sleep(ctx, delays.Next(err)) {
			return err
		}
		last = err
	}
}
