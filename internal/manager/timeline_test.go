package manager

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/status"
)

func (j testJob) detail(m *Manager) status.JobDetail {
	j.f.t.Helper()
	found := m.LookUpJob(j.ID()).Jobs
	if len(found) != 1 {
		j.f.t.Fatalf("the manager has %d jobs with that id, want 1", len(found))
	}
	return found[0]
}

func statesOf(detail status.JobDetail) (states []string) {
	for _, change := range detail.Timeline.States {
		states = append(states, strings.Join(strings.Fields(fmt.Sprint(change.State, " ", change.Cell, " ", change.Cause)), " "))
	}
	return states
}

func TestAJobsTimelineHasItsStatesAndWaits(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("", fakeCell{pending: true, delay: noNode})
		m := f.start(testConfig{})
		waiting := f.enqueueSpec(gitlabsim.Spec{
			Variables: []gitlab.Variable{{Key: "POOL", Value: "hunter2hunter2", Masked: true}},
			Edit:      func(payload *gitlab.Payload) { payload.JobInfo.TimeInQueueSeconds = 42 },
		})
		before := waiting.detail(m)
		accepted := before.Accepted
		pass(time.Until(accepted.Add(time.Minute)))
		waiting.pod().start()
		pass(5 * time.Minute)
		waiting.pod().end(job.Outcome{Reported: true, Peaks: job.Peaks{MilliCPU: 250, MemoryBytes: 1 << 20}})
		pass(pickupTime)

		equal(t, "the states while it waited", statesOf(before), []string{"accepted", "assigned", "planned", "placed"})
		wait := status.Wait{For: "a node", Detail: "0/3 nodes match [MASKED]", Began: accepted}
		equal(t, "the waits while it waited", before.Timeline.Waits, []status.Wait{wait})
		ended := waiting.detail(m)
		equal(t, "the states", statesOf(ended), []string{"accepted", "assigned", "planned", "placed", "running", "ended"})
		wait.Ended = accepted.Add(time.Minute)
		equal(t, "the waits", ended.Timeline.Waits, []status.Wait{wait})
		equal(t, "the last line", f.logged("project=drill/app queued=42s wait=1m0s duration=6m0s node=node-1 peak_millicpu=250 peak_memory_bytes=1048576\n"), 1)
	})
}

func TestAJobsTimelineFollowsItToAnotherCell(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("a", refusing)
		m := f.start(withCells("a", "b"))
		moved := f.enqueue().expectRunning("a", "b")
		moved.evict()
		ended := moved.detail(m)
		equal(t, "the states", statesOf(ended),
			[]string{"accepted", "assigned a", "planned a", "never_ran a system", "assigned b", "planned b", "placed b", "running b", "ended b"})
		equal(t, "the failure, without its message", ended.Failure, &status.JobFailure{Reason: gitlab.SystemFailure, Cause: job.CauseEvicted, System: true})
	})
}

func TestAnAdoptedJobHasWhatCanBeKnownOfIt(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		first := f.start(testConfig{})
		adopted := f.enqueue()
		before := adopted.detail(first)
		f.stop(first)
		second := f.start(testConfig{})
		adopted.succeed()
		ended := adopted.detail(second)
		equal(t, "the states", statesOf(ended), []string{"accepted", "adopted", "running", "ended"})
		equal(t, "the time of acceptance", ended.Timeline.States[0].At, before.Accepted)
		equal(t, "the project's id", ended.ProjectID, before.ProjectID)
		equal(t, "lines with a wait", f.logged(" wait="), 0)
		equal(t, "the jobs of the first manager", len(first.LookUpJob(adopted.ID()).Jobs), 0)
	})
}
