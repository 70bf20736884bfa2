package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/agent/usage"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// A cache only saves time, so its errors are warnings.

// cacheTries is how often a cache that arrives damaged is fetched.
const cacheTries = 2

// restoreCaches restores each of the job's caches.
func (e *engine) restoreCaches(ctx context.Context) {
	if !slices.ContainsFunc(e.plan.Caches, func(cache job.Cache) bool { return len(cache.Restore) > 0 }) {
		return
	}
	_ = e.runStage(ctx, "restore_cache", "Restoring cache", func(ctx context.Context) error {
		for _, cache := range e.plan.Caches {
			e.restoreCache(ctx, cache)
		}
		return nil
	})
}

// restoreCache tries a cache's key and then its fallback keys, until one is restored.
func (e *engine) restoreCache(ctx context.Context, cache job.Cache) {
	for _, object := range cache.Restore {
		e.log.Successf("Checking cache for %s...", object.Key)
		err := e.restoreObject(ctx, cache, object)
		switch {
		case err == nil:
			e.log.Printf("Successfully extracted cache")
			return
		case ctx.Err() != nil:
			return
		case errors.Is(err, fs.ErrNotExist), gitlab.StatusCode(err) == http.StatusNotFound:
			e.log.Printf("There is no cache with this key yet")
			e.addCacheSummary(object, "miss")
		default:
			e.log.Warnf("The cache could not be restored: %v", err)
		}
	}
}

// restoreObject unpacks one cache archive, and records what it left in the folder: all of it, nothing, or a part that must not be saved.
func (e *engine) restoreObject(ctx context.Context, cache job.Cache, object job.CacheObject) error {
	partly := false
	err := e.retryUpTo(ctx, cacheTries, isDamaged, func() error {
		content, err := e.fetchAndUnpack(ctx, object)
		if err == nil {
			e.restored[object.Name+object.File] = content
		}
		partly = partly || errors.Is(err, archive.ErrPartlyUnpacked)
		return err
	})
	if err != nil && partly {
		e.partlyRestored = append(e.partlyRestored, cache)
	}
	return err
}

// fetchAndUnpack is one try of restoreObject, from the bucket or from the disk.
func (e *engine) fetchAndUnpack(ctx context.Context, object job.CacheObject) (content archive.Fingerprint, err error) {
	open := e.tempFile
	if object.File != "" {
		open = func() (*os.File, error) { return os.Open(object.File) }
	}
	file, err := open()
	if err != nil {
		return content, err
	}
	defer file.Close()
	if object.File == "" {
		if err := e.clients.bucket.Download(ctx, object, func() (io.Writer, error) { return overwrite(file) }); err != nil {
			return content, err
		}
	}
	content, err = e.unpack(ctx, file)
	if err != nil {
		return content, err
	}
	if info, err := file.Stat(); err == nil {
		e.addCacheSummary(object, "hit, "+usage.FormatSize(info.Size()))
	}
	return content, nil
}

// addCacheSummary adds a line about a cache to the summary at the end of the log.
func (e *engine) addCacheSummary(object job.CacheObject, what string) {
	e.summary.Caches = append(e.summary.Caches, object.Key+": "+what)
}

// countingWriter counts the bytes that are written through it.
type countingWriter struct {
	io.Writer
	size int64
}

func (s *countingWriter) Write(p []byte) (int, error) {
	s.size += int64(len(p))
	return s.Writer.Write(p)
}

// saveCaches saves the caches whose policy and `when` apply.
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
	_ = e.runStage(ctx, name, title, func(ctx context.Context) error {
		for _, cache := range due {
			e.log.Successf("Creating cache %s...", cache.Save.Key)
			if err := e.saveCache(ctx, cache); err != nil {
				e.log.Warnf("The cache was not saved: %v", err)
			}
		}
		return nil
	})
}

// shareFiles reports whether two caches name some of the same files, as any cache does with itself.
func shareFiles(a, b job.Cache) bool {
	if a.Untracked && b.Untracked {
		return true
	}
	return slices.ContainsFunc(a.Paths, func(path string) bool { return slices.Contains(b.Paths, path) })
}

// saveCache packs and stores one cache, unless it is unchanged or was only partly restored.
func (e *engine) saveCache(ctx context.Context, cache job.Cache) error {
	if slices.ContainsFunc(e.partlyRestored, func(other job.Cache) bool { return shareFiles(cache, other) }) {
		return errors.New("it was only partly restored, so its files may be incomplete or damaged")
	}
	files, err := e.selectFiles(ctx, archive.Selection{Paths: cache.Paths}, cache.Untracked)
	if err != nil {
		return err
	}
	defer files.root.Close()
	if len(files.names) == 0 {
		return errors.New("there are no files to cache")
	}
	if restored, ok := e.restored[cache.Save.Name+cache.Save.File]; ok {
		if now, err := archive.FingerprintOf(ctx, files.root, files.names); err == nil && now == restored {
			e.log.Printf("The cache is unchanged, so it is not saved again")
			return nil
		}
	}
	packing := e.plan.CachePacking
	if format := archive.Format(packing.Format); format != archive.Zip && format != archive.ZipZstd {
		packing.Format = string(archive.TarZstd)
	}
	packed := &countingWriter{}
	pack := func(w io.Writer) error {
		packed.Writer = w
		return files.pack(ctx, packed, packing)
	}
	save := e.saveToBucket
	if cache.Save.File != "" {
		save = saveToDisk
	}
	if err := save(ctx, *cache.Save, pack); err != nil {
		return err
	}
	e.log.Printf("Created cache")
	e.addCacheSummary(*cache.Save, "saved, "+usage.FormatSize(packed.size))
	return nil
}

// saveToDisk writes the archive to the cache folder. It replaces the old one by a rename, since other jobs may be reading that.
func saveToDisk(_ context.Context, object job.CacheObject, pack func(io.Writer) error) error {
	dir := filepath.Dir(object.File)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, ".unfinished")
	if err != nil {
		return err
	}
	err = pack(file)
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(file.Name(), object.File)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// saveToBucket packs the archive into a temporary file, and uploads it if it is within the size limit.
func (e *engine) saveToBucket(ctx context.Context, object job.CacheObject, pack func(io.Writer) error) error {
	file, err := e.tempFile()
	if err != nil {
		return err
	}
	defer file.Close()
	if err := pack(file); err != nil {
		return err
	}
	content, err := contentOf(file)
	if err != nil {
		return err
	}
	if limit := e.plan.MaxCacheSize; limit > 0 && content.Size() > limit {
		return fmt.Errorf("it is %d bytes, and the runner's MaxUploadedArchiveSize is %d", content.Size(), limit)
	}
	return e.clients.bucket.Upload(ctx, object, content)
}
