package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// totals count what has happened in all seeds.
type totals struct {
	endings  counts[ending]
	faults   counts[faultKind]
	refusals counts[refusal]
}

func (t *totals) String() string {
	return t.endings.table("jobs") + t.faults.table("faults") + t.refusals.table("pods that the quota refused")
}

// counts is safe for concurrent use.
type counts[Kind ~string] struct {
	mu     sync.Mutex
	byKind map[Kind]int
}

func (c *counts[Kind]) add(kind Kind) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byKind == nil {
		c.byKind = map[Kind]int{}
	}
	c.byKind[kind]++
}

func (c *counts[Kind]) table(title string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var (
		rows strings.Builder
		sum  int
	)
	for _, kind := range slices.Sorted(maps.Keys(c.byKind)) {
		fmt.Fprintf(&rows, "%11d %s\n", c.byKind[kind], kind)
		sum += c.byKind[kind]
	}
	return fmt.Sprintf("%7d %s\n%s", sum, title, &rows)
}
