package vm

import (
	"context"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/pool"
)

const listTimeout = time.Minute

// listLoop lists the machines at intervals, and when it is woken, until Close.
func (e *Executor) listLoop() {
	var pace backoff.Backoff
	failed := false
	for {
		interval := e.listInterval(failed)
		backoff.Sleep(e.untilClose, pace.Next(nil)) // even if a listing is wanted now
		select {
		case <-e.untilClose.Done():
			return
		case <-e.listNow:
		case <-time.After(interval):
		}
		err := e.list(e.untilClose)
		failed = err != nil
		if failed {
			e.recordError("list", "Machines could not be listed", err)
		} else {
			pace = backoff.Backoff{}
		}
	}
}

// listInterval returns the wait before the next listing. It is short after a failure, and while the fleet is changing.
func (e *Executor) listInterval(failed bool) time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	interval := e.settings.UpdateInterval
	if failed || e.fleet.ExpectsChange(time.Now()) {
		interval = min(interval, e.settings.UpdateIntervalWhenExpecting)
	}
	return time.Duration(interval)
}

// list updates the fleet from one listing, and adds and ends machines to match.
func (e *Executor) list(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	began := time.Now()
	listing, err := e.provider.List(ctx)
	if err != nil {
		return err
	}
	if listing.Stalled != nil {
		e.recordError("create", "The cloud cannot make the machines that were asked for", listing.Stalled)
	}
	e.update(func() {
		e.listedAt = time.Now()
		for _, status := range e.fleet.Observe(listing, began) {
			m := e.machines[status.ID]
			delete(e.machines, status.ID)
			if status.Phase != pool.Deleting {
				m.log.Warn("Machine has vanished", "jobs", status.Jobs)
			}
			m.end(goneError(status))
		}
		for _, status := range e.fleet.Machines() {
			if e.machines[status.ID] == nil {
				e.addMachineLocked(status)
			}
			e.machines[status.ID].endIfGoneLocked()
		}
		e.listingBegan = began
		e.listed.Notify()
	})
	return nil
}
