package manager

import (
	"slices"
	"sync"

	"github.com/berth-ci/berth/internal/job"
)

// idAllocator gives each job its CI_CONCURRENT_ID and CI_CONCURRENT_PROJECT_ID.
// It remembers those of this manager's jobs, since an executor lists a job's ids only once the job is placed.
type idAllocator struct {
	mu    sync.Mutex
	inUse map[job.Owner][]job.ConcurrentIDs
}

func newIDAllocator() *idAllocator { return &idAllocator{inUse: map[job.Owner][]job.ConcurrentIDs{}} }

// allocate returns the lowest ids that are neither allocated here nor among inExecutor, and the function that frees them.
func (a *idAllocator) allocate(owner job.Owner, projectID int64, inExecutor []job.ConcurrentIDs) (ids job.ConcurrentIDs, free func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	ids = job.FreeConcurrentIDs(projectID, slices.Concat(inExecutor, a.inUse[owner]))
	a.inUse[owner] = append(a.inUse[owner], ids)
	return ids, func() { a.free(owner, ids) }
}

func (a *idAllocator) free(owner job.Owner, ids job.ConcurrentIDs) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inUse[owner] = slices.DeleteFunc(a.inUse[owner], func(other job.ConcurrentIDs) bool { return other == ids })
}
