package quota

import (
	"context"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
)

const (
	// jitterPerShare spreads the claims of up to jitteredManagers. The sleep cannot be longer, since other cells wait for it.
	jitterPerShare   = 20 * time.Millisecond
	jitteredManagers = 15
	// A conflictBackoff's window starts at firstConflictWindow. It may grow by conflictWindowPerManager for each further manager.
	firstConflictWindow      = 600 * time.Millisecond
	conflictWindowPerManager = 100 * time.Millisecond
	maxConflictWindow        = 5 * time.Second
)

// contentionDelay returns how long to wait before reserving, so that scarce room does not cost every manager a write.
// Once it is the entry's turn, it sleeps for a random moment, in which another manager's claim can arrive.
// If a manager of the same runner has just asked for a job and got none, the delay is the rest of check_interval.
func (g *Gate) contentionDelay(ctx context.Context) time.Duration {
	s := g.cache.Snapshot()
	g.mu.Lock()
	scarce := g.allocator.Scarce(s.View)
	wait := g.conflicts.untilTurn(time.Now(), func() bool { return scarce && g.allocator.HasRoom(s.View) })
	g.mu.Unlock()
	if wait > 0 {
		return wait
	}
	if !scarce || s.Shares.Len() < 2 {
		return 0
	}
	if room := g.Room(); room.Jobs != nil && *room.Jobs == 0 { // there is nothing to race for, and other cells may be waiting
		return 0
	}
	maxJitter := time.Duration(min(s.Shares.Len(), jitteredManagers)) * jitterPerShare
	if !g.jitterMu.TryLock() { // an entry's requests wake together, and would all be sent before the first is answered
		return 2 * maxJitter
	}
	defer g.jitterMu.Unlock()
	backoff.Sleep(ctx, rand.N(maxJitter))
	sameRunner := g.managerName[:strings.LastIndexByte(g.managerName, '-')+1]
	for manager, at := range g.cache.Snapshot().claims.emptyPollAt {
		if left := g.checkInterval - time.Since(at); left > 0 && strings.HasPrefix(manager, sameRunner) {
			return left + rand.N(g.checkInterval/3+1)
		}
	}
	return 0
}

// conflictBackoff spreads the claims of more managers than the jitter can, over a window that each conflict doubles.
// The window shrinks with time and not with success, which would let one runner's managers keep winning.
type conflictBackoff struct {
	window       time.Duration
	lastConflict time.Time
	// turn is when the entry may claim the room that it has seen. It is zero until that is drawn.
	turn time.Time
}

// windowAt halves the window in the time between two renewals of a Lease, so that conflicts cost about as many requests as those.
func (b *conflictBackoff) windowAt(now time.Time) time.Duration {
	halvings := now.Sub(b.lastConflict).Seconds() / podcache.RenewInterval.Seconds()
	return time.Duration(float64(b.window) / math.Exp2(halvings)).Truncate(jitterPerShare)
}

// record notes a claim that lost against another, among that many managers.
func (b *conflictBackoff) record(now time.Time, managers int) {
	widest := min(time.Duration(max(managers-jitteredManagers, 0))*conflictWindowPerManager, maxConflictWindow)
	b.window = min(max(2*b.windowAt(now), firstConflictWindow), widest)
	b.lastConflict = now
}

// untilTurn returns how long to wait before a claim. Without room there is none to make, and the next room gets a new turn.
func (b *conflictBackoff) untilTurn(now time.Time, hasRoom func() bool) time.Duration {
	window := b.windowAt(now)
	if window == 0 || !hasRoom() {
		b.turn = time.Time{}
		return 0
	}
	if b.turn.IsZero() {
		b.turn = now.Add(window - rand.N(window))
	}
	left := max(b.turn.Sub(now), 0)
	if left == 0 {
		b.turn = time.Time{}
	}
	return left
}
