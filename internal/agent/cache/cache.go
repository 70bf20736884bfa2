// Package cache restores and saves a job's caches.
//
// A key's own object, the base, is a whole archive. With Incremental, a second object, the delta, holds all that has changed since that base.
//
// A restore has two steps. Fetch assembles the cache in a staging folder, while the checkout runs. Restore then moves it into the
// project folder. So a cache that is damaged, or of which a part is missing, never reaches the project.
package cache

import (
	"context"
	"maps"
	"os"
	"sync"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/agent/store"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// Folders open the folders that caches use. Each call returns a new root.
type Folders struct {
	Project func() (*os.Root, error)
	// Work creates its folder if that is missing. It should be on the project folder's mount, and no other job may use it meanwhile.
	Work func() (*os.Root, error)
	// Archives is shared with the host's other jobs, and is created likewise. It is nil where none are kept.
	Archives func() (*os.Root, error)
}

// Caches are those of one job. SetAside, Fetch and Restore are called in that order, and the first two may be left out.
type Caches struct {
	plan     *job.Plan
	bucket   *store.Bucket
	folders  Folders
	scratch  *scratch
	indexes  indexStore
	archives archiveStore

	restores []*restore
	isClosed bool
	// stopFetching ends the restores' work, and fetching waits for that.
	stopFetching context.CancelFunc
	fetching     sync.WaitGroup
	// partlyRestored are the caches whose failed restore left files in the project folder.
	partlyRestored []job.Cache

	mu sync.Mutex
	// restored has what each object put in the project folder, and toKeep what the next job is to know of it. Both go by Location.
	restored map[string]*snapshot
	toKeep   map[string]keptIndex
}

// New returns the plan's caches. It does no I/O.
func New(plan *job.Plan, bucket *store.Bucket, folders Folders, log *joblog.Log) *Caches {
	c := &Caches{
		plan:         plan,
		bucket:       bucket,
		folders:      folders,
		scratch:      newScratch(folders.Work),
		archives:     archiveStore{newKeptStore(plan, folders.Archives)},
		stopFetching: func() {},
		restored:     map[string]*snapshot{},
		toKeep:       map[string]keptIndex{},
	}
	if plan.KeepsProjectDir {
		c.indexes = indexStore{newKeptStore(plan, folders.Work)}
	}
	for _, cache := range plan.Caches {
		if len(cache.Restore) > 0 {
			c.restores = append(c.restores, &restore{Caches: c, cache: cache, untried: cache.Restore, log: log.Hold()})
		}
	}
	return c
}

// AnyToRestore reports whether Restore has anything to do.
func (c *Caches) AnyToRestore() bool { return len(c.restores) > 0 }

// SetAside takes the files that an earlier job has restored or saved out of the project folder, to use them again.
// Call it only just before a checkout that would remove them.
func (c *Caches) SetAside() {
	for _, r := range c.restores {
		r.setAside()
	}
}

// Fetch begins to download and unpack the caches in the background. It changes neither the project folder nor the log.
func (c *Caches) Fetch(ctx context.Context) {
	ctx, c.stopFetching = context.WithCancel(ctx)
	for _, r := range c.restores {
		r.fetched = make(chan *stagedCache, 1)
		c.fetching.Go(func() { r.fetched <- r.fetchNext(ctx) })
	}
}

// Restore puts each cache in the project folder, in order. A cache only saves time, so its errors are warnings.
// It returns a phrase for each key that it has looked for.
func (c *Caches) Restore(ctx context.Context) (summary []string) {
	c.scratch.begin()
	for _, r := range c.restores {
		r.run(ctx)
		summary = append(summary, r.summary...)
	}
	return summary
}

// Close writes the indexes for the next job, and removes what is not kept. It may be called twice.
func (c *Caches) Close() {
	if c.isClosed {
		return
	}
	c.isClosed = true
	c.stopFetching()
	c.fetching.Wait()
	for _, r := range c.restores {
		r.discardUnused()
	}
	for location, kept := range c.toKeep {
		c.indexes.write(location, kept)
	}
	c.scratch.close()
}

// keepIndex notes what the next job in the project folder is to know of an object.
func (c *Caches) keepIndex(object job.CacheObject, kept keptIndex) {
	kept.Image = c.plan.Build.Image
	kept.User = c.plan.Build.User
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.plan.KeepsProjectDir && kept.Base.ID != "" {
		c.toKeep[object.Location()] = kept
	}
}

// A snapshot is a cache as it was restored.
type snapshot struct {
	object job.CacheObject
	base   version
	// baseFiles has all of the base's entries, and dropped the names of those that the delta replaces or deletes.
	baseFiles archive.Index
	dropped   map[string]bool
	// deltaFiles is nil unless a delta was applied.
	deltaFiles archive.Index
	// hasDelta means that the key has a delta, whether or not that is for this base.
	hasDelta bool
}

// wantedOfBase returns the base's entries that the delta leaves as they are.
func (s *snapshot) wantedOfBase() archive.Index {
	wanted := maps.Clone(s.baseFiles)
	maps.DeleteFunc(wanted, func(name string, _ *archive.FileState) bool { return s.dropped[name] })
	return wanted
}

// files returns all that the cache holds. It shares its states with the base's index and the delta's.
func (s *snapshot) files() archive.Index {
	if s.deltaFiles == nil {
		return s.baseFiles
	}
	files := s.wantedOfBase()
	maps.Copy(files, s.deltaFiles)
	return files
}
