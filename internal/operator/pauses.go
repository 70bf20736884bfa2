package operator

import (
	"maps"
	"slices"
	"strings"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/operator/desired"
	"github.com/berth-ci/berth/internal/pause"
	"github.com/berth-ci/berth/internal/status"
)

// This file derives the Paused condition. It goes by the managers' reports and not by the spec, so that it says what is in force,
// and covers `berth pause` too. It has no I/O.

// runningReports returns the reports of the managers that have started and are not stopping.
func (all managerPods) runningReports() (reports []*status.Report) {
	for _, m := range all {
		if m.report != nil && m.report.Managers[0].Phase == status.Running {
			reports = append(reports, m.report)
		}
	}
	return reports
}

func (all managerPods) anyReports() bool { return len(all.runningReports()) > 0 }

// arePaused reports whether every cell is paused, for every manager that answers.
func (all managerPods) arePaused() bool {
	paused := all.pauses()
	return paused != nil && paused.Reason == v1beta2.ReasonPaused
}

// pauses returns the reason and the message of the Paused condition, or nil if no manager reports a pause.
func (all managerPods) pauses() *desired.Problem {
	reason := v1beta2.ReasonPaused
	lines := map[string]bool{}
	for _, report := range all.runningReports() {
		for _, runner := range report.Runners {
			if len(runner.Cells) == 0 { // it has not started
				reason = v1beta2.ReasonPartlyPaused
			}
			for _, cell := range runner.Cells {
				switch {
				case cell.Pause != nil:
					lines[cell.Pause.String()] = true
				case cell.State != status.Paused:
					reason = v1beta2.ReasonPartlyPaused
				case cell.Why != status.IsRemoved:
					lines[pause.Target{Runner: runner.Name, Cell: cell.Name}.String()+" has paused: true"] = true
				}
			}
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return &desired.Problem{Reason: reason, Message: strings.Join(slices.Sorted(maps.Keys(lines)), "; ")}
}
