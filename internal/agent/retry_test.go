package agent

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/agent/checkout"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/joblog"
)

func TestHowLongATransferIsRepeated(t *testing.T) {
	const forever = 24 * time.Hour
	errFinal := errors.New("not found")
	unavailable := &gitlab.StatusError{Code: http.StatusServiceUnavailable}
	for name, c := range map[string]struct {
		err               error
		failsFor, downFor time.Duration
		succeeds          bool
		earliest, latest  time.Duration
	}{
		"a short outage of the route":     {unavailable, 12 * time.Second, 0, true, 12 * time.Second, 17 * time.Second},
		"two minutes of it":               {unavailable, 2 * time.Minute, 0, true, 2 * time.Minute, 151 * time.Second},
		"a route that stays down":         {unavailable, forever, 0, false, 3 * time.Minute, 226 * time.Second},
		"an address with no server":       {checkout.ErrNoServer, forever, 0, false, time.Minute, 76 * time.Second},
		"an hour without GitLab":          {unavailable, time.Hour + time.Minute, time.Hour, true, 61 * time.Minute, 62 * time.Minute},
		"a rate limit that lasts an hour": {&gitlab.StatusError{Code: http.StatusTooManyRequests}, time.Hour, 0, true, time.Hour, time.Hour + 5*time.Second},
		"a refusal":                       {errFinal, forever, 0, false, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				r := outageRetrier{log: joblog.New(io.Discard, joblog.Options{}), awaitGitLab: func(context.Context) bool {
					left := c.downFor - time.Since(began)
					time.Sleep(left)
					return left > 0
				}}
				err := r.run(t.Context(), func(err error) bool { return !errors.Is(err, errFinal) }, func() error {
					if time.Since(began) < c.failsFor {
						return c.err
					}
					return nil
				})
				if took := time.Since(began); (err == nil) != c.succeeds || took < c.earliest || took > c.latest {
					t.Errorf("it ended with %v after %s", err, took)
				}
			})
		})
	}
}
