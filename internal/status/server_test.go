package status

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// serving returns a server for a manager that always gives that report.
func serving(report Report) *Server {
	server := NewServer(report.Managers[0].SystemID)
	server.SetSource(func() Report { return report })
	return server
}

func get(routes http.Handler, path string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	routes.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
	return response
}

func expectText(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}

func TestAManagerIsReadyWhileItCouldTakeAJobAndAliveRegardless(t *testing.T) {
	down := Cell{Name: "b", State: Down, Why: "no route"}
	rejected := replica("a", nil, Cell{State: Taking})
	rejected.Runners[0].Trouble = "403 Forbidden"
	for name, c := range map[string]struct {
		server *Server
		code   int
		body   string
	}{
		"starting":            {NewServer("r_1"), http.StatusServiceUnavailable, "the manager is starting"},
		"no runner":           {serving(NewReport("r_1", Running)), http.StatusServiceUnavailable, "the config has no runner"},
		"the token is bad":    {serving(rejected), http.StatusServiceUnavailable, "ci: 403 Forbidden"},
		"every cell is down":  {serving(replica("a", nil, down)), http.StatusServiceUnavailable, "ci: no route"},
		"another one is full": {serving(replica("a", nil, down, Cell{Name: "c", State: Full})), http.StatusOK, "ready"},
	} {
		t.Run(name, func(t *testing.T) {
			routes := c.server.Routes(false)
			if got := get(routes, "/health/ready"); got.Code != c.code || got.Body.String() != c.body+"\n" {
				t.Errorf("readiness is %d %q, want %d %q", got.Code, got.Body, c.code, c.body)
			}
			if got := get(routes, "/health/live"); got.Code != http.StatusOK {
				t.Errorf("liveness is %d", got.Code)
			}
		})
	}
}

func TestProfilesAreServedOnlyOnRequest(t *testing.T) {
	for profiling, want := range map[bool]int{false: http.StatusNotFound, true: http.StatusOK} {
		if got := get(NewServer("r_1").Routes(profiling), "/debug/pprof/").Code; got != want {
			t.Errorf("with profiling %t the status is %d, want %d", profiling, got, want)
		}
	}
}

func TestTheJSONHasEmptyListsAndNoPartOfTheToken(t *testing.T) {
	report := replica("a", nil)
	report.Runners[0].ShortToken = "abcd1234"
	text := get(serving(report).Routes(false), "/status.json").Body.String()
	expectText(t, text, `"cells":[]`, `"jobs":[]`, `"failures":[]`, `"queue_seconds":[]`)
	if strings.Contains(text, "abcd1234") {
		t.Errorf("the token is in %s", text)
	}
}

func TestARefusedConfigShowsUntilOneLoads(t *testing.T) {
	server := serving(replica("a", nil, Cell{State: Taking}))
	routes := server.Routes(false)

	server.RecordConfig("first", errors.New("not TOML"))
	expectText(t, get(routes, "/metrics").Body.String(), "\nberth_config_stale 1\n")
	expectText(t, get(routes, "/status").Body.String(), "Earlier settings are still in use: not TOML")

	server.RecordConfig("second", nil)
	expectText(t, get(routes, "/metrics").Body.String(), "\nberth_config_stale 0\n")
	var report Report
	if err := json.NewDecoder(get(routes, "/status.json").Body).Decode(&report); err != nil {
		t.Fatal(err)
	}
	if got := report.Managers[0].Config; got.Checksum != "second" || got.Error != "" {
		t.Errorf("the config is %+v", got)
	}
}

func TestGaugesAddUpEntriesThatShareAName(t *testing.T) {
	jobs := []Job{{ID: 1, Cell: "eu", Running: true}, {ID: 2, Cell: "eu", Running: true}, {ID: 3, Cell: "eu"}}
	report := replica("a", jobs, Cell{Name: "eu", State: Taking})
	report.Runners[0].ShortToken = "one"
	report.Runners[0].Limit = 5
	report.Runners = append(report.Runners, Runner{Name: "ci", ShortToken: "two", Cells: []Cell{{Name: "eu", State: Down, Jobs: 1}}})
	expectText(t, get(serving(report).Routes(false), "/metrics").Body.String(),
		"\ngitlab_runner_concurrent 10\n",
		`gitlab_runner_limit{runner="one",runner_name="ci",system_id="r_shared"} 5`,
		`gitlab_runner_jobs{executor_stage="run",runner="one",runner_name="ci",stage="",state="running",system_id="r_shared"} 2`,
		`gitlab_runner_jobs{executor_stage="prepare",runner="one",runner_name="ci",stage="prepare_executor",state="pending",system_id="r_shared"} 1`,
		`berth_cell_jobs{cell="eu",runner_name="ci"} 4`,
		`berth_cell_free_jobs{cell="eu",runner_name="ci"} 7`,
		`berth_cell_state{cell="eu",runner_name="ci",state="taking"} 1`,
		`berth_cell_state{cell="eu",runner_name="ci",state="full"} 0`,
	)
}

func TestThePageEscapesJobNamesAndListsAtMostAHundred(t *testing.T) {
	jobs := make([]Job, 103)
	jobs[0] = Job{ID: 7, Name: "<script>alert(1)</script>", URL: "https://gitlab.example.com/jobs/7"}
	report := replica("a", jobs, Cell{State: Taking})
	report.Runners[0].Failures = []Failure{{Job: Job{Node: "node-1"}, Cause: "evicted", System: true}}
	page := get(serving(report).Routes(false), "/status").Body.String()
	expectText(t, page, "&lt;script&gt;alert(1)", `<a href="https://gitlab.example.com/jobs/7">#7</a>`, "3 more are in", "evicted", "node-1")
	if rows := strings.Count(page, ">pending<"); rows != 100 {
		t.Errorf("the page lists %d jobs", rows)
	}
}
