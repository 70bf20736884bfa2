package status

import (
	"cmp"
	"slices"
)

// Merge adds up the reports of single managers. A cell gets the best state that any manager reports for it.
// If it is broken for another manager, its Why says so.
func Merge(reports ...Report) (all Report) {
	all.Runners = []Runner{}
	for _, report := range reports {
		manager := report.summary(reports)
		all.Time = report.Time
		all.Managers = append(all.Managers, manager)
		all.Concurrent += report.Concurrent
		for _, runner := range report.Runners {
			at := slices.IndexFunc(all.Runners, func(other Runner) bool { return other.Name == runner.Name && other.URL == runner.URL })
			if at < 0 {
				at = len(all.Runners)
				all.Runners = append(all.Runners, Runner{Name: runner.Name, URL: runner.URL})
				all.Runners[at].cloneLists()
			}
			all.Runners[at].add(runner.withManager(manager.Name))
		}
	}
	all.Usage = mergeUsage(reports, all.Managers)
	return all
}

// summary returns the report's manager with its totals, and a name that is unique in the fleet.
func (r Report) summary(fleet []Report) Manager {
	manager := r.Managers[0]
	manager.Jobs = new(r.JobCount())
	manager.Concurrent = r.Concurrent
	manager.Verdict = r.Verdict()
	manager.Trouble = r.Trouble()
	onHost := 0
	for _, other := range fleet {
		onHost += boolToInt(other.Managers[0].Host == manager.Host)
	}
	manager.Name = manager.Host
	if manager.Host == "" || onHost > 1 {
		manager.Name = cmp.Or(manager.Address, manager.SystemID)
	}
	return manager
}

// withManager returns a copy whose jobs and failures name their manager.
func (r Runner) withManager(manager string) Runner {
	r.cloneLists()
	for i := range r.Jobs {
		r.Jobs[i].Manager = manager
	}
	for i := range r.Failures {
		r.Failures[i].Manager = manager
	}
	return r
}

func (r *Runner) add(other Runner) {
	r.Limit += other.Limit
	r.Trouble = cmp.Or(r.Trouble, other.Trouble)
	r.Stale = cmp.Or(r.Stale, other.Stale)
	r.OverdueRequests += other.OverdueRequests
	r.Jobs = append(r.Jobs, other.Jobs...)
	r.Failures = append(r.Failures, other.Failures...)
	r.QueueSeconds = append(r.QueueSeconds, other.QueueSeconds...)
	for _, cell := range other.Cells {
		if at := slices.IndexFunc(r.Cells, func(known Cell) bool { return known.Name == cell.Name }); at >= 0 {
			r.Cells[at].add(cell)
		} else {
			r.Cells = append(r.Cells, cell)
		}
	}
}

func (c *Cell) add(other Cell) {
	if slices.Index(States, other.State) < slices.Index(States, c.State) {
		*c, other = other, *c
	}
	c.Limit += other.Limit
	c.Jobs += other.Jobs
	c.Free += other.Free
	c.WarmPods = c.WarmPods.plus(other.WarmPods)
	c.Stale = cmp.Or(c.Stale, other.Stale)
	if c.Room != nil {
		c.Free = min(c.Free, *c.Room)
	}
	if other.State.IsBroken() && !c.State.IsBroken() {
		c.Why = "for one manager, " + other.Why
	}
}
