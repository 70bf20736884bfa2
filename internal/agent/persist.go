package agent

import (
	"context"
	"net/http"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
)

// triesWhileWell bounds a call that keeps failing although GitLab answers others.
const triesWhileWell = 5

// persist repeats a call to GitLab through an outage of any length, but only a few times otherwise.
func (e *engine) persist(ctx context.Context, transient func(error) bool, call func() error) error {
	var pace backoff.Backoff
	for failures := 0; ; {
		err := call()
		if err == nil || !transient(err) || ctx.Err() != nil {
			return err
		}
		if gitlab.StatusCode(err) != http.StatusTooManyRequests {
			failures++
		}
		e.log.Warnf("%v", err)
		switch wasAway := e.uplink.AwaitGitLab(ctx); {
		case ctx.Err() != nil:
			return err
		case wasAway:
			e.log.Printf("GitLab was away. Trying again...")
			failures, pace = 0, backoff.Backoff{}
		case failures == triesWhileWell || !backoff.Sleep(ctx, pace.Next(err)):
			return err
		}
	}
}
