package registry

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// answerLifetime is how long a registry's answer stands, good or bad, before it is asked again.
const answerLifetime = time.Minute

// Cache downloads each image once, for any number of daemons. The zero value is ready, and safe for concurrent use.
type Cache struct {
	downloads singleflight.Group

	mu      sync.Mutex
	answers map[imageKey]answer
}

type imageKey struct{ image, architecture string }

// answer has an archive or an error.
type answer struct {
	archive *Archive
	err     error
	at      time.Time
}

// Has reports whether Get has an archive to return. It makes no call.
func (c *Cache) Has(image, architecture string) bool {
	return c.last(imageKey{image, architecture}).archive != nil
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

func (c *Cache) refresh(ctx context.Context, key imageKey, keychain *Keychain) answer {
	last := c.last(key)
	if time.Since(last.at) < answerLifetime {
		return last
	}
	archive, err := download(ctx, key, keychain, last.archive)
	if err != nil && last.archive != nil {
		archive, err = last.archive, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answers == nil {
		c.answers = map[imageKey]answer{}
	}
	c.answers[key] = answer{archive: archive, err: err, at: time.Now()}
	return c.answers[key]
}

func (c *Cache) last(key imageKey) answer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.answers[key]
}
