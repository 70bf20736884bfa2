package intake

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/status"
)

// Status says what the manager is doing. It makes no call.
func (m *Manager) Status() status.Report {
	m.mu.Lock()
	entries := slices.Clone(m.entries.current)
	m.mu.Unlock()
	report := status.NewReport(m.options.SystemID, m.phase())
	report.Concurrent = m.slots.size()
	for _, entry := range entries {
		settings, working, failure := entry.state()
		described := settings.describe()
		if r, ok := working.(*runner); ok {
			described.Trouble = text(r.pollers.trouble())
			described.Stale = text(failure)
			described.Cells = r.describeCells()
			described.OverdueRequests = r.pollers.overdue.count()
		} else if failure != nil {
			described.Trouble = failure.Error()
		} else {
			described.Trouble = status.IsStarting
		}
		report.Runners = append(report.Runners, described)
	}
	report.Runners = m.history.fill(report.Runners, report.Time)
	report.Settle()
	return report
}

func (m *Manager) phase() status.Phase {
	switch {
	case m.staying.Err() != nil:
		return status.Stopping
	case m.asking.Err() != nil:
		return status.Draining
	}
	return status.Running
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (p polling) describe() status.Runner {
	return status.Runner{Name: p.Label, ShortToken: p.ShortToken, URL: gitlab.PublicURL(p.Endpoint.URL), Limit: p.Limit}
}

func (r *runner) describeCells() (cells []status.Cell) {
	r.mu.Lock()
	current := slices.Clone(r.places.current)
	r.mu.Unlock()
	for _, generation := range current {
		settings, working, failure := generation.state()
		described := status.Cell{Name: settings.Runner.Cell.Name, Executor: settings.Runner.Executor, State: status.Down, Why: status.IsStarting}
		if c, ok := working.(*cell); ok {
			c.describe(&described)
			described.Stale = text(failure)
		} else if failure != nil {
			described.Why = failure.Error()
		}
		cells = append(cells, described)
	}
	return cells
}

func (c *cell) describe(cell *status.Cell) {
	trouble := c.executor.Ready()
	room := c.executor.Room()
	c.runner.board.mu.Lock()
	defer c.runner.board.mu.Unlock()
	cell.Limit = c.limit()
	cell.Room = room.Jobs
	for _, quota := range room.Quotas {
		cell.Quotas = append(cell.Quotas, status.Quota(quota))
	}
	switch {
	case c.Runner.Cell.Paused:
		cell.State, cell.Why = status.Paused, "the config says so"
	case trouble != nil:
		cell.State, cell.Why = status.Down, trouble.Error()
	case c.health.isAside() && time.Now().Before(c.health.until):
		cell.State, cell.Why = status.Aside, fmt.Sprintf("%s; it is probed in %s", c.health.why, time.Until(c.health.until).Round(time.Second))
	case c.health.isAside():
		cell.State, cell.Why = status.Probing, c.health.why+"; the next job shows whether that is over"
	case room.Broken != "":
		cell.State, cell.Why = status.Down, room.Broken
	case room.Jobs != nil && *room.Jobs == 0:
		cell.State, cell.Why = status.Full, room.Bound
	default:
		cell.State, cell.Why = status.Taking, ""
	}
}
