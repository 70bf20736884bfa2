package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/keeper"
	"github.com/berth-ci/berth/internal/pool"
)

const (
	listTimeout = time.Minute
	// changeTimeout is for a provider that answers only when it is done.
	changeTimeout = 30 * time.Minute
	// partingTimeout is how long a manager that exits spends on deletions.
	partingTimeout = 20 * time.Second
	// Decisions are made on news, but no closer together than leastBetween, and at least every decisionInterval.
	leastBetween, decisionInterval = 50 * time.Millisecond, time.Second
	// freshListing is how old a listing may be for machines to be made on its strength. Another manager may have made some since.
	freshListing = 2 * time.Second
)

// errGone marks a machine that no longer exists.
var errGone = errors.New("has gone")

func goneError(status *pool.Machine) error {
	cause := cmp.Or(status.Reason, "it may be a spot machine that was taken back")
	return fmt.Errorf("the machine %s %w (%s)", status.ID, errGone, cause)
}

func (e *Executor) keepListing() {
	var pace backoff.Backoff
	failed := false
	for {
		interval := e.listInterval(failed)
		backoff.Sleep(e.open, pace.Next(nil)) // even if a listing is wanted now
		select {
		case <-e.open.Done():
			return
		case <-e.listNow:
		case <-time.After(interval):
		}
		err := e.list(e.open)
		failed = err != nil
		if failed {
			e.complain("list", "Machines could not be listed", err)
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
	if failed || e.fleet.Expecting(time.Now()) {
		interval = min(interval, e.settings.UpdateIntervalWhenExpecting)
	}
	return time.Duration(interval)
}

func (e *Executor) list(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	began := time.Now()
	listing, err := e.provider.List(ctx)
	if err != nil {
		return err
	}
	if listing.Stalled != nil {
		e.complain("create", "The cloud cannot make the machines that were asked for", listing.Stalled)
	}
	e.edit(func() {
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
				e.attend(status)
			}
			e.machines[status.ID].endIfGone()
		}
	})
	return nil
}

// complain logs a trouble unless it is the same as the last, and that was within a minute.
func (e *Executor) complain(operation, message string, err error) {
	if e.open.Err() != nil {
		return
	}
	e.metrics.errors.WithLabelValues(operation).Inc()
	e.mu.Lock()
	defer e.mu.Unlock()
	repeated := e.lastTrouble != nil && e.lastTrouble.Error() == err.Error()
	if !repeated || time.Since(e.complainedAt) > time.Minute {
		e.log.Error(message, "error", err)
		e.complainedAt = time.Now()
	}
	e.lastTrouble = err
	e.troubledAt = time.Now()
}

func (e *Executor) keepDeciding() {
	last := time.Now()
	for backoff.Sleep(e.open, leastBetween) {
		e.mu.Lock()
		now := time.Now()
		idleMachines := e.countMachines()[idle]
		e.metrics.idle.Add(now.Sub(last).Seconds() * float64(idleMachines))
		last = now
		e.carryOut(e.decide(now), now)
		e.mu.Unlock()

		select {
		case <-e.open.Done():
		case <-e.decideNow:
		case <-time.After(decisionInterval):
		}
	}
}

// decide needs the lock, as does carryOut.
func (e *Executor) decide(now time.Time) pool.Decision {
	if e.retired {
		return e.fleet.DecideLeaving(now, e.waiting)
	}
	return e.fleet.Decide(now, e.waiting)
}

func (e *Executor) carryOut(decision pool.Decision, now time.Time) {
	if decision.Create > 0 {
		e.createLocked(decision.Create, now)
	}
	if decision.Overdue > 0 {
		e.giveUpPending(decision.Overdue, now)
	}
	doomed := e.beginDeletingLocked(decision.Delete, now)
	retirees := e.beginRetiring(decision.Retire)
	if len(doomed) == 0 && len(retirees) == 0 {
		return
	}
	e.deleting.Add(1)
	go e.change("delete", "Machines could not be deleted", func(ctx context.Context) error {
		defer e.deleting.Add(-1)
		return e.remove(ctx, doomed, retirees)
	})
}

// createLocked asks for machines in the background. If the listing is old it only asks for a new one, after which the fleet decides again.
func (e *Executor) createLocked(count int, now time.Time) {
	if now.Sub(e.listedAt) > freshListing {
		nudge(e.listNow)
		return
	}
	order := e.fleet.BeginCreating(count, now)
	e.log.Info("Creating machines", "count", count)
	go e.change("create", "Machines could not be created", func(ctx context.Context) error {
		err := e.provider.Create(ctx, count)
		e.edit(func() { e.fleet.Answered(order, err, time.Now()) })
		return err
	})
}

