package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/pool"
)

// exitTimeout is how long a manager that exits spends on deletions. It also bounds the retiring of one machine.
const exitTimeout = 20 * time.Second

// beginDeletingLocked marks machines that are deleted without asking their host agents, and returns their ids.
func (e *Executor) beginDeletingLocked(removals []pool.Removal, now time.Time) (ids []string) {
	for _, removal := range removals {
		m := e.machines[removal.ID]
		if removal.Phase != pool.Deleting { // or else this is a retry
			cause := cmp.Or(m.connectErr, errors.New("it is still "+string(removal.State)))
			e.lastErr = fmt.Errorf("the machine %s was given up, as %s: %w", m.id, removal.Why, cause)
			m.log.Warn("Deleting a machine, as "+removal.Why, "error", m.connectErr)
			e.metrics.errors.WithLabelValues("health").Inc()
		}
		e.fleet.BeginDeleting(removal.Machine, now)
		ids = append(ids, m.id)
	}
	return ids
}

// beginRetiringLocked marks machines as retiring, and returns them with the reason for each. It skips those that are marked already.
func (e *Executor) beginRetiringLocked(removals []pool.Removal) map[*machine]string {
	toRetire := map[*machine]string{}
	for _, removal := range removals {
		if m := e.machines[removal.ID]; !m.retiring {
			m.retiring = true
			toRetire[m] = removal.Why
		}
	}
	return toRetire
}

// deleteMachines deletes the machines in toDelete, and those in toRetire that could be retired.
func (e *Executor) deleteMachines(ctx context.Context, toDelete []string, toRetire map[*machine]string) error {
	var retirements sync.WaitGroup
	for m, why := range toRetire {
		retirements.Go(func() {
			retired := m.retire(ctx)
			e.update(func() {
				m.retiring = false
				if retired {
					m.log.Info("Deleting a machine, as " + why)
					e.fleet.BeginDeleting(m.status, time.Now())
					toDelete = append(toDelete, m.id)
				}
			})
		})
	}
	retirements.Wait()
	if len(toDelete) == 0 {
		return nil
	}
	return e.provider.Delete(ctx, toDelete)
}

// retire closes the machine to every manager's jobs, and reports whether it can now be deleted.
// After a failed call it pauses, so that the next decision does not repeat that at once.
func (m *machine) retire(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, exitTimeout)
	defer cancel()
	foreign, err := m.runtime.usedByGitLabRunner(ctx, false)
	if foreign {
		m.markForeign()
		return false
	}
	if err == nil {
		_, err = m.host.Call(ctx, hostagent.Request{Op: hostagent.OpRetire})
	}
	if err != nil && !errors.Is(err, hostagent.ErrRefused) {
		backoff.Sleep(ctx, maxDecisionInterval)
	}
	return err == nil
}

// deleteBeforeExit deletes the machines that are of no more use, so that nobody pays for them until another manager comes.
// Given a reason, it also deletes the idle ones that no other manager is connected to. It waits for all deletions that are under way.
func (e *Executor) deleteBeforeExit(why string) error {
	ctx, cancel := context.WithTimeout(context.Background(), exitTimeout)
	defer cancel()
	e.mu.Lock()
	removals := e.decideLocked(time.Now()).Retire
	for _, status := range e.fleet.Machines() {
		unused := status.Phase == pool.Ready && status.Jobs == 0 && !status.Shared
		if unused && why != "" {
			removals = append(removals, pool.Removal{Machine: status, Why: why})
		}
	}
	toRetire := e.beginRetiringLocked(removals)
	e.mu.Unlock()

	e.deleting.Add(1)
	done := make(chan error, 1)
	go func() {
		defer e.deleting.Add(-1)
		done <- e.deleteMachines(context.WithoutCancel(ctx), nil, toRetire)
	}()
	for e.deleting.Load() > 0 {
		if !backoff.Sleep(ctx, minDecisionInterval) {
			return errors.New("their provider has not finished")
		}
	}
	return <-done
}
