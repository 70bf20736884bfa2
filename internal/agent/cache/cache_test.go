package cache

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/agent/store/storetest"
	"github.com/berth-ci/berth/internal/job"
)

// inWorld calls test on a fake clock.
func inWorld(t *testing.T, test func(t *testing.T, w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t)) })
}

// expectTraffic checks the bytes since the last call, to within what a small delta has.
func (w *world) expectTraffic(up, down int64) {
	w.t.Helper()
	const slack = 3000
	if got := w.bucket.TakeTraffic(); got.Up < up || got.Up > up+slack || got.Down < down || got.Down > down+slack {
		w.t.Errorf("the traffic was %+v, want about %d up and %d down", got, up, down)
	}
}

func TestOnlyChangesTravelToAndFromAHostThatHasTheBase(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		first, second := w.newHost(true), w.newHost(true)
		first.seed()
		w.expectTraffic(ballastSize, 0)

		saved := second.start().write("deps/new", noise(2, 10_000)).save()
		w.expectTraffic(10_000, ballastSize)
		second.start().expect(saved, "so it is not downloaded")
		w.expectTraffic(0, 0)
		second.otherSlot().start().expect(saved, "so it is not downloaded")
		w.expectTraffic(0, 0)
		first.start().expect(saved, "only its changes are downloaded")
		w.expectTraffic(0, 10_000)
		w.newHost(false).start().expect(saved)
		w.expectTraffic(0, ballastSize+10_000)
	})
}

func TestWithoutIncrementalTheBucketHasOneObjectAndAHostStillKeepsIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.incremental = false
		h := w.newHost(true)
		h.seed()
		saved := h.start().write("deps/small", []byte("second")).save()
		h.start().expect(saved)
		expectEqual(t, "requests", []string{"GET base", "PUT base", "GET base", "PUT base", "GET base"}, w.bucket.TakeTraffic().Requests)

		// The files of a job that did not save come from the host's copy of the archive.
		h.start().write("deps/small", []byte("never saved")).end()
		h.start().expect(saved)
		w.expectTraffic(0, 0)
	})
}

func TestAHostUsesItsFilesAgainRatherThanUnpackThem(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h := w.newHost(true)
		saved := h.seed()
		before, err := os.Open(filepath.Join(h.dir, "app/deps/ballast")) // so that no new file can get its inode
		must(t, err)
		defer before.Close()
		h.start().expect(saved)
		opened, err := before.Stat()
		must(t, err)
		after, err := os.Stat(before.Name())
		must(t, err)
		expectEqual(t, "is the same file", true, os.SameFile(opened, after))

		h.start(func(plan *job.Plan) { plan.Build.Image = "with-another-user" }).expect(saved, "so it is not downloaded")
		after, err = os.Stat(before.Name())
		must(t, err)
		expectEqual(t, "is the same file in another image", false, os.SameFile(opened, after))
	})
}

func TestIntactFilesNeedNoArchive(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h := w.newHost(true)
		saved := h.seed()
		h.archivesDir = t.TempDir() // as if the archive had been too large to keep
		w.bucket.TakeTraffic()
		h.start().expect(saved)
		w.expectTraffic(0, 0)
		h.start().write("deps/small", []byte("never saved")).end()
		h.start().expect(saved)
		w.expectTraffic(0, ballastSize)
	})
}

func TestWhatAHostKeepsIsNotSharedBetweenProjectsOrWithProtectedJobs(t *testing.T) {
	for name, other := range map[string]func(*job.Plan){
		"protected":       func(plan *job.Plan) { plan.Protected = true },
		"another project": func(plan *job.Plan) { plan.Record.ConcurrentIDs.ProjectID = 2 },
		"another GitLab":  func(plan *job.Plan) { plan.Record.URL = "https://other.example.com" },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(_ *testing.T, w *world) {
				h := w.newHost(true)
				saved := h.seed()
				w.bucket.TakeTraffic()
				h.start(other).expect(saved)
				w.expectTraffic(0, ballastSize)
			})
		})
	}
}

func (h *host) workFiles() []string {
	var files []string
	for _, pattern := range []string{h.dir + "/work/*/*", h.archivesDir + "/*/*", h.archivesDir + "/" + unfinishedPrefix + "*"} {
		found, err := filepath.Glob(pattern)
		must(h.t, err)
		files = append(files, found...)
	}
	return files
}

