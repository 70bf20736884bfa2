package intake

import (
	"cmp"
	"math"
	"time"

	"github.com/berth-ci/berth/internal/config"
)

// All that is here needs the board's lock, and makes no call.

// policy orders an entry's cells.
type policy string

// compare puts the better cell first, going by that measure of their loads. Equal cells take turns.
func (p policy) compare(a, b *cell, load func(*tally) int) int {
	rank := cmp.Compare(a.rank, b.rank)
	share := cmp.Or(cmp.Compare(load(a.tally), load(b.tally)), cmp.Compare(a.tally.lastTurn, b.tally.lastTurn))
	if p == config.CellsSpread {
		return cmp.Or(share, rank, cmp.Compare(a.name, b.name))
	}
	return cmp.Or(rank, share, cmp.Compare(len(a.name), len(b.name)), cmp.Compare(a.name, b.name))
}

func (c *cell) inService(now time.Time) bool { return !c.Runner.Cell.Paused && c.health.admits(now) }

func (c *cell) atLimit() bool { return c.limit() > 0 && c.tally.load() >= c.limit() }

// choose returns the best of the eligible cells that may have room, or nil.
func (p policy) choose(cells []*cell, now time.Time, eligible func(*cell) bool) (best *cell) {
	hesitant := math.MaxInt
	for _, c := range cells {
		switch {
		case !c.inService(now) || c.atLimit() || !eligible(c):
		case c.declined != nil && c.declined.Brief:
			hesitant = min(hesitant, c.rank)
		case c.declined == nil && (best == nil || p.compare(c, best, (*tally).load) < 0):
			best = c
		}
	}
	// Jobs do not spill over from a cell that is not full.
	if best != nil && p != config.CellsSpread && best.rank > hesitant {
		return nil
	}
	return best
}

// chooseQueue returns the eligible cell in which a job had best wait for room, or nil.
func (p policy) chooseQueue(cells []*cell, now time.Time, eligible func(*cell) bool) (best *cell) {
	for _, c := range cells {
		switch {
		case !c.inService(now) || !eligible(c) || c.unready.cause() != nil:
		case best == nil, best.atLimit() && !c.atLimit(), best.atLimit() == c.atLimit() && p.compare(c, best, (*tally).load) < 0:
			best = c
		}
	}
	return best
}