// beginDeletingLocked marks machines that are deleted without asking their host agents, and returns their ids.
func (e *Executor) beginDeletingLocked(removals []pool.Removal, now time.Time) (ids []string) {
	for _, removal := range removals {
		m := e.machines[removal.ID]
		if removal.Phase != pool.Deleting { // or else this is a retry
			cause := cmp.Or(m.trouble, errors.New("it is still "+string(removal.State)))
			e.lastTrouble = fmt.Errorf("the machine %s was given up, as %s: %w", m.id, removal.Why, cause)
			m.log.Warn("Deleting a machine, as "+removal.Why, "error", m.trouble)
			e.metrics.errors.WithLabelValues("health").Inc()
		}
		e.fleet.BeginDeleting(removal.Machine, now)
		ids = append(ids, m.id)
	}
	return ids
}

// giveUpPending needs the lock.
func (e *Executor) giveUpPending(count int, now time.Time) {
	e.fleet.MarkOverdue(now)
	e.lastTrouble = fmt.Errorf("the cloud has not made %d machines within %s", count, e.limits.BootTimeout)
	e.troubledAt = now
	e.log.Warn("Machines that were asked for have not come", "count", count, "waited", e.limits.BootTimeout)
	e.metrics.errors.WithLabelValues("create").Inc()
	if canceler, can := e.provider.(pool.PendingCanceler); can {
		go e.change("delete", "Machines that have not come could not be canceled", canceler.CancelPending)
	}
}

// change is not cut short by Close: a provider's program that is killed halfway may leave a machine that nobody knows of.
func (e *Executor) change(operation, complaint string, call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), changeTimeout)
	defer cancel()
	nudge(e.listNow)
	if err := call(ctx); err != nil {
		e.complain(operation, complaint, err)
	}
	nudge(e.listNow)
}

// beginRetiring needs the lock. It returns why each machine should go, but for those that are being retired already.
func (e *Executor) beginRetiring(removals []pool.Removal) map[*machine]string {
	retirees := map[*machine]string{}
	for _, removal := range removals {
		if m := e.machines[removal.ID]; !m.retiring {
			m.retiring = true
			retirees[m] = removal.Why
		}
	}
	return retirees
}

// remove deletes the doomed, and those retirees whose every slot it can claim.
func (e *Executor) remove(ctx context.Context, doomed []string, retirees map[*machine]string) error {
	var claims sync.WaitGroup
	for m, why := range retirees {
		claims.Go(func() {
			claimed := m.claimAll(ctx)
			e.edit(func() {
				m.retiring = false
				if claimed {
					m.log.Info("Deleting a machine, as " + why)
					e.fleet.BeginDeleting(m.status, time.Now())
					doomed = append(doomed, m.id)
				}
			})
		})
	}
	claims.Wait()
	if len(doomed) == 0 {
		return nil
	}
	return e.provider.Delete(ctx, doomed)
}

func (m *machine) claimAll(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, partingTimeout)
	defer cancel()
	foreign, err := m.host.servesGitLabRunner(ctx, false)
	if foreign {
		m.disown()
		return false
	}
	if err == nil {
		_, err = m.call(ctx, keeper.Request{Op: keeper.Retire})
	}
	if err != nil && !errors.Is(err, keeper.ErrRefused) {
		backoff.Sleep(ctx, decisionInterval)
	}
	return err == nil
}

// lastDeletions keeps a machine that has served its last job from being paid for until another manager comes.
// Given a reason, it also deletes those that nobody else uses.
func (e *Executor) lastDeletions(why string) error {
	ctx, cancel := context.WithTimeout(context.Background(), partingTimeout)
	defer cancel()
	e.mu.Lock()
	removals := e.decide(time.Now()).Retire
	for _, status := range e.fleet.Machines() {
		unused := status.Phase == pool.Ready && status.Jobs == 0 && !status.Shared
		if unused && why != "" {
			removals = append(removals, pool.Removal{Machine: status, Why: why})
		}
	}
	retirees := e.beginRetiring(removals)
	e.mu.Unlock()

	e.deleting.Add(1)
	done := make(chan error, 1)
	go func() {
		defer e.deleting.Add(-1)
		done <- e.remove(context.WithoutCancel(ctx), nil, retirees)
	}()
	for e.deleting.Load() > 0 {
		if !backoff.Sleep(ctx, leastBetween) {
			return errors.New("their provider is still at it")
		}
	}
	return <-done
}
