package executortest

import (
	"sync"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// timeout is longer than any executor takes to start, stop or adopt a job.
	timeout = 5 * time.Minute
	// realTimeout is that limit in real time, where a stand-in's job has nothing to wait for.
	realTimeout = time.Minute
	// quietPeriod is long enough for an executor to take a manager for dead, and to adopt its jobs.
	quietPeriod = 90 * time.Second
	// adoptInterval is how often a manager calls Adopt.
	adoptInterval = time.Second
)

// fixture is the state of one case. Only the case's goroutine uses it.
type fixture struct {
	t        *testing.T
	platform Platform
	managers []*manager
}

func (f *fixture) open(owner job.Owner) *manager {
	f.t.Helper()
	opened, err := f.platform.Open(owner)
	if err != nil {
		f.t.Fatalf("opening the executor: %v", err)
	}
	m := &manager{fixture: f, executor: opened}
	f.managers = append(f.managers, m)
	return m
}

func (f *fixture) closeAll() {
	for _, m := range f.managers {
		m.close()
	}
}

// poll reports whether the condition came true in time.
func (f *fixture) poll(condition func() bool) bool {
	limit, longestPause := timeout, adoptInterval
	if f.platform.RealTime {
		limit, longestPause = realTimeout, 10*time.Millisecond
	}
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, longestPause) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

func (f *fixture) eventually(what string, condition func() bool) {
	f.t.Helper()
	if !f.poll(condition) {
		f.t.Fatalf("timed out waiting until %s", what)
	}
}

func (f *fixture) wantOneStart(jobID int64) {
	f.t.Helper()
	if got := f.platform.Starts(jobID); got != 1 {
		f.t.Errorf("job %d started %d times, want 1", jobID, got)
	}
}

// adoption is a job that a manager's Adopt returned.
type adoption struct {
	manager   *manager
	placement executor.Placement
}

// race has the managers call Adopt at the same time.
func (f *fixture) race(managers []*manager) []adoption {
	found := make([][]executor.Placement, len(managers))
	var calls sync.WaitGroup
	for i, m := range managers {
		calls.Go(func() { found[i] = m.executor.Adopt(f.t.Context()) })
	}
	calls.Wait()

	var adoptions []adoption
	for i, placements := range found {
		for _, placement := range placements {
			adoptions = append(adoptions, adoption{managers[i], placement})
		}
	}
	return adoptions
}

// adoptFirstJob waits until exactly one of the managers has adopted the job, and calls Wait for it.
func (f *fixture) adoptFirstJob(managers ...*manager) *runningJob {
	f.t.Helper()
	var adoptions []adoption
	f.eventually("the job is adopted", func() bool {
		adoptions = f.race(managers)
		return len(adoptions) > 0
	})
	if len(adoptions) > 1 {
		f.t.Fatalf("one job was adopted %d times", len(adoptions))
	}
	winner := adoptions[0]
	if record := winner.placement.Record(); record.ID != firstJob || record.Token != tokenOf(firstJob) {
		f.t.Fatalf("the adopted job has the record %+v, want that of job %d", record, firstJob)
	}
	return winner.manager.wait(winner.placement, nil)
}

// wantNoAdoption has the managers look for jobs for the quiet period, or in real time once.
func (f *fixture) wantNoAdoption(managers ...*manager) {
	f.t.Helper()
	deadline := time.Now().Add(quietPeriod)
	for {
		if adoptions := f.race(managers); len(adoptions) > 0 {
			f.t.Fatalf("job %d was adopted, and should not have been", adoptions[0].placement.Record().ID)
		}
		if f.platform.RealTime || time.Now().After(deadline) {
			return
		}
		time.Sleep(adoptInterval)
	}
}
