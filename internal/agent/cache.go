package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// A cache only saves time, so its errors are warnings and its tries are few.
const cacheTries = 3

func (e *engine) restoreCaches(ctx context.Context) {
	if !slices.ContainsFunc(e.plan.Caches, func(cache job.Cache) bool { return len(cache.Restore) > 0 }) {
		return
	}
	_ = e.stage(ctx, "restore_cache", "Restoring cache", func(ctx context.Context) error {
		for _, cache := range e.plan.Caches {
			e.restoreFirst(ctx, cache.Restore)
		}
		return nil
	})
}

func (e *engine) restoreFirst(ctx context.Context, objects []job.CacheObject) {
	for _, object := range objects {
		e.log.Successf("Checking cache for %s...", object.Key)
		switch err := e.restore(ctx, object); {
		case err == nil:
			e.log.Printf("Successfully extracted cache")
			return
		case ctx.Err() != nil:
			return
		case errors.Is(err, fs.ErrNotExist), gitlab.StatusCode(err) == http.StatusNotFound:
			e.log.Printf("There is no cache with this key yet")
		default:
			e.log.Warnf("The cache could not be restored: %v", err)
		}
	}
}

func (e *engine) restore(ctx context.Context, object job.CacheObject) error {
	open := e.spare
	if object.File != "" {
		open = func() (*os.File, error) { return os.Open(object.File) }
	}
	file, err := open()
	if err != nil {
		return err
	}
	defer file.Close()
	if object.File == "" {
		err = callBucket(ctx, http.MethodGet, object, func(request *http.Request) error {
			w, err := refill(file)
			if err != nil {
				return err
			}
			return gitlab.Receive(e.bucket, request, w)
		})
	}
	if err != nil {
		return err
	}
	return e.unpack(ctx, file)
}

func (e *engine) saveCaches(ctx context.Context, succeeded bool) {
	due := slices.DeleteFunc(slices.Clone(e.plan.Caches), func(cache job.Cache) bool {
		return cache.Save == nil || !cache.When.Applies(succeeded)
	})
	if len(due) == 0 {
		return
	}
	name, title := "archive_cache", "Saving cache for successful job"
	if !succeeded {
		name, title = "archive_cache_on_failure", "Saving cache for failed job"
	}
	_ = e.stage(ctx, name, title, func(ctx context.Context) error {
		for _, cache := range due {
			e.log.Successf("Creating cache %s...", cache.Save.Key)
			save := e.saveToBucket
			if cache.Save.File != "" {
				save = e.saveToDisk
			}
			if err := save(ctx, cache); err != nil {
				e.log.Warnf("The cache was not saved: %v", err)
			} else {
				e.log.Printf("Created cache")
			}
		}
		return nil
	})
}

func (e *engine) packCache(ctx context.Context, w io.Writer, cache job.Cache) error {
	format := archive.Format(e.plan.CachePacking.Format)
	if format != archive.TarZstd && format != archive.ZipZstd {
		format = archive.Zip
	}
	count, err := e.pack(ctx, w, archive.Selection{Paths: cache.Paths}, cache.Untracked, string(format), e.plan.CachePacking.Level)
	if err == nil && count == 0 {
		return errors.New("there are no files to cache")
	}
	return err
}

// saveToDisk replaces the archive in one step, since other jobs may be reading it.
func (e *engine) saveToDisk(ctx context.Context, cache job.Cache) error {
	dir := filepath.Dir(cache.Save.File)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, ".unfinished")
	if err != nil {
		return err
	}
	if err = errors.Join(e.packCache(ctx, file, cache), file.Close()); err == nil {
		err = os.Rename(file.Name(), cache.Save.File)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

func (e *engine) saveToBucket(ctx context.Context, cache job.Cache) error {
	file, err := e.spare()
	if err != nil {
		return err
	}
	defer file.Close()
	if err := e.packCache(ctx, file, cache); err != nil {
		return err
	}
	content, err := contentOf(file)
	if err != nil {
		return err
	}
	size := content.Size()
	if limit := e.plan.MaxCacheSize; limit > 0 && size > limit {
		return fmt.Errorf("it is %d bytes, and the runner's MaxUploadedArchiveSize is %d", size, limit)
	}
	return callBucket(ctx, http.MethodPut, *cache.Save, func(request *http.Request) error {
		return gitlab.Send(e.bucket, request, size, func() io.Reader { return io.NewSectionReader(content, 0, size) })
	})
}

func callBucket(ctx context.Context, method string, object job.CacheObject, transfer func(*http.Request) error) error {
	request, err := http.NewRequestWithContext(ctx, method, object.URL, nil)
	if err != nil {
		return errors.New("its signed address is malformed") // the error would show the signature
	}
	maps.Copy(request.Header, object.Header)
	tries := 0
	return backoff.Retry(ctx, func(err error) bool {
		tries++
		return gitlab.Transient(err) && tries < cacheTries
	}, func() error { return transfer(request) })
}
