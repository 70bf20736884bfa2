package intake

import (
	"context"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
)

const (
	// lendAfter is how long a request that should be held must be open before it is taken to be.
	lendAfter = time.Second
	// unreadyInterval is how often an executor that cannot take a job is looked at.
	unreadyInterval = 200 * time.Millisecond
)

// poll keeps one job request going until ctx ends. Each is backed by a slot.
func (r *runner) poll(ctx context.Context) {
	pace := newPacer(r.CheckInterval, &r.turns)
	slot := r.claim()
	defer func() { slot.release() }()
	for slot.acquire(ctx, inTurn) && ctx.Err() == nil {
		err := r.executor.Ready()
		r.unready.set(err)
		if err != nil {
			pace.restart()
			slot.release()
			backoff.Sleep(ctx, unreadyInterval)
			continue
		}
		answer, err := r.ask(slot, pace)
		r.unanswerable.set(err)
		if answer.Job != nil {
			taken, accepted := slot, time.Now()
			r.jobs.start(func() { r.take(answer, taken, accepted) })
			slot = r.claim()
		}
		// A hold follows its scan at once and on the same slot, or the queue may change and make it a real request.
		if wait := pace.after(answer, err, time.Now()); !pace.holding {
			slot.release()
			backoff.Sleep(ctx, wait)
		}
	}
}

// ask makes one request. A held request cannot turn into a job, so it lends its slot to other entries.
func (r *runner) ask(slot *slot, pace *pacer) (gitlab.Answer, error) {
	if pace.holding {
		lent := make(chan struct{})
		timer := time.AfterFunc(lendAfter, func() {
			slot.release()
			close(lent)
		})
		defer func() {
			if !timer.Stop() {
				<-lent
			}
		}()
	}
	return r.gitlab.RequestJob(r.identity, pace.version)
}
