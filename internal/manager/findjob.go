package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// findTimeout is how long a cell has to say whether it has a job.
const findTimeout = 10 * time.Second

// errDraining means that a cell which has not started never will.
var errDraining = errors.New("the runner is draining")

// jobFinder asks all of a runner's cells for one job. It keeps them open until close, so that a drain does not cut the search short.
type jobFinder struct {
	runner *runner
	jobID  int64
	// since is when the job's last manager had gone.
	since time.Time
	cells map[string]*cell
}

// find reports whether any cell has the job. If none has, an error names one that cannot tell.
func (f *jobFinder) find(ctx context.Context) (bool, error) {
	notOpen := f.addOpenCells()
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	var (
		found  atomic.Bool
		askers errgroup.Group
	)
	for _, c := range f.cells {
		askers.Go(func() error {
			hasJob, err := c.executor.FindJob(ctx, f.jobID, f.since)
			if hasJob {
				found.Store(true)
			}
			if err != nil && !c.isImplicit() {
				return fmt.Errorf("cell %s: %w", c.name, err)
			}
			return err
		})
	}
	err := askers.Wait()
	if found.Load() {
		return true, nil
	}
	return false, cmp.Or(notOpen, err)
}

// addOpenCells takes in the cells that have started, in place of any that were taken over. Its error names a cell of the config that is missing.
func (f *jobFinder) addOpenCells() error {
	r := f.runner
	r.limiter.mu.Lock()
	defer r.limiter.mu.Unlock()
	for name, c := range f.cells {
		if c.untilTakenOver.Err() != nil {
			c.users.done()
			delete(f.cells, name)
		}
	}
	for _, c := range r.cells {
		if f.cells[c.name] == nil && c.untilTakenOver.Err() == nil {
			c.users.add()
			f.cells[c.name] = c
		}
	}
	for _, name := range r.cellNames {
		switch {
		case f.cells[name] != nil:
		case r.shutdown.reached(phaseDraining):
			return errDraining
		default:
			return fmt.Errorf("the cell %q has not started", name)
		}
	}
	return nil
}

func (f *jobFinder) close() {
	for _, c := range f.cells {
		c.users.done()
	}
}
