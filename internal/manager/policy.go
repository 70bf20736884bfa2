package manager

import (
	"cmp"
	"math"
	"time"

	"github.com/berth-ci/berth/internal/config"
)

// cellPolicy is a runner's cell_policy, which orders its cells. Its methods need the limiter's lock, and do no I/O.
type cellPolicy string

// compareLocked returns a negative number if a is the better cell, given a measure of their loads. Equal cells take turns.
func (p cellPolicy) compareLocked(a, b *cell, load func(*cellUsage) int) int {
	byRank := cmp.Compare(a.rank, b.rank)
	byLoad := cmp.Compare(load(a.usage), load(b.usage))
	byTurn := cmp.Compare(a.usage.lastAssigned, b.usage.lastAssigned)
	byName := cmp.Compare(a.name, b.name)
	if p == config.CellsSpread {
		return cmp.Or(byLoad, byTurn, byRank, byName)
	}
	byNameLength := cmp.Compare(len(a.name), len(b.name)) // puts vms-9 before vms-10
	return cmp.Or(byRank, byLoad, byTurn, byNameLength, byName)
}

// inServiceLocked reports whether the cell is neither paused nor closed to jobs by its circuit breaker.
func (c *cell) inServiceLocked(now time.Time) bool {
	return !c.isPausedLocked() && c.breaker.admits(now)
}

func (c *cell) atLimitLocked() bool { return c.limit() > 0 && c.usage.load() >= c.limit() }

// chooseLocked returns the best of the eligible cells that may have room now, or nil.
func (p cellPolicy) chooseLocked(cells []*cell, now time.Time, eligible func(*cell) bool) *cell {
	var best *cell
	// busyRank is the best rank among the cells that have no room for the moment, but are not full.
	busyRank := math.MaxInt
	for _, c := range cells {
		if c.noRoom == nil && best != nil && p.compareLocked(c, best, (*cellUsage).load) >= 0 {
			continue // before the look for pauses, which costs more
		}
		if !c.inServiceLocked(now) || c.atLimitLocked() || !eligible(c) {
			continue
		}
		if c.noRoom != nil {
			if c.noRoom.Brief {
				busyRank = min(busyRank, c.rank)
			}
			continue
		}
		best = c
	}
	// Jobs do not spill over from a cell that is not full.
	if best != nil && p != config.CellsSpread && best.rank > busyRank {
		return nil
	}
	return best
}

// chooseQueueLocked returns the best of the eligible cells for a job to wait in, or nil. It prefers those below their limit.
func (p cellPolicy) chooseQueueLocked(cells []*cell, now time.Time, eligible func(*cell) bool) *cell {
	isBetter := func(a, b *cell) bool {
		if a.atLimitLocked() != b.atLimitLocked() {
			return b.atLimitLocked()
		}
		return p.compareLocked(a, b, (*cellUsage).load) < 0
	}
	var best *cell
	for _, c := range cells {
		if !c.inServiceLocked(now) || !eligible(c) || c.unready.cause() != nil {
			continue
		}
		if best == nil || isBetter(c, best) {
			best = c
		}
	}
	return best
}
