package agent

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

func TestAnArchiveHoldsTheExpandedPathsLessTheExcluded(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Variables = []job.Variable{{Key: "OUT", Value: "dist"}}
		j.plan.Artifacts = []gitlab.Artifact{{
			Name:     "app-$CI_JOB_STATUS",
			Paths:    []string{"$OUT", "missing", "$(pwd)/.."},
			Exclude:  []string{"**/*.o"},
			ExpireIn: "1 day",
		}}
		j.on("build", j.writes(map[string]string{"dist/app": "binary", "dist/app.o": "object", "main.c": "source"}))
		j.run()

		j.expectSuccess()
		j.expectLog("$(pwd)/..: cannot be expanded, and is left out", "dist: found 3 matching", "WARNING: missing: no matching files", "Excluded 1")
		if len(j.gitlab.uploads) != 1 {
			t.Fatalf("got %d uploads", len(j.gitlab.uploads))
		}
		got := j.gitlab.uploads[0]
		expectEqual(t, "upload", []string{"app-success.zip", "archive", "zip", "1 day"}, []string{got.Filename, got.Type, got.Format, got.ExpireIn})
		expectEqual(t, "files", map[string]string{"dist/app": "binary"}, unzip(t, got.data))
	})
}

func TestAnArtifactsFileIsNamedForItsFormat(t *testing.T) {
	for _, c := range []struct{ name, format, want string }{
		{"", "zip", "artifacts.zip"},
		{"/", "zip", "artifacts.zip"},
		{"feature/login", "zip", "login.zip"},
		{"junit.xml", "gzip", "junit.xml.gz"},
		{"report.json", "raw", "report.json"},
	} {
		expectEqual(t, c.name, c.want, artifactFilename(c.name, c.format))
	}
}

func TestAnArtifactWithoutFilesOnlyWarns(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Artifacts = []gitlab.Artifact{{Paths: []string{"missing"}}}
		j.run()

		j.expectSuccess()
		j.expectLog("WARNING: No files to upload")
		expectEqual(t, "uploads", 0, j.gitlab.uploadTries)
	})
}

func TestWhichFailedUploadsAreSentAgain(t *testing.T) {
	times := func(count int, err error) []error { return slices.Repeat([]error{err}, count) }
	for name, c := range map[string]struct {
		answers []error
		tries   int
		// reason is empty for a job that succeeds.
		reason gitlab.FailureReason
		log    string
	}{
		"400 twice":     {times(2, gitlabError(http.StatusBadRequest)), 3, "", "Attempt 3 of 3"},
		"400 always":    {times(9, gitlabError(http.StatusBadRequest)), 3, gitlab.ScriptFailure, "400 Bad Request"},
		"403":           {times(9, gitlabError(http.StatusForbidden)), 1, gitlab.ScriptFailure, "403 Forbidden"},
		"a proxy's 403": {times(1, &gitlab.StatusError{Code: http.StatusForbidden}), 2, "", "Attempt 2 of 3"},
		"413":           {times(9, gitlabError(http.StatusRequestEntityTooLarge)), 1, gitlab.ScriptFailure, "raise GitLab's maximum artifacts size"},
		"502 for a bit": {times(5, errBadGateway), 6, "", "502 Bad Gateway"},
	} {
		t.Run(name, func(t *testing.T) {
			withJob(t, func(t *testing.T, j *testJob) {
				j.plan.Artifacts = []gitlab.Artifact{{Paths: []string{"deps"}}}
				j.on("build", j.writes(dependencies))
				j.gitlab.uploadErrors = c.answers
				j.run()

				expectEqual(t, "tries", c.tries, j.gitlab.uploadTries)
				expectEqual(t, "reason", c.reason, j.gitlab.final.FailureReason)
				j.expectLog(c.log)
			})
		})
	}
}

func TestALargeArtifactIsSentWhileItIsPackedAndThenWithItsLength(t *testing.T) {
	for refusals, isStreamed := range map[int]bool{0: true, 1: false} {
		withJob(t, func(t *testing.T, j *testJob) {
			large := map[string]string{"out": strings.Repeat("x", 2*minStreamedSize)}
			j.plan.Artifacts = []gitlab.Artifact{{Paths: []string{"out"}}}
			j.plan.ArtifactPacking.Level = "fastest"
			j.on("build", j.writes(large))
			j.gitlab.uploadErrors = slices.Repeat([]error{&gitlab.StatusError{Code: http.StatusLengthRequired}}, refusals)
			j.run()

			j.expectSuccess()
			got := j.gitlab.uploads[0]
			if unzip(t, got.data)["out"] != large["out"] || (got.Size == gitlab.UnknownSize) != isStreamed || !isStreamed && got.Size != int64(len(got.data)) {
				t.Errorf("after %d refusals, %d bytes were sent as %d", refusals, len(got.data), got.Size)
			}
		})
	}
}

