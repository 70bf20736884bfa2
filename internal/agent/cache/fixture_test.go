package cache

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/agent/download"
	"github.com/berth-ci/berth/internal/agent/store"
	"github.com/berth-ci/berth/internal/agent/store/storetest"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

const (
	baseName  = "base"
	deltaName = "delta"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectEqual[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// world is one cache key of the folder "deps", which is stored in a bucket or on disk.
type world struct {
	t      *testing.T
	bucket *storetest.Bucket
	// cacheDir is empty unless the cache is on disk.
	cacheDir    string
	incremental bool
	// written is the time of the last file that put has written.
	written time.Time
}

func newWorld(t *testing.T) *world {
	return &world{t: t, bucket: &storetest.Bucket{}, incremental: true, written: time.Now()}
}

func (w *world) object(name string) job.CacheObject {
	if w.cacheDir != "" {
		return job.CacheObject{Key: "main", File: filepath.Join(w.cacheDir, name)}
	}
	return job.CacheObject{Key: "main", Name: name, URL: "http://bucket.invalid/" + name}
}

// get returns a stored object, or nil.
func (w *world) get(name string) []byte {
	if w.cacheDir == "" {
		return w.bucket.Get(name)
	}
	content, _ := os.ReadFile(w.object(name).File)
	return content
}

// put replaces a stored object, or with nil removes it.
func (w *world) put(name string, content []byte) {
	switch file := w.object(name).File; {
	case file == "" && content == nil:
		w.bucket.Delete(name)
	case file == "":
		w.bucket.Put(name, content)
	default:
		must(w.t, os.RemoveAll(file))
		if content != nil {
			must(w.t, os.WriteFile(file, content, 0o600))
			w.written = w.written.Add(time.Second) // two of the test's zips can be written within one tick
			must(w.t, os.Chtimes(file, time.Time{}, w.written))
		}
	}
}

// host is a folder in which jobs run one after another.
type host struct {
	*world
	dir, archivesDir string
	keeps            bool
}

func (w *world) newHost(keeps bool) *host {
	h := &host{world: w, dir: w.t.TempDir(), archivesDir: w.t.TempDir(), keeps: keeps}
	w.t.Cleanup(func() { h.remove("app", "work") })
	return h
}

// otherSlot returns another folder on the same machine.
func (h *host) otherSlot() *host {
	other := h.newHost(true)
	other.archivesDir = h.archivesDir
	return other
}

func (h *host) open(name string) (*os.Root, error) {
	if err := os.MkdirAll(filepath.Join(h.dir, name), 0o777); err != nil {
		return nil, err
	}
	return os.OpenRoot(filepath.Join(h.dir, name))
}

func (h *host) remove(names ...string) {
	root, err := h.open(".")
	must(h.t, err)
	defer root.Close()
	for _, name := range names {
		must(h.t, archive.RemoveTree(root, name))
	}
}

// testJob is a job between its restore and its end.
type testJob struct {
	*host
	plan    *job.Plan
	caches  *Caches
	log     *joblog.Log
	logged  bytes.Buffer
	project *os.Root
}

// start runs a job up to its script, with a checkout that leaves the project folder empty.
func (h *host) start(edits ...func(*job.Plan)) *testJob {
	object := h.object(baseName)
	if h.incremental {
		object.Delta = new(h.object(deltaName))
	}
	j := &testJob{host: h, plan: &job.Plan{
		KeepsProjectDir:   h.keeps,
		IncrementalCaches: h.incremental,
		Caches:            []job.Cache{{Paths: []string{"deps"}, Restore: []job.CacheObject{object}, Save: &object}},
	}}
	for _, edit := range edits {
		edit(j.plan)
	}
	j.log = joblog.New(&j.logged, joblog.Options{})
	folders := Folders{
		Project: func() (*os.Root, error) { return h.open("app") },
		Work:    func() (*os.Root, error) { return h.open("work") },
	}
	if h.keeps {
		folders.Archives = func() (*os.Root, error) { return os.OpenRoot(h.archivesDir) }
	}
	j.caches = New(j.plan, store.New(&http.Client{Transport: h.bucket}, download.NewPool(4)), folders, j.log)
	j.caches.SetAside()
	j.caches.Fetch(h.t.Context())
	h.remove("app")
	j.caches.Restore(h.t.Context())
	var err error
	j.project, err = h.open("app")
	must(h.t, err)
	return j
}

func onlyPush(plan *job.Plan) {
	plan.Caches[0].Restore = nil
	plan.Caches[0].Save.Delta = nil
}

func (j *testJob) write(name string, content []byte) *testJob {
	must(j.t, j.project.MkdirAll(filepath.Dir(name), 0o755))
	must(j.t, j.project.WriteFile(name, content, 0o644))
	return j
}

func (j *testJob) names() []string {
	files, err := archive.Select(j.t.Context(), j.project, archive.Selection{Paths: j.plan.Caches[0].Paths})
	must(j.t, err)
	return files.Names
}

// trySave saves the cache, and ends the job.
func (j *testJob) trySave() (summary string, err error) {
	defer j.end()
	return j.caches.Save(j.t.Context(), j.plan.Caches[0], Files{Root: j.project, Names: j.names()}, j.log)
}

// save saves the cache and ends the job. It returns what a later job should find.
func (j *testJob) save() tree {
	saved := j.tree()
	_, err := j.trySave()
	must(j.t, err)
	return saved
}

func (j *testJob) end() {
	j.caches.Close()
	_ = j.project.Close()
}

// expect checks what the job has restored, and ends it.
func (j *testJob) expect(want tree, logged ...string) {
	j.t.Helper()
	defer j.end()
	expectEqual(j.t, "the restored files", want, j.tree())
	for _, text := range logged {
		if !strings.Contains(j.logged.String(), text) {
			j.t.Errorf("%q is not in:\n%s", text, &j.logged)
		}
	}
}

// A tree is a plain copy of a folder: each name's mode, time in seconds, and content or target. It is read without the archive package.
type tree map[string]string

func (j *testJob) tree() tree {
	j.t.Helper()
	found, top := tree{}, j.project.Name()
	must(j.t, filepath.Walk(top, func(file string, info fs.FileInfo, err error) error {
		if err != nil || file == top {
			return err
		}
		var content []byte
		target, _ := os.Readlink(file)
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(file)
		}
		found[file[len(top)+1:]] = fmt.Sprint(info.Mode(), " ", info.ModTime().Unix(), " ", xxhash.Sum64(content), " ", target)
		return err
	}))
	return found
}

const ballastSize = 200_000

// seed saves a first cache, which is large enough for small changes to be deltas.
func (h *host) seed() tree {
	return h.start().write("deps/ballast", noise(1, ballastSize)).write("deps/small", []byte("first")).save()
}
