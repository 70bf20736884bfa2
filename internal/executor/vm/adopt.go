package vm

import (
	"context"
	"slices"
	"sync"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/hostagent"
)

// Adopt implements executor.Executor. It calls only machines whose slot table has a job without a manager.
func (e *Executor) Adopt(ctx context.Context) (adopted []executor.Placement) {
	ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	var adopters sync.WaitGroup
	e.mu.Lock()
	for _, m := range e.machines {
		if len(m.orphansLocked()) > 0 {
			adopters.Go(func() {
				found := m.adopt(ctx)
				e.update(func() { adopted = append(adopted, found...) })
			})
		}
	}
	e.mu.Unlock()
	adopters.Wait()
	return adopted
}

// orphansLocked returns the ids of the jobs that have a slot on the machine, and no manager.
func (m *machine) orphansLocked() (ids []int64) {
	if m.session == nil {
		return nil
	}
	for _, slot := range m.state.Slots {
		ours := m.e.tracked[slot.Job]
		anothers := slot.Manager != m.e.hello.Manager && slices.Contains(m.state.Connected, slot.Manager)
		if slot.Job != 0 && !ours && !anothers {
			ids = append(ids, slot.Job)
		}
	}
	return ids
}

// adopt takes over the machine's jobs that have no manager, and their slots.
func (m *machine) adopt(ctx context.Context) (adopted []executor.Placement) {
	for _, inner := range m.host.adopt(ctx) {
		p := &placement{e: m.e, record: inner.Record(), machine: m, inner: inner}
		p.session, _ = m.snapshot()
		wasTracked := p.track()
		if wasTracked { // so the job is on another machine now, and this is what a lost reply has left of it
			_ = inner.Remove(ctx)
			continue
		}
		_, _ = m.call(ctx, hostagent.Request{Op: hostagent.OpTakeOver, Slot: hostagent.SlotFor(p.record)}) // the slot is held either way
		adopted = append(adopted, p)
	}
	m.releaseEmptySlots(ctx)
	return adopted
}

// releaseEmptySlots frees the slots of jobs that have no manager, and of which the machine has nothing.
// Their managers died just after taking the slots, or just before freeing them.
func (m *machine) releaseEmptySlots(ctx context.Context) {
	m.e.mu.Lock()
	orphans := m.orphansLocked()
	m.e.mu.Unlock()
	for _, id := range orphans {
		held, err := m.host.hasJob(ctx, id)
		if err == nil && !held {
			_, _ = m.call(ctx, hostagent.Request{Op: hostagent.OpRelease, Slot: hostagent.Slot{Job: id}}) // the next Adopt tries again
		}
	}
}
