package manager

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
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
	"github.com/berth-ci/berth/internal/pause"
	"github.com/berth-ci/berth/internal/session"
	"github.com/berth-ci/berth/internal/tracing"
)

const defaultContactTimeout = 45 * time.Second

// Options are what a manager needs besides its config.
type Options struct {
	SystemID string
	Open     executor.Opener
	// OpenJournal returns the journal for those of a runner's cells whose executor has none. It may be nil.
	OpenJournal func(ctx context.Context, owner job.Owner, log *slog.Logger) (journal.Journal, error)
	Log         *slog.Logger
	// Pauses may be nil. Those that exist must be in it before Start.
	Pauses *pause.Active
	// Metrics may be nil.
	Metrics prometheus.Registerer
	// Traces may be nil.
	Traces *tracing.Exporter
	// Sessions serves the jobs' web terminals. It may be nil.
	Sessions *session.Server
	// ContactTimeout is how long an agent tries to reach GitLab. 0 is the default.
	ContactTimeout time.Duration
	// AnswerTimeout is when a job request that GitLab cannot hold is overdue. 0 is the default.
	AnswerTimeout time.Duration
	// Dial replaces the network between the manager and GitLab, in tests.
	Dial gitlab.DialFunc
	// WallClock replaces the clock by which a suspension is noticed, in tests.
	WallClock func() time.Time

	// single is set by StartSingle.
	single *Single
}

// Manager takes jobs for the runners of one config.
type Manager struct {
	options       Options
	started       time.Time
	limiter       *limiter
	concurrentIDs *idAllocator
	jobStatus     *jobStatusStore
	metrics       *managerMetrics
	shutdown      *shutdown
	suspensions   *suspendDetector
	done          chan struct{}

	mu      sync.Mutex
	runners reloadableSet[runnerSettings]
}

// Start starts every runner of the config, and begins to take jobs. It fails only if none can start:
// the others are tried again, so that one revoked token does not stop a fleet.
func Start(ctx context.Context, cfg *config.Config, options Options) (*Manager, error) {
	settings, err := settingsOf(cfg)
	if err == nil {
		settings, err = options.single.chooseRunner(settings)
	}
	if err != nil {
		return nil, err
	}
	m := newManager(options)
	m.runners.running.start(func() { <-m.shutdown.until(phaseDraining).Done() }) // a manager without runners waits for a reload
	untilDone, markDone := context.WithCancel(context.Background())
	go m.suspensions.run(untilDone)
	go func() {
		m.runners.running.wait(context.Background())
		markDone()
		close(m.done)
	}()
	if err := m.runners.start(ctx, settings); err != nil {
		m.Quit()
		<-m.done
		return nil, err
	}
	if options.Metrics != nil {
		options.Metrics.MustRegister(tokenCollector{m})
	}
	// No job is requested until now, since the adopted ones count against `concurrent`.
	m.limiter.setConcurrent(cfg.Concurrent)
	return m, nil
}

func newManager(options Options) *Manager {
	options.ContactTimeout = cmp.Or(options.ContactTimeout, defaultContactTimeout)
	options.AnswerTimeout = cmp.Or(options.AnswerTimeout, defaultAnswerTimeout)
	if options.WallClock == nil {
		options.WallClock = wallClock
	}
	m := &Manager{
		options:       options,
		started:       time.Now(),
		limiter:       newLimiter(),
		concurrentIDs: newIDAllocator(),
		jobStatus:     newJobStatusStore(),
		metrics:       newManagerMetrics(options.Metrics),
		shutdown:      newShutdown(),
		suspensions:   newSuspendDetector(options.WallClock),
		done:          make(chan struct{}),
	}
	m.runners = reloadableSet[runnerSettings]{
		ctx: m.shutdown.until(phaseDraining),
		open: func(ctx context.Context, settings runnerSettings) (reloadable[runnerSettings], error) {
			r, err := m.openRunner(ctx, settings)
			if err != nil {
				return nil, fmt.Errorf("runner %s: %w", settings.Label, err)
			}
			return r, nil
		},
		newTroubleLog: func(settings runnerSettings) *troubleLog {
			return newStartTroubleLog(options.Log.With("runner", settings.Label), "Runner")
		},
		sameIdentity: sameRunner,
	}
	return m
}

// Reload applies another config. Running jobs keep the one that they started with,
// and a changed runner or cell keeps its old settings until it has started with the new ones.
func (m *Manager) Reload(cfg *config.Config) error {
	settings, err := settingsOf(cfg)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.shutdown.reached(phaseDraining) {
		return nil
	}
	m.limiter.setConcurrent(cfg.Concurrent)
	m.runners.reload(settings)
	return nil
}

// Drain stops asking for jobs. The manager is done when its last job is.
func (m *Manager) Drain() { m.shutDown(phaseDraining) }

// Stop stops asking for jobs and lets the open requests finish. The jobs run on, for another manager to adopt.
func (m *Manager) Stop() { m.shutDown(phaseStopping) }

// Quit is Stop without the wait for the requests. If GitLab is just answering a request with a job, that job is lost.
func (m *Manager) Quit() { m.shutDown(phaseQuitting) }

// shutDown advances the shutdown. It takes the lock so that Reload starts nothing once the manager may be done.
func (m *Manager) shutDown(to shutdownPhase) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.shutdown.advance(to)
}

// Done is closed once the manager has shut down.
func (m *Manager) Done() <-chan struct{} { return m.done }
