package vm

import (
	"context"
	"errors"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/remote"
	"github.com/berth-ci/berth/internal/pool"
)

// Adopt implements executor.Executor.
func (e *Executor) Adopt(ctx context.Context) []executor.Placement {
	e.mu.Lock()
	hosts := make([]*remote.Host, 0, len(e.machines))
	for _, m := range e.machines {
		hosts = append(hosts, m.host)
	}
	e.mu.Unlock()
	return remote.Adopt(ctx, hosts...)
}

// FindJob implements executor.Executor. Every machine that the job could be on must have answered.
func (e *Executor) FindJob(_ context.Context, jobID int64, since time.Time) (bool, error) {
	if e.manager.Tracks(jobID) {
		return true, nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.listingBegan.Before(since) {
		wake(e.listNow)
		return false, errors.New("the machines are being listed")
	}
	var unknown error
	for _, m := range e.machines {
		found, err := m.host.FindJob(jobID, since)
		if found {
			return true, nil
		}
		mayHaveIt := m.lifetime.Err() == nil && m.status.State == pool.StateRunning && m.absentAt.Before(since)
		if err != nil && (mayHaveIt || !errors.Is(err, remote.ErrNotConnected)) {
			unknown = err
		}
	}
	return false, unknown
}
