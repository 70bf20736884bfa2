// Package intake is the manager's loop: hold room, ask GitLab, plan the job, place it, and clear up after it.
package intake

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
)

const (
	defaultContactTimeout = 45 * time.Second
	// stragglerPatience is how long the entries that have started wait for the others to adopt their jobs.
	stragglerPatience = 2 * time.Second
)

// Options are a manager's surroundings.
type Options struct {
	SystemID string
	Open     executor.Opener
	Log      *slog.Logger
	// ContactTimeout is how long an agent tries to reach GitLab. 0 is the default.
	ContactTimeout time.Duration
}

// Manager takes jobs for the runner entries of one config.
type Manager struct {
	options Options
	slots   *slots
	seats   *seats

	// Each of these ends as the manager winds down a step further: Drain, Stop, Quit.
	asking, staying, waiting             context.Context
	stopAsking, stopStaying, stopWaiting context.CancelFunc

	mu      sync.Mutex
	entries []*entry
	running sync.WaitGroup
	done    chan struct{}
}

// Start opens every runner entry and begins to take jobs. It fails only if none can start:
// the others are tried again, so that one revoked token does not stop a fleet.
func Start(ctx context.Context, cfg *config.Config, options Options) (*Manager, error) {
	all, err := settingsOf(cfg)
	if err != nil {
		return nil, err
	}
	options.ContactTimeout = cmp.Or(options.ContactTimeout, defaultContactTimeout)
	m := &Manager{options: options, slots: newSlots(0), seats: newSeats(), done: make(chan struct{})}
	m.waiting, m.stopWaiting = context.WithCancel(context.Background())
	m.staying, m.stopStaying = context.WithCancel(m.waiting)
	m.asking, m.stopAsking = context.WithCancel(m.staying)

	results := make(chan error, 2*len(all)) // each entry's first failure, and its start
	for _, each := range all {
		m.entries = append(m.entries, m.launch(each, nil, results))
	}
	m.running.Go(func() { <-m.asking.Done() })
	go func() {
		m.running.Wait()
		close(m.done)
	}()
	if err := awaitStart(ctx, results, len(all)); err != nil {
		m.Quit()
		<-m.done
		return nil, err
	}
	// There were no slots until now, since adopted jobs count against `concurrent`.
	m.slots.resize(cfg.Concurrent)
	return m, nil
}

// awaitStart returns nil once one entry has started, and the others have had their chance.
func awaitStart(ctx context.Context, results <-chan error, count int) error {
	var (
		failures []error
		enough   <-chan time.Time
	)
	for range count {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-enough:
			return nil
		case err := <-results:
			if err != nil {
				failures = append(failures, err)
			} else if enough == nil {
				enough = time.After(stragglerPatience)
			}
		}
	}
	if len(failures) < count {
		return nil
	}
	return errors.Join(failures...)
}

// Reload moves to another config. Running jobs keep the one that they started with,
// and a changed entry works on as it was until its new form has started.
func (m *Manager) Reload(cfg *config.Config) error {
	all, err := settingsOf(cfg)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.asking.Err() != nil {
		return nil
	}
	m.slots.resize(cfg.Concurrent)

	old := m.entries
	m.entries = nil
	take := func(matches func(*entry) bool) *entry {
		position := slices.IndexFunc(old, matches)
		if position < 0 {
			return nil
		}
		found := old[position]
		old = slices.Delete(old, position, position+1)
		return found
	}
	all = slices.DeleteFunc(all, func(each settings) bool {
		same := take(func(e *entry) bool { return reflect.DeepEqual(e.settings, each) })
		if same != nil {
			m.entries = append(m.entries, same)
		}
		return same != nil
	})
	for _, each := range all {
		var predecessor *entry
		if earlier := take(func(e *entry) bool { return e.settings.sameRunner(each) }); earlier != nil {
			predecessor = earlier.handOver()
		}
		m.entries = append(m.entries, m.launch(each, predecessor, nil))
	}
	for _, removed := range old {
		removed.handOver().retire()
	}
	return nil
}

// Drain stops asking for jobs. The manager is done when its last job is.
func (m *Manager) Drain() { m.wind(m.stopAsking) }

// Stop stops asking for jobs and lets the open requests finish. The jobs run on, for another manager to adopt.
func (m *Manager) Stop() { m.wind(m.stopStaying) }

// Quit is Stop without the wait for the requests. If GitLab is just answering a request with a job, that job is lost.
func (m *Manager) Quit() { m.wind(m.stopWaiting) }

// wind takes the lock so that Reload launches nothing once the manager may be done.
func (m *Manager) wind(down context.CancelFunc) {
	m.mu.Lock()
	defer m.mu.Unlock()
	down()
}

// Done is closed once the manager has wound down.
func (m *Manager) Done() <-chan struct{} { return m.done }
