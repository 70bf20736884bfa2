// Package vm runs jobs on a pool of machines: in each one's Docker daemon, or on the machine itself.
// Package pool decides what to make and remove, and each machine's keeper who has its slots. This does the I/O.
package vm

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/keeper"
	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/registry"
	"github.com/berth-ci/berth/internal/schedule"
)

// firstContact is how long a start waits to hear of the jobs that are running, which count against `concurrent`.
const firstContact = 10 * time.Second

// Executor implements executor.Executor.
type Executor struct {
	kind
	settings *config.Autoscaler
	limits   pool.Limits
	provider pool.Provider
	images   *registry.Cache
	hello    keeper.Hello
	log      *slog.Logger
	metrics  entryMetrics

	// open ends with Close, and with it all that work counts.
	open  context.Context
	close context.CancelFunc
	work  sync.WaitGroup
	// listNow and decideNow cut the wait for the next of each short.
	listNow, decideNow chan struct{}
	// deleting counts the deletions that are under way.
	deleting atomic.Int32

	mu       sync.Mutex
	fleet    *pool.Fleet
	machines map[string]*machine
	listedAt time.Time
	// changed is closed, and replaced, when there is news of any machine.
	changed chan struct{}
	// promised counts job requests that a machine would be made for, and waiting the jobs that have come without a slot.
	promised, waiting int
	tracked           map[int64]bool
	retired           bool
	// fullSince is zero while there is room for a job.
	fullSince time.Time
	saidFull  bool
	// lastTrouble is the latest reason why a machine could not be had.
	lastTrouble              error
	troubledAt, complainedAt time.Time
}

// kind is what differs between the executors.
type kind interface {
	Site() job.Site
	Review(plan *job.Plan) error
	// hostFor makes no call.
	hostFor(m *machine) host
}

// Open lists the machines, and connects to those that there are.
func (p *Pools) Open(ctx context.Context, settings executor.Settings) (*Executor, error) {
	provider, kind, err := assemble(ctx, settings)
	if err != nil {
		return nil, err
	}
	return p.openWith(ctx, settings, provider, kind)
}

// openWith is Open for a provider and a kind that exist already.
func (p *Pools) openWith(ctx context.Context, settings executor.Settings, provider pool.Provider, kind kind) (*Executor, error) {
	runner := settings.Runner
	policies, err := schedule.NewPolicies(runner.PoolPolicies())
	if err != nil {
		return nil, err
	}
	limits := LimitsOf(runner)
	e := &Executor{
		kind:     kind,
		settings: &runner.Autoscaler,
		limits:   limits,
		provider: provider,
		images:   &p.images,
		hello: keeper.Hello{
			Owner:    settings.Owner,
			Manager:  strings.ToLower(rand.Text()[:10]),
			Capacity: limits.Capacity,
			MaxUses:  limits.MaxUses,
		},
		log:       settings.Log,
		metrics:   p.forEntry(entry{runner: runner.Label(), cell: runner.Cell.Name}),
		listNow:   make(chan struct{}, 1),
		decideNow: make(chan struct{}, 1),
		fleet:     pool.NewFleet(limits, policies),
		machines:  map[string]*machine{},
		changed:   make(chan struct{}),
		tracked:   map[int64]bool{},
	}
	e.open, e.close = context.WithCancel(context.Background())
	if err := e.list(ctx); err != nil {
		e.close()
		return nil, fmt.Errorf("listing the machines: %w", err)
	}
	for _, warning := range audit(ctx, e.provider) {
		e.log.Warn("Check the settings of the pool's group", "problem", warning)
	}
	e.waitForFirstConnections(ctx)
	p.add(e)
	e.work.Go(e.keepListing)
	e.work.Go(e.keepDeciding)
	return e, nil
}

