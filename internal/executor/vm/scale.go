package vm

import (
	"context"
	"fmt"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/pool"
)

const (
	// providerTimeout bounds a creation or deletion. Some providers return only when it is done.
	providerTimeout = 30 * time.Minute
	// The fleet decides whenever the state changes, but within these bounds.
	minDecisionInterval = 50 * time.Millisecond
	maxDecisionInterval = time.Second
	// maxListingAge is how old the last listing may be when machines are created. Another manager may have created some since.
	maxListingAge = 2 * time.Second
)

// recordError counts and keeps a provider's error. It logs a repeated one only once a minute.
func (e *Executor) recordError(operation, message string, err error) {
	if e.untilClose.Err() != nil {
		return
	}
	e.metrics.errors.WithLabelValues(operation).Inc()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.errLog.Occurred(err.Error()) {
		e.log.Error(message, "error", err)
	}
	e.lastErr = err
	e.lastErrAt = time.Now()
}

// scaleLoop carries out the fleet's decisions until Close. It also counts the time that machines are idle.
func (e *Executor) scaleLoop() {
	last := time.Now()
	for backoff.Sleep(e.untilClose, minDecisionInterval) {
		e.mu.Lock()
		now := time.Now()
		idleMachines := e.countMachinesLocked()[phaseIdle]
		e.metrics.idleSeconds.Add(now.Sub(last).Seconds() * float64(idleMachines))
		last = now
		e.applyLocked(e.decideLocked(now), now)
		e.mu.Unlock()

		select {
		case <-e.untilClose.Done():
		case <-e.decideNow:
		case <-time.After(maxDecisionInterval):
		}
	}
}

// decideLocked asks the fleet what to do now.
func (e *Executor) decideLocked(now time.Time) pool.Decision {
	switch {
	case e.intakeStopped:
		return e.fleet.DecideDraining(now, e.waiting)
	case e.isPaused():
		return e.fleet.DecidePaused(now, e.waiting)
	}
	return e.fleet.Decide(now, e.waiting)
}

// applyLocked begins all that a decision asks for. The provider is called in the background.
func (e *Executor) applyLocked(decision pool.Decision, now time.Time) {
	if decision.Create > 0 {
		e.createLocked(decision.Create, now)
	}
	if decision.Overdue > 0 {
		e.cancelOverdueLocked(decision.Overdue, now)
	}
	toDelete := e.beginDeletingLocked(decision.Delete, now)
	toRetire := e.beginRetiringLocked(decision.Retire)
	if len(toDelete) == 0 && len(toRetire) == 0 {
		return
	}
	e.deleting.Add(1)
	go e.callProvider("delete", "Machines could not be deleted", func(ctx context.Context) error {
		defer e.deleting.Add(-1)
		return e.deleteMachines(ctx, toDelete, toRetire)
	})
}

// createLocked asks for machines in the background. If the listing is old it only asks for a new one, after which the fleet decides again.
func (e *Executor) createLocked(count int, now time.Time) {
	if now.Sub(e.listedAt) > maxListingAge {
		wake(e.listNow)
		return
	}
	request := e.fleet.BeginCreating(count, now)
	e.log.Info("Creating machines", "count", count)
	go e.callProvider("create", "Machines could not be created", func(ctx context.Context) error {
		err := e.provider.Create(ctx, count)
		e.update(func() { e.fleet.EndCreating(request, err, time.Now()) })
		return err
	})
}

// cancelOverdueLocked stops waiting for pending machines, and cancels them if the provider can.
func (e *Executor) cancelOverdueLocked(count int, now time.Time) {
	e.fleet.MarkOverdue(now)
	e.lastErr = fmt.Errorf("the cloud has not made %d machines within %s", count, e.limits.BootTimeout)
	e.lastErrAt = now
	e.log.Warn("Machines that were asked for have not come", "count", count, "waited", e.limits.BootTimeout)
	e.metrics.errors.WithLabelValues("create").Inc()
	if canceler, can := e.provider.(pool.PendingCanceler); can {
		go e.callProvider("delete", "Machines that have not come could not be canceled", canceler.CancelPending)
	}
}

// callProvider makes one change to the group, with a listing before and after it.
// Close does not cut it short: a provider's program that is killed halfway may leave a machine that nobody knows of.
func (e *Executor) callProvider(operation, message string, call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), providerTimeout)
	defer cancel()
	wake(e.listNow)
	if err := call(ctx); err != nil {
		e.recordError(operation, message, err)
	}
	wake(e.listNow)
}
