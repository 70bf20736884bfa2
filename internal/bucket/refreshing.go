package bucket

import (
	"context"
	"sync"
	"time"
)

// refreshingCache caches a value that may expire, such as a credential, and fetches it again when needed.
type refreshingCache[T any] struct {
	// fetch returns a fresh value and its expiry, which is zero if it has none. It runs with mu held, and may use another cache:
	// the lock order is s3.region, s3.signing, then s3Account.own or s3Account.sts.
	fetch func(ctx context.Context, until time.Time) (T, time.Time, error)
	// rotates says that a value without an expiry may still be replaced, as in a file. It is then fetched again after a minute.
	rotates bool

	mu               sync.Mutex
	value            T
	fetched, expires time.Time
}

// get returns a value that lasts until then, or else the freshest there is.
// A source that has nothing longer is asked at most once a minute.
func (r *refreshingCache[T]) get(ctx context.Context, until time.Time) (T, time.Time, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	usable := !r.fetched.IsZero() && (r.expires.IsZero() || time.Until(r.expires) > time.Minute)
	lasts := !r.expires.Before(until)
	if r.expires.IsZero() {
		lasts = !r.rotates
	}
	if usable && (lasts || time.Since(r.fetched) < time.Minute) {
		return r.value, r.expires, nil
	}
	value, expires, err := r.fetch(ctx, until)
	switch {
	case err == nil:
		r.value = value
		r.expires = expires
		r.fetched = time.Now()
	case usable: // the old one will do for now
		r.fetched = time.Now()
		err = nil
	}
	return r.value, r.expires, err
}
