package registry

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// entryLifetime is how long the result of a download is reused, good or bad, before the registry is asked again.
const entryLifetime = time.Minute

// Cache downloads each image once, for any number of daemons. The zero value is ready, and safe for concurrent use.
type Cache struct {
	downloads singleflight.Group

	// mu guards entries. It is never held during a download.
	mu      sync.Mutex
	entries map[imageKey]cacheEntry
}

type imageKey struct{ image, architecture string }

// cacheEntry is the result of a download: an archive or an error.
type cacheEntry struct {
	archive *Archive
	err     error
	at      time.Time
}

// Has reports whether Get has an archive to return. It makes no call.
func (c *Cache) Has(image, architecture string) bool {
	return c.lookup(imageKey{image, architecture}).archive != nil
}

// Get returns an image for Linux. It follows a tag that moves, and while the registry fails, it returns the archive that it has.
func (c *Cache) Get(ctx context.Context, image, architecture string, keychain *Keychain) (*Archive, error) {
	// Others may wait for the same download, so it outlasts ctx.
	done := c.downloads.DoChan(architecture+" "+image, func() (any, error) {
		current := c.refresh(context.WithoutCancel(ctx), imageKey{image, architecture}, keychain)
		return current.archive, current.err
	})
	select {
	case result := <-done:
		return result.Val.(*Archive), result.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// refresh returns the key's entry, after a new download if the entry is old.
func (c *Cache) refresh(ctx context.Context, key imageKey, keychain *Keychain) cacheEntry {
	last := c.lookup(key)
	if time.Since(last.at) < entryLifetime {
		return last
	}
	archive, err := download(ctx, key, keychain, last.archive)
	if err != nil && last.archive != nil {
		archive, err = last.archive, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[imageKey]cacheEntry{}
	}
	c.entries[key] = cacheEntry{archive: archive, err: err, at: time.Now()}
	return c.entries[key]
}

func (c *Cache) lookup(key imageKey) cacheEntry {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[key]
}