func TestDamageToWhatAHostKeepsOnlyCostsADownload(t *testing.T) {
	for name, damage := range map[string]func(string) error{
		"removed":  os.Remove,
		"cut off":  func(file string) error { return os.Truncate(file, 50) },
		"a folder": func(file string) error { return errors.Join(os.Remove(file), os.Mkdir(file, 0o755)) },
	} {
		for position := range 3 { // the index, the base and the delta
			t.Run(fmt.Sprint(name, position), func(t *testing.T) {
				inWorld(t, func(t *testing.T, w *world) {
					h := w.newHost(true)
					h.seed()
					saved := h.start().write("deps/small", []byte("second")).save()
					expectEqual(t, "kept files", 3, len(h.workFiles()))
					must(t, damage(h.workFiles()[position]))
					h.remove("app")
					h.start().expect(saved)
				})
			})
		}
	}
}

func TestAHostKeepsABoundedNumberOfCachesAndNoScratchFiles(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		keeping, forgetful := w.newHost(true), w.newHost(false)
		must(t, os.MkdirAll(filepath.Join(keeping.dir, "work", scratchPrefix+"of-a-killed-job", "files"), 0o755))
		unfinished := filepath.Join(keeping.archivesDir, unfinishedPrefix+"of-a-killed-job")
		must(t, errors.Join(os.WriteFile(unfinished, nil, 0o644), os.Chtimes(unfinished, time.Time{}, time.Now().Add(-2*maxUnfinishedAge))))
		for number := range maxKeptCaches + 3 {
			ownKey := func(plan *job.Plan) {
				object := w.object(fmt.Sprint("key", number))
				plan.Caches[0].Restore, plan.Caches[0].Save = []job.CacheObject{object}, &object
			}
			keeping.start(ownKey).write("deps/file", nil).save()
			forgetful.start(ownKey).end()
		}
		expectEqual(t, "files that are kept", 2*maxKeptCaches, len(keeping.workFiles()))
		expectEqual(t, "files where nothing is kept", 0, len(forgetful.workFiles()))
	})
}

func TestTheLeastRecentlyUsedCachesAreEvicted(t *testing.T) {
	now := time.Now()
	expectEqual(t, "evicted", []string{"too large now", "too old"}, toEvict([]keptFolder{
		{"too old", now.Add(-maxKeptAge - time.Hour), 1},
		{"small", now.Add(-3 * time.Hour), 1},
		{"too large now", now.Add(-2 * time.Hour), maxKeptBytes / 2},
		{"newest", now, maxKeptBytes/2 + 1},
	}, now))
}

// answerDelta answers every request for the delta with that status.
func answerDelta(code int) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/"+deltaName {
			w.WriteHeader(code)
		}
		return r.URL.Path == "/"+deltaName
	}
}

func TestACacheWithAFileBehindALinkIsNotSavedUnchanged(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		throughLink := func(plan *job.Plan) { plan.Caches[0].Paths = []string{"deps", "deps/current/file"} }
		j := w.newHost(false).start(throughLink).write("deps/1.0/file", []byte("content"))
		must(t, j.project.Symlink("1.0", "deps/current"))
		j.save()
		summary, err := w.newHost(false).start(throughLink).trySave()
		must(t, err)
		expectEqual(t, "what was saved", "", summary)
	})
}

func TestWhenASaveWritesANewBase(t *testing.T) {
	for name, c := range map[string]struct {
		script  func(*testJob)
		isDelta bool
	}{
		"a small change":   {func(*testJob) {}, true},
		"a large file":     {func(j *testJob) { j.write("deps/large", noise(3, ballastSize/3)) }, false},
		"a large deletion": {func(j *testJob) { must(j.t, j.project.Remove("deps/ballast")) }, false},
		"an old base":      {func(*testJob) { time.Sleep(maxBaseAge + time.Hour) }, false},
		"a refused delta":  {func(j *testJob) { j.bucket.Intercept = answerDelta(http.StatusForbidden) }, false},
		"a removed base":   {func(j *testJob) { j.put(baseName, nil) }, false},
		"a replaced base":  {func(j *testJob) { j.newHost(false).start(onlyPush).write("deps/other", nil).save() }, false},
		"a limit on both":  {func(j *testJob) { j.plan.MaxCacheSize = int64(len(j.get(baseName))) + 300 }, false},
		"a file behind a link": {func(j *testJob) {
			must(j.t, j.project.Symlink(".", "deps/link"))
			j.plan.Caches[0].Paths = []string{"deps", "deps/link/small"}
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				h := w.newHost(true)
				h.seed()
				j := h.start().write("deps/small", []byte("second"))
				c.script(j)
				saved := j.tree()
				summary, err := j.trySave()
				must(t, err)
				expectEqual(t, summary, c.isDelta, strings.HasSuffix(summary, "of changes"))
				h.start().expect(saved)
				w.newHost(false).start().expect(saved)
			})
		})
	}
}

