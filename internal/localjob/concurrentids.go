package localjob

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/berth-ci/berth/internal/job"
)

// knownIDs has the concurrent ids of the records that were read, by their folders' names. A record is written only once.
type knownIDs struct {
	mu       sync.Mutex
	byFolder map[string]job.ConcurrentIDs
}

// forget is for a folder that gets a new record.
func (k *knownIDs) forget(path string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.byFolder, filepath.Base(path))
}

// UsedConcurrentIDs lists those of all jobs here, whichever manager they have. It reads only the records that are new since the last call.
func (s *Store) UsedConcurrentIDs() (usedIDs []job.ConcurrentIDs) {
	s.knownIDs.mu.Lock()
	defer s.knownIDs.mu.Unlock()
	entries, _ := os.ReadDir(s.jobsDir) // if it has gone, Start makes it again
	present := make(map[string]job.ConcurrentIDs, len(entries))
	for _, entry := range entries {
		ids, known := s.knownIDs.byFolder[entry.Name()]
		if !known {
			record, err := readRecord(filepath.Join(s.jobsDir, entry.Name()))
			if err != nil {
				continue
			}
			ids = record.ConcurrentIDs
		}
		present[entry.Name()] = ids
		usedIDs = append(usedIDs, ids)
	}
	s.knownIDs.byFolder = present
	return usedIDs
}
