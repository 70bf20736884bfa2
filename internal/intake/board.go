package intake

import "sync"

// board is what a manager's entries and cells share across their generations. Its lock also guards the cells' standing.
type board struct {
	mu sync.Mutex
	// changed is closed, and replaced, when a cell may have room that had none.
	changed chan struct{}
	tallies map[tallyKey]*tally
	// turn counts the jobs that cells were given.
	turn uint64
}

type tallyKey struct {
	account
	cell string
}

// tally is what a cell's limit is held against.
type tally struct {
	// queued jobs wait for the limit, and come before requests.
	jobs, requests, queued int
	lastTurn               uint64
}

func (t *tally) load() int { return t.jobs + t.requests + t.queued }

func newBoard() *board { return &board{changed: make(chan struct{}), tallies: map[tallyKey]*tally{}} }

// tally needs the lock.
func (b *board) tally(account account, cell string) *tally {
	key := tallyKey{account, cell}
	if b.tallies[key] == nil {
		b.tallies[key] = &tally{}
	}
	return b.tallies[key]
}

// edit makes a change under the lock, and has all that wait for room look again.
func (b *board) edit(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	close(b.changed)
	b.changed = make(chan struct{})
}
