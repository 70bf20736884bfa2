package intake

import "sync"

// cellScheduler is what a manager's entries and cells share across their generations. Its lock also guards the cells' standing.
type cellScheduler struct {
	mu sync.Mutex
	// changed is closed, and replaced, when a cell may have room that had none.
	changed chan struct{}
	cells   map[cellKey]*cellUsage
	// assigned counts the jobs that cells were given.
	assigned uint64
}

type cellKey struct {
	runnerKey
	cell string
}

// cellUsage is what a cell's limit is held against.
type cellUsage struct {
	// queued jobs wait for the limit, and come before requests.
	jobs, requests, queued int
	lastAssigned           uint64
}

func (t *cellUsage) load() int { return t.jobs + t.requests + t.queued }

func newCellScheduler() *cellScheduler {
	return &cellScheduler{changed: make(chan struct{}), cells: map[cellKey]*cellUsage{}}
}

// usageLocked needs the lock.
func (b *cellScheduler) usageLocked(runner runnerKey, cell string) *cellUsage {
	key := cellKey{runner, cell}
	if b.cells[key] == nil {
		b.cells[key] = &cellUsage{}
	}
	return b.cells[key]
}

// update makes a change under the lock, and has all that wait for room look again.
func (b *cellScheduler) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	close(b.changed)
	b.changed = make(chan struct{})
}
