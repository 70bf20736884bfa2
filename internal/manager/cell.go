package manager

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/bucket"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/journal"
)

// adoptInterval is how often a cell looks for jobs that have lost their manager.
const adoptInterval = time.Second

// cell is one open executor of a runner, such as a namespace in one cluster. A runner whose config lists no cells has one, with no name.
type cell struct {
	cellSettings
	name     string
	runner   *runner
	log      *slog.Logger
	executor executor.Executor
	// bucket is nil unless the cache is in object storage.
	bucket  *bucket.Bucket
	unready troubleLog
	// journal is the executor's own if hasOwnJournal is true, and otherwise the runner's. It is nil if there is none.
	journal        journal.Journal
	hasOwnJournal  bool
	journalTrouble troubleLog
	// untilTakenOver ends when other managers may have the cell's jobs, with the reason as its cause. It also ends with the cell.
	untilTakenOver    context.Context
	markTakenOver     context.CancelCauseFunc
	suspensionsAtOpen int
	// users keep the executor open: jobs, and the requests that may bring one.
	users taskGroup

	// The limiter's lock guards the rest.

	// rank is the position of its [[runners.cells]] entry in the config.
	rank  int
	usage *cellUsage
	// noRoom is why the executor last refused a reservation. It is nil once there may be room again.
	noRoom  *executor.NoRoomError
	breaker circuitBreaker
}

// cellLog returns the log of the cell with that name, or for "" the runner's.
func (r *runner) cellLog(name string) *slog.Logger {
	if name == "" {
		return r.log
	}
	return r.log.With("cell", name)
}

// openCell opens the executor, adopts the jobs that have no manager, and only then offers the cell for new jobs.
func (r *runner) openCell(ctx context.Context, settings cellSettings) (reloadable[cellSettings], error) {
	log := r.cellLog(settings.Runner.Cell.Name)
	c := &cell{
		cellSettings: settings,
		name:         settings.Runner.Cell.Name,
		runner:       r,
		log:          log,
		unready:      troubleLog{log: log, message: "Not asking for jobs", recoveryMessage: "Asking for jobs again"},
		journalTrouble: troubleLog{
			log:             log,
			message:         "The journal cannot be written, so a job that waits is lost if this manager is killed",
			recoveryMessage: "The journal works again",
			isWarning:       true,
		},
		suspensionsAtOpen: r.manager.suspensions.count(),
		rank:              settings.Runner.Cell.Group,
	}
	if err := c.open(ctx); err != nil {
		if c.isImplicit() {
			return nil, err
		}
		return nil, fmt.Errorf("cell %s: %w", c.name, err)
	}
	c.untilTakenOver, c.markTakenOver = context.WithCancelCause(r.shutdown.until(phaseClosed))
	r.metrics.initCellCounters(c.name)
	c.adopt(ctx)
	r.updateCells(func() {
		c.usage = r.limiter.usageLocked(r.key, c.name)
		r.cells = append(r.cells, c)
		shared := r.sharedCellsLocked()
		shared.open = append(shared.open, c)
	})
	return c, nil
}

// open opens the cell's bucket, executor and journal.
func (c *cell) open(ctx context.Context) (err error) {
	r := c.runner
	if c.Runner.Cache.HasBucket() {
		c.bucket, err = bucket.Open(c.Runner.Cache, r.Endpoint)
		if err != nil {
			return err
		}
	}
	c.executor, err = r.manager.options.Open(ctx, executor.Settings{
		Runner:        &c.Runner,
		AgentImage:    c.AgentImage,
		Owner:         r.key.owner,
		Secrets:       c.Secrets,
		CheckInterval: r.CheckInterval,
		Log:           c.log,
		Paused: func() bool {
			_, paused := r.pauseOver(c.name)
			return paused
		},
	})
	if err != nil {
		return err
	}
	c.journal = c.executor.Journal()
	c.hasOwnJournal = c.journal != nil
	if !c.hasOwnJournal {
		c.journal = r.fallbackJournal(ctx)
	}
	return nil
}

// run adopts jobs until ctx ends, and closes the executor after the cell's last job. It returns sooner if the cell is taken over.
func (c *cell) run(ctx context.Context) {
	r := c.runner
	defer c.executor.Close()
	defer c.markTakenOver(nil)
	if r.reloaded.Load() {
		c.log.Info("New settings are in use")
	}
	unregister := context.AfterFunc(ctx, c.stopIntake) // at once, even while an adoption is under way
	defer unregister()
	for backoff.Sleep(ctx, adoptInterval) && !c.isTakenOver(0) {
		c.unready.set(c.executor.Ready())
		c.adopt(ctx)
	}
	c.stopIntake() // again, since no new user may arrive after the wait has begun
	idle := c.users.wait(c.untilTakenOver)
	if c.isTakenOver(0) {
		c.log.Warn("Starting over, since other managers may have taken this one's jobs", "cause", context.Cause(c.untilTakenOver))
		lettingGo, cancel := context.WithTimeout(context.Background(), letGoTimeout)
		defer cancel()
		c.users.wait(lettingGo)
		return
	}
	if !idle || r.manager.shutdown.reached(phaseDraining) {
		return
	}

	// The manager goes on, so a reload has replaced or removed the cell.
	if releaser, ok := c.executor.(executor.IdleReleaser); ok {
		releaser.ReleaseIdle(r.manager.shutdown.until(phaseDraining))
	}
	c.log.Debug("The cell's earlier settings are no longer in use")
}

// stopIntake makes the cell take no more reservations. It may be called twice.
func (c *cell) stopIntake() {
	r := c.runner
	r.updateCells(func() {
		isThis := func(other *cell) bool { return other == c }
		r.cells = slices.DeleteFunc(r.cells, isThis)
		shared := r.sharedCellsLocked()
		shared.open = slices.DeleteFunc(shared.open, isThis)
	})
	c.executor.StopIntake()
}

// updateInPlace applies a new position among the cells. Any other change needs a new cell.
func (c *cell) updateInPlace(settings cellSettings) bool {
	rank := settings.Runner.Cell.Group
	settings.Runner.Cell.Group = c.Runner.Cell.Group
	if !reflect.DeepEqual(settings, c.cellSettings) {
		return false
	}
	c.runner.updateCells(func() { c.rank = rank })
	return true
}

// limit returns the cell's own limit, or 0 for none. For an implicit cell, Runner.Limit is the runner's, which the slots enforce.
func (c *cell) limit() int {
	if c.isImplicit() {
		return 0
	}
	return c.Runner.Limit
}

// adopt takes over the jobs that have lost their manager: first those that the executor has, and then those in the journal.
func (c *cell) adopt(ctx context.Context) {
	for _, placement := range c.executor.Adopt(ctx) {
		c.adoptJob(placement)
	}
	if c.journal == nil {
		return
	}
	for _, entry := range c.journal.Orphans(ctx) {
		c.runner.limiter.mu.Lock()
		reservation := c.keepOpenLocked()
		c.runner.limiter.mu.Unlock()
		c.runner.recoverJob(entry, reservation, c.journal)
	}
}

// recordFailure counts weight failures against the cell's circuit breaker.
// An implicit cell has none: with no other cell to go to, failed jobs are the clearest sign of the trouble.
func (c *cell) recordFailure(reason string, weight int) {
	if c.isImplicit() {
		return
	}
	l := c.runner.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	opened := c.breaker.recordFailure(time.Now(), reason, weight)
	if opened {
		c.log.Error("Cell is set aside", "cause", reason, "for", c.breaker.cooldown)
		time.AfterFunc(c.breaker.cooldown, c.runner.notifyCellsChanged)
	}
}
