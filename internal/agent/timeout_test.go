package agent

import (
	"bytes"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

func TestAJobWhoseContainersNeverStartLeavesItsTimeoutToTheManager(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Build.Image = "alpine:3"
		j.backend.neverStarts = true
		j.run()
		j.expectLeftToManager("the timeout of 1h0m0s passed before the job's script began. It was waiting for its containers")
		expectEqual(t, "reason", gitlab.SystemFailure, j.outcome.Failure.Reason)
		expectEqual(t, "interrupted", true, j.outcome.Interrupted)
	})
}

func TestAJobThatRunsOutOfTimeInADownloadIsNotBlamed(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Record.Deadline = time.Now().Add(10 * time.Second)
		j.plan.Dependencies = []gitlab.Dependency{{ID: 6, Name: "build", Token: "token", ArtifactsFile: gitlab.ArtifactsFile{Filename: "artifacts.zip", Size: 1}}}
		j.backend.onPrepare = func() { j.gitlab.startOutage(errBadGateway, 20*time.Second) }
		j.run()
		j.expectFailure(gitlab.SystemFailure, 0)
		j.expectLog("It was waiting for the artifacts of earlier jobs")
		expectEqual(t, "cause", job.CauseStartTimeout, j.outcome.Failure.Cause)
	})
}

func TestABuildContainerThatEndsDuringADownloadEndsTheJobAtOnce(t *testing.T) {
	withJob(t, func(_ *testing.T, j *testJob) {
		j.plan.Dependencies = []gitlab.Dependency{{ID: 6, Name: "build", Token: "token", ArtifactsFile: gitlab.ArtifactsFile{Filename: "artifacts.zip", Size: 1}}}
		j.backend.onPrepare = func() { j.gitlab.startOutage(errBadGateway, 2*time.Second) }
		j.backend.buildLifetime = time.Second
		j.run()
		j.expectLeftToManager("the build container has gone")
		j.expectRan()
	})
}

func TestTheLogHasALineOfTheAgentsBeforeAnythingRuns(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Preamble = []byte("Running with berth\n")
		j.gitlab.log = []byte("Running with berth\nWaiting for a node...\n")
		j.backend.onPrepare = func() { j.expectLog("Running with berth\nWaiting for a node...\n" + firstLine) }
		j.run()
		j.expectSuccess()
		expectEqual(t, "the checksum of a log that the manager has added to", gitlab.Output{}, j.gitlab.final.Output)
	})
}

func TestTheAgentsFirstLineIsShorterThanAnyDelays(t *testing.T) {
	size := func(line string) int {
		var text bytes.Buffer
		joblog.New(&text, joblog.Options{}).Printf("%s", line)
		return text.Len()
	}
	if size(firstLine) >= size(job.Delay{For: "quota"}.LogLine()) {
		t.Error("GitLab could take it for a repeat of the manager's line")
	}
}
