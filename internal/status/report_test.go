package status

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestTheTightestLimitDecidesACellsFreeSlots(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Report, *Runner, *Cell)
		state  State
		free   int
		why    string
	}{
		"only concurrent":        {func(*Report, *Runner, *Cell) {}, Taking, 8, ""},
		"the runner's limit":     {func(_ *Report, r *Runner, _ *Cell) { r.Limit = 5 }, Taking, 3, ""},
		"a quota":                {func(_ *Report, _ *Runner, c *Cell) { c.Room = new(1) }, Taking, 1, ""},
		"concurrent is reached":  {func(r *Report, _ *Runner, _ *Cell) { r.Concurrent = 2 }, Full, 0, "concurrent is reached"},
		"the runner is full":     {func(_ *Report, r *Runner, _ *Cell) { r.Limit = 2 }, Full, 0, "the runner's limit is reached"},
		"the cell is full":       {func(_ *Report, _ *Runner, c *Cell) { c.Limit = 2 }, Full, 0, "the cell's limit is reached"},
		"the manager drains":     {func(r *Report, _ *Runner, _ *Cell) { r.Managers[0].Phase = Draining }, Paused, 0, "the manager is draining"},
		"GitLab does not answer": {func(_ *Report, r *Runner, _ *Cell) { r.Trouble = "502" }, Down, 0, "job requests are failing"},
	} {
		t.Run(name, func(t *testing.T) {
			report := NewReport("r_1", Running)
			report.Concurrent = 10
			report.Runners = []Runner{{Cells: []Cell{{State: Taking}}, Jobs: make([]Job, 2)}}
			c.change(&report, &report.Runners[0], &report.Runners[0].Cells[0])
			report.ApplyLimits()
			if got := report.Runners[0].Cells[0]; got.State != c.state || got.Free != c.free || got.Why != c.why {
				t.Errorf("got %s with %d free (%q), want %s with %d free (%q)", got.State, got.Free, got.Why, c.state, c.free, c.why)
			}
		})
	}
}

func TestManagersThatShareAQuotaCountItsRoomOnce(t *testing.T) {
	cell := Cell{State: Taking, Room: new(3)}
	if free := Merge(replica("a", nil, cell), replica("b", nil, cell)).Runners[0].Cells[0].Free; free != 3 {
		t.Errorf("the fleet has room for %d jobs, want 3", free)
	}
}

func TestSystemFailuresComeFirstAndQueueTimesAreSummedUp(t *testing.T) {
	report := replica("a", nil, Cell{State: Taking})
	report.Runners[0].QueueSeconds = []float64{10800, 2, 180}
	report.Runners[0].Failures = []Failure{
		{Cause: "script", Job: Job{Node: "node-1"}},
		{Cause: "script"},
		{Cause: "evicted", Job: Job{Node: "node-2"}, System: true},
	}
	expectRows(t, Merge(report), "queue time: median 3 min, longest 3 h", "failures by cause: evicted 1, script 2", "failures by node: node-2 1, node-1 1")
}

func TestWaitingJobsAndTheStartOfTheFailuresAreShown(t *testing.T) {
	report := NewReport("s_0123456789ab", Running)
	report.Managers[0].Started = report.Time.Add(-5 * time.Minute)
	report.Runners = []Runner{{
		Name:     "ci",
		Failures: []Failure{{Cause: "script"}},
		Jobs:     []Job{{ID: 1, Waiting: "a node: <none> match"}, {ID: 2}, {ID: 3, Waiting: "a node: 0 of 3 match"}, {ID: 4, Waiting: "quota"}},
	}}
	var table, html strings.Builder
	if err := errors.Join(WriteTable(&table, Merge(report), TableOptions{}), page(report, nil).Render(&html)); err != nil {
		t.Fatal(err)
	}
	for text, parts := range map[string][]string{
		table.String(): {"ci: job 1 and 1 more are waiting for a node: <none> match", "ci: job 4 is waiting for quota", "failures since the manager started 5 min ago"},
		html.String():  {"Waiting for a node: &lt;none&gt; match", "Failures since the manager started 5 min ago, by cause"},
	} {
		for _, part := range parts {
			if !strings.Contains(text, part) {
				t.Errorf("want %q in:\n%s", part, text)
			}
		}
	}
}
