package status

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/pause"
)

// knowing returns a manager that has those jobs with the id that was asked for.
func knowing(host string, jobs ...JobDetail) Report {
	report := replica(host, nil, Cell{State: Taking})
	report.Time = second(200)
	report.Runners[0].URL = "https://gitlab.example.com"
	report.Lookup = &Lookup{Since: noon, Jobs: jobs}
	return report
}

func why(t *testing.T, text string, reports ...Report) string {
	t.Helper()
	ref, err := ParseJobRef(text)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := WriteExplanation(&out, Explain(Answers{Reports: reports}, ref)); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestAJobIsNamedByItsIDOrItsURL(t *testing.T) {
	for text, want := range map[string]JobRef{
		"12":    {ID: 12},
		"#12\n": {ID: 12},
		"https://gitlab.com/gitlab-org/gitlab-runner/-/jobs/9876543210": {9876543210, "gitlab.com", "gitlab-org/gitlab-runner"},
		"http://ci:8080/root/a/b/c/-/jobs/12/raw?x=1#L3":                {12, "ci:8080", "root/a/b/c"},
	} {
		if got, err := ParseJobRef(text); got != want || err != nil {
			t.Errorf("%q is %+v (%v), want %+v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "0", "-3", "SECRET", "99999999999999999999", "localhost:9252", "https://u:SECRET@gitlab.com/a/b/-/pipelines/12"} {
		if got, err := ParseJobRef(text); err == nil || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q is %+v, with the error %v", text, got, err)
		}
	}
}

func TestAFailedJobIsExplainedInFull(t *testing.T) {
	detail := through()
	detail.Cell = "b"
	detail.Node = "node-2"
	detail.Size = Size{MilliCPU: 2100, MemoryBytes: 2 * gib}
	detail.Requests = Size{MilliCPU: 2000, MemoryBytes: gib}
	timeline := &detail.Timeline
	timeline.QueueSeconds = 42
	timeline.Enter(StateChange{State: StatePlaced, At: second(1), Cell: "a"})
	timeline.SetDelay(job.Delay{For: "a node", Detail: "0/3 nodes fit\x1b[2J"}, "a", second(4))
	timeline.Enter(StateChange{State: StateNeverRan, At: second(64), Cell: "a", Cause: job.CauseUnschedulable})
	timeline.Enter(StateChange{State: StateRunning, At: second(70), Cell: "b", Node: "node-2"})
	ended := endedAt(detail, second(100), job.Outcome{
		Failure: &job.Failure{Reason: gitlab.ScriptFailure, Cause: job.CauseOutOfMemory, ExitCode: 137, Message: "its last lines"},
		Stages:  scriptOf(29 * time.Second),
		Peaks:   job.Peaks{MilliCPU: 250, MemoryBytes: gib},
	})
	equal(t, "the text", why(t, "7", knowing("ci-a"), knowing("ci-b", ended)), `Job 7 (unit, in web/shop) failed 1m40s ago.
https://gitlab.example.com/web/shop/-/jobs/7

It ran out of memory. Give it a higher memory limit or request, or make it use less.
The exit code was 137.
The end of its log in GitLab has the full message.
It was with runner ci on manager ci-b, in cell b, on node node-2.
Its size is 2.1 CPU, 2Gi, of which the build container requests 2 CPU, 1Gi.
The build container peaked at 0.25 CPU, 1Gi.

Timeline, from 2026-03-04 (UTC):
  11:59:18  Queued in GitLab for 42s
  12:00:00  Accepted from GitLab
  12:00:01  Placed, in cell a
  12:00:04  Waited 1m0s for a node: 0/3 nodes fit [2J
  12:01:04  Stopped before any of its code ran (unschedulable)
  12:01:10  Seen running, in cell b, on node node-2
  12:01:40  Ended

Stages:
  step_script         29s
`)
}

func TestAProcessThatWasKilledIsMentionedWhateverTheResult(t *testing.T) {
	ended := endedAt(through(StateRunning), second(100), job.Outcome{Peaks: job.Peaks{MemoryBytes: gib, OutOfMemory: true}})
	expectText(t, why(t, "7", knowing("a", ended)), "succeeded", "One of its processes was killed for lack of memory")
}

func TestAWaitingJobSaysForWhatAndSinceWhen(t *testing.T) {
	waiting := through(StatePlanned)
	waiting.Waiting = "quota: memory is used up"
	waiting.Timeline.SetDelay(job.Delay{For: "quota", Detail: "memory is used up"}, "", second(20))
	expectText(t, why(t, "7", knowing("a", waiting)), "has not started yet", "It is waiting for quota: memory is used up.", "Has waited 3m0s so far for quota")

	failed := endedAt(waiting, second(80), job.Outcome{Failure: job.Delay{Cause: job.CauseNoCapacity}.OutOfTime("poll_timeout")})
	expectText(t, why(t, "7", knowing("a", failed)), "while it waited for room", "It last waited for quota: memory is used up.", "not the job's fault")
}

func TestTheManagerThatHadAJobLastExplainsIt(t *testing.T) {
	left, adopted := through(StateRunning), endedAt(through(StateAdopted), second(50), job.Outcome{})
	for _, text := range []string{why(t, "7", knowing("old", left), knowing("new", adopted)), why(t, "7", knowing("new", adopted), knowing("old", left))} {
		expectText(t, text, "succeeded", "manager new")
		equal(t, "the jobs", strings.Count(text, "Job 7"), 1)
	}
}

func TestAURLTellsJobsOfTwoGitLabsApart(t *testing.T) {
	other := through()
	other.GitLab = "http://gitlab.internal"
	other.Project = "data/etl"
	report := knowing("a", through(), other)
	for text, want := range map[string][]int{
		"7": {1, 1},
		"https://gitlab.example.com/renamed/shop/-/jobs/7": {1, 0},
		"https://public.example.com/data/etl/-/jobs/7":     {0, 1},
		"https://public.example.com/some/other/-/jobs/7":   {0, 0},
	} {
		got := why(t, text, report)
		equal(t, text, []int{strings.Count(got, "in web/shop"), strings.Count(got, "in data/etl")}, want)
	}
	expectText(t, why(t, "https://public.example.com/some/other/-/jobs/7", report), "No runner here is set up for public.example.com")
}

func TestAManagerOfAnEarlierReleaseTellsWhatItsStatusHas(t *testing.T) {
	released := replica("old", []Job{{ID: 7, Running: true, Node: "node-1"}}, Cell{State: Taking})
	released.Runners[0].Failures = []Failure{{Job: Job{ID: 8, Running: true}, Cause: "evicted", System: true, Ended: released.Time}}
	expectText(t, why(t, "7", released), "is running", "on node node-1", "no timeline")
	expectText(t, why(t, "8", released), "failed", "was evicted")
	expectText(t, why(t, "9", released, knowing("new")), "remember only recent failures: old.", "back to 2026-03-04 12:00:00 UTC")
}

func TestEveryLimitThatKeepsARunnerFromAskingIsNamed(t *testing.T) {
	quota := Quota{Name: "ci", Resource: "pods", Hard: "2", Used: "2", Free: "0", Reservation: "1", Usual: "1"}
	whole := pause.Pause{Target: pause.Target{Runner: "ci"}, By: "admin", Since: second(0)}
	own := pause.Pause{Target: pause.Target{Runner: "ci", Cell: "c"}, Reason: "it is down", Since: second(0)}
	paused := func(name string, p pause.Pause, fault string) Cell {
		return Cell{Name: name, State: Paused, Why: p.Why() + fault, Pause: &p}
	}
	for name, c := range map[string]struct {
		edit func(*Report, *Runner)
		want []string
	}{
		"room":     {func(*Report, *Runner) {}, nil},
		"draining": {func(r *Report, _ *Runner) { r.Managers[0].Phase = Draining }, []string{"the manager is draining"}},
		"rejected": {func(_ *Report, r *Runner) { r.Trouble = "403 Forbidden" }, []string{"it is not working: 403 Forbidden"}},
		"three limits at once": {
			func(report *Report, r *Runner) { report.Concurrent, r.Limit, r.Cells[0].Limit = 1, 1, 1 },
			[]string{"concurrent = 1 is reached", "the runner's limit = 1 is reached", "cell a has reached its limit = 1"},
		},
		"one cell of two has room": {func(_ *Report, r *Runner) { r.Cells = append(r.Cells, Cell{Name: "b", State: Down}) }, nil},
		"a cell is being probed":   {func(_ *Report, r *Runner) { r.Cells[0].State = Probing }, nil},
		"the runner is paused": {
			func(_ *Report, r *Runner) {
				r.Cells = []Cell{paused("a", whole, ""), paused("b", whole, ""), paused("c", own, ""), paused("d", whole, " (it is also down)")}
			},
			[]string{
				"it is paused by admin since 2026-03-04 12:00 UTC",
				"cell c is paused: since 2026-03-04 12:00 UTC: it is down",
				"cell d is paused: by admin since 2026-03-04 12:00 UTC (it is also down)",
			},
		},
		"no cell has room": {
			func(_ *Report, r *Runner) {
				r.Cells = []Cell{{Name: "a", State: Full, Quotas: []Quota{quota}}, {Name: "b", State: Paused, Why: "the config says so"}}
			},
			[]string{"cell a is full: " + quota.String(), "cell b is paused: the config says so"},
		},
	} {
		report := NewReport("r_1", Running)
		report.Concurrent = 10
		report.Runners = []Runner{{Jobs: []Job{{Cell: "a"}}, Cells: []Cell{{Name: "a", State: Taking}}}}
		c.edit(&report, &report.Runners[0])
		report.ApplyLimits()
		equal(t, name, report.obstacles(report.Runners[0]), c.want)
	}
}

func TestARunnerAsksIfAnyOfItsManagersDoes(t *testing.T) {
	full := func(host string) Report { return replica(host, make([]Job, 10), Cell{State: Taking}) }
	expectText(t, why(t, "7", full("a"), full("b")), "Runner ci is not asking", "  - concurrent = 10 is reached (on a, b)\n")
	expectText(t, why(t, "7", full("a"), replica("b", nil, Cell{State: Taking})), "Runner ci is asking", "every tag", "protected", "paused in GitLab")
}

func TestAnUnknownJobBeginsWithWhoWasAskedAndClaimsNothingOfGitLab(t *testing.T) {
	restarted := knowing("b")
	restarted.Lookup.Since = second(170)
	answers := Answers{Reports: []Report{knowing("a"), restarted}, Failures: []error{errors.New("no route")}}
	var out strings.Builder
	if err := WriteExplanation(&out, Explain(answers, JobRef{ID: 7})); err != nil {
		t.Fatal(err)
	}
	got, _, _ := strings.Cut(out.String(), "\nGitLab offers a job to a runner only if")
	equal(t, "the text", got, `Asked 3 managers. Answers came from: a, b.
The job may be with the 1 manager that did not answer.
Ended jobs are remembered back to 2026-03-04 12:02:50 UTC (30s ago). A restart or a rollout forgets them.
No manager that answered knows job 7. It may have ended before they remember, be with another manager or runner, or be pending.

If GitLab shows it as pending:
Runner ci is asking https://gitlab.example.com for jobs.
`)
}

func TestTheNewRoutesAnswerBeforeTheManagerHasStarted(t *testing.T) {
	routes := NewServer("r_1").Routes(false)
	for path, want := range map[string]int{
		"/status.json?job=7": http.StatusOK,
		"/status.json?job=x": http.StatusBadRequest,
		"/usage.csv":         http.StatusServiceUnavailable,
	} {
		equal(t, path, get(routes, path).Code, want)
	}
}
