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
	if m.session == nil {
		return nil
	}
	for _, slot := range m.state.Slots {
		ours := m.e.tracked[slot.Job]
		anothers := slot.Manager != m.e.hello.Manager && slices.Contains(m.state.Living, slot.Manager)
		if slot.Job != 0 && !ours && !anothers {
			ids = append(ids, slot.Job)
		}
	}
	return ids
}

func (m *machine) adopt(ctx context.Context) (adopted []executor.Placement) {
	for _, inner := range m.host.adopt(ctx) {
		p := &placement{e: m.e, record: inner.Record(), machine: m, inner: inner}
		p.session, _ = m.view()
		wasTracked := p.track()
		if wasTracked { // so the job is on another machine now, and this is what a lost reply has left of it
			_ = inner.Remove(ctx)
			continue
		}
		_, _ = m.call(ctx, keeper.Request{Op: keeper.Take, Slot: keeper.SlotFor(p.record)}) // the slot is held either way
		adopted = append(adopted, p)
	}
	m.releaseEmptySlots(ctx)
	return adopted
}

// releaseEmptySlots frees the slots of jobs that have no manager, and of which the machine has nothing.
// Their managers died just after taking the slots, or just before freeing them.
func (m *machine) releaseEmptySlots(ctx context.Context) {
	m.e.mu.Lock()
	orphans := m.orphans()
	m.e.mu.Unlock()
	for _, id := range orphans {
		held, err := m.host.holds(ctx, id)
		if err == nil && !held {
			_, _ = m.call(ctx, keeper.Request{Op: keeper.Release, Slot: keeper.Slot{Job: id}}) // the next Adopt tries again
		}
	}
}
