package intake

import (
	"slices"
	"sync"

	"github.com/berth-ci/berth/internal/job"
)

// seats remembers the concurrent ids of this manager's jobs, which an executor shows only once a job is placed.
type seats struct {
	mu    sync.Mutex
	taken map[job.Owner][]job.Seat
}

func newSeats() *seats { return &seats{taken: map[job.Owner][]job.Seat{}} }

// take returns the lowest seat that is neither ours already nor among others.
func (s *seats) take(owner job.Owner, projectID int64, others []job.Seat) (_ job.Seat, release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seat := job.FreeSeat(projectID, append(others, s.taken[owner]...))
	s.taken[owner] = append(s.taken[owner], seat)
	return seat, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.taken[owner] = slices.DeleteFunc(s.taken[owner], func(other job.Seat) bool { return other == seat })
	}
}
