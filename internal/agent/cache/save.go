package cache

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/agent/usage"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// Files are what a cache is to hold.
type Files struct {
	Root *os.Root
	// Names are clean and sorted.
	Names []string
	// SharedModes means that the runner has given the restored files their archive.SharedMode.
	SharedModes bool
}

// Save stores a cache, or only its changes, unless there are none. It returns a phrase for what it has stored, or "".
// Caches with different keys may be saved at the same time.
func (c *Caches) Save(ctx context.Context, cache job.Cache, files Files, log joblog.Messages) (summary string, err error) {
	if slices.ContainsFunc(c.partlyRestored, func(other job.Cache) bool { return shareFiles(cache, other) }) {
		return "", errors.New("it was only partly restored, so its files may be incomplete or damaged")
	}
	if len(files.Names) == 0 {
		return "", errors.New("there are no files to cache")
	}
	object := *cache.Save
	c.mu.Lock()
	restored := c.restored[object.Location()]
	c.mu.Unlock()

	if restored != nil {
		diff, err := restored.files().Diff(ctx, files.Root, files.Names, files.SharedModes)
		if err != nil {
			return "", err
		}
		if diff.IsEmpty() {
			log.Printf("The cache is unchanged, so it is not saved again")
			return "", nil
		}
		saved, err := c.saveDelta(ctx, object, restored, diff, files.Root)
		if err == nil {
			log.Printf("Created cache, by saving only its changes")
			return object.Key + ": saved, " + usage.FormatSize(saved.Size) + " of changes", nil
		}
		isRefused := gitlab.StatusCode(err) == http.StatusForbidden // a bucket's policy may allow only the keys' own names
		if !errors.Is(err, errNeedsNewBase) && !isRefused {
			return "", err
		}
	}
	saved, err := c.saveBase(ctx, object, files)
	if err != nil {
		return "", err
	}
	if restored != nil && restored.hasDelta && object.Delta != nil {
		c.emptyDelta(ctx, object, saved, files.Root)
	}
	log.Printf("Created cache")
	return object.Key + ": saved, " + usage.FormatSize(saved.Size), nil
}

// shareFiles reports whether two caches name some of the same files, as any cache does with itself.
func shareFiles(a, b job.Cache) bool {
	if a.Untracked && b.Untracked {
		return true
	}
	return slices.ContainsFunc(a.Paths, func(path string) bool { return slices.Contains(b.Paths, path) })
}

// saveBase stores a whole archive under the key's own name. Any delta of the old base is ignored from then on.
func (c *Caches) saveBase(ctx context.Context, object job.CacheObject, files Files) (version, error) {
	packing := archive.Packing{
		Format: archive.Format(c.plan.CachePacking.Format),
		Level:  c.level(),
		Unique: c.plan.IncrementalCaches, // or an earlier base with the same files would pass its delta on to this one
	}
	if packing.Format != archive.Zip && packing.Format != archive.ZipZstd {
		packing.Format = archive.TarZstd
	}
	if c.plan.KeepsProjectDir {
		packing.Index = archive.Index{}
	}
	saved, err := c.write(ctx, object, basePart, func(ctx context.Context, w io.Writer) error {
		return packing.Pack(ctx, w, files.Root, files.Names)
	})
	if err == nil && packing.Index.IsTree() {
		c.keepIndex(object, keptIndex{Base: saved, Files: packing.Index})
	}
	return saved, err
}

func (c *Caches) level() archive.Level { return archive.Level(c.plan.CachePacking.Level) }

var errNeedsNewBase = errors.New("the changes cannot be saved as a delta")

// saveDelta replaces the key's delta. Its error is errNeedsNewBase if the whole cache must be saved instead.
func (c *Caches) saveDelta(ctx context.Context, object job.CacheObject, restored *snapshot, diff archive.Diff, root *os.Root) (version, error) {
	if object.Delta == nil {
		return version{}, errNeedsNewBase
	}
	var limit int64
	if object.File == "" {
		limit = c.plan.MaxCacheSize
	}
	changed := changesSinceBase(restored, diff)
	maxSize := changed.maxDeltaSize(restored.base, limit, time.Now())
	// Nobody would read a delta for a base that has been replaced or removed since the restore.
	if maxSize == 0 || !c.isStill(ctx, restored.object, restored.base) {
		return version{}, errNeedsNewBase
	}
	return c.write(ctx, object, deltaPart, func(ctx context.Context, w io.Writer) error {
		return writeDelta(&limitedWriter{w, maxSize}, restored.base.ID, changed.dropped, func(w io.Writer) error {
			packing := archive.Packing{Format: archive.TarZstd, Level: c.level(), Index: archive.Index{}}
			if err := packing.Pack(ctx, w, root, changed.names); err != nil {
				return err
			}
			after := snapshot{baseFiles: restored.baseFiles, dropped: changed.dropped, deltaFiles: packing.Index}
			if !after.files().IsTree() {
				return errNeedsNewBase
			}
			return nil
		})
	})
}

// emptyDelta replaces the delta of an old base, which every restore would download in vain. If that fails, it is only slower.
func (c *Caches) emptyDelta(ctx context.Context, object job.CacheObject, base version, root *os.Root) {
	_, _ = c.write(ctx, object, deltaPart, func(ctx context.Context, w io.Writer) error {
		return writeDelta(w, base.ID, nil, func(w io.Writer) error { return archive.Pack(ctx, w, root, nil, archive.TarZstd, c.level()) })
	})
}

// limitedWriter fails with errNeedsNewBase rather than pass its limit.
type limitedWriter struct {
	w    io.Writer
	left int64
}

func (l *limitedWriter) Write(p []byte) (int, error) {
	l.left -= int64(len(p))
	if l.left < 0 {
		return 0, errNeedsNewBase
	}
	return l.w.Write(p)
}
