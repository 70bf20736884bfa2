package agent

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// cacheOf returns a cache of one path in the test's bucket, which is saved under the first key.
func cacheOf(path string, keys ...string) job.Cache {
	cache := job.Cache{Paths: []string{path}}
	for _, key := range keys {
		cache.Restore = append(cache.Restore, job.CacheObject{Key: key, Name: key, URL: "http://bucket.invalid/" + key})
	}
	cache.Save = new(cache.Restore[0])
	return cache
}

var dependencies = map[string]string{"deps/lib.a": "library"}

func TestTheNextJobRestoresACacheAndDoesNotSaveItUnchanged(t *testing.T) {
	onDisk := job.CacheObject{Key: "main", File: filepath.Join(t.TempDir(), "main", "cache.zip")}
	for name, cache := range map[string]job.Cache{
		"in a bucket": cacheOf("deps", "main"),
		"on disk":     {Paths: []string{"deps"}, Restore: []job.CacheObject{onDisk}, Save: &onDisk},
	} {
		t.Run(name, func(t *testing.T) {
			withJob(t, func(t *testing.T, first *testJob) {
				first.plan.Caches = []job.Cache{cache}
				first.on("build", first.writes(map[string]string{"deps/lib.a": "library", "other": "not cached"}))
				first.run()
				first.expectLog("There is no cache with this key yet", "Created cache", "main: miss", "main: saved, 1 KiB")

				second := newTestJob(t)
				second.bucket = first.bucket
				second.plan.Caches = []job.Cache{cache}
				second.run()
				second.expectLog("Successfully extracted cache", "The cache is unchanged, so it is not saved again", "main: hit, 1 KiB")
				expectEqual(t, "files", dependencies, second.projectFiles())
			})
		})
	}
}

func TestTheFirstKeyThatExistsIsRestoredAndTheMainKeyIsSaved(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Caches = []job.Cache{cacheOf("deps", "branch", "main", "oldest")}
		j.bucket.Put("main", zipOf(t, "deps/lib.a=library"))
		j.bucket.Put("oldest", zipOf(t, "deps/lib.a=outdated"))
		j.run()

		expectEqual(t, "requests", []string{"GET branch", "GET main", "PUT branch"}, j.bucket.TakeTraffic().Requests)
		expectEqual(t, "files", dependencies, j.projectFiles())
	})
}

func TestACacheThatTheScriptChangedIsSavedInTheFormatAskedFor(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Caches = []job.Cache{cacheOf("deps", "main")}
		j.plan.CachePacking.Format = "zip"
		j.bucket.Put("main", zipOf(t, "deps/lib.a=old"))
		j.on("build", j.writes(dependencies))
		j.run()

		expectEqual(t, "saved", dependencies, unzip(t, j.bucket.Get("main")))
	})
}

func TestWhenDecidesWhetherACacheOrAnArtifactIsSaved(t *testing.T) {
	for _, c := range []struct {
		when     gitlab.When
		exitCode int
		saved    bool
	}{
		{"", 0, true},
		{"", 1, false},
		{gitlab.OnFailure, 0, false},
		{gitlab.OnFailure, 1, true},
		{gitlab.Always, 0, true},
		{gitlab.Always, 1, true},
	} {
		withJob(t, func(t *testing.T, j *testJob) {
			cache := cacheOf("deps", "main")
			cache.When = c.when
			j.plan.Caches = []job.Cache{cache}
			j.plan.Artifacts = []gitlab.Artifact{{Paths: []string{"deps"}, When: c.when}}
			writeFiles(t, j.plan.ProjectDir, dependencies)
			j.on("build", exitsWith(c.exitCode))
			j.run()

			if (len(j.bucket.Names()) == 1) != c.saved || (len(j.gitlab.uploads) == 1) != c.saved {
				t.Errorf("%+v: got %d caches and %d artifacts", c, len(j.bucket.Names()), len(j.gitlab.uploads))
			}
		})
	}
}

func TestACacheThatOnlyPullsOrOnlyPushesMakesOneRequest(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		pull, push := cacheOf("deps", "pulled"), cacheOf("deps", "pushed")
		pull.Save = nil
		push.Restore = nil
		j.plan.Caches = []job.Cache{pull, push}
		j.on("build", j.writes(dependencies))
		j.run()

		expectEqual(t, "requests", []string{"GET pulled", "PUT pushed"}, j.bucket.TakeTraffic().Requests)
	})
}

