package intake

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/bucket"
	"github.com/berth-ci/berth/internal/executor"
)

const (
	adoptInterval = time.Second
	// unreadyInterval is how often an executor that cannot take a job is looked at.
	unreadyInterval = 200 * time.Millisecond
	// reserveTimeout is how long a cell may keep the others waiting.
	reserveTimeout = 2 * time.Second
)

// cell is a place of a runner entry that has started. An entry without cells has one, with no name.
type cell struct {
	cellSettings
	name     string
	runner   *runner
	log      *slog.Logger
	executor executor.Executor
	bucket   *bucket.Bucket
	unready  troubleLog
	// users keep the executor open: jobs, and the requests that may bring one.
	users taskGroup

	// The board's lock guards the rest.
	rank  int
	usage *cellUsage
	// noRoom is the executor's last word until that may have changed, and otherwise nil.
	noRoom  *executor.NoRoomError
	breaker circuitBreaker
}

func (r *runner) cellLog(settings cellSettings) *slog.Logger {
	if name := settings.Runner.Cell.Name; name != "" {
		return r.log.With("cell", name)
	}
	return r.log
}

// openCell checks the executor, and adopts the jobs that are waiting for a manager.
func (r *runner) openCell(ctx context.Context, settings cellSettings) (_ worker[cellSettings], err error) {
	c := &cell{cellSettings: settings, name: settings.Runner.Cell.Name, rank: settings.Runner.Cell.Group, runner: r, log: r.cellLog(settings)}
	c.unready = troubleLog{log: c.log, message: "Not asking for jobs", recoveryMessage: "Asking for jobs again"}
	if settings.Runner.Cache.HasBucket() {
		c.bucket, err = bucket.Open(settings.Runner.Cache, r.Endpoint)
	}
	if err == nil {
		c.executor, err = r.manager.options.Open(ctx, executor.Settings{
			Runner: &c.Runner, AgentImage: settings.AgentImage, Owner: r.key.owner, Secrets: settings.Secrets,
			CheckInterval: r.CheckInterval, Log: c.log,
		})
	}
	switch {
	case err != nil && c.name != "":
		return nil, fmt.Errorf("cell %s: %w", c.name, err)
	case err != nil:
		return nil, err
	}
	r.metrics.initCellCounters(c.name)
	r.scheduler.update(func() { c.usage = r.scheduler.usageLocked(r.key, c.name) })
	c.adopt(ctx)
	r.scheduler.update(func() { r.cells = append(r.cells, c) })
	return c, nil
}

func (c *cell) run(ctx context.Context) {
	r := c.runner
	defer c.executor.Close()
	if r.reloaded.Load() {
		c.log.Info("New settings are in use")
	}
	withdraw := func() {
		r.scheduler.update(func() { r.cells = slices.DeleteFunc(r.cells, func(other *cell) bool { return other == c }) })
		c.executor.Retire()
	}
	defer context.AfterFunc(ctx, withdraw)() // at once, while an adoption may still be under way
	for backoff.Sleep(ctx, adoptInterval) {
		c.unready.set(c.executor.Ready())
		c.adopt(ctx)
	}
	withdraw()
	if !c.users.wait(r.shutdown.until(phaseClosed)) || r.manager.shutdown.reached(phaseDraining) {
		return
	}
	if warm, ok := c.executor.(executor.Vacater); ok {
		warm.Vacate(r.manager.shutdown.until(phaseDraining))
	}
	c.log.Debug("The cell's earlier settings are no longer in use")
}

// updateInPlace takes a new position among the cells.
func (c *cell) updateInPlace(settings cellSettings) bool {
	rank := settings.Runner.Cell.Group
	settings.Runner.Cell.Group = c.Runner.Cell.Group
	if !reflect.DeepEqual(settings, c.cellSettings) {
		return false
	}
	c.runner.scheduler.update(func() { c.rank = rank })
	return true
}

// limit is 0 for none. An entry without cells leaves its own to the manager's slots.
func (c *cell) limit() int {
	if c.name == "" {
		return 0
	}
	return c.Runner.Limit
}

func (c *cell) adopt(ctx context.Context) {
	r := c.runner
	for _, placement := range c.executor.Adopt(ctx) {
		slot := r.newSlot()
		reservation := c.reserveForAdopted(placement.Record())
		slot.forceAcquire()
		r.jobs.start(func() {
			defer slot.release()
			defer reservation.release()
			supervisor := r.newSupervisor(placement.Record(), reservation.name)
			defer supervisor.stopSupervising()
			supervisor.log.Info("Job adopted")
			if outcome, ended := supervisor.await(placement, func() {}); ended {
				supervisor.finish(outcome, placement)
			}
		})
	}
}

// reserveRoom returns nil if there is no room, and the cell is then passed over until there may be.
func (c *cell) reserveRoom(ctx context.Context) executor.Reservation {
	err := c.executor.Ready()
	c.unready.set(err)
	if err == nil {
		var reservation executor.Reservation
		reservation, err = c.reserveWithTimeout(ctx)
		if err == nil {
			return reservation
		}
	}
	noRoom, ok := errors.AsType[*executor.NoRoomError](err)
	if !ok {
		noRoom = &executor.NoRoomError{Retry: unreadyInterval}
	}
	scheduler := c.runner.scheduler
	scheduler.mu.Lock()
	defer scheduler.mu.Unlock()
	c.noRoom = noRoom
	go func() {
		noRoom.Wait(c.runner.shutdown.until(phaseClosed))
		scheduler.update(func() {
			if c.noRoom == noRoom { // or a later word stands
				c.noRoom = nil
			}
		})
	}()
	return nil
}

var errReserveTimeout = errors.New("it took more than " + reserveTimeout.String() + " to reserve room")

func (c *cell) reserveWithTimeout(ctx context.Context) (executor.Reservation, error) {
	if c.name == "" {
		return c.executor.Reserve(ctx)
	}
	type result struct {
		reservation executor.Reservation
		err         error
	}
	answer := make(chan result)
	abandoned := make(chan struct{})
	c.users.start(func() {
		reservation, err := c.executor.Reserve(ctx)
		select {
		case answer <- result{reservation, err}:
		case <-abandoned:
			if err == nil {
				reservation.Release()
			}
		}
	})
	select {
	case got := <-answer:
		return got.reservation, got.err
	case <-time.After(reserveTimeout):
		close(abandoned)
		c.recordFailure(errReserveTimeout.Error(), breakerThreshold)
		return nil, errReserveTimeout
	}
}

// recordFailure never sets aside an entry's only place: its failures are then the best sign that there is.
func (c *cell) recordFailure(why string, weight int) {
	scheduler := c.runner.scheduler
	scheduler.mu.Lock()
	defer scheduler.mu.Unlock()
	if c.name != "" && c.breaker.recordFailure(time.Now(), why, weight) {
		c.log.Error("Cell is set aside", "cause", why, "for", c.breaker.cooldown)
		time.AfterFunc(c.breaker.cooldown, func() { scheduler.update(func() {}) })
	}
}
