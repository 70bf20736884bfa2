package kubeapi

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-ci/berth/internal/backoff"
)

const (
	// maxPause caps the Retry-After that is obeyed.
	maxPause = time.Minute
	// initialRate is the requests a second until the first entry has opened. It lets all cells in one cluster check their rights at once.
	initialRate = 200
)

// throttle paces all of a manager's requests to one cluster.
type throttle struct {
	limiter *rate.Limiter

	mu          sync.Mutex
	pausedUntil time.Time
}

// setRate sets the limit. Each runner entry calls it as it opens, so the last one decides and a reload takes effect.
func (t *throttle) setRate(perSecond, burst int) {
	t.limiter.SetLimit(rate.Limit(perSecond))
	t.limiter.SetBurst(burst)
}

// wait returns when a request may be sent. An urgent one counts against the rate, but waits only for a pause.
func (t *throttle) wait(ctx context.Context, urgent bool) error {
	for t.remainingPause() > 0 {
		if !backoff.Sleep(ctx, t.remainingPause()) {
			return ctx.Err()
		}
	}
	slot := t.limiter.Reserve()
	if !urgent && !backoff.Sleep(ctx, slot.Delay()) {
		slot.Cancel()
	}
	return ctx.Err()
}

// pause holds every request back for that long, since a server that turns one away has no time for the others.
func (t *throttle) pause(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if until := time.Now().Add(min(d, maxPause)); until.After(t.pausedUntil) {
		t.pausedUntil = until
	}
}

func (t *throttle) remainingPause() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Until(t.pausedUntil)
}
