package manager

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
)

const (
	// reopenInterval is the wait between tries to start a runner or cell.
	reopenInterval = 15 * time.Second
	// startGracePeriod is how long a start waits for the other runners or cells, once one has started.
	// It lets them adopt their jobs before any job is requested.
	startGracePeriod = 2 * time.Second
)

// reloadable is a runner or a cell that has started, with settings of type S.
type reloadable[S any] interface {
	// run takes jobs until ctx ends, and returns once it has finished them or handed them over. If it returns sooner, it is opened again.
	run(ctx context.Context)
	// updateInPlace applies new settings. It returns false, and changes nothing, if they need a new one.
	updateInPlace(S) bool
}

// reloadableSet keeps one reloadable running for each element of a list of settings: a manager's runners, or a runner's cells.
// It is not safe for concurrent use.
type reloadableSet[S any] struct {
	// ctx ends when no runner or cell is to take more jobs.
	ctx  context.Context
	open func(context.Context, S) (reloadable[S], error)
	// newTroubleLog returns the log for one revision's failures to start.
	newTroubleLog func(S) *troubleLog
	// sameIdentity reports whether two settings are for the same runner or cell.
	sameIdentity func(a, b S) bool

	// current has the newest revision of each runner or cell, in the config's order.
	current []*revision[S]
	// running counts all revisions, including those that only finish their last jobs.
	running taskGroup
}

// newStartTroubleLog returns the log for failures to start. kind is "Runner" or "Cell".
func newStartTroubleLog(log *slog.Logger, kind string) *troubleLog {
	return &troubleLog{log: log, message: kind + " cannot start, and will be tried again", recoveryMessage: kind + " has started"}
}

// start starts a runner or cell for each of the settings, and fails only if none can start. The others are retried in the background.
func (s *reloadableSet[S]) start(ctx context.Context, all []S) error {
	results := make(chan error, 2*len(all)) // each one's first failure, and its start
	for _, each := range all {
		s.current = append(s.current, s.startRevision(each, nil, results))
	}
	return awaitStart(ctx, results, len(all))
}

// awaitStart waits for count results, but for no longer than startGracePeriod after the first success.
func awaitStart(ctx context.Context, results <-chan error, count int) error {
	var (
		failures    []error
		gracePeriod <-chan time.Time
	)
	for range count {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-gracePeriod:
			return nil
		case err := <-results:
			if err != nil {
				failures = append(failures, err)
			} else if gracePeriod == nil {
				gracePeriod = time.After(startGracePeriod)
			}
		}
	}
	if len(failures) < count {
		return nil
	}
	return errors.Join(failures...)
}

// startRevision opens and runs a runner or cell in the background, and retries until it opens.
// Unless results is nil, it is sent the first failure and the success.
func (s *reloadableSet[S]) startRevision(settings S, predecessor *revision[S], results chan<- error) *revision[S] {
	ctx, retire := context.WithCancel(s.ctx)
	rev := &revision[S]{settings: settings, retire: retire, predecessor: predecessor}
	trouble := s.newTroubleLog(settings)
	s.running.start(func() {
		for first := true; ; first = false {
			settings, _, _ := rev.state()
			w, err := s.open(ctx, settings)
			rev.recordStart(ctx, w, err)
			if results != nil && (first || err == nil) {
				results <- err
			}
			if err == nil {
				trouble.set(nil)
				w.run(ctx)
				if ctx.Err() != nil {
					return
				}
				results = nil
				continue
			}
			if results != nil && first {
				backoff.Sleep(ctx, time.Second) // the program may exit with this error, which should then not be logged as well
			}
			if ctx.Err() == nil {
				trouble.set(err)
			}
			if !backoff.Sleep(ctx, reopenInterval) {
				return
			}
		}
	})
	return rev
}

// reload applies a new list of settings. It starts, updates, replaces and retires runners or cells, and leaves the unchanged ones alone.
func (s *reloadableSet[S]) reload(all []S) {
	unmatched := slices.Clone(s.current)
	// take removes the first matching revision from unmatched and returns it, or returns nil.
	take := func(matches func(old S) bool) *revision[S] {
		at := slices.IndexFunc(unmatched, func(rev *revision[S]) bool { return matches(rev.settings) })
		if at < 0 {
			return nil
		}
		found := unmatched[at]
		unmatched = slices.Delete(unmatched, at, at+1)
		return found
	}

	// Unchanged settings are matched first, since several runners can have the same identity.
	next := make([]*revision[S], len(all))
	for i, each := range all {
		next[i] = take(func(old S) bool { return s.sameIdentity(old, each) && reflect.DeepEqual(old, each) })
	}
	for i, each := range all {
		if next[i] != nil {
			continue
		}
		changed := take(func(old S) bool { return s.sameIdentity(old, each) })
		next[i] = s.update(changed, each)
	}
	for _, removed := range unmatched {
		if active := removed.supersede(); active != nil {
			active.retire()
		}
	}
	s.current = next
}

// update returns the revision for new settings: old, if it can be updated in place, or else a new one. old may be nil.
func (s *reloadableSet[S]) update(old *revision[S], settings S) *revision[S] {
	if old == nil {
		return s.startRevision(settings, nil, nil)
	}
	if old.updateInPlace(settings) {
		return old
	}
	return s.startRevision(settings, old.supersede(), nil)
}

// revision is a runner or a cell with one version of its settings. After a reload, it takes jobs until its successor has started.
type revision[S any] struct {
	// retire makes it take no more jobs.
	retire context.CancelFunc

	mu       sync.Mutex
	settings S
	// opened is nil until it has started, and startErr is why it has not.
	opened   reloadable[S]
	startErr error
	// predecessor takes the jobs until then. It may be nil.
	predecessor *revision[S]
}

// recordStart stores the result of a try to start. A success retires the predecessor, unless this revision was itself retired meanwhile.
func (rev *revision[S]) recordStart(ctx context.Context, w reloadable[S], err error) {
	rev.mu.Lock()
	defer rev.mu.Unlock()
	rev.startErr = err
	if err != nil || ctx.Err() != nil {
		return
	}
	if rev.predecessor != nil {
		rev.predecessor.retire()
	}
	rev.opened = w
	rev.predecessor = nil
}

// updateInPlace passes new settings to the runner or cell. It returns false if there is no runner or cell yet, or they need a new one.
func (rev *revision[S]) updateInPlace(settings S) bool {
	rev.mu.Lock()
	defer rev.mu.Unlock()
	if rev.opened == nil || !rev.opened.updateInPlace(settings) {
		return false
	}
	rev.settings = settings
	return true
}

// supersede prepares for its replacement, and returns the revision that takes the jobs until then: this one, its predecessor, or nil.
// If this one has not started yet, it never will.
func (rev *revision[S]) supersede() (active *revision[S]) {
	rev.mu.Lock()
	defer rev.mu.Unlock()
	if rev.opened != nil {
		return rev
	}
	rev.retire()
	return rev.predecessor
}

// state returns the settings, the runner or cell that takes the jobs, and why this revision has not started.
// The runner or cell is the predecessor's until this one has started, and nil if there is none.
func (rev *revision[S]) state() (settings S, active reloadable[S], startErr error) {
	rev.mu.Lock()
	defer rev.mu.Unlock()
	active = rev.opened
	if rev.predecessor != nil {
		_, active, _ = rev.predecessor.state()
	}
	return rev.settings, active, rev.startErr
}