func TestARestoreStaysCheapHoweverManySavesCameBefore(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		writer, bases := w.newHost(true), 0
		j := writer.start()
		for number := range byte(20) {
			j.write(fmt.Sprint("deps/", number), noise(number, 10_000))
		}
		j.save()
		for round := range byte(30) {
			w.bucket.TakeTraffic()
			saved := writer.start().write(fmt.Sprint("deps/", round%20), noise(100+round, 10_000)).save()
			if slices.Contains(w.bucket.TakeTraffic().Requests, "PUT base") {
				bases++
			}
			w.newHost(false).start().expect(saved)
			if got := w.bucket.TakeTraffic(); len(got.Requests) != 2 || got.Down > 255_000 {
				t.Fatalf("round %d: a restore of 200 kB took %+v", round, got)
			}
		}
		expectEqual(t, "new bases", 6, bases)
	})
}

func TestAnOldDeltaDoesNotApplyToANewBaseWithTheSameFiles(t *testing.T) {
	for _, format := range []string{"tarzstd", "zip", "zipzstd"} {
		inWorld(t, func(t *testing.T, w *world) {
			push := func() tree {
				j := w.newHost(false).start(onlyPush).write("deps/ballast", noise(1, ballastSize))
				j.plan.CachePacking.Format = format
				must(t, errors.Join(j.project.Chtimes("deps/ballast", time.Now(), time.Now()), j.project.Chtimes("deps", time.Now(), time.Now())))
				return j.save()
			}
			push()
			w.newHost(false).start().write("deps/small", nil).save()
			saved := push()
			w.newHost(false).start().expect(saved)
		})
	}
}

func TestADeltaThatCannotBeReadGivesTheBaseAlone(t *testing.T) {
	answering := func(code int) func(*storetest.Bucket) {
		return func(bucket *storetest.Bucket) { bucket.Intercept = answerDelta(code) }
	}
	for name, c := range map[string]struct {
		fault func(*storetest.Bucket)
		warns bool
	}{
		"403, as for a missing object": {answering(http.StatusForbidden), false},
		"503":                          {answering(http.StatusServiceUnavailable), true},
		"cut off":                      {func(b *storetest.Bucket) { b.Put(deltaName, b.Get(deltaName)[:200]) }, true},
		"another archive":              {func(b *storetest.Bucket) { b.Put(deltaName, b.Get(baseName)) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				older := w.newHost(false).seed()
				w.newHost(false).start().write("deps/small", []byte("second")).save()
				c.fault(w.bucket)
				j := w.newHost(false).start()
				j.expect(older)
				expectEqual(t, "warns", c.warns, strings.Contains(j.logged.String(), "so an older cache is used"))
			})
		})
	}
}

func TestABaseThatIsReplacedDuringItsDownloadIsFetchedAgain(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.newHost(false).start().write("deps/large", noise(1, 9<<20)).save()
		older := w.get(baseName)
		saved := w.newHost(false).start(onlyPush).write("deps/large", noise(2, 9<<20)).save()
		newer := w.get(baseName)
		w.put(baseName, older)
		// Another job saves before every range but a download's first.
		next := [][]byte{newer, older}
		w.bucket.Intercept = func(_ http.ResponseWriter, r *http.Request) bool {
			if asked := r.Header.Get("Range"); asked != "" && !strings.HasPrefix(asked, "bytes=0-") {
				w.put(baseName, next[0])
				slices.Reverse(next)
			}
			return false
		}
		w.newHost(false).start().expect(saved, "was replaced during its download")
	})
}
