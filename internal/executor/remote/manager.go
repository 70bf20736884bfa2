package remote

import (
	"crypto/rand"
	"maps"
	"strings"
	"sync"

	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/job"
)

// Manager is what the hosts of one executor share: the manager's name in their slot tables, and the jobs that it looks after.
// It is safe for concurrent use.
type Manager struct {
	hello hostagent.Hello

	mu      sync.Mutex
	tracked map[int64]bool
}

// Limits are those that a host's slot table holds the manager to.
type Limits struct {
	// Capacity is how many jobs a host may run at once.
	Capacity int
	// MaxUses is how many jobs it may ever run, or 0 for no limit.
	MaxUses int
}

// NewManager returns a manager of that runner, with a new name.
func NewManager(owner job.Owner, limits Limits) *Manager {
	name := strings.ToLower(rand.Text()[:10])
	return &Manager{
		hello:   hostagent.Hello{Owner: owner, Manager: name, Capacity: limits.Capacity, MaxUses: limits.MaxUses},
		tracked: map[int64]bool{},
	}
}

// Owner returns the runner that the manager is one of.
func (m *Manager) Owner() job.Owner { return m.hello.Owner }

// Tracks reports whether this manager looks after the job.
func (m *Manager) Tracks(id int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tracked[id]
}

// trackedJobs returns a copy of the ids for which Tracks is true.
func (m *Manager) trackedJobs() map[int64]bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.tracked)
}

// track notes that this manager looks after the job, and reports whether it did already.
func (m *Manager) track(id int64) (wasTracked bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	wasTracked = m.tracked[id]
	m.tracked[id] = true
	return wasTracked
}

func (m *Manager) untrack(id int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.tracked, id)
}

// holds reports whether the job's slot is this manager's.
func (m *Manager) holds(state hostagent.State, id int64) bool {
	return state.SlotOf(id).Manager == m.hello.Manager
}
