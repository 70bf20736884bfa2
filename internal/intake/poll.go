package intake

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
)

const (
	// lendAfter is how long a request that should be held must be open before it is taken to be.
	lendAfter = time.Second
	// refusedInterval paces requests that fail for a reason that will not soon pass, such as a revoked token.
	refusedInterval = 10 * time.Second
	unreadyInterval = 200 * time.Millisecond
)

// poll keeps one job request going until ctx ends. Each is backed by a slot.
func (r *runner) poll(ctx context.Context) {
	pace := newPacer(r.CheckInterval, &r.turns)
	slot := r.claim()
	defer func() { slot.release() }()
	for slot.acquire(ctx, false) && ctx.Err() == nil {
		err := r.executor.Ready()
		r.unready.set(err)
		wait := unreadyInterval
		if err == nil {
			answer, err := r.ask(slot, pace)
			r.unanswerable.set(err)
			if answer.Job != nil {
				taken, accepted := slot, time.Now()
				r.jobs.Go(func() { r.take(answer, taken, accepted) })
				slot = r.claim()
			}
			wait = pace.after(answer, err, time.Now())
			if pace.holding {
				continue // the hold must follow at once, or the queue may change and make it a real request
			}
		} else {
			pace.restart()
		}
		slot.release()
		backoff.Sleep(ctx, wait)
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

// pacer decides what the next request is, and when. Where GitLab holds requests, two kinds take turns:
// a scan, which carries no queue version and so is never held, and a hold, whose end is the doorbell for the next scan.
type pacer struct {
	version string
	holding bool

	interval time.Duration
	turns    *turns
	errors   backoff.Backoff
	// fruitless keeps a server that ends each hold at once from making the loop spin.
	fruitless *rate.Limiter
}

func newPacer(interval time.Duration, turns *turns) *pacer {
	return &pacer{interval: interval, turns: turns, fruitless: rate.NewLimiter(2, 20)}
}

func (p *pacer) restart() { p.version, p.holding = "", false }

// after takes in an answer, and returns the wait before the next request.
func (p *pacer) after(answer gitlab.Answer, err error, now time.Time) time.Duration {
	version, wasHolding := p.version, p.holding
	p.restart()
	switch {
	case gitlab.Recoverable(err):
		return p.errors.Next(err)
	case err != nil:
		return p.turns.next(now, max(p.interval, refusedInterval))
	}
	p.errors = backoff.Backoff{}
	switch {
	case answer.Job != nil:
		return 0
	case answer.Contended:
		return p.fruitless.ReserveN(now, 1).DelayFrom(now) + rand.N(50*time.Millisecond)
	case !answer.LongPolling:
		p.version = cmp.Or(answer.Version, version)
		return p.turns.next(now, p.interval)
	case wasHolding:
		return p.fruitless.ReserveN(now, 1).DelayFrom(now)
	case answer.Version == "": // a paused runner has no queue to wait on
		return p.turns.next(now, p.interval)
	}
	p.version, p.holding = answer.Version, true
	return 0
}

// turns spaces out an entry's idle requests, so that request_concurrency does not multiply them.
type turns struct {
	mu   sync.Mutex
	last time.Time
}

func (t *turns) next(now time.Time, interval time.Duration) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	wait := max(t.last.Sub(now), 0) + interval
	t.last = now.Add(wait)
	return wait
}
