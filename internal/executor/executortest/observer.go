package executortest

import (
	"slices"
	"sync"

	"github.com/berth-ci/berth/internal/job"
)

// Observer is an executor.Observer that records what it is told. The zero value is ready to use.
type Observer struct {
	// OnStarted is called by Started, unless it is nil.
	OnStarted func()

	mu        sync.Mutex
	journaled bool
	current   job.Delay
	lines     []string
}

// SaveToJournal implements executor.Observer.
func (o *Observer) SaveToJournal() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.journaled = true
}

// Waiting implements executor.Observer.
func (o *Observer) Waiting(delay job.Delay) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !delay.IsZero() && delay.String() != o.current.String() {
		o.lines = append(o.lines, delay.LogLine())
	}
	o.current = delay
}

// Started implements executor.Observer.
func (o *Observer) Started() {
	if o.OnStarted != nil {
		o.OnStarted()
	}
}

// Journaled reports whether SaveToJournal has been called.
func (o *Observer) Journaled() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.journaled
}

// Delay returns the latest that was reported.
func (o *Observer) Delay() job.Delay {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.current
}

// Lines returns the log line of each delay that differed from the one before.
func (o *Observer) Lines() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.lines)
}
