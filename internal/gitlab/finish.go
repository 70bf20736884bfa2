package gitlab

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
)

// Recoverable reports whether a state or log call is worth repeating. GitLab itself never answers these
// with 404: that is a proxy which has lost its backend.
func Recoverable(err error) bool { return Transient(err) || StatusCode(err) == http.StatusNotFound }

// Finish sends a final state until GitLab has applied it, has ended the job by itself, or ctx ends.
func (j *Job) Finish(ctx context.Context, final Update) error {
	for {
		var reply Reply
		err := backoff.Retry(ctx, Recoverable, func() (err error) {
			reply, err = j.Update(ctx, final)
			return err
		})
		switch {
		case Ended(err): // also the answer to a repeat, after a reply was lost
			return nil
		case err != nil || !reply.Pending:
			return err
		case !backoff.Sleep(ctx, cmp.Or(reply.Interval, time.Second)):
			return context.Cause(ctx)
		}
	}
}
