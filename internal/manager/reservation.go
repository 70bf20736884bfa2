package manager

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

const (
	// unreadyInterval is how often an executor that cannot take a job is asked again.
	unreadyInterval = 200 * time.Millisecond
	// reserveTimeout is how long a cell may take to reserve room, while the other cells wait.
	reserveTimeout = 2 * time.Second
)

// reservationState says how a cellReservation counts against its cell's limit.
type reservationState int

const (
	// reservationReleased does not count.
	reservationReleased reservationState = iota
	// reservedForRequest is within the limit, and has no job yet.
	reservedForRequest
	// reservationQueued is for a job that waits until the cell is below its limit.
	reservationQueued
	// reservedForJob is for a job that is in the cell.
	reservedForJob
)

// cellReservation is room for one job in one cell, held first for a job request and then for its job.
// It keeps the cell's executor open until release.
type cellReservation struct {
	cell *cell
	// name and usage are those of the cell that it counts against.
	// That is usually the cell above. It differs for a job adopted from another cell that shares its namespace or folder.
	name  string
	usage *cellUsage
	// inExecutor is the executor's own reservation. It is nil for a job that was queued or adopted, and once the job is placed.
	inExecutor executor.Reservation

	// The limiter's lock guards the rest.
	state reservationState
	// isProbe is true while it is the one reservation that the cell's open circuit breaker admits.
	isProbe bool
}

func anyCell(*cell) bool { return true }

// reserve returns a reservation in the best eligible cell that has room.
// If none has, it returns nil, and a channel that is closed when one may.
func (r *runner) reserve(ctx context.Context, eligible func(*cell) bool) (*cellReservation, <-chan struct{}) {
	for {
		r.limiter.mu.Lock()
		best := r.policy.chooseLocked(r.cells, time.Now(), eligible)
		changed := r.sharedCellsLocked().changed.Next()
		if best == nil || ctx.Err() != nil {
			r.limiter.mu.Unlock()
			return nil, changed
		}
		reservation := best.newReservationLocked(reservedForRequest)
		r.limiter.mu.Unlock()

		reservation.inExecutor = best.reserveInExecutor(ctx)
		if reservation.inExecutor != nil {
			return reservation, nil
		}
		reservation.release()
	}
}

// reserveInExecutor returns the executor's reservation, or nil if it has no room. The cell is then skipped until it may have some.
func (c *cell) reserveInExecutor(ctx context.Context) executor.Reservation {
	if c.isTakenOver(0) {
		c.skipUntilRoom(journal.ErrTakenOver)
		return nil
	}
	err := c.executor.Ready()
	c.unready.set(err)
	if err != nil {
		c.skipUntilRoom(err)
		return nil
	}
	room, err := c.reserveWithTimeout(ctx)
	if err != nil {
		c.skipUntilRoom(err)
		return nil
	}
	return room
}

// skipUntilRoom keeps the cell from being chosen for as long as a NoRoomError says, or briefly after any other error.
func (c *cell) skipUntilRoom(err error) {
	noRoom, ok := errors.AsType[*executor.NoRoomError](err)
	if !ok {
		noRoom = &executor.NoRoomError{Retry: unreadyInterval}
	}
	r := c.runner
	r.limiter.mu.Lock()
	defer r.limiter.mu.Unlock()
	c.noRoom = noRoom
	go func() {
		noRoom.Wait(r.shutdown.until(phaseClosed))
		r.updateCells(func() {
			if c.noRoom == noRoom { // a later refusal has its own wait
				c.noRoom = nil
			}
		})
	}()
}

var errReserveTimeout = errors.New("it took more than " + reserveTimeout.String() + " to reserve room")

