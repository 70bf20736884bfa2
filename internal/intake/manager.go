// Package intake is the manager's loop: hold room, ask GitLab, plan the job, place it, and clear up after it.
package intake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
)

const (
	defaultContactTimeout = 45 * time.Second
	// reopenInterval is the rest between tries of a runner entry that could not start.
	reopenInterval = 15 * time.Second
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
	asking, staying, waiting             context.Context //nolint:containedctx // the manager's lifetime
	stopAsking, stopStaying, stopWaiting context.CancelFunc

	mu      sync.Mutex
	entries []*entry
	running sync.WaitGroup
	done    chan struct{}
}

// entry is one generation of a [[runners]] table.
type entry struct {
	settings settings
	asking   context.Context //nolint:containedctx // the entry's lifetime
	// retire makes it ask for no more jobs, and end with its last one.
	retire context.CancelFunc
	// replaces are the earlier generations, which work on until this one can.
	replaces []*entry
}

// Start opens every runner entry and begins to take jobs. It fails only if none can start:
// the others are tried again, so that one revoked token does not stop a fleet.
func Start(ctx context.Context, cfg *config.Config, options Options) (*Manager, error) {
	options.ContactTimeout = cmp.Or(options.ContactTimeout, defaultContactTimeout)
	m := &Manager{options: options, slots: newSlots(cfg.Concurrent), seats: newSeats(), done: make(chan struct{})}
	m.waiting, m.stopWaiting = context.WithCancel(context.Background())
	m.staying, m.stopStaying = context.WithCancel(m.waiting)
	m.asking, m.stopAsking = context.WithCancel(m.staying)
	all, err := settingsOf(cfg)
	if err != nil {
		return nil, err
	}

	// No entry asks until all have adopted, since those jobs count against `concurrent`. A slow one is not waited for.
	m.slots.resize(0)
	results := make(chan error, len(all))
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
	m.slots.resize(cfg.Concurrent)
	return m, nil
}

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
				enough = time.After(2 * time.Second)
			}
		}
	}
	if len(failures) < count {
		return nil
	}
	return errors.Join(failures...)
}

// launch runs an entry in the background. The result of its first try to start goes to first, if that is not nil.
func (m *Manager) launch(settings settings, replaces []*entry, first chan<- error) *entry {
	e := &entry{settings: settings, replaces: replaces}
	e.asking, e.retire = context.WithCancel(m.asking)
	log := m.options.Log.With("runner", settings.Runner.Label())
	trouble := condition{log: log, began: "Runner cannot start, and will be tried again", ended: "Runner has started"}
	m.running.Go(func() {
		for {
			r, err := m.open(e.asking, settings, log)
			if first != nil {
				first <- wrap(settings.Runner, err)
			}
			if err == nil {
				trouble.set(nil)
				e.retireReplaced()
				r.run(e.asking)
				return
			}
			// At the start, this error may be the program's last word, and is then not logged as well.
			if first != nil && !backoff.Sleep(e.asking, time.Second) || e.asking.Err() != nil {
				return
			}
			first = nil
			trouble.set(err)
			if !backoff.Sleep(e.asking, reopenInterval) {
				return
			}
		}
	})
	return e
}

func wrap(runner config.Runner, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("runner %s: %w", runner.Label(), err)
}

func (e *entry) retireReplaced() {
	for _, earlier := range e.replaces {
		earlier.retire()
		earlier.retireReplaced()
	}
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
		var replaces []*entry
		if earlier := take(func(e *entry) bool { return e.settings.sameRunner(each) }); earlier != nil {
			replaces = []*entry{earlier}
		}
		m.entries = append(m.entries, m.launch(each, replaces, nil))
	}
	(&entry{replaces: old}).retireReplaced()
	return nil
}

// Drain stops asking for jobs. The manager is done when its last job is.
func (m *Manager) Drain() { m.wind(m.stopAsking) }

// Stop stops asking for jobs and lets the open requests finish. The jobs run on, for another manager to adopt.
func (m *Manager) Stop() { m.wind(m.stopStaying) }

// Quit is Stop without the wait. If GitLab is just answering a request with a job, that job is lost.
func (m *Manager) Quit() { m.wind(m.stopWaiting) }

func (m *Manager) wind(down context.CancelFunc) {
	m.mu.Lock()
	defer m.mu.Unlock()
	down()
}

// Done is closed once the manager has wound down.
func (m *Manager) Done() <-chan struct{} { return m.done }
