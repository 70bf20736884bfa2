package status

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

var noon = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)

func second(count int) time.Time { return noon.Add(time.Duration(count) * time.Second) }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func unmasked(text string) string { return text }

// through returns a job that was accepted at noon, and has entered one of those states every ten seconds since.
func through(states ...JobState) JobDetail {
	detail := JobDetail{
		Job:    Job{ID: 7, Name: "unit", Project: "web/shop", URL: "https://gitlab.example.com/web/shop/-/jobs/7", Accepted: noon},
		GitLab: "https://gitlab.example.com",
		Runner: "ci",
	}
	for i, state := range append([]JobState{StateAccepted}, states...) {
		detail.Timeline.Enter(StateChange{State: state, At: second(10 * i)})
	}
	return detail
}

func endedAt(detail JobDetail, at time.Time, outcome job.Outcome) JobDetail {
	detail.Timeline = detail.Timeline.Clone()
	detail.Timeline.Enter(StateChange{State: StateEnded, At: at})
	return detail.WithOutcome(outcome, at, unmasked)
}

func scriptOf(took time.Duration) (stages job.StageTimes) {
	stages.Add("step_script", took)
	return stages
}

func TestAWaitLastsUntilItsReasonChangesInMoreThanNumbers(t *testing.T) {
	var timeline Timeline
	timeline.SetDelay(job.Delay{For: "a node", Detail: "0/3 nodes fit"}, "a", second(1))
	timeline.SetDelay(job.Delay{For: "a node", Detail: "0/14 nodes fit"}, "a", second(2))
	timeline.SetDelay(job.Delay{For: "an image"}, "a", second(3))
	timeline.Enter(StateChange{State: StateNeverRan, At: second(4)})
	timeline.SetDelay(job.Delay{For: "an image"}, "a", second(5))
	timeline.SetDelay(job.Delay{}, "a", second(6))
	timeline.SetDelay(job.Delay{}, "a", second(7))
	equal(t, "the waits", timeline.Waits, []Wait{
		{For: "a node", Detail: "0/14 nodes fit", Cell: "a", Began: second(1), Ended: second(3)},
		{For: "an image", Cell: "a", Began: second(3), Ended: second(4)},
		{For: "an image", Cell: "a", Began: second(5), Ended: second(6)},
	})
}

func TestALongTimelineKeepsItsBeginningAndItsEnd(t *testing.T) {
	var timeline Timeline
	for i := range 1000 {
		timeline.Enter(StateChange{State: StatePlaced, Cell: fmt.Sprint(i)})
		timeline.SetDelay(job.Delay{For: fmt.Sprint(i), Detail: "x" + strings.Repeat("ü", maxWaitDetail)}, "", second(i))
	}
	const last = maxTimelineEntries - 1
	equal(t, "the entries", []int{len(timeline.States), len(timeline.Waits), timeline.Omitted}, []int{24, 24, 2 * 976})
	equal(t, "the ends", []string{timeline.States[0].Cell, timeline.States[last].Cell, timeline.Waits[0].For, timeline.Waits[last].For}, []string{"0", "999", "0", "999"})
	if detail := timeline.Waits[0].Detail; len(detail) > maxWaitDetail+len("…") || !utf8.ValidString(detail) {
		t.Errorf("the detail is %q", detail)
	}
}

func TestRunTimeGoesByTheManagersClockWhereItCan(t *testing.T) {
	for name, c := range map[string]struct {
		detail JobDetail
		script time.Duration
		want   time.Duration
	}{
		"seen running":                    {through(StatePlaced, StateRunning), time.Second, 80 * time.Second},
		"over before it was seen running": {through(StatePlaced), time.Second, time.Second},
		"the same, with forged stages":    {through(StatePlaced), time.Hour, 90 * time.Second},
		"never placed":                    {through(StatePlanned), time.Hour, 0},
		"started, but ran no code":        {through(StatePlaced, StateRunning, StateNeverRan), 0, 0},
		"adopted":                         {through(StateAdopted, StateRunning), 95 * time.Second, 95 * time.Second},
		"adopted after its end":           {through(StateAdopted), time.Second, time.Second},
		"adopted, with forged stages":     {through(StateAdopted), time.Hour, 100 * time.Second},
		"adopted, and killed":             {through(StateAdopted, StateRunning), 0, 100 * time.Second},
	} {
		var outcome job.Outcome
		if c.script > 0 {
			outcome.Stages = scriptOf(c.script)
		}
		equal(t, name, endedAt(c.detail, second(100), outcome).RunTime(), c.want)
	}
}

func TestAForgedOutcomeLeavesOnlyKnownWordsAndPlausibleFigures(t *testing.T) {
	ended := endedAt(through(), second(1), job.Outcome{
		Peaks:   job.Peaks{MilliCPU: -1, MemoryBytes: math.MaxInt64},
		Failure: &job.Failure{Reason: "<b>", Cause: "<i>"},
	})
	equal(t, "the peaks", ended.Peaks, Size{})
	equal(t, "the failure", ended.Failure, &JobFailure{Reason: gitlab.UnknownFailure, Cause: job.CauseSystem, System: true})
}

func TestTheHistoryForgetsTheOldestJobsAndKeepsNoMessage(t *testing.T) {
	var history History
	const jobs = 10_000
	for id := range jobs {
		ended := endedAt(through(StatePlaced, StateRunning), second(id), job.Outcome{Failure: job.Failf(gitlab.ScriptFailure, "its last lines")})
		ended.ID = int64(id)
		history.Add(ended)
	}
	oldest := history.jobs[0].id
	if history.bytes > maxHistoryBytes || jobs-oldest < 2000 {
		t.Errorf("it keeps %d jobs in %d bytes", jobs-oldest, history.bytes)
	}
	equal(t, "the jobs before the oldest", history.Find(oldest-1), nil)
	equal(t, "the end of the last that it forgot", history.Forgotten(), second(int(oldest-1)))
	equal(t, "the oldest's failure", history.Find(oldest)[0].Failure, &JobFailure{Reason: gitlab.ScriptFailure, Cause: job.CauseScript})
}
