package vm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/pool"
)

// reportLag is how long the host agents may take to show that a manager has gone, and what it last did.
const reportLag = 2 * time.Second

// FindJob implements executor.Executor. It goes by the slots, so every machine that the job could be on must have answered.
func (e *Executor) FindJob(_ context.Context, jobID int64, since time.Time) (bool, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.tracked[jobID] {
		return true, nil
	}
	if e.listingBegan.Before(since) {
		wake(e.listNow)
		return false, errors.New("the machines are being listed")
	}
	if time.Since(since) < reportLag {
		return false, errors.New("the machines have yet to report their jobs")
	}
	var unknown error
	for _, m := range e.machines {
		found, err := m.findJobLocked(jobID, since)
		if found {
			return true, nil
		}
		if err != nil {
			unknown = err
		}
	}
	return false, unknown
}

// findJobLocked is FindJob for one machine.
func (m *machine) findJobLocked(jobID int64, since time.Time) (bool, error) {
	if m.session == nil {
		mayHaveIt := m.lifetime.Err() == nil && m.status.State == pool.StateRunning && m.absentAt.Before(since)
		if mayHaveIt {
			return false, fmt.Errorf("the machine %s does not answer yet", m.id)
		}
		return false, nil
	}
	switch {
	case m.state.SlotOf(jobID).Job == 0:
		return false, nil
	case slices.Contains(m.orphansLocked(), jobID):
		return false, fmt.Errorf("the job has a slot on the machine %s, which has yet to be adopted or freed", m.id)
	}
	return true, nil
}
