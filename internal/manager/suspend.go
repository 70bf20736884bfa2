package manager

import (
	"context"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
)

// maxSuspension is the longest that the process may stand still and be sure that it still has its jobs.
// On Docker another manager can take them after 15 s: the heartbeat's timeout, less the interval between heartbeats.
const maxSuspension = 12 * time.Second

// suspendDetector notices that the process has stood still, as after SIGSTOP or on a machine that slept.
type suspendDetector struct {
	now func() time.Time

	mu          sync.Mutex
	lastSeen    time.Time
	suspensions int
}

func newSuspendDetector(now func() time.Time) *suspendDetector {
	return &suspendDetector{now: now, lastSeen: now()}
}

// wallClock returns the time without its monotonic reading, which stops while a machine is suspended.
func wallClock() time.Time { return time.Now().Round(0) }

// count returns how often the process has been suspended. It sees that at once, whichever goroutine is the first to wake.
func (d *suspendDetector) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := d.now()
	if now.Sub(d.lastSeen) > maxSuspension {
		d.suspensions++
	}
	d.lastSeen = now
	return d.suspensions
}

// run shows that the process is not suspended, until ctx ends.
func (d *suspendDetector) run(ctx context.Context) {
	for backoff.Sleep(ctx, backoff.UntilNextSecond()) {
		d.count()
	}
}
