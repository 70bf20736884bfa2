package operator

import (
	"fmt"
	"testing"

	"github.com/berth-ci/berth/internal/pause"
	"github.com/berth-ci/berth/internal/status"
)

func TestThePausedConditionSaysWhatTheManagersReport(t *testing.T) {
	with := func(cells ...status.Cell) managerPod {
		m := running("new")
		m.report.Managers[0].Phase = status.Running
		m.report.Runners[0] = status.Runner{Name: "ci", Cells: cells}
		return m
	}
	taking := status.Cell{Name: "b", State: status.Taking}
	paused := status.Cell{Name: "a", State: status.Paused, Pause: &pause.Pause{Target: pause.Target{Runner: "ci", Cell: "a"}, By: "admin", Since: noon}}
	const line = "cell a of runner ci is paused by admin since 2026-01-01 12:00 UTC"
	stopping := with(status.Cell{State: status.Paused, Why: "the manager is stopping"})
	stopping.report.Managers[0].Phase = status.Stopping

	for name, each := range map[string]struct {
		managers managerPods
		want     string
	}{
		"nothing is paused":      {managerPods{with(taking), stopping}, "True Reconciled"},
		"a cell was removed":     {managerPods{with(taking, status.Cell{State: status.Paused, Why: status.IsRemoved})}, "True Reconciled"},
		"one cell is paused":     {managerPods{with(paused, taking)}, "True Reconciled, PartlyPaused: " + line},
		"one manager lags":       {managerPods{with(paused), with(taking)}, "True Reconciled, PartlyPaused: " + line},
		"all is paused":          {managerPods{with(paused), with(paused)}, "True Paused, Paused: " + line},
		"the cell's own setting": {managerPods{with(status.Cell{Name: "a", State: status.Paused})}, "True Paused, Paused: cell a of runner ci has paused: true"},
	} {
		v := each.managers.readiness(nil, "new", noon)
		got := fmt.Sprint(v.ready, " ", v.Reason)
		if condition := each.managers.pauses(); condition != nil {
			got += fmt.Sprintf(", %s: %s", condition.Reason, condition.Message)
		}
		if got != each.want {
			t.Errorf("%s: got %q, want %q", name, got, each.want)
		}
	}
}
