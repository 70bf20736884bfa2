package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const keptLine = "The job's pod is kept for up to 15m0s. To open a shell in it: berth debug 7 --namespace ci"

var keepInPod = job.Keep{For: 15 * time.Minute, Namespace: "ci"}

func TestOnlyAJobThatFailsByItselfIsKept(t *testing.T) {
	for name, test := range map[string]struct {
		build  func(*testJob) fakeScript
		isKept bool
	}{
		"failed":      {func(*testJob) fakeScript { return exitsWith(1) }, true},
		"timed out":   {func(*testJob) fakeScript { return hangs }, true},
		"succeeded":   {func(*testJob) fakeScript { return exitsWith(0) }, false},
		"canceled":    {func(j *testJob) fakeScript { return doesAndHangs(func() { j.gitlab.setState(gitlab.Canceling) }) }, false},
		"aborted":     {func(j *testJob) fakeScript { return doesAndHangs(func() { j.gitlab.setState(gitlab.Canceled) }) }, false},
		"interrupted": {func(j *testJob) fakeScript { return doesAndHangs(j.interrupt) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			withJob(t, func(t *testing.T, j *testJob) {
				j.plan.Keep = keepInPod
				j.on("build", test.build(j))
				j.run()
				expectEqual(t, "the outcome's Kept", test.isKept, j.outcome.Kept)
				expectEqual(t, "whether the build container stays", test.isKept, j.backend.keptFor == keepInPod.For)
				expectEqual(t, "whether the log says so", test.isKept, strings.Contains(j.log(), keptLine))
			})
		})
	}
}

func TestAKeptJobIsReportedAtOnceAndLeavesOnlyLinksInItsTemporaryFolder(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Keep = keepInPod
		j.plan.Variables = []job.Variable{{Key: "KEY", Value: "first", File: true}, {Key: "KEY", Value: "secret", File: true}}
		j.on("build", exitsWith(3))
		elsewhere := t.TempDir()
		must(t, os.Symlink(elsewhere, filepath.Join(j.backend.scratchDir(), keptFilesDir)))
		j.on("clean up", does(func() {
			writeFiles(t, j.plan.TempDir, map[string]string{"gitlab_runner_env": "A=1\n", "token": "secret"})
		}))
		j.run()
		j.expectFailure(gitlab.ScriptFailure, 3)
		j.expectTook(0, time.Minute)

		entries, err := os.ReadDir(j.plan.TempDir)
		must(t, err)
		linked := map[string]string{}
		for _, entry := range entries {
			expectEqual(t, "the type of "+entry.Name(), os.ModeSymlink, entry.Type())
			linked[entry.Name()] = readJobFile(filepath.Join(j.plan.TempDir, entry.Name()))
		}
		expectEqual(t, "the linked files", map[string]string{"KEY": "secret", "gitlab_runner_env": "A=1\n"}, linked)
		expectEqual(t, "whether the job's own link was followed", false, exists(filepath.Join(elsewhere, "KEY")))
	})
}
