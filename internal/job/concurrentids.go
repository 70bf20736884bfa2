package job

import "sync"

// maxConcurrentID bounds what a damaged label or file can make a ConcurrentIDSet allocate. No runner has that many jobs at once.
const maxConcurrentID = 1 << 20

// ConcurrentIDs holds a job's concurrent ids, which keep its folders apart from those of jobs that run at the same time.
type ConcurrentIDs struct {
	ProjectID int64 `json:"project_id"`
	// Number is CI_CONCURRENT_ID, and InProject is CI_CONCURRENT_PROJECT_ID.
	Number    int `json:"number"`
	InProject int `json:"in_project"`
}

// ConcurrentIDSet holds the concurrent ids of some jobs. Two jobs may have the same, if two managers chose them at once.
// Its zero value is empty, and it is safe for concurrent use.
type ConcurrentIDSet struct {
	mu        sync.Mutex
	jobs      int
	numbers   jobsByNumber
	inProject map[int64]jobsByNumber
}

// NewConcurrentIDSet returns a set with those jobs' ids.
func NewConcurrentIDSet(jobs ...ConcurrentIDs) *ConcurrentIDSet {
	set := &ConcurrentIDSet{}
	for _, ids := range jobs {
		set.Add(ids)
	}
	return set
}

// Add adds one job's ids.
func (s *ConcurrentIDSet) Add(ids ConcurrentIDs) { s.change(ids, +1) }

// Remove undoes one Add.
func (s *ConcurrentIDSet) Remove(ids ConcurrentIDs) { s.change(ids, -1) }

func (s *ConcurrentIDSet) change(ids ConcurrentIDs, delta int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inProject == nil {
		s.inProject = map[int64]jobsByNumber{}
	}
	s.jobs += int(delta)
	s.numbers = s.numbers.add(ids.Number, delta)
	s.inProject[ids.ProjectID] = s.inProject[ids.ProjectID].add(ids.InProject, delta)
	if len(s.inProject[ids.ProjectID]) == 0 {
		delete(s.inProject, ids.ProjectID)
	}
}

// Len returns the number of jobs.
func (s *ConcurrentIDSet) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.jobs
}

// Has reports whether both of those ids are taken.
func (s *ConcurrentIDSet) Has(ids ConcurrentIDs) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.numbers.has(ids.Number) && s.inProject[ids.ProjectID].has(ids.InProject)
}

// LowestFree returns the lowest ids that are in neither this set nor the other. It locks this one first.
func (s *ConcurrentIDSet) LowestFree(projectID int64, other *ConcurrentIDSet) ConcurrentIDs {
	s.mu.Lock()
	defer s.mu.Unlock()
	other.mu.Lock()
	defer other.mu.Unlock()
	return ConcurrentIDs{
		ProjectID: projectID,
		Number:    lowestFree(s.numbers, other.numbers),
		InProject: lowestFree(s.inProject[projectID], other.inProject[projectID]),
	}
}

// jobsByNumber counts the jobs that have each number. It ends with the highest that is taken.
type jobsByNumber []int32

func (n jobsByNumber) has(number int) bool { return number >= 0 && number < len(n) && n[number] > 0 }

func (n jobsByNumber) add(number int, delta int32) jobsByNumber {
	if number < 0 || number > maxConcurrentID {
		return n
	}
	if number >= len(n) {
		n = append(n, make(jobsByNumber, number+1-len(n))...)
	}
	n[number] += delta
	for len(n) > 0 && n[len(n)-1] == 0 {
		n = n[:len(n)-1]
	}
	return n
}

func lowestFree(a, b jobsByNumber) (number int) {
	for a.has(number) || b.has(number) {
		number++
	}
	return number
}
