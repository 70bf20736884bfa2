package docker

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/containerd/errdefs"
)

func TestOnlyAStepWithNoAnswerIsRepeatedAndNotForEver(t *testing.T) {
	reset := &net.OpError{Op: "read", Err: syscall.ECONNRESET}
	for _, c := range []struct {
		name         string
		err, want    error
		lasts, limit time.Duration
	}{
		{"a break", reset, nil, 12 * time.Second, 16 * time.Second},
		{"half an answer", io.ErrUnexpectedEOF, nil, 2 * time.Second, 6 * time.Second},
		{"a create that is under way", errStillCreating, nil, 2 * time.Second, 6 * time.Second},
		{"a daemon that has gone", reset, reset, time.Hour, 20 * time.Second},
		{"a refusal", errdefs.ErrNotFound, errdefs.ErrNotFound, time.Hour, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			err := retryThroughOutage(t.Context(), func(repeated bool) error {
				if repeated != (time.Since(began) > 0) {
					t.Errorf("%s: repeated is %t after %s", c.name, repeated, time.Since(began))
				}
				if time.Since(began) < c.lasts {
					return c.err
				}
				return nil
			})
			if !errors.Is(err, c.want) || time.Since(began) > c.limit {
				t.Errorf("%s: got %v after %s", c.name, err, time.Since(began))
			}
		})
	}
}

func TestOnlyTheTimeThatADaemonIsAwayCountsAsAnOutage(t *testing.T) {
	for name, test := range map[string]struct {
		cause     error
		wantTries int
	}{
		"a slow daemon whose connection breaks": {io.EOF, 4},
		"a daemon that does not answer":         {context.DeadlineExceeded, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tries := 0
				_ = retryThroughOutage(t.Context(), func(bool) error {
					tries++
					time.Sleep(2 * outageTimeout)
					if tries == 4 {
						return nil
					}
					return &url.Error{Op: "Put", Err: test.cause}
				})
				equal(t, "tries", tries, test.wantTries)
			})
		})
	}
}
