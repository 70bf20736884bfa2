package agent

import (
	"context"
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// withTransfers gives the job two caches, two dependencies and an artifact. Each transfer takes ten seconds.
func withTransfers(t *testing.T, j *testJob) {
	const transferTime = 10 * time.Second
	j.plan.Caches = []job.Cache{cacheOf("a", "first"), cacheOf("b", "second")}
	j.plan.Dependencies = []gitlab.Dependency{{ID: 5, Name: "compile"}, {ID: 6, Name: "link"}}
	j.plan.Artifacts = []gitlab.Artifact{{Paths: []string{"c"}}}
	j.bucket.Put("first", zipOf(t, "a=first", "b=first", "c=first", "d=first"))
	j.bucket.Put("second", zipOf(t, "b=second", "c=second", "d=second"))
	j.gitlab.downloads = map[int64][][]byte{5: {zipOf(t, "c=compile", "d=compile")}, 6: {zipOf(t, "d=link")}}
	j.gitlab.transferTime = transferTime
	j.bucket.Intercept = func(_ http.ResponseWriter, r *http.Request) bool { return !backoff.Sleep(r.Context(), transferTime) }
}

func TestTransfersRunSideBySideUnlessMemoryIsTightAndGiveTheSameFilesAndLog(t *testing.T) {
	for memoryLimit, want := range map[int64]time.Duration{0: 20 * time.Second, 256 << 20: 20 * time.Second, 64 << 20: 70 * time.Second} {
		withJob(t, func(t *testing.T, j *testJob) {
			withTransfers(t, j)
			j.pace = paceFor(memoryLimit)
			j.run()

			j.expectSuccess()
			j.expectTook(want, want)
			expectEqual(t, "files", map[string]string{"a": "first", "b": "second", "c": "compile", "d": "link"}, j.projectFiles())
			j.expectLog(
				"Getting source", "Restoring cache", "Checking cache for first", "Successfully", "Checking cache for second", "Successfully",
				"Downloading artifacts", "for compile", "for link", "Executing",
				"Saving cache", "Creating cache first", "a: found", "Created", "Creating cache second", "b: found", "Created",
				"Uploading artifacts", "Uploading the archive", "c: found", "Uploaded", "first: hit", "second: hit", "first: saved", "second: saved")
		})
	}
}

func TestACancelEndsTheDownloads(t *testing.T) {
	withJob(t, func(_ *testing.T, j *testJob) {
		withTransfers(t, j)
		time.AfterFunc(time.Second/2, func() { j.gitlab.setState(gitlab.Canceling) })
		j.run()

		j.expectRan()
		j.expectTook(0, 5*time.Second)
	})
}

func TestOnlyACheckoutThatRemovesUntrackedFilesLetsThemBeSetAside(t *testing.T) {
	usual := []string{"-ffdx"}
	for _, c := range []struct {
		source job.Source
		want   bool
	}{
		{job.Source{Strategy: job.Fetch, Checkout: true, CleanFlags: usual}, true},
		{job.Source{Strategy: job.Clone}, true},
		{job.Source{Strategy: job.Empty}, true},
		{job.Source{Strategy: job.None, Checkout: true, CleanFlags: usual}, false},
		{job.Source{Strategy: job.Fetch, CleanFlags: usual}, false},
		{job.Source{Strategy: job.Fetch, Checkout: true}, false},
		{job.Source{Strategy: job.Fetch, Checkout: true, CleanFlags: []string{"-ffdx", "-e", "deps"}}, false},
	} {
		if removesUntrackedFiles(c.source) != c.want {
			t.Errorf("%+v: want %t", c.source, c.want)
		}
	}
}

// pullsFor makes the build container start after a pull, during which the manager adds a line to the log.
func (j *testJob) pullsFor(length time.Duration) {
	const early, whole = "Running with berth\n", "Running with berth\nPulling\n"
	j.plan.Preamble = []byte(early)
	j.gitlab.log = []byte(whole)
	j.backend.buildStart = func(ctx context.Context) ([]byte, error) {
		if !backoff.Sleep(ctx, length) {
			return nil, context.Cause(ctx)
		}
		if string(j.gitlab.log) != whole {
			j.t.Errorf("the agent has written to the log during the pull:\n%s", j.log())
		}
		return []byte(whole), nil
	}
}

func TestAPullHidesTheDownloadsAndTheLogIsWhole(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		withTransfers(t, j)
		j.pullsFor(time.Minute)
		j.run()

		j.expectSuccess()
		j.expectTook(70*time.Second, 70*time.Second)
		j.expectLog("Running with berth\nPulling\n"+firstLine, "Restoring cache", "Executing")
		if got := j.gitlab.final.Output; got.Bytesize != int64(len(j.gitlab.log)) || got.Checksum != fmt.Sprintf("crc32:%08x", crc32.ChecksumIEEE(j.gitlab.log)) {
			t.Errorf("the final update describes another log: %+v", got)
		}
	})
}

func TestAnAgentThatIsStoppedDuringAPullHasRunNothingAndSaidNothing(t *testing.T) {
	for name, arrange := range map[string]func(*testJob){
		"the downloads are done": func(*testJob) {},
		"a download has failed":  func(j *testJob) { j.gitlab.downloads = nil },
		"there is a hook": func(j *testJob) {
			j.plan.Source = job.Source{Strategy: job.Fetch, Before: []string{"touch hook-ran"}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			withJob(t, func(t *testing.T, j *testJob) {
				withTransfers(t, j)
				j.plan.Artifacts[0].When = gitlab.Always
				j.pullsFor(time.Hour)
				arrange(j)
				time.AfterFunc(10*time.Minute, j.interrupt)
				j.run()

				j.expectRan()
				j.expectLeftToManager(job.ErrInterrupted.Error())
				_, hookRan := j.projectFiles()["hook-ran"]
				if !j.outcome.Unstarted || hookRan || j.gitlab.uploadTries > 0 || strings.Contains(j.log(), firstLine) {
					t.Errorf("the outcome is %s, after %d uploads and this log:\n%s", j.outcome.Encode(), j.gitlab.uploadTries, j.log())
				}
			})
		})
	}
}

func TestAJobThatWasCancelledDuringItsPullRunsNoScript(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.pullsFor(time.Minute)
		j.gitlab.setState(gitlab.Canceling)
		j.run()

		j.expectRan()
		expectEqual(t, "has reported", true, j.outcome.Reported && !slices.Contains(j.sections(), "step_script"))
	})
}
