package status

import (
	"cmp"
	"slices"
)

// Verdict is the overall state of a manager or a fleet.
type Verdict string

// The verdicts.
const (
	// VerdictBroken means that a fault keeps every job from being taken.
	VerdictBroken Verdict = "broken"
	// VerdictDegraded means that something needs attention, while the rest works.
	VerdictDegraded Verdict = "degraded"
	VerdictFull     Verdict = "full"
	VerdictBusy     Verdict = "busy"
	VerdictIdle     Verdict = "idle"
	VerdictPaused   Verdict = "paused"
)

// Verdict sums up the report.
func (r Report) Verdict() Verdict {
	var taking, full bool
	for _, runner := range r.Runners {
		for _, cell := range runner.Cells {
			taking = taking || cell.State == Taking
			full = full || cell.State == Full
		}
	}
	switch {
	case r.firstFailure() != "" && !taking && !full:
		return VerdictBroken
	case r.Trouble() != "":
		return VerdictDegraded
	case taking && r.JobCount() > 0:
		return VerdictBusy
	case taking:
		return VerdictIdle
	case full:
		return VerdictFull
	}
	return VerdictPaused
}

// Trouble returns the first problem that needs attention. It is empty unless the verdict is broken or degraded.
func (r Report) Trouble() string {
	// In a merged report, a cell that works for one manager hides that it is down for another.
	if at := slices.IndexFunc(r.Managers, func(m Manager) bool { return m.Trouble != "" }); at >= 0 {
		return r.Managers[at].Name + ": " + r.Managers[at].Trouble
	}
	return cmp.Or(r.firstFailure(), r.staleReason())
}

// firstFailure returns why the first broken entry or cell takes no jobs, or "".
func (r Report) firstFailure() string {
	for _, runner := range r.Runners {
		if runner.Trouble != "" {
			return runner.Name + ": " + runner.Trouble
		}
		for _, cell := range runner.Cells {
			if cell.State.IsBroken() {
				return runner.title(cell) + ": " + cmp.Or(cell.Why, cell.State.Label())
			}
		}
	}
	return ""
}

const earlierSettings = "earlier settings are still in use: "

// staleReason returns why a change to the config has not taken effect, or "".
func (r Report) staleReason() string {
	for _, manager := range r.Managers {
		if manager.Config.Error != "" {
			return earlierSettings + manager.Config.Error
		}
	}
	for _, runner := range r.Runners {
		stale := runner.Stale
		for _, cell := range runner.Cells {
			stale = cmp.Or(stale, cell.Stale)
		}
		if stale != "" {
			return runner.Name + ": " + earlierSettings + stale
		}
	}
	return ""
}

// title returns "runner/cell", or the runner's name for a cell that has none.
func (r Runner) title(c Cell) string {
	if c.Name == "" {
		return r.Name
	}
	return r.Name + "/" + c.Name
}
