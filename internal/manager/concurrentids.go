package manager

import (
	"sync"

	"github.com/berth-ci/berth/internal/job"
)

// idAllocator gives each job its CI_CONCURRENT_ID and CI_CONCURRENT_PROJECT_ID.
// It remembers those of this manager's jobs, since an executor lists a job's ids only once the job is placed.
type idAllocator struct {
	mu    sync.Mutex
	inUse map[job.Owner]*job.ConcurrentIDSet
}

func newIDAllocator() *idAllocator { return &idAllocator{inUse: map[job.Owner]*job.ConcurrentIDSet{}} }

// allocate returns the lowest ids that are neither allocated here nor among inExecutor, and the function that frees them.
func (a *idAllocator) allocate(owner job.Owner, projectID int64, inExecutor *job.ConcurrentIDSet) (ids job.ConcurrentIDs, free func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.inUse[owner] == nil {
		a.inUse[owner] = job.NewConcurrentIDSet()
	}
	inUse := a.inUse[owner]
	ids = inUse.LowestFree(projectID, inExecutor)
	inUse.Add(ids)
	return ids, func() { inUse.Remove(ids) }
}
