package manager

import (
	"context"
	"slices"

	"github.com/berth-ci/berth/internal/pause"
	"github.com/berth-ci/berth/internal/status"
)

// This file applies pauses. They only stop job requests, and the choice of a cell: all else goes on, so that no accepted job suffers.

// pausedInConfig is the Why of a cell that has paused = true.
const pausedInConfig = "the config says so"

// Has reports whether the config has that entry or cell, whether or not it has started.
func (m *Manager) Has(target pause.Target) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	isTarget := func(cell cellSettings) bool { return target.Cell == "" || target.Cell == cell.Runner.Cell.Name }
	return slices.ContainsFunc(m.runners.current, func(each *revision[runnerSettings]) bool {
		settings, _, _ := each.state()
		return settings.Label == target.Runner && slices.ContainsFunc(settings.Cells, isTarget)
	})
}

// findPause returns the pause of one of the runner's cells, or for "" that of the whole runner.
func (r *runner) findPause(cell string) (pause.Pause, bool) {
	return r.manager.options.Pauses.Find(pause.Target{Runner: r.Label, Cell: cell})
}

// isPaused reports whether the whole runner is paused. Its accepted jobs may still move among its cells.
func (r *runner) isPaused() bool {
	_, paused := r.findPause("")
	return paused
}

// pauseOver returns the pause that keeps new jobs from a cell: its own, or else the runner's.
func (r *runner) pauseOver(cell string) (pause.Pause, bool) {
	if own, paused := r.findPause(cell); paused {
		return own, true
	}
	return r.findPause("")
}

// isPausedLocked reports whether the cell itself is paused.
// The newest config counts at once, since new settings cannot come into use while the cell's cluster is down.
func (c *cell) isPausedLocked() bool {
	if c.isImplicit() {
		return false
	}
	_, paused := c.runner.findPause(c.name)
	return paused || c.Runner.Cell.Paused || c.runner.pausedInConfig[c.name]
}

// areAllPaused reports whether pauses keep new jobs from every one of these cells.
func (r *runner) areAllPaused(cells []cellSettings) bool {
	return !slices.ContainsFunc(cells, func(cell cellSettings) bool {
		_, paused := r.pauseOver(cell.Runner.Cell.Name)
		return !paused && !cell.Runner.Cell.Paused
	})
}

// followPauses logs each pause and its end, and wakes the pollers, until ctx ends.
func (r *runner) followPauses(ctx context.Context) {
	var logged pause.List
	for {
		pauses, changed := r.manager.options.Pauses.OfRunner(r.Label)
		r.notifyCellsChanged()
		r.logPauses(logged, pauses)
		logged = pauses
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (r *runner) logPauses(before, now pause.List) {
	for _, each := range before {
		if _, lasts := now.Find(each.Target); !lasts {
			r.cellLog(each.Cell).Info("Resumed")
		}
	}
	for _, each := range now {
		if !slices.Contains(before, each) {
			r.cellLog(each.Cell).Info("Paused: no new jobs are taken, and running jobs go on", "by", each.By, "reason", each.Reason, "since", each.Since)
		}
	}
}

// describePause shows a paused cell as that, whatever else is wrong with it, so that no alert fires. Its Why still names the fault.
func (r *runner) describePause(described *status.Cell, isPausedInConfig bool) {
	var why string
	switch found, paused := r.pauseOver(described.Name); {
	case paused:
		described.Pause = &found
		why = found.Why()
	case isPausedInConfig:
		why = pausedInConfig
	default:
		return
	}
	switch {
	case described.State.IsBroken() && described.Why != status.IsStarting:
		why += " (it is also " + described.State.Label() + ": " + described.Why + ")"
	case described.Stale != "":
		why += " (its new settings cannot be used yet: " + described.Stale + ")"
	}
	described.State = status.Paused
	described.Why = why
	described.Stale = ""
}
