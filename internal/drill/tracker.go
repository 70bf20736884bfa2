package drill

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/berth-ci/berth/internal/executor"
)

// jobTracker records the jobs and cache objects that the drill's managers have created, so that it can verify their removal.
type jobTracker struct {
	mu sync.Mutex
	// placed are the jobs that are not removed yet, and adopted those that a second manager took over.
	placed, adopted map[int64]bool
	objects         []string
	// forward sends each event on to the drill, from a manager that is a separate process. It may be nil.
	// It runs with mu held, and takes Serve's lock on the output after that.
	forward func(managerEvent)
}

func newJobTracker() *jobTracker {
	return &jobTracker{placed: map[int64]bool{}, adopted: map[int64]bool{}}
}

func (t *jobTracker) record(event managerEvent) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.placed, event.Removed)
	if event.Placed != 0 {
		t.placed[event.Placed] = true
	}
	if t.forward != nil {
		t.forward(event)
	}
}

// outstanding returns the ids of the jobs that are placed and not yet removed.
func (t *jobTracker) outstanding() []int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Sorted(maps.Keys(t.placed))
}

func (t *jobTracker) wasAdopted(id int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.adopted[id]
}

// uploads names the objects that jobs were allowed to write.
func (t *jobTracker) uploads() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.objects)
}

// trackingExecutor wraps a real executor. It reports to the tracker, and gives agents their own address
// for the simulator, which the manager may be unable to reach.
type trackingExecutor struct {
	executor.Executor
	tracker  *jobTracker
	agentURL string
}

func (e trackingExecutor) Place(ctx context.Context, request executor.PlaceRequest) (executor.Placement, error) {
	plan := request.Plan
	plan.GitLab.URL = e.agentURL
	placement, err := e.Executor.Place(ctx, request)
	if err != nil {
		return nil, err
	}
	e.tracker.record(managerEvent{Placed: plan.Record.ID})
	e.tracker.mu.Lock()
	defer e.tracker.mu.Unlock()
	for _, cache := range plan.Caches {
		if cache.Save != nil && cache.Save.Name != "" {
			e.tracker.objects = append(e.tracker.objects, cache.Save.Name)
			if cache.Save.Delta != nil {
				e.tracker.objects = append(e.tracker.objects, cache.Save.Delta.Name)
			}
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

// trackingPlacement tells the tracker when its job is removed.
type trackingPlacement struct {
	executor.Placement
	tracker *jobTracker
}

func (p trackingPlacement) Size() executor.Size { return executor.SizeOf(p.Placement) }

// WorthRetrying implements executor.Retrier, so that a drill's job gets another pod wherever a real one would.
func (p trackingPlacement) WorthRetrying() bool { return executor.RetrierOf(p.Placement) != nil }

// PlaceAgain implements executor.Retrier.
func (p trackingPlacement) PlaceAgain(ctx context.Context) error {
	return p.Placement.(executor.Retrier).PlaceAgain(ctx)
}

func (p trackingPlacement) Remove(ctx context.Context) error {
	if err := p.Placement.Remove(ctx); err != nil {
		return err
	}
	p.tracker.record(managerEvent{Removed: p.Record().ID})
	return nil
}
