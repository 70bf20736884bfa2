package manager

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/berth-ci/berth/internal/journal"
)

// fakeJournals has the entries of all managers in a test. The zero value is empty.
type fakeJournals struct {
	mu      sync.Mutex
	entries map[fakeEntryKey]*fakeEntry
	// opened are all journals, oldest first.
	opened []*fakeJournal
	puts   int
	// putErr fails every Put, and cannotHandOver is what CanHandOver denies.
	putErr         error
	cannotHandOver bool
	// storesLate has a Put fail although its entry is stored, as by the journal's own retry.
	storesLate bool
}

// fakeEntryKey is a job in the journals of one cell, or in the runner's shared ones.
type fakeEntryKey struct {
	place string
	jobID int64
}

type fakeEntry struct {
	data []byte
	// holder is nil for an orphan.
	holder *fakeJournal
}

const fallbackPlace = "(fallback)"

func (all *fakeJournals) open(place string) *fakeJournal {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.entries == nil {
		all.entries = map[fakeEntryKey]*fakeEntry{}
	}
	opened := &fakeJournal{all: all, place: place, stored: map[int64]bool{}}
	all.opened = append(all.opened, opened)
	return opened
}

func (all *fakeJournals) locked(do func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	do()
}

// places returns where the job has an entry.
func (all *fakeJournals) places(jobID int64) (places []string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for key := range maps.Keys(all.entries) {
		if key.jobID == jobID {
			places = append(places, key.place)
		}
	}
	slices.Sort(places)
	return places
}

// fakeJournal is one manager's journal. The lock of all guards it.
type fakeJournal struct {
	all      *fakeJournals
	place    string
	closed   bool
	leaseErr error
	// stored has the jobs whose entries this journal has written or taken over.
	stored map[int64]bool
}

func (j *fakeJournal) Put(_ context.Context, entry journal.Entry) error {
	j.all.mu.Lock()
	defer j.all.mu.Unlock()
	if j.closed {
		return errors.New("the journal is closed")
	}
	if j.all.putErr != nil {
		return j.all.putErr
	}
	var data bytes.Buffer
	j.all.puts++
	err := entry.Encode(&data)
	j.all.entries[fakeEntryKey{j.place, entry.Record.ID}] = &fakeEntry{data: data.Bytes(), holder: j}
	j.stored[entry.Record.ID] = true
	if j.all.storesLate {
		return context.DeadlineExceeded
	}
	return err
}

func (j *fakeJournal) IsStored(jobID int64) bool {
	j.all.mu.Lock()
	defer j.all.mu.Unlock()
	return j.stored[jobID]
}

// ifHeld calls change if this journal has the job's entry.
func (j *fakeJournal) ifHeld(jobID int64, change func(fakeEntryKey)) {
	j.all.mu.Lock()
	defer j.all.mu.Unlock()
	key := fakeEntryKey{j.place, jobID}
	if stored := j.all.entries[key]; stored != nil && stored.holder == j {
		change(key)
	}
}

func (j *fakeJournal) Delete(jobID int64) {
	j.ifHeld(jobID, func(key fakeEntryKey) {
		delete(j.all.entries, key)
		delete(j.stored, jobID)
	})
}

func (j *fakeJournal) Release(jobID int64) {
	j.ifHeld(jobID, func(key fakeEntryKey) { j.all.entries[key].holder = nil })
}

func (j *fakeJournal) Orphans(context.Context) (orphans []journal.Entry) {
	j.all.mu.Lock()
	defer j.all.mu.Unlock()
	for key, stored := range j.all.entries {
		if key.place != j.place || stored.holder != nil || j.closed {
			continue
		}
		entry, err := journal.Decode(stored.data)
		if err != nil {
			panic(err)
		}
		stored.holder = j
		j.stored[key.jobID] = true
		orphans = append(orphans, entry)
	}
	return orphans
}

func (j *fakeJournal) ConfirmLease(context.Context) error {
	j.all.mu.Lock()
	defer j.all.mu.Unlock()
	return j.leaseErr
}

func (j *fakeJournal) CanHandOver() bool {
	j.all.mu.Lock()
	defer j.all.mu.Unlock()
	return !j.all.cannotHandOver
}

func (j *fakeJournal) Close() {
	j.all.mu.Lock()
	defer j.all.mu.Unlock()
	j.closed = true
	for _, stored := range j.all.entries {
		if stored.holder == j {
			stored.holder = nil
		}
	}
}
