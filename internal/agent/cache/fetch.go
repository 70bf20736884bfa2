package cache

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/agent/download"
	"github.com/berth-ci/berth/internal/agent/store"
	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/job"
)

// retryDelay is the pause before an archive that arrived damaged is fetched again.
const retryDelay = time.Second

// An opener begins to read a part of a key.
type opener func(ctx context.Context, base job.CacheObject, of part, known version) (*openedObject, error)

// fetch stages one key's cache. A second try uses nothing that the host has kept, and no ranges, between which another job could save again.
func (r *restore) fetch(ctx context.Context, object job.CacheObject) (*stagedCache, error) {
	staged, err := r.tryFetch(ctx, object, r.open, r.takeLeftovers(object))
	if r.awaitSecondTry(ctx, err) {
		return r.tryFetch(ctx, object, r.openForSecondTry, leftovers{})
	}
	return staged, err
}

func (r *restore) openForSecondTry(ctx context.Context, base job.CacheObject, of part, _ version) (*openedObject, error) {
	return r.openAnew(ctx, objectOf(base, of), store.DownloadOptions{InOnePiece: true})
}

// awaitSecondTry reports whether another download may go better than the one that ended with err.
func (r *restore) awaitSecondTry(ctx context.Context, err error) bool {
	if errors.Is(err, errNotKept) {
		return true
	}
	isCurable := errors.Is(err, archive.ErrDamaged) || errors.Is(err, download.ErrReplaced)
	if !isCurable || !backoff.Sleep(ctx, retryDelay) {
		return false
	}
	r.log.Warnf("%v. Attempt 2 of 2...", err)
	return true
}

// tryFetch opens the base and the delta at the same time, and assembles them in a staging folder.
func (r *restore) tryFetch(ctx context.Context, object job.CacheObject, open opener, left leftovers) (_ *stagedCache, err error) {
	defer func() {
		if left.folder != nil {
			r.scratch.discardFolder(left.folder)
		}
	}()
	awaitDelta, closeDelta := r.startDelta(ctx, object)
	defer closeDelta()
	base, err := open(ctx, object, basePart, left.kept.Base)
	if isAbsent(err) {
		return nil, errNoSuchObject
	}
	if err != nil {
		return nil, err
	}
	staged := &stagedCache{snapshot: &snapshot{object: object, base: base.version}, size: base.Size}
	if base.ID == left.kept.Base.ID {
		staged.baseFiles = left.kept.Files
		staged.folder, left.folder = left.folder, nil
	} else if left.folder != nil { // its files are of no use, and the new ones may need their room
		r.scratch.discardFolder(left.folder)
		left.folder = nil
	}

	found := awaitDelta()
	err = r.assemble(ctx, staged, base, found)
	if err != nil && staged.folder != nil {
		r.scratch.discardFolder(staged.folder)
	}
	if errors.Is(err, archive.ErrNotATree) && base.content != nil {
		return &stagedCache{snapshot: staged.snapshot, size: base.Size, unstaged: base}, nil
	}
	defer base.close()
	if err != nil {
		return nil, err
	}
	r.keepFetched(staged, base, found)
	return staged, nil
}

// assemble fills the staging folder with the base, and with the delta if that is for this base.
func (r *restore) assemble(ctx context.Context, staged *stagedCache, base *openedObject, found foundDelta) (err error) {
	staged.hasDelta = found.exists
	applies := found.opened != nil && base.ID != "" && found.baseID == base.ID
	switch {
	case applies:
		staged.dropped = found.dropped
		staged.size += found.opened.Size
	case found.err != nil && ctx.Err() == nil:
		r.log.Warnf("The cache's latest changes could not be restored, so an older cache is used: %v", found.err)
	}
	var intact map[string]bool
	if staged.folder == nil {
		staged.folder, err = r.scratch.newFolder()
	} else if intact, err = archive.Prune(ctx, staged.folder.Root, staged.wantedOfBase()); err != nil {
		err = errNotKept
	}
	if err != nil {
		return err
	}
	if intact == nil || len(intact) < len(staged.wantedOfBase()) {
		if err := stageBase(ctx, staged, base, intact); err != nil {
			return err
		}
	}
	if applies {
		staged.deltaFiles, err = archive.UnpackToStaging(ctx, staged.folder.Root, found.files, found.files.Size(), func(string) bool { return false })
	}
	return err
}

// stageBase extracts the base's entries that are wanted, and that are not among the intact files in the staging folder.
func stageBase(ctx context.Context, staged *stagedCache, base *openedObject, intact map[string]bool) error {
	return base.read(func(content io.ReaderAt, size int64) error {
		index, err := archive.UnpackToStaging(ctx, staged.folder.Root, content, size, func(name string) bool { return intact[name] || staged.dropped[name] })
		if err != nil {
			return err
		}
		for name := range intact {
			if index[name] == nil {
				return errNotKept
			}
			index[name] = staged.baseFiles[name]
		}
		staged.baseFiles = index
		return nil
	})
}

// keepFetched lets the host keep the archives of a staged cache, and says if it had the base already.
func (r *restore) keepFetched(staged *stagedCache, base *openedObject, found foundDelta) {
	r.keepIndex(staged.object, keptIndex{Base: staged.base, Files: staged.baseFiles})
	r.keepDownload(staged.object, basePart, base)
	if found.opened != nil {
		r.keepDownload(staged.object, deltaPart, found.opened)
	}
	switch {
	case staged.object.File != "" || base.downloaded.File != nil:
	case found.opened != nil && found.opened.downloaded.File != nil:
		r.log.Printf("This host has the cache from an earlier job, so only its changes are downloaded")
	default:
		r.log.Printf("This host has the cache from an earlier job, so it is not downloaded")
	}
}

// foundDelta is the result of looking for a key's delta.
type foundDelta struct {
	delta
	exists bool
	// opened is nil if there is no delta, or if err says why it cannot be used.
	opened *openedObject
	err    error
}

// startDelta fetches an object's delta in the background.
func (r *restore) startDelta(ctx context.Context, object job.CacheObject) (await func() foundDelta, closeDelta func()) {
	ctx, cancel := context.WithCancel(ctx)
	var (
		found    foundDelta
		fetching sync.WaitGroup
	)
	if object.Delta != nil {
		fetching.Go(func() {
			found = r.tryDelta(ctx, object, r.open)
			if r.awaitSecondTry(ctx, found.err) {
				found = r.tryDelta(ctx, object, r.openForSecondTry)
			}
		})
	}
	await = func() foundDelta {
		fetching.Wait()
		return found
	}
	return await, func() {
		cancel()
		if opened := await().opened; opened != nil {
			opened.close()
		}
	}
}

func (r *restore) tryDelta(ctx context.Context, object job.CacheObject, open opener) foundDelta {
	opened, err := open(ctx, object, deltaPart, version{})
	if isAbsent(err, http.StatusForbidden) { // S3's answer for a missing object, to whoever may not list the bucket
		return foundDelta{}
	}
	if err != nil {
		return foundDelta{exists: true, err: err}
	}
	found := foundDelta{exists: true, opened: opened}
	err = opened.read(func(content io.ReaderAt, size int64) (err error) {
		found.delta, err = readDelta(content, size)
		return err
	})
	if err != nil {
		opened.close()
		return foundDelta{exists: true, err: err}
	}
	return found
}
