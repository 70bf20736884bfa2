package vm

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-ci/berth/internal/broadcast"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/remote"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/logonce"
	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/registry"
	"github.com/berth-ci/berth/internal/schedule"
)

// firstConnectTimeout is how long Open waits for the machines that run already.
const firstConnectTimeout = 10 * time.Second

// Executor implements executor.Executor for one runner entry's pool.
type Executor struct {
	executor.NoopLease
	backend
	settings *config.Autoscaler
	limits   pool.Limits
	provider pool.Provider
	images   *registry.Cache
	manager  *remote.Manager
	log      *slog.Logger
	metrics  entryMetrics
	isPaused func() bool

	// untilClose ends with Close, which then waits for the workers.
	untilClose context.Context
	cancel     context.CancelFunc
	workers    sync.WaitGroup
	// listNow wakes listLoop, and decideNow wakes scaleLoop.
	listNow, decideNow chan struct{}
	// deleting counts the deletions that are under way.
	deleting atomic.Int32

	// mu guards all that follows.
	mu       sync.Mutex
	fleet    *pool.Fleet
	machines map[string]*machine
	listedAt time.Time
	// listingBegan is when the provider was asked for that listing.
	listingBegan time.Time
	// changed is notified whenever the state changes.
	changed broadcast.Signal
	// listed is notified after each listing.
	listed broadcast.Signal
	// onDemand counts the reservations that have no slot, and that a machine would be created for.
	onDemand int
	// waiting counts the accepted jobs that have no slot yet.
	waiting int
	// queue has those of them that are not asking a machine right now, in order of arrival.
	queue         []slotWaiter
	intakeStopped bool
	// fullSince is zero while there is room for a job.
	fullSince time.Time
	fullLog   logonce.Problem
	// lastErr is the latest failure to list, create or delete machines, or to reach a new one.
	lastErr error
	// lastErrAt is when the provider last failed.
	lastErrAt time.Time
	errLog    logonce.Problem
}

// Open returns the executor of a runner entry. It lists the machines, and connects to those that there are.
func (p *Pools) Open(ctx context.Context, settings executor.Settings) (*Executor, error) {
	provider, backend, err := openProviderAndBackend(ctx, settings)
	if err != nil {
		return nil, err
	}
	return p.openWith(ctx, settings, provider, backend)
}

// openWith is Open for a given provider and backend.
func (p *Pools) openWith(ctx context.Context, settings executor.Settings, provider pool.Provider, backend backend) (*Executor, error) {
	runner := settings.Runner
	policies, err := schedule.NewPolicies(runner.PoolPolicies())
	if err != nil {
		return nil, err
	}
	limits := LimitsOf(runner)
	e := &Executor{
		backend:   backend,
		settings:  &runner.Autoscaler,
		limits:    limits,
		provider:  provider,
		images:    &p.images,
		manager:   remote.NewManager(settings.Owner, remote.Limits{Capacity: limits.Capacity, MaxUses: limits.MaxUses}),
		log:       settings.Log,
		metrics:   p.forEntry(entryName{runner: runner.Label(), cell: runner.Cell.Name}),
		isPaused:  settings.IsPaused,
		listNow:   make(chan struct{}, 1),
		decideNow: make(chan struct{}, 1),
		fleet:     pool.NewFleet(limits, policies),
		machines:  map[string]*machine{},
		errLog:    logonce.Problem{Reminder: time.Minute},
	}
	e.untilClose, e.cancel = context.WithCancel(context.Background())
	if err := e.list(ctx); err != nil {
		e.cancel()
		return nil, fmt.Errorf("listing the machines: %w", err)
	}
	for _, warning := range audit(ctx, e.provider) {
		e.log.Warn("Check the settings of the pool's group", "problem", warning)
	}
	e.waitForFirstConnections(ctx)
	p.add(e)
	e.workers.Go(e.listLoop)
	e.workers.Go(e.scaleLoop)
	return e, nil
}

// waitForFirstConnections returns once each running machine has been tried, or after a short time.
// The jobs on those machines count against `concurrent`, so the manager should know them before it asks for more.
func (e *Executor) waitForFirstConnections(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, firstConnectTimeout)
	defer cancel()
	e.waitFor(ctx, &e.changed, func() bool {
		for _, m := range e.machines {
			if m.status.State == pool.StateRunning && !m.connectTried {
				return false
			}
		}
		return true
	})
}

// waitFor waits until the condition is true, or ctx ends. It calls the condition after each signal, with the lock held.
func (e *Executor) waitFor(ctx context.Context, signal *broadcast.Signal, condition func() bool) {
	for {
		e.mu.Lock()
		done := condition()
		changed := signal.Next()
		e.mu.Unlock()
		if done {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// update calls change with the lock held, and then wakes all that depend on the state.
func (e *Executor) update(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
	e.notifyLocked()
}

func (e *Executor) notifyLocked() {
	e.changed.Notify()
	e.wakeFirstWaiterLocked()
	wake(e.decideNow)
}

// wake signals a loop without waiting for it.
func wake(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// Ready implements executor.Executor. Machines that answer can take jobs even while their provider does not.
func (*Executor) Ready() error { return nil }

// Validate implements executor.Executor.
func (e *Executor) Validate(plan *job.Plan) error {
	if slices.ContainsFunc(plan.Caches, job.Cache.OnDisk) {
		plan.Warnings = append(plan.Warnings, "The job's cache lasts only as long as its machine: this runner has no [runners.cache] bucket")
	}
	return e.backend.Validate(plan)
}

// UsedConcurrentIDs implements executor.Executor.
func (e *Executor) UsedConcurrentIDs() *job.ConcurrentIDSet {
	var usedIDs []job.ConcurrentIDs
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, m := range e.machines {
		usedIDs = append(usedIDs, m.host.UsedConcurrentIDs()...)
	}
	return job.NewConcurrentIDSet(usedIDs...)
}

// StopIntake implements executor.Executor.
func (e *Executor) StopIntake() { e.update(func() { e.intakeStopped = true }) }

// ReleaseIdle implements executor.IdleReleaser. It first waits for booting machines, which cannot say yet whether they are in use.
func (e *Executor) ReleaseIdle(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, e.limits.BootTimeout)
	defer cancel()
	e.waitFor(ctx, &e.changed, func() bool { return !e.fleet.Growing(time.Now()) })
	if err := e.deleteBeforeExit("the config no longer has its pool"); err != nil {
		e.log.Warn("Machines could not be deleted, and no manager may come for them", "error", err)
	}
}

// Close implements executor.Executor.
func (e *Executor) Close() {
	e.metrics.pools.remove(e)
	e.StopIntake()
	var why string
	if e.settings.DeleteInstancesOnShutdown {
		why = "the manager exits"
	}
	if err := e.deleteBeforeExit(why); err != nil {
		e.log.Warn("Machines could not be deleted, and are left to the next manager", "error", err)
	}
	e.cancel()
	e.workers.Wait()
}
