package manager

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/status"
)

// Status returns what the manager is doing. It does no I/O.
func (m *Manager) Status() status.Report {
	m.mu.Lock()
	runners := slices.Clone(m.runners.current)
	m.mu.Unlock()
	report := status.NewReport(m.options.SystemID, m.phase())
	report.Managers[0].Started = m.started
	report.Concurrent = m.limiter.slotCount()
	for _, each := range runners {
		settings, active, startErr := each.state()
		described := settings.describe()
		if r, ok := active.(*runner); ok {
			if !r.areAllPaused(settings.Cells) { // otherwise no request could show that the trouble is over
				described.Trouble = requestTrouble(r.pollers.trouble())
			}
			described.Stale = errorText(startErr)
			described.Cells = r.describeCells()
			described.OverdueRequests = r.pollers.overdue.count()
		} else if startErr != nil {
			described.Trouble = startErr.Error()
		} else {
			described.Trouble = status.IsStarting
		}
		report.Runners = append(report.Runners, described)
	}
	report.Runners = m.jobStatus.fill(report.Runners, report.Time)
	report.ApplyLimits()
	return report
}

func (m *Manager) phase() status.Phase {
	switch {
	case m.shutdown.reached(phaseStopping):
		return status.Stopping
	case m.shutdown.reached(phaseDraining):
		return status.Draining
	}
	return status.Running
}

// requestTrouble says why job requests fail. GitLab's own 403 does not say that it is about the token.
func requestTrouble(err error) string {
	if gitlab.Forbidden(err) {
		return "GitLab does not accept the token; it may have expired or been reset, or the runner may have been deleted: " + err.Error()
	}
	return errorText(err)
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// describe returns the part of a runner's status that comes from its settings.
func (p pollSettings) describe() status.Runner {
	return status.Runner{Name: p.Label, ShortToken: p.ShortToken, URL: gitlab.PublicURL(p.Endpoint.URL), Limit: p.Limit}
}

func (r *runner) describeCells() (cells []status.Cell) {
	r.mu.Lock()
	current := slices.Clone(r.cellSet.current)
	r.mu.Unlock()
	for _, each := range current {
		settings, active, startErr := each.state()
		described := status.Cell{Name: settings.Runner.Cell.Name, Executor: settings.Runner.Executor, State: status.Down, Why: status.IsStarting}
		if c, ok := active.(*cell); ok {
			c.describe(&described)
			described.Stale = errorText(startErr)
		} else if startErr != nil {
			described.Why = startErr.Error()
		}
		r.describePause(&described, settings.Runner.Cell.Paused)
		cells = append(cells, described)
	}
	return cells
}

// describe fills in the state of a cell that has started.
func (c *cell) describe(described *status.Cell) {
	trouble := c.executor.Ready()
	room := c.executor.Room()
	c.runner.limiter.mu.Lock()
	defer c.runner.limiter.mu.Unlock()
	described.Limit = c.limit()
	described.Room = room.Jobs
	described.WarmPods = (*status.WarmPods)(room.WarmPods)
	for _, quota := range room.Quotas {
		described.Quotas = append(described.Quotas, status.Quota(quota))
	}
	switch {
	case c.Runner.Cell.Paused && trouble == nil: // even if the newest settings, which have yet to start, do not say so
		described.State = status.Paused
		described.Why = pausedInConfig
	case trouble != nil:
		described.State = status.Down
		described.Why = trouble.Error()
	case c.breaker.isCoolingDown(time.Now()):
		described.State = status.CircuitOpen
		described.Why = fmt.Sprintf("%s; it is probed in %s", c.breaker.reason, time.Until(c.breaker.openUntil).Round(time.Second))
	case c.breaker.isOpen():
		described.State = status.Probing
		described.Why = c.breaker.reason + "; the next job shows whether that is over"
	case room.Broken != "":
		described.State = status.Down
		described.Why = room.Broken
	case room.Jobs != nil && *room.Jobs == 0:
		described.State = status.Full
		described.Why = room.Bound
	default:
		described.State = status.Taking
		described.Why = ""
	}
}