func unavailable(w http.ResponseWriter, _ *http.Request) bool {
	w.WriteHeader(http.StatusServiceUnavailable)
	return true
}

func TestTroubleWithACacheNeverFailsTheJob(t *testing.T) {
	for warning, arrange := range map[string]func(*testJob){
		"The cache could not be restored: GET":                   func(j *testJob) { j.bucket.Intercept = unavailable },
		"the archive is damaged":                                 func(j *testJob) { j.bucket.Put("main", []byte("PK")) },
		"The cache was not saved: there are no files to cache":   func(j *testJob) { j.on("build", exitsWith(0)) },
		"bytes, and the runner's MaxUploadedArchiveSize is 10\n": func(j *testJob) { j.plan.MaxCacheSize = 10 },
	} {
		t.Run(warning, func(t *testing.T) {
			withJob(t, func(_ *testing.T, j *testJob) {
				j.plan.Caches = []job.Cache{cacheOf("deps", "main")}
				j.on("build", j.writes(dependencies))
				arrange(j)
				j.run()

				j.expectSuccess()
				j.expectLog("WARNING: ", warning)
				j.expectTook(0, 20*time.Second)
			})
		})
	}
}

func TestACacheThatWasPartlyRestoredIsNotSaved(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Caches = []job.Cache{cacheOf("deps", "main"), cacheOf("tools", "tools")}
		writeFiles(t, j.plan.ProjectDir, map[string]string{"deps/lib.a": "from git", "tools/lint": "linter"})
		// The second file has no place, after the first has replaced one of the project's.
		must(t, os.Symlink(t.TempDir(), filepath.Join(j.plan.ProjectDir, "deps/outside")))
		j.bucket.Put("main", zipOf(t, "deps/lib.a=library", "deps/outside/last=whole"))
		j.run()

		j.expectSuccess()
		j.expectLog("The cache was not saved: it was only partly restored")
		expectEqual(t, "requests", []string{"GET main", "GET tools", "PUT tools"}, slices.Sorted(slices.Values(j.bucket.TakeTraffic().Requests)))
	})
}

func TestADamagedCacheReplacesNothing(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Caches = []job.Cache{cacheOf("deps", "main")}
		j.plan.Caches[0].Save = nil
		fromGit := map[string]string{"deps/lib.a": "from git"}
		writeFiles(t, j.plan.ProjectDir, fromGit)
		j.bucket.Put("main", bytes.Replace(zipOf(t, "deps/lib.a=library", "deps/last=whole"), []byte("whole"), []byte("wrong"), 1))
		j.run()

		j.expectLog("Attempt 2 of 2", "The cache could not be restored")
		expectEqual(t, "files", fromGit, j.projectFiles())
	})
}

func TestOfTwoCachesWithOneKeyTheLaterIsSavedLast(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Caches = []job.Cache{cacheOf("slow", "main"), cacheOf("deps", "main")}
		j.plan.CachePacking.Format = "zip"
		j.on("build", j.writes(map[string]string{"slow": "", "deps/lib.a": "library"}))
		var uploads atomic.Int32
		j.bucket.Intercept = func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPut && uploads.Add(1) == 1 {
				time.Sleep(time.Second)
			}
			return false
		}
		j.run()

		expectEqual(t, "saved", dependencies, unzip(t, j.bucket.Get("main")))
	})
}

func TestNothingIsPackedThroughALinkInThePlaceOfTheProjectFolder(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		elsewhere := t.TempDir()
		writeFiles(t, elsewhere, dependencies)
		j.plan.Caches = []job.Cache{cacheOf("deps", "main")}
		j.plan.Artifacts = []gitlab.Artifact{{Paths: []string{"deps"}}}
		j.on("build", does(func() {
			must(t, os.Remove(j.plan.ProjectDir))
			must(t, os.Symlink(elsewhere, j.plan.ProjectDir))
		}))
		j.run()

		j.expectFailure(gitlab.ScriptFailure, 1)
		j.expectLog("with a link, which is not followed")
		if len(j.bucket.Names()) > 0 || j.gitlab.uploadTries > 0 {
			t.Errorf("the bucket got %q, and GitLab %d uploads", j.bucket.Names(), j.gitlab.uploadTries)
		}
	})
}