// waitForFirstConnections returns once each running machine has been tried, or after a short time.
// The jobs on those machines count against `concurrent`, so the manager should know them before it asks for more.
func (e *Executor) waitForFirstConnections(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, firstContact)
	defer cancel()
	e.await(ctx, func() bool {
		for _, m := range e.machines {
			if m.status.State == pool.StateRunning && !m.tried {
				return false
			}
		}
		return true
	})
}

// LimitsOf puts either table's settings in the pool's terms.
func LimitsOf(runner *config.Runner) pool.Limits {
	const healthCheckInterval = 10 * time.Second
	a := runner.Autoscaler
	limits := pool.Limits{
		Capacity:       a.CapacityPerInstance,
		MaxUses:        a.MaxUseCount,
		MaxMachines:    a.MaxInstances,
		Rate:           float64(max(a.ScaleThrottle.Limit, 0)),
		Burst:          a.ScaleThrottle.Burst,
		BootTimeout:    time.Duration(a.Connector.Timeout),
		SilenceTimeout: time.Duration(a.FailureThreshold) * healthCheckInterval,
		DeletionRetry:  time.Duration(a.DeletionRetryInterval),
	}
	if runner.Executor == config.ExecutorMachine {
		limits.Capacity = 1
		limits.MaxUses = runner.Machine.MaxBuilds
		limits.MaxMachines = runner.Limit
		limits.MaxGrowth = runner.Machine.MaxGrowthRate
		limits.Rate = 0
		limits.BootTimeout = 30 * time.Minute // docker-machine also installs Docker
		limits.DeletionRetry = 30 * time.Second
	}
	return limits
}

// announce needs the lock.
func (e *Executor) announce() {
	close(e.changed)
	e.changed = make(chan struct{})
}

// await returns false if ctx ends before the condition holds. It calls that with the lock.
func (e *Executor) await(ctx context.Context, holds func() bool) bool {
	for {
		e.mu.Lock()
		done := holds()
		changed := e.changed
		e.mu.Unlock()
		if done {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// edit changes the state, and has whatever depends on it look again.
func (e *Executor) edit(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
	e.announce()
	nudge(e.decideNow)
}

func nudge(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// Ready implements executor.Executor. Machines that answer can take jobs even while their provider does not.
func (*Executor) Ready() error { return nil }

// Review implements executor.Executor.
func (e *Executor) Review(plan *job.Plan) error {
	if slices.ContainsFunc(plan.Caches, job.Cache.OnDisk) {
		plan.Warnings = append(plan.Warnings, "The job's cache lasts only as long as its machine: this runner has no [runners.cache] bucket")
	}
	return e.kind.Review(plan)
}

// Seats implements executor.Executor.
func (e *Executor) Seats() (seats []job.Seat) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, m := range e.machines {
		for _, slot := range m.state.Slots {
			if slot.Job != 0 {
				seats = append(seats, slot.Seat)
			}
		}
	}
	return seats
}

// Retire implements executor.Executor.
func (e *Executor) Retire() { e.edit(func() { e.retired = true }) }

// Vacate implements executor.Vacater. A machine that is booting cannot say yet whether it is in use, so it is waited for.
func (e *Executor) Vacate(ctx context.Context) {
	booting, cancel := context.WithTimeout(ctx, e.limits.BootTimeout)
	defer cancel()
	e.await(booting, func() bool { return !e.fleet.Growing(time.Now()) })
	if err := e.lastDeletions("the config no longer has its pool"); err != nil {
		e.log.Warn("Machines could not be deleted, and no manager may come for them", "error", err)
	}
}

// Close implements executor.Executor.
func (e *Executor) Close() {
	e.metrics.pools.remove(e)
	e.Retire()
	var why string
	if e.settings.DeleteInstancesOnShutdown {
		why = "the manager exits"
	}
	if err := e.lastDeletions(why); err != nil {
		e.log.Warn("Machines could not be deleted, and are left to the next manager", "error", err)
	}
	e.close()
	e.work.Wait()
}
