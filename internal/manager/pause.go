package manager

import (
	"context"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
)

// maxPause is the longest that the process may stand still and be sure that it still has its jobs.
// On Docker another manager can take them after 15 s: the heartbeat's timeout, less the interval between heartbeats.
const maxPause = 12 * time.Second

// pauseDetector notices that the process has stood still, as after SIGSTOP or on a machine that was suspended.
type pauseDetector struct {
	now func() time.Time

	mu       sync.Mutex
	lastSeen time.Time
	pauses   int
}

func newPauseDetector(now func() time.Time) *pauseDetector {
	return &pauseDetector{now: now, lastSeen: now()}
}

// wallClock returns the time without its monotonic reading, which stops while a machine is suspended.
func wallClock() time.Time { return time.Now().Round(0) }

// count returns how many pauses there have been. It sees a pause at once, whichever goroutine is the first to wake.
func (d *pauseDetector) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := d.now()
	if now.Sub(d.lastSeen) > maxPause {
		d.pauses++
	}
	d.lastSeen = now
	return d.pauses
}

// run shows that the process is not paused, until ctx ends.
func (d *pauseDetector) run(ctx context.Context) {
	for backoff.Sleep(ctx, time.Second) {
		d.count()
	}
}
