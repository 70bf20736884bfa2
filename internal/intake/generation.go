package intake

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
)

const (
	// reopenInterval is the rest between tries of what could not start.
	reopenInterval = 15 * time.Second
	// stragglerPatience is how long those that have started wait for the others to adopt their jobs.
	stragglerPatience = 2 * time.Second
)

// worker is a runner entry or a cell that has started.
type worker[S any] interface {
	// run works until ctx ends, and then sees its jobs through.
	run(ctx context.Context)
	// absorb takes on other settings, unless that takes a new start.
	absorb(S) bool
}

// generation is a runner entry or a cell as one config has it. After a reload, it works on until its successor has started.
type generation[S any] struct {
	retire context.CancelFunc

	mu       sync.Mutex
	settings S
	// worker is nil until it has started, and failure is why it has not.
	worker  worker[S]
	failure error
	// predecessor may be nil.
	predecessor *generation[S]
}

// lineage is the current generations of all entries, or of one entry's cells. Its owner guards it.
type lineage[S any] struct {
	current []*generation[S]
	// asking is the parent of each generation's context, and running counts them.
	asking  context.Context
	running *group
	open    func(context.Context, S) (worker[S], error)
	// trouble logs the failures to start.
	trouble func(S) *condition
	// edits reports whether the one is another form of the other.
	edits func(a, b S) bool
}

// start returns nil once one has started, and the others have had their chance. Those are tried again.
func (l *lineage[S]) start(ctx context.Context, all []S) error {
	results := make(chan error, 2*len(all)) // each one's first failure, and its start
	for _, each := range all {
		l.current = append(l.current, l.launch(each, nil, results))
	}
	return awaitStart(ctx, results, len(all))
}

func awaitStart(ctx context.Context, results <-chan error, count int) error {
	var (
		failures []error
		enough   <-chan time.Time
	)
	for range count {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-enough:
			return nil
		case err := <-results:
			if err != nil {
				failures = append(failures, err)
			} else if enough == nil {
				enough = time.After(stragglerPatience)
			}
		}
	}
	if len(failures) < count {
		return nil
	}
	return errors.Join(failures...)
}

func (l *lineage[S]) launch(settings S, predecessor *generation[S], results chan<- error) *generation[S] {
	asking, retire := context.WithCancel(l.asking)
	g := &generation[S]{settings: settings, retire: retire, predecessor: predecessor}
	trouble := l.trouble(settings)
	l.running.start(func() {
		for first := true; ; first = false {
			w, err := l.open(asking, settings)
			g.settle(asking, w, err)
			if results != nil && (first || err == nil) {
				results <- err
			}
			if err == nil {
				trouble.set(nil)
				w.run(asking)
				return
			}
			if results != nil && first {
				backoff.Sleep(asking, time.Second) // the error may be the program's last word, and is then not logged as well
			}
			if asking.Err() == nil {
				trouble.set(err)
			}
			if !backoff.Sleep(asking, reopenInterval) {
				return
			}
		}
	})
	return g
}

// settle retires the predecessor after a start, unless this generation was itself replaced meanwhile.
func (g *generation[S]) settle(asking context.Context, w worker[S], err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.failure = err
	if err != nil || asking.Err() != nil {
		return
	}
	if g.predecessor != nil {
		g.predecessor.retire()
	}
	g.worker = w
	g.predecessor = nil
}

// reload moves to other settings, and leaves alone what has not changed.
func (l *lineage[S]) reload(all []S) {
	old := slices.Clone(l.current)
	next := make([]*generation[S], len(all))
	take := func(matches func(S) bool) (found *generation[S]) {
		if at := slices.IndexFunc(old, func(g *generation[S]) bool { return matches(g.settings) }); at >= 0 {
			found = old[at]
			old = slices.Delete(old, at, at+1)
		}
		return found
	}
	for i, each := range all {
		next[i] = take(func(was S) bool { return l.edits(was, each) && reflect.DeepEqual(was, each) })
	}
	for i, each := range all {
		if next[i] != nil {
			continue
		}
		next[i] = take(func(was S) bool { return l.edits(was, each) })
		if !next[i].absorb(each) {
			next[i] = l.launch(each, next[i].handOver(), nil)
		}
	}
	for _, removed := range old {
		if working := removed.handOver(); working != nil {
			working.retire()
		}
	}
	l.current = next
}

func (g *generation[S]) absorb(settings S) bool {
	if g == nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.worker == nil || !g.worker.absorb(settings) {
		return false
	}
	g.settings = settings
	return true
}

// handOver returns the generation that is at work, or nil. One that has not started yet never will.
func (g *generation[S]) handOver() *generation[S] {
	if g == nil {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.worker != nil {
		return g
	}
	g.retire()
	return g.predecessor
}

// state returns who does this generation's work, or nil, and why it has not started itself, or nil.
func (g *generation[S]) state() (S, worker[S], error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.predecessor != nil {
		_, w, _ := g.predecessor.state()
		return g.settings, w, g.failure
	}
	return g.settings, g.worker, g.failure
}
