// Package intake is the manager's loop: hold room, ask GitLab, plan the job, place it, and clear up after it.
package intake

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
)

const defaultContactTimeout = 45 * time.Second

// Options are a manager's surroundings.
type Options struct {
	SystemID string
	Open     executor.Opener
	Log      *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
	// ContactTimeout is how long an agent tries to reach GitLab. 0 is the default.
	ContactTimeout time.Duration
	// AnswerTimeout is when a job request that GitLab cannot hold is overdue. 0 is the default.
	AnswerTimeout time.Duration

	// dial replaces the network between the manager and GitLab, in tests.
	dial gitlab.DialFunc
}

// Manager takes jobs for the runner entries of one config.
type Manager struct {
	options       Options
	slots         *slots
	concurrentIDs *idAllocator
	scheduler     *cellScheduler
	history       *jobHistory
	metrics       *managerMetrics

	// Each of these ends as the manager winds down a step further: Drain, Stop, Quit.
	asking, staying, waiting             context.Context
	stopAsking, stopStaying, stopWaiting context.CancelFunc

	mu      sync.Mutex
	runners reloadSet[runnerSettings]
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
	options.AnswerTimeout = cmp.Or(options.AnswerTimeout, defaultAnswerTimeout)
	m := &Manager{options: options, slots: newSlots(0), concurrentIDs: newIDAllocator(), scheduler: newCellScheduler(), history: newJobHistory(), done: make(chan struct{})}
	m.metrics = newManagerMetrics(options.Metrics)
	m.waiting, m.stopWaiting = context.WithCancel(context.Background())
	m.staying, m.stopStaying = context.WithCancel(m.waiting)
	m.asking, m.stopAsking = context.WithCancel(m.staying)

	m.runners = reloadSet[runnerSettings]{
		ctx: m.asking, sameIdentity: sameRunner,
		open: func(ctx context.Context, each runnerSettings) (worker[runnerSettings], error) {
			r, err := m.openRunner(ctx, each)
			if err != nil {
				return nil, fmt.Errorf("runner %s: %w", each.Label, err)
			}
			return r, nil
		},
		newTroubleLog: func(each runnerSettings) *troubleLog {
			return &troubleLog{log: options.Log.With("runner", each.Label), message: "Runner cannot start, and will be tried again", recoveryMessage: "Runner has started"}
		},
	}
	m.runners.running.start(func() { <-m.asking.Done() })
	go func() {
		m.runners.running.wait(context.Background())
		close(m.done)
	}()
	if err := m.runners.start(ctx, all); err != nil {
		m.Quit()
		<-m.done
		return nil, err
	}
	// There were no slots until now, since adopted jobs count against `concurrent`.
	m.slots.resize(cfg.Concurrent)
	return m, nil
}

// Reload moves to another config. Running jobs keep the one that they started with,
// and a changed entry or cell works on as it was until its new form has started.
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
	m.runners.reload(all)
	return nil
}

// Drain stops asking for jobs. The manager is done when its last job is.
func (m *Manager) Drain() { m.shutDown(m.stopAsking) }

// Stop stops asking for jobs and lets the open requests finish. The jobs run on, for another manager to adopt.
func (m *Manager) Stop() { m.shutDown(m.stopStaying) }

// Quit is Stop without the wait for the requests. If GitLab is just answering a request with a job, that job is lost.
func (m *Manager) Quit() { m.shutDown(m.stopWaiting) }

// shutDown takes the lock so that Reload launches nothing once the manager may be done.
func (m *Manager) shutDown(down context.CancelFunc) {
	m.mu.Lock()
	defer m.mu.Unlock()
	down()
}

// Done is closed once the manager has wound down.
func (m *Manager) Done() <-chan struct{} { return m.done }
