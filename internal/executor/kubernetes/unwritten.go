package kubernetes

import (
	"sync"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

// An executor whose Lease was taken over cannot write its journal, and so cannot leave its jobs' tokens there as it does at a clean exit.
// The next executor of this process writes them to its own. Each is then an orphan like any other: it is dropped if the job has a pod
// or has ended, and otherwise the job is run or failed.

// journalPlace is where an entry means something. In any other namespace, a job that is running would seem to have no pod.
type journalPlace struct {
	address kubeapi.Address
	owner   job.Owner
}

func (e *Executor) journalPlace() journalPlace {
	return journalPlace{kubeapi.AddressOf(e.settings), e.owner}
}

// unwrittenEntries has what closed journals could not write. It is safe for concurrent use.
type unwrittenEntries struct {
	mu      sync.Mutex
	byPlace map[journalPlace][]journal.Entry
}

func (u *unwrittenEntries) add(place journalPlace, entries []journal.Entry) {
	if len(entries) == 0 {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.byPlace == nil {
		u.byPlace = map[journalPlace][]journal.Entry{}
	}
	u.byPlace[place] = append(u.byPlace[place], entries...)
}

func (u *unwrittenEntries) take(place journalPlace) []journal.Entry {
	u.mu.Lock()
	defer u.mu.Unlock()
	entries := u.byPlace[place]
	delete(u.byPlace, place)
	return entries
}

// journalUnwritten adds to the journal what earlier executors could not write, but for the jobs that this one has already.
func (e *Executor) journalUnwritten() {
	for _, entry := range e.clusters.unwritten.take(e.journalPlace()) {
		id := entry.Record.ID
		if e.journal.Has(id) || e.adopted.has(id) {
			continue
		}
		if err := e.journal.Add(entry); err != nil {
			e.log.Debug("Job is not in the journal", "job", id, "error", err)
		}
	}
}
