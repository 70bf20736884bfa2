package intake

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/config"
)

// reopenInterval is the rest between tries of a runner entry that could not start.
const reopenInterval = 15 * time.Second

// entry is one generation of a [[runners]] table.
type entry struct {
	settings   settings
	stopAsking context.CancelFunc

	mu      sync.Mutex
	started bool
	// predecessor is the generation that works on until this one has started, or nil.
	predecessor *entry
}

// launch runs an entry in the background. If results is not nil, it gets the entry's first failure, and nil for its start.
func (m *Manager) launch(settings settings, predecessor *entry, results chan<- error) *entry {
	asking, stopAsking := context.WithCancel(m.asking)
	e := &entry{settings: settings, stopAsking: stopAsking, predecessor: predecessor}
	log := m.options.Log.With("runner", settings.Runner.Label())
	trouble := condition{log: log, began: "Runner cannot start, and will be tried again", ended: "Runner has started"}
	m.running.Go(func() {
		for first := true; ; first = false {
			r, err := m.open(asking, settings, log)
			if results != nil && (first || err == nil) {
				results <- wrap(settings.Runner, err)
			}
			if err == nil {
				trouble.set(nil)
				e.takeOver(asking)
				r.run(asking)
				return
			}
			if results != nil && first {
				backoff.Sleep(asking, time.Second) // the error may be the program's last word, and is then not logged as well
			}
			if asking.Err() == nil {
				trouble.set(err)
			}
			if !backoff.Sleep(asking, reopenInterval) {
				return
			}
		}
	})
	return e
}

// takeOver retires the predecessor, unless this entry was itself replaced while it started.
func (e *entry) takeOver(asking context.Context) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if asking.Err() == nil {
		e.predecessor.retire()
		e.started, e.predecessor = true, nil
	}
}

// handOver returns the generation that is at work, or nil. One that has not started yet never will.
func (e *entry) handOver() *entry {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.started {
		return e
	}
	e.retire()
	return e.predecessor
}

// retire makes the entry ask for no more jobs, and end with its last one. A nil entry does nothing.
func (e *entry) retire() {
	if e != nil {
		e.stopAsking()
	}
}

func wrap(runner config.Runner, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("runner %s: %w", runner.Label(), err)
}