func TestAnArtifactServerThatStaysDownIsNotTheJobsFault(t *testing.T) {
	withJob(t, func(_ *testing.T, j *testJob) {
		j.plan.Record.FailureReasons = []gitlab.FailureReason{gitlab.DependencyFailure}
		j.plan.Artifacts = []gitlab.Artifact{{Paths: []string{"deps"}}}
		j.on("build", j.writes(dependencies))
		j.gitlab.uploadErrors = slices.Repeat([]error{errBadGateway}, 1000)
		j.run()

		j.expectFailure(gitlab.DependencyFailure, 0)
		j.expectTook(3*time.Minute, 4*time.Minute)
	})
}

func TestARefusedArchiveDoesNotCostTheJobItsReport(t *testing.T) {
	for scriptExitCode, wantExitCode := range map[int]int{0: 1, 3: 3} {
		withJob(t, func(t *testing.T, j *testJob) {
			j.plan.Artifacts = []gitlab.Artifact{
				{Paths: []string{"report.json"}, When: gitlab.Always},
				{Paths: []string{"report.json"}, When: gitlab.Always, Type: "codequality", Format: "raw"},
			}
			writeFiles(t, j.plan.ProjectDir, map[string]string{"report.json": "[]"})
			j.on("build", exitsWith(scriptExitCode))
			j.gitlab.uploadErrors = []error{gitlabError(http.StatusRequestEntityTooLarge)}
			j.run()

			j.expectFailure(gitlab.ScriptFailure, wantExitCode)
			expectEqual(t, "mentions of the refusal", 1, strings.Count(j.log(), "413 Request Entity Too Large"))
			if len(j.gitlab.uploads) != 1 || string(j.gitlab.uploads[0].data) != "[]" {
				t.Errorf("got the uploads %+v", j.gitlab.uploads)
			}
		})
	}
}

func TestProvenanceHasEachFilesDigestAndNoVariablesValue(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Provenance = true
		j.plan.Variables = []job.Variable{{Key: "CI_JOB_NAME", Value: "compile"}, {Key: "PASSWORD", Value: "hunter2"}}
		j.plan.Artifacts = []gitlab.Artifact{{Name: "app", Paths: []string{"deps"}}}
		j.on("build", j.writes(dependencies))
		j.run()

		if len(j.gitlab.uploads) != 1 {
			t.Fatalf("got %d uploads\n%s", len(j.gitlab.uploads), j.log())
		}
		var got provenanceStatement
		must(t, json.Unmarshal([]byte(unzip(t, j.gitlab.uploads[0].data)["app-metadata.json"]), &got))
		sum := sha256.Sum256([]byte("library"))
		expectEqual(t, "subject", []resource{{Name: "deps/lib.a", Digest: map[string]string{"sha256": hex.EncodeToString(sum[:])}}}, got.Subject)
		expectEqual(t, "parameters", map[string]string{"source": "", "entryPoint": "compile", "CI_JOB_NAME": "", "PASSWORD": ""},
			got.Predicate.BuildDefinition.ExternalParameters)
	})
}

func TestDependenciesAreUnpackedInOrderOverTheCache(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Caches = []job.Cache{cacheOf("a", "main")}
		j.plan.Dependencies = []gitlab.Dependency{{ID: 5, Token: "its-token"}, {ID: 6}}
		j.bucket.Put("main", zipOf(t, "a=cache", "b=cache", "c=cache"))
		j.gitlab.downloads = map[int64][][]byte{5: {zipOf(t, "b=first", "c=first")}, 6: {zipOf(t, "c=second")}}
		j.run()

		expectEqual(t, "files", map[string]string{"a": "cache", "b": "first", "c": "second"}, j.projectFiles())
		slices.SortFunc(j.gitlab.downloadTries, func(a, b downloadTry) int { return int(a.JobID - b.JobID) })
		expectEqual(t, "downloads", []downloadTry{{5, "its-token", true}, {6, "job-token", true}}, j.gitlab.downloadTries)
	})
}

func TestADamagedDownloadIsRepeatedThroughGitLabItself(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Dependencies = []gitlab.Dependency{{ID: 5}}
		longer := zipOf(t, "deps/lib.a="+strings.Repeat("x", 1000))
		j.gitlab.downloads = map[int64][][]byte{5: {longer[:900], zipOf(t, "deps/lib.a=library")}}
		j.run()

		j.expectSuccess()
		expectEqual(t, "files", dependencies, j.projectFiles())
		expectEqual(t, "downloads", []downloadTry{{5, "job-token", true}, {5, "job-token", false}}, j.gitlab.downloadTries)
	})
}

func TestAMissingDependencyFailsTheJobBeforeAnyScript(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Dependencies = []gitlab.Dependency{{ID: 5, Name: "compile"}}
		j.run()

		j.expectFailure(gitlab.ScriptFailure, 1)
		j.expectRan()
		j.expectLog("Job failed: downloading the artifacts of compile", "404")
		expectEqual(t, "downloads", 2, len(j.gitlab.downloadTries))
	})
}
