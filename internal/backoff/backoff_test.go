package backoff_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
)

var errAway, errFinal = errors.New("away"), errors.New("final")

type throttled time.Duration

func (throttled) Error() string               { return "slow down" }
func (t throttled) RetryAfter() time.Duration { return time.Duration(t) }

func TestDelaysDoubleUpToACeiling(t *testing.T) {
	var pace backoff.Backoff
	seen := map[time.Duration]bool{}
	for i := range 100 {
		step := min(200*time.Millisecond<<min(i, 10), 4*time.Second)
		delay := pace.Next(errAway)
		if delay < step/2 || delay > step {
			t.Fatalf("delay %d is %v, want %v to %v", i, delay, step/2, step)
		}
		seen[delay] = true
	}
	if len(seen) < 50 {
		t.Errorf("only %d of 100 delays differ, so runners would retry in step", len(seen))
	}
}

func TestRequestedWaitIsKeptUpToALimit(t *testing.T) {
	for asked, least := range map[time.Duration]time.Duration{time.Minute: time.Minute, 24 * time.Hour: 5 * time.Minute} {
		delay := new(backoff.Backoff).Next(fmt.Errorf("wrapped: %w", throttled(asked)))
		if delay < least || delay > least+time.Second {
			t.Errorf("asked for %v: got %v, want just over %v", asked, delay, least)
		}
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		began := time.Now()
		first, second, third := backoff.Sleep(ctx, time.Minute), backoff.Sleep(ctx, time.Minute), backoff.Sleep(ctx, 0)
		if !first || second || third || time.Since(began) != 90*time.Second {
			t.Errorf("got %t, %t, %t after %v; want true, false, false after 90s", first, second, third, time.Since(began))
		}
	})
}

func TestWaitsForTheNextSecondEndTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		next := time.Now().Add(time.Second) // a bubble begins at a full second
		for range 4 {
			if got := time.Now().Add(backoff.UntilNextSecond()); !got.Equal(next) {
				t.Errorf("a wait from %s ends at %s, want %s", time.Now(), got, next)
			}
			time.Sleep(333 * time.Millisecond)
		}
	})
}

func TestRetry(t *testing.T) {
	outlast := context.DeadlineExceeded // an attempt that lasts until the context ends
	for name, c := range map[string]struct {
		attempts []error
		want     error
	}{
		"stops at the first success":            {[]error{errAway, errAway, nil}, nil},
		"stops at an error that will not pass":  {[]error{errAway, errFinal}, errFinal},
		"gives the cause when cut off waiting":  {[]error{throttled(time.Hour)}, throttled(time.Hour)},
		"gives the cause when cut off trying":   {[]error{errAway, outlast}, errAway},
		"gives the cut-off if it knows no more": {[]error{outlast}, outlast},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				made := 0
				err := backoff.Retry(ctx, func(err error) bool { return !errors.Is(err, errFinal) }, func() error {
					result := c.attempts[made]
					made++
					if errors.Is(result, outlast) {
						<-ctx.Done()
					}
					return result
				})
				if !errors.Is(err, c.want) || made != len(c.attempts) {
					t.Errorf("got %v after %d attempts, want %v after %d", err, made, c.want, len(c.attempts))
				}
			})
		})
	}
}

func TestRetryAfterIsSecondsOrADate(t *testing.T) {
	now := time.Date(2030, 1, 1, 9, 0, 0, 0, time.UTC)
	for value, want := range map[string]time.Duration{
		"0":                             0,
		"90":                            90 * time.Second,
		"Tue, 01 Jan 2030 09:02:00 GMT": 2 * time.Minute,
		"Tue, 01 Jan 2030 08:00:00 GMT": 0,
	} {
		if wait, ok := backoff.ParseRetryAfter(value, now); !ok || wait != want {
			t.Errorf("%q asks for %s (%t), want %s", value, wait, ok, want)
		}
	}
	for _, value := range []string{"", "-1", "soon", "99999999999"} {
		if wait, ok := backoff.ParseRetryAfter(value, now); ok || wait != 0 {
			t.Errorf("%q asks for %s", value, wait)
		}
	}
}
