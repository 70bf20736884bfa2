package drill

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/berth-ci/berth/internal/executor"
)

// jobTracker records what the drill's managers have put in the executor and the bucket.
type jobTracker struct {
	mu sync.Mutex
	// placed are the jobs that are not cleared up yet.
	placed, adopted map[int64]bool
	objects         []string
	// forward passes changes on to the drill, from a manager that is a process of its own. It may be nil.
	forward func(managerEvent)
}

func newJobTracker() *jobTracker {
	return &jobTracker{placed: map[int64]bool{}, adopted: map[int64]bool{}}
}

func (l *jobTracker) record(n managerEvent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.placed, n.Removed)
	if n.Placed != 0 {
		l.placed[n.Placed] = true
	}
	if l.forward != nil {
		l.forward(n)
	}
}

func (l *jobTracker) outstanding() []int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.placed))
}

func (l *jobTracker) wasAdopted(id int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.adopted[id]
}

// uploads names the objects that jobs were allowed to write.
func (l *jobTracker) uploads() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.objects)
}

// trackingExecutor is the real one, with two additions: it keeps the ledger, and it gives agents their own address
// for the simulator, which the manager may be unable to reach.
type trackingExecutor struct {
	executor.Executor
	tracker  *jobTracker
	agentURL string
}

func (e trackingExecutor) Place(ctx context.Context, order executor.Order) (executor.Placement, error) {
	plan := order.Plan
	plan.GitLab.URL = e.agentURL
	placement, err := e.Executor.Place(ctx, order)
	if err != nil {
		return nil, err
	}
	e.tracker.record(managerEvent{Placed: plan.Record.ID})
	e.tracker.mu.Lock()
	defer e.tracker.mu.Unlock()
	for _, cache := range plan.Caches {
		if cache.Save != nil && cache.Save.Name != "" {
			e.tracker.objects = append(e.tracker.objects, cache.Save.Name)
		}
	}
	return trackingPlacement{placement, e.tracker}, nil
}

func (e trackingExecutor) Adopt(ctx context.Context) []executor.Placement {
	placements := e.Executor.Adopt(ctx)
	e.tracker.mu.Lock()
	defer e.tracker.mu.Unlock()
	for i, placement := range placements {
		e.tracker.adopted[placement.Record().ID] = true
		placements[i] = trackingPlacement{placement, e.tracker}
	}
	return placements
}

type trackingPlacement struct {
	executor.Placement
	tracker *jobTracker
}

func (p trackingPlacement) Size() executor.Size { return executor.SizeOf(p.Placement) }

func (p trackingPlacement) Remove(ctx context.Context) error {
	if err := p.Placement.Remove(ctx); err != nil {
		return err
	}
	p.tracker.record(managerEvent{Removed: p.Record().ID})
	return nil
}
