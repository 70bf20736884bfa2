package tracing

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/status"
)

var accepted = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func at(seconds int) time.Time { return accepted.Add(time.Duration(seconds) * time.Second) }

// endedJob returns a job that was accepted at second 0, and has ended at second 100.
func endedJob(changes ...status.StateChange) status.JobDetail {
	ended := status.JobDetail{Job: status.Job{ID: 7, Accepted: accepted}, Ended: at(100)}
	ended.Timeline.Enter(status.StateChange{State: status.StateAccepted, At: accepted})
	for _, change := range changes {
		ended.Timeline.Enter(change)
	}
	ended.Timeline.Enter(status.StateChange{State: status.StateEnded, At: ended.Ended})
	return ended
}

// outline gives each span a line with its seconds.
func outline(s span, indent string) string {
	text := strings.TrimRight(fmt.Sprintf("%s%s %g to %g %s", indent, s.name, s.start.Sub(accepted).Seconds(), s.end.Sub(accepted).Seconds(), s.failure), " ") + "\n"
	var children strings.Builder
	for _, child := range s.children {
		children.WriteString(outline(child, indent+"  "))
	}
	return text + children.String()
}

func expectOutline(t *testing.T, ended status.JobDetail, want string) {
	t.Helper()
	if diff := cmp.Diff(strings.TrimPrefix(want, "\n"), outline(jobSpan(ended), "")); diff != "" {
		t.Errorf("the trace (-want +got):\n%s", diff)
	}
}

func TestATraceHasTheQueueEachTryItsWaitsAndTheStages(t *testing.T) {
	ended := endedJob(
		status.StateChange{State: status.StateAssigned, At: at(1)},
		status.StateChange{State: status.StatePlanned, At: at(2)},
		status.StateChange{State: status.StatePlaced, At: at(10)},
		status.StateChange{State: status.StateNeverRan, At: at(20), Cause: job.CauseStartTimeout},
		status.StateChange{State: status.StatePlaced, At: at(21)},
		status.StateChange{State: status.StateRunning, At: at(30)},
	)
	ended.Timeline.QueueSeconds = 5
	ended.Timeline.Waits = []status.Wait{{For: "quota", Began: at(3), Ended: at(10)}, {For: "a node", Began: at(11), Ended: at(20)}}
	ended.Stages = []status.StageTime{{Name: "get_sources", Seconds: 9}, {Name: "step_script", Seconds: 60}}
	expectOutline(t, ended, `
job -5 to 100
  queue -5 to 0
  plan 0 to 2
  place 2 to 10
    wait 3 to 10
  start 10 to 20 start_timeout
    wait 11 to 20
  place 20 to 21
  start 21 to 30
  run 30 to 100
    get_sources 30 to 39
    step_script 39 to 99
`)
}

func TestAJobThatNeverRanHasNoRunningSpan(t *testing.T) {
	ended := endedJob(status.StateChange{State: status.StatePlanned, At: at(2)})
	ended.Failure = &status.JobFailure{Cause: job.CauseNoCapacity, System: true}
	expectOutline(t, ended, `
job 0 to 100 no_room
  plan 0 to 2
  place 2 to 100
`)
}

func TestAnAdoptedJobHasItsStagesAndNoGuessAtItsStart(t *testing.T) {
	ended := endedJob(status.StateChange{State: status.StateAdopted, At: at(80)}, status.StateChange{State: status.StateRunning, At: at(80)})
	ended.Stages = []status.StageTime{{Name: "step_script", Seconds: 90}}
	expectOutline(t, ended, `
job 0 to 100
  run 10 to 100
    step_script 10 to 100
`)
}

func TestStagesThatBeganBeforeTheManagerSawItShortenTheStart(t *testing.T) {
	ended := endedJob(status.StateChange{State: status.StatePlaced, At: at(1)}, status.StateChange{State: status.StateRunning, At: at(6)})
	ended.Stages = []status.StageTime{{Name: "step_script", Seconds: 95}}
	expectOutline(t, ended, `
job 0 to 100
  plan 0 to 1
  start 1 to 5
  run 5 to 100
    step_script 5 to 100
`)
}

func TestForgedStagesStayInsideTheJob(t *testing.T) {
	ended := endedJob(status.StateChange{State: status.StateRunning, At: at(0)})
	ended.Stages = []status.StageTime{{Name: "step_script", Seconds: 4e6}, {Name: "after_script", Seconds: 4e6}}
	expectOutline(t, ended, `
job 0 to 100
  plan 0 to 0
  run 0 to 100
    step_script 0 to 100
    after_script 100 to 100
`)
}

func TestResultsFollowTheConventions(t *testing.T) {
	for want, failure := range map[string]*status.JobFailure{
		"success":      nil,
		"failure":      {Reason: gitlab.ScriptFailure},
		"error":        {Reason: gitlab.SystemFailure, System: true},
		"timeout":      {Reason: gitlab.ExecutionTimeout},
		"cancellation": {Cause: job.CauseCanceled},
	} {
		if got := resultOf(failure); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
