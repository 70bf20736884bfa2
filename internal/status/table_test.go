package status

import (
	"net/http/httptest"
	"strings"
	"testing"
)

// replica is a manager of a Deployment, with one entry that has those cells.
func replica(host string, jobs []Job, cells ...Cell) Report {
	report := NewReport("r_shared", Running)
	report.Managers[0].Host, report.Managers[0].Address = host, "address-of-"+host
	report.Concurrent, report.Runners = 10, []Runner{{Name: "ci", Cells: cells, Jobs: jobs}}
	report.ApplyLimits()
	return report
}

// expectRows ignores the width of the columns.
func expectRows(t *testing.T, report Report, wanted ...string) {
	t.Helper()
	var table strings.Builder
	if err := WriteTable(&table, report, TableOptions{Jobs: true}); err != nil {
		t.Fatal(err)
	}
	for _, want := range wanted {
		if !strings.Contains(strings.Join(strings.Fields(table.String()), " "), want) {
			t.Errorf("want %q in:\n%s", want, &table)
		}
	}
}

func TestAQuotasFiguresAreShownWhetherItIsFullOrNot(t *testing.T) {
	quota := Quota{Name: "team", Resource: "requests.memory", Hard: "560Mi", Used: "416Mi", Free: "144Mi", Reservation: "160Mi", Usual: "96Mi", Headroom: "64Mi", Waiting: "200Mi"}
	const figures = "quota team, requests.memory: 416Mi of 560Mi used, 144Mi free; a job request reserves 160Mi, though a usual job takes 96Mi; 64Mi is kept for a rollout of the managers; accepted jobs wait for 200Mi"
	for state, want := range map[State]string{Full: "full: " + figures, Taking: "taking jobs ci: " + figures} {
		report := replica("a", nil, Cell{State: state, Quotas: []Quota{quota}})
		expectRows(t, Merge(report), want)
		page := httptest.NewRecorder()
		servePage(page, report)
		if count := strings.Count(page.Body.String(), figures); count != 1 {
			t.Errorf("the page of a cell that is %s has the figures %d times", state, count)
		}
	}
}

func TestTheFirstLineNamesTheLimitThatMakesAFleetFull(t *testing.T) {
	for want, runner := range map[string]Runner{
		"FULL: 1 of 10 jobs (concurrent), managers: 1; runner ci has reached its limit of 1": {
			Limit: 1, Cells: []Cell{{Name: "a", State: Taking}, {Name: "b", State: Taking}},
		},
		"FULL: 1 of 10 jobs (concurrent), managers: 1; cell ci/a has reached its limit of 1, and 1 more below": {
			Cells: []Cell{{Name: "a", State: Taking, Limit: 1}, {Name: "b", State: Full}},
		},
		"FULL: 1 of 10 jobs (concurrent), managers: 1; ci/a has no room in its quota or pool": {Cells: []Cell{{Name: "a", State: Full}}},
		"BUSY: 1 of 10 jobs (concurrent), managers: 1":                                        {Cells: []Cell{{Name: "a", State: Full}, {Name: "b", State: Taking}}},
	} {
		report := replica("a", []Job{{Cell: "a"}}, runner.Cells...)
		report.Runners[0].Limit = runner.Limit
		report.ApplyLimits()
		equal(t, "the first line", Merge(report).headline(), want)
	}
}

func TestJobsAndTroublesNameTheirReplica(t *testing.T) {
	job := Job{ID: 41, Project: "web/shop", Stage: "test", Name: "unit", Phase: JobStarting, Size: Size{MilliCPU: 500, MemoryBytes: 96 << 20}}
	merged := Merge(replica("ci-a", []Job{job}, Cell{State: Taking}), replica("ci-b", nil, Cell{State: Down, Why: "no route"}))
	merged.Runners[0].Jobs[0].Accepted = merged.Time
	expectRows(t, merged, "DEGRADED", "ci-a address-of-ci-a", "1 of 10 busy", "0 of 10 broken: ci: no route", "41 web/shop test unit 0.5 CPU, 96Mi starting 0 s ci-a ci")
	if got := merged.Trouble(); got != "ci-b: ci: no route" {
		t.Errorf("the trouble is %q", got)
	}
}

func TestManagersWithNoHostOfTheirOwnGoByTheirAddress(t *testing.T) {
	first, second, released := replica("vm", nil), replica("vm", nil), replica("", nil)
	first.Managers[0].Address, second.Managers[0].Address, released.Managers[0].Address = "vm:1", "vm:2", "old:1"
	for i, manager := range Merge(first, second, released).Managers {
		if want := []string{"vm:1", "vm:2", "old:1"}[i]; manager.Name != want {
			t.Errorf("manager %d is named %q, want %q", i, manager.Name, want)
		}
	}
}

func TestACellThatTakesNoJobsStillShowsThoseThatItHas(t *testing.T) {
	jobs := []Job{{ID: 1, Cell: "old"}, {ID: 2, Cell: "old"}, {ID: 3, Cell: "gone"}}
	report := replica("a", jobs, Cell{Name: "old", Executor: "shell", State: Paused})
	expectRows(t, Merge(report), "ci old shell 2 0", "ci gone - 1 0", "paused: it is no longer in the config")
	if replica("a", jobs).Ready() == nil {
		t.Error("a manager whose only entry was removed is ready")
	}
}

func TestOnlyTroubleMakesAVerdictBrokenOrDegraded(t *testing.T) {
	taking, down := Cell{Name: "a", State: Taking}, Cell{Name: "b", State: Down, Why: "no route"}
	refused := replica("a", nil, taking)
	refused.Managers[0].Config.Error = "config.toml:3: not TOML"
	for name, c := range map[string]struct {
		report  Report
		verdict Verdict
		trouble string
	}{
		"idle":                  {replica("a", nil, taking), VerdictIdle, ""},
		"full":                  {replica("a", nil, Cell{State: Full}), VerdictFull, ""},
		"paused":                {replica("a", nil, Cell{State: Paused}), VerdictPaused, ""},
		"every cell is down":    {replica("a", nil, down), VerdictBroken, "ci/b: no route"},
		"one cell is down":      {replica("a", nil, taking, down), VerdictDegraded, "ci/b: no route"},
		"the config is refused": {refused, VerdictDegraded, earlierSettings + "config.toml:3: not TOML"},
		"a cell cannot reload":  {replica("a", nil, Cell{State: Taking, Stale: "no RBAC"}), VerdictDegraded, "ci: " + earlierSettings + "no RBAC"},
	} {
		if verdict, trouble := c.report.Verdict(), c.report.Trouble(); verdict != c.verdict || trouble != c.trouble {
			t.Errorf("%s: got %s (%q), want %s (%q)", name, verdict, trouble, c.verdict, c.trouble)
		}
	}
}
