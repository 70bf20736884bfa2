package cache

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"slices"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/agent/usage"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// restore is the restoring of one cache. One goroutine uses it at a time: Fetch's until it sends on fetched, and then Restore's.
type restore struct {
	*Caches
	cache job.Cache
	// untried has the keys that are left, in order.
	untried []job.CacheObject
	log     *joblog.Held
	summary []string
	// aside is nil unless files have been set aside, and are yet to be used.
	aside *leftovers
	// fetched is nil unless Fetch has been called.
	fetched chan *stagedCache
}

// leftovers are what an earlier job has left of one object.
type leftovers struct {
	location string
	kept     keptIndex
	// folder has the files that were set aside. It may be nil.
	folder *stagingFolder
}

// stagedCache is a cache that is ready to go into the project folder.
type stagedCache struct {
	*snapshot
	size int64
	// Either folder has the files, or the archive is not a tree, and unstaged must be unpacked straight into the project.
	folder   *stagingFolder
	unstaged *openedObject
}

// setAside moves the files of the first key that the host knows to a staging folder.
func (r *restore) setAside() {
	for _, object := range r.untried {
		kept := r.indexes.read(object.Location())
		if kept.Files == nil || kept.Image != r.plan.Build.Image || kept.User != r.plan.Build.User {
			continue
		}
		project, err := r.folders.Project()
		if err != nil {
			return
		}
		defer project.Close()
		if folder, err := r.scratch.newFolder(); err == nil {
			archive.SetAside(project, folder.Root, kept.Files)
			r.aside = &leftovers{location: object.Location(), kept: kept, folder: folder}
		}
		return
	}
}

// run tries the cache's key and then its fallback keys, until one is restored.
func (r *restore) run(ctx context.Context) {
	r.log.Release()
	var staged *stagedCache
	if r.fetched != nil {
		staged = <-r.fetched
	} else {
		staged = r.fetchNext(ctx)
	}
	leftFiles := false
	for ; staged != nil; staged = r.fetchNext(ctx) {
		err := r.apply(ctx, staged)
		if err == nil {
			r.log.Printf("Successfully extracted cache")
			r.summary = append(r.summary, staged.object.Key+": hit, "+usage.FormatSize(staged.size))
			break
		}
		leftFiles = leftFiles || errors.Is(err, archive.ErrPartlyUnpacked)
		r.logFailure(ctx, staged.object, err)
	}
	if leftFiles {
		r.partlyRestored = append(r.partlyRestored, r.cache)
	}
	r.discardUnused()
}

// fetchNext stages the first of the untried keys that has a whole cache. It returns nil if none has.
func (r *restore) fetchNext(ctx context.Context) *stagedCache {
	for len(r.untried) > 0 && ctx.Err() == nil {
		object := r.untried[0]
		r.untried = r.untried[1:]
		r.log.Successf("Checking cache for %s...", object.Key)
		staged, err := r.fetch(ctx, object)
		if err == nil {
			return staged
		}
		r.logFailure(ctx, object, err)
	}
	return nil
}

func (r *restore) logFailure(ctx context.Context, object job.CacheObject, err error) {
	switch {
	case ctx.Err() != nil:
	case errors.Is(err, errNoSuchObject):
		r.log.Printf("There is no cache with this key yet")
		r.summary = append(r.summary, object.Key+": miss")
	default:
		r.log.Warnf("The cache could not be restored: %v", err)
	}
}

var errNoSuchObject = errors.New("there is no such object")

// isAbsent reports whether an object could not be opened because there is none, or because of one of the other statuses.
func isAbsent(err error, otherStatuses ...int) bool {
	code := gitlab.StatusCode(err)
	return errors.Is(err, fs.ErrNotExist) || code == http.StatusNotFound || slices.Contains(otherStatuses, code)
}

// takeLeftovers returns what the host has of an object. The caller takes over its folder.
func (r *restore) takeLeftovers(object job.CacheObject) leftovers {
	if r.aside == nil || r.aside.location != object.Location() {
		return leftovers{kept: r.indexes.read(object.Location())}
	}
	taken := *r.aside
	r.aside = nil
	return taken
}

// apply puts a staged cache in the project folder, and records what it holds.
func (r *restore) apply(ctx context.Context, staged *stagedCache) error {
	defer r.discard(staged)
	project, err := r.folders.Project()
	if err != nil {
		return err
	}
	defer project.Close()
	if staged.unstaged != nil {
		staged.snapshot = &snapshot{object: staged.object, hasDelta: staged.hasDelta} // with no version, so that it gets no delta
		err = staged.unstaged.read(func(content io.ReaderAt, size int64) (err error) {
			staged.baseFiles, err = archive.UnpackIndexed(ctx, project, content, size)
			return err
		})
	} else {
		err = archive.MoveIn(ctx, project, staged.folder.Root, staged.files())
	}
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.restored[staged.object.Location()] = staged.snapshot
	return nil
}

func (r *restore) discard(staged *stagedCache) {
	if staged.unstaged != nil {
		staged.unstaged.close()
	} else {
		r.scratch.discardFolder(staged.folder)
	}
}

// discardUnused discards the staging folders that have not been used. It must not be called while Fetch is at work, and may be called twice.
func (r *restore) discardUnused() {
	if r.aside != nil {
		r.scratch.discardFolder(r.aside.folder)
		r.aside = nil
	}
	select {
	case staged := <-r.fetched:
		if staged != nil {
			r.discard(staged)
		}
	default:
	}
}
