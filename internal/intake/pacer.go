package intake

import (
	"cmp"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
)

const (
	// refusedInterval paces requests that fail for a reason that will not soon pass, such as a revoked token.
	refusedInterval = 10 * time.Second
	// After fruitlessBurst doorbells or lost races with no job, a poll answers fruitlessRate of them a second.
	fruitlessBurst, fruitlessRate = 20, 2
)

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
	return &pacer{interval: interval, turns: turns, fruitless: newFruitless()}
}

func newFruitless() *rate.Limiter { return rate.NewLimiter(fruitlessRate, fruitlessBurst) }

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
		p.fruitless = newFruitless()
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
