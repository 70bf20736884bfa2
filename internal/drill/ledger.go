package drill

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/berth-ci/berth/internal/executor"
)

// ledger records what the drill's managers have put in the executor and the bucket.
type ledger struct {
	mu sync.Mutex
	// placed are the jobs that are not cleared up yet.
	placed, adopted map[int64]bool
	objects         []string
	// tell passes changes on to the drill, from a manager that is a process of its own. It may be nil.
	tell func(news)
}

func newLedger() *ledger { return &ledger{placed: map[int64]bool{}, adopted: map[int64]bool{}} }

func (l *ledger) record(n news) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.placed, n.Cleared)
	if n.Placed != 0 {
		l.placed[n.Placed] = true
	}
	if l.tell != nil {
		l.tell(n)
	}
}

func (l *ledger) outstanding() []int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.placed))
}

func (l *ledger) wasAdopted(id int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.adopted[id]
}

// uploads names the objects that jobs were allowed to write.
func (l *ledger) uploads() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.objects)
}

// watchedExecutor is the real one, with two additions: it keeps the ledger, and it gives agents their own address
// for the simulator, which the manager may be unable to reach.
type watchedExecutor struct {
	executor.Executor
	ledger   *ledger
	agentURL string
}

func (e watchedExecutor) Place(ctx context.Context, order executor.Order) (executor.Placement, error) {
	plan := order.Plan
	plan.GitLab.URL = e.agentURL
	placement, err := e.Executor.Place(ctx, order)
	if err != nil {
		return nil, err
	}
	e.ledger.record(news{Placed: plan.Record.ID})
	e.ledger.mu.Lock()
	defer e.ledger.mu.Unlock()
	for _, cache := range plan.Caches {
		if cache.Save != nil && cache.Save.Name != "" {
			e.ledger.objects = append(e.ledger.objects, cache.Save.Name)
		}
	}
	return watchedPlacement{placement, e.ledger}, nil
}

func (e watchedExecutor) Adopt(ctx context.Context) []executor.Placement {
	placements := e.Executor.Adopt(ctx)
	e.ledger.mu.Lock()
	defer e.ledger.mu.Unlock()
	for i, placement := range placements {
		e.ledger.adopted[placement.Record().ID] = true
		placements[i] = watchedPlacement{placement, e.ledger}
	}
	return placements
}

type watchedPlacement struct {
	executor.Placement
	ledger *ledger
}

func (p watchedPlacement) Size() executor.Size { return executor.SizeOf(p.Placement) }

func (p watchedPlacement) Remove(ctx context.Context) error {
	if err := p.Placement.Remove(ctx); err != nil {
		return err
	}
	p.ledger.record(news{Cleared: p.Record().ID})
	return nil
}
