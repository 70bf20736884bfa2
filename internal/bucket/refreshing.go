package bucket

import (
	"context"
	"sync"
	"time"
)

// refreshingCache holds a credential that may expire.
type refreshingCache[T any] struct {
	// fetch returns a zero time for a credential that lasts.
	fetch func(ctx context.Context, until time.Time) (T, time.Time, error)
	// rotates says that even such a credential may be replaced, as in a file. It is then fetched again after a minute.
	rotates bool

	mu               sync.Mutex
	value            T
	fetched, expires time.Time
}

// get returns a credential that lasts until then, or else the freshest there is. A source that has nothing longer is asked once a minute.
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
