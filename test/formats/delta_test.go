package formats

import (
	"io"
	"io/fs"
	"net/http"
	"os"
	"testing"

	"github.com/berth-ci/berth/internal/agent/cache"
	"github.com/berth-ci/berth/internal/agent/download"
	"github.com/berth-ci/berth/internal/agent/store"
	"github.com/berth-ci/berth/internal/agent/store/storetest"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// The delta in testdata/delta-v1 is for the cache in testdata/v1. It replaces vendor/tool, adds vendor/new and deletes vendor/link.
func TestADeltaIsAppliedToItsBase(t *testing.T) {
	bucket := &storetest.Bucket{}
	bucket.Put("base", read(t, "cache.tar.zst"))
	bucket.Put("delta", must(os.ReadFile("testdata/delta-v1/delta.zip")))
	object := job.CacheObject{Name: "base", URL: "http://bucket.invalid/base", Delta: &job.CacheObject{Name: "delta", URL: "http://bucket.invalid/delta"}}
	project, work := t.TempDir(), t.TempDir()
	caches := cache.New(
		&job.Plan{Caches: []job.Cache{{Restore: []job.CacheObject{object}}}},
		store.New(&http.Client{Transport: bucket}, download.NewPool(2)),
		cache.Folders{
			Project: func() (*os.Root, error) { return os.OpenRoot(project) },
			Work:    func() (*os.Root, error) { return os.OpenRoot(work) },
		},
		joblog.New(io.Discard, joblog.Options{}))
	defer caches.Close()
	caches.Restore(t.Context())

	files := os.DirFS(project)
	expectEqual(t, must(fs.Glob(files, "vendor/*")), []string{"vendor/empty", "vendor/new", "vendor/tool"})
	expectEqual(t, string(must(fs.ReadFile(files, "vendor/tool"))), "#!/bin/bash\n")
	expectEqual(t, must(fs.Stat(files, "vendor/new")).ModTime(), accepted)
}
