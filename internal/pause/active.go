package pause

import (
	"maps"
	"slices"
	"sync"

	"github.com/berth-ci/berth/internal/broadcast"
)

// Source is one of the places from which a manager reads pauses.
type Source int

// The sources. If both have a pause of one target, the later one's is shown.
const (
	FromLeases Source = iota
	FromFile
	sourceCount
)

// Active holds the pauses that are in force for a manager. It is safe for concurrent use.
// The zero value has none. So has a nil one, which can only be read.
type Active struct {
	mu       sync.Mutex
	bySource [sourceCount]List
	byTarget map[Target]Pause
	changed  broadcast.Signal
}

// Set replaces the pauses of one source.
func (a *Active) Set(source Source, pauses List) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.bySource[source] = pauses
	byTarget := map[Target]Pause{}
	for _, each := range slices.Concat(a.bySource[:]...) {
		each.Since = each.Since.UTC() // so that equal pauses compare equal
		byTarget[each.Target] = each
	}
	if !maps.Equal(byTarget, a.byTarget) {
		a.byTarget = byTarget
		a.changed.Notify()
	}
}

// Find returns the target's own pause. A cell does not have that of its entry.
func (a *Active) Find(target Target) (Pause, bool) {
	if a == nil {
		return Pause{}, false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	found, isPaused := a.byTarget[target]
	return found, isPaused
}

// OfRunner returns the pauses of an entry and its cells, and a channel that is closed when they may have changed.
func (a *Active) OfRunner(name string) (pauses List, changed <-chan struct{}) {
	if a == nil {
		return nil, nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for target, each := range a.byTarget {
		if target.Runner == name {
			pauses = append(pauses, each)
		}
	}
	return pauses, a.changed.Next()
}
