package gitlab

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
)

// finalRefusals is how often GitLab itself may refuse a final state before that is given up.
const finalRefusals = 10

// Recoverable reports whether a state or log call failed because GitLab is away. GitLab itself never answers these
// with 404: that is a proxy which has lost its backend.
func Recoverable(err error) bool { return Transient(err) || StatusCode(err) == http.StatusNotFound }

// Refused reports whether a state or log call was turned down although the job goes on, as a firewall may do.
func Refused(err error) bool { return StatusCode(err) != 0 && !Recoverable(err) && !Ended(err) }

func refusedByGitLab(err error) bool { return Refused(err) && !Intercepted(err) }

// Finish sends a final state until GitLab has applied it, has ended the job by itself, or ctx ends.
func (j *Job) Finish(ctx context.Context, final Update) error {
	refusals := 0
	worthRepeating := func(err error) bool {
		if refusedByGitLab(err) {
			return refusals < finalRefusals
		}
		return Recoverable(err) || Intercepted(err)
	}
	for {
		var reply Reply
		err := backoff.Retry(ctx, worthRepeating, func() (err error) {
			reply, err = j.Update(ctx, final)
			if refusedByGitLab(err) {
				refusals++
			}
			return err
		})
		switch {
		case Ended(err): // also the answer to a repeat, after a reply was lost
			return nil
		case err != nil || !reply.Pending:
			return err
		}
		if !backoff.Sleep(ctx, cmp.Or(reply.Interval, time.Second)) {
			return context.Cause(ctx)
		}
	}
}
