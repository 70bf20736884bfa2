package vm

import (
	"context"
	"slices"
	"sync"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/keeper"
)

// Adopt implements executor.Executor. It calls only machines whose ledger has a job without a manager.
func (e *Executor) Adopt(ctx context.Context) (adopted []executor.Placement) {
	ctx, cancel := context.WithTimeout(ctx, clearingTimeout)
	defer cancel()
	var adopters sync.WaitGroup
	e.mu.Lock()
	for _, m := range e.machines {
		if len(m.orphans()) > 0 {
			adopters.Go(func() {
				found := m.adopt(ctx)
				e.edit(func() { adopted = append(adopted, found...) })
			})
		}
	}
	e.mu.Unlock()
	adopters.Wait()
	return adopted
}

// orphans needs the lock.
func (m *machine) orphans() (ids []int64) {
	for _, slot := range m.state.Slots {
		attended := m.e.tracked[slot.Job] || slot.Manager != m.e.hello.Manager && slices.Contains(m.state.Living, slot.Manager)
		if slot.Job != 0 && !attended && m.session != nil {
			ids = append(ids, slot.Job)
		}
	}
	return ids
}

func (m *machine) adopt(ctx context.Context) (adopted []executor.Placement) {
	e := m.e
	for _, inner := range m.host.adopt(ctx) {
		p := &placement{e: e, record: inner.Record(), machine: m, inner: inner}
		p.session, _ = m.view()
		moved := false
		if e.edit(func() { moved, e.tracked[p.record.ID] = e.tracked[p.record.ID], true }); moved {
			_ = inner.Remove(ctx) // it is what a lost answer left of a job that is on another machine now
			continue
		}
		_, _ = m.call(ctx, keeper.Request{Op: keeper.Take, Slot: keeper.SlotFor(p.record)}) // the slot is held either way
		adopted = append(adopted, p)
	}
	e.mu.Lock()
	orphans := m.orphans()
	e.mu.Unlock()
	// Their managers died just after booking them, or just before freeing them.
	for _, id := range orphans {
		if held, err := m.host.holds(ctx, id); err == nil && !held {
			_, _ = m.call(ctx, keeper.Request{Op: keeper.Release, Slot: keeper.Slot{Job: id}}) // or the next time
		}
	}
	return adopted
}