// reserveWithTimeout calls the executor's Reserve. If that is slow, it opens the circuit breaker, so that the other cells get the jobs.
func (c *cell) reserveWithTimeout(ctx context.Context) (executor.Reservation, error) {
	if c.isImplicit() {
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

// reserveQueued returns a queued reservation, for a job that this manager has already accepted. It returns nil if no cell is eligible.
func (r *runner) reserveQueued(eligible func(*cell) bool) *cellReservation {
	r.limiter.mu.Lock()
	defer r.limiter.mu.Unlock()
	best := r.policy.chooseQueueLocked(r.cells, time.Now(), eligible)
	if best == nil {
		return nil
	}
	return best.newReservationLocked(reservationQueued)
}

// reserveForAdopted returns the reservation of an adopted job, whatever the limit.
// It counts against the cell that the job's record names, if the config still has that cell.
func (c *cell) reserveForAdopted(record job.Record) *cellReservation {
	r := c.runner
	r.limiter.mu.Lock()
	defer r.limiter.mu.Unlock()
	name := c.name
	if slices.Contains(r.cellNames, record.Cell) {
		name = record.Cell
	}
	reservation := &cellReservation{cell: c, name: name, usage: r.limiter.usageLocked(r.key, name)}
	reservation.setStateLocked(reservedForJob)
	c.users.add()
	return reservation
}

// keepOpenLocked returns a reservation that holds no room, for a job that has yet to be given some.
func (c *cell) keepOpenLocked() *cellReservation {
	c.users.add()
	return &cellReservation{cell: c, name: c.name, usage: c.runner.limiter.usageLocked(c.runner.key, c.name)}
}

// newReservationLocked returns a reservation in a cell that admits one. If the circuit breaker is open, it is the probe.
func (c *cell) newReservationLocked(state reservationState) *cellReservation {
	reservation := &cellReservation{cell: c, name: c.name, usage: c.usage, isProbe: c.breaker.isOpen()}
	reservation.setStateLocked(state)
	c.breaker.probing = reservation.isProbe
	c.users.add()
	return reservation
}

func (r *cellReservation) limiter() *limiter { return r.cell.runner.limiter }

func (r *cellReservation) setStateLocked(state reservationState) {
	r.usage.add(r.state, -1)
	r.state = state
	r.usage.add(r.state, +1)
}

// assignToJobLocked counts the reservation as a job's, whatever the limit.
func (r *cellReservation) assignToJobLocked() {
	l := r.limiter()
	l.assigned++
	r.usage.lastAssigned = l.assigned
	r.setStateLocked(reservedForJob)
}

// assignWithinLimit counts the reservation as a job's, once the cell's limit allows. It returns false if ctx ends first.
func (r *cellReservation) assignWithinLimit(ctx context.Context) bool {
	for {
		assigned, changed := r.assignOrQueue()
		if assigned {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (r *cellReservation) assignOrQueue() (assigned bool, changed <-chan struct{}) {
	l := r.limiter()
	l.mu.Lock()
	defer l.mu.Unlock()
	limit := r.cell.limit()
	if r.state == reservedForRequest || limit == 0 || r.usage.jobs+r.usage.requests < limit {
		r.assignToJobLocked()
		return true, nil
	}
	r.setStateLocked(reservationQueued)
	return false, r.cell.runner.sharedCellsLocked().changed.Next()
}

func (r *cellReservation) isReleased() bool {
	r.limiter().mu.Lock()
	defer r.limiter().mu.Unlock()
	return r.state == reservationReleased
}

// releaseInExecutor releases only the executor's reservation. That does nothing once a job is placed in it.
func (r *cellReservation) releaseInExecutor() {
	if r.inExecutor != nil {
		r.inExecutor.Release()
	}
}

// releaseButKeepCellOpen gives the room to others. The cell stays open, since the request may still bring a job that has no other cell.
func (r *cellReservation) releaseButKeepCellOpen() {
	r.releaseInExecutor()
	r.cell.runner.updateCells(func() {
		r.setStateLocked(reservationReleased)
		if r.isProbe {
			r.isProbe = false
			r.cell.breaker.probing = false
		}
	})
}

// release ends the reservation. Call it once.
func (r *cellReservation) release() {
	r.releaseButKeepCellOpen()
	r.cell.users.done()
}

// recordStart tells the circuit breaker that the job's agent runs. That closes the breaker if the job was its probe.
func (r *cellReservation) recordStart() {
	r.cell.runner.updateCells(func() {
		if r.isProbe {
			r.isProbe = false
			r.cell.breaker.recordProbeSuccess()
			r.cell.log.Info("Cell is back")
		}
	})
}

// recordOutcome tells the circuit breaker how the job ended.
// Any result that the agent has reported counts as the cell's success, since a job can forge its failure.
func (r *cellReservation) recordOutcome(outcome job.Outcome) {
	switch {
	case outcome.Reported:
		r.cell.runner.updateCells(r.cell.breaker.recordSuccess)
	case outcome.Failure.IsInfrastructure():
		r.cell.recordFailure("its jobs keep failing: "+string(outcome.Failure.KnownCause()), 1)
	}
}
