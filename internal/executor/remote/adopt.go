package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/hostagent"
)

// reportLag is how long a host agent may take to show that a manager has gone, and what it last did.
const reportLag = 2 * time.Second

// ErrNotConnected is FindJob's error while a host does not answer.
var ErrNotConnected = errors.New("does not answer yet")

// Adopt is executor.Executor.Adopt for those hosts. It calls only the ones whose slot table has a job without a manager.
func Adopt(ctx context.Context, hosts ...*Host) []executor.Placement {
	ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	adopted := make([][]executor.Placement, len(hosts))
	var adopters sync.WaitGroup
	for i, h := range hosts {
		if len(h.orphans()) > 0 {
			adopters.Go(func() { adopted[i] = h.adopt(ctx) })
		}
	}
	adopters.Wait()
	return slices.Concat(adopted...)
}

// orphans returns the ids of the jobs that have a slot on the host, and no manager.
func (h *Host) orphans() (ids []int64) {
	if h.Session() == nil {
		return nil
	}
	state := h.State()
	for _, slot := range state.Slots {
		anothers := slot.Manager != h.manager.hello.Manager && slices.Contains(state.Connected, slot.Manager)
		if slot.Job != 0 && !anothers && !h.manager.Tracks(slot.Job) {
			ids = append(ids, slot.Job)
		}
	}
	return ids
}

// adopt takes over the host's jobs that have no manager, and their slots.
func (h *Host) adopt(ctx context.Context) (adopted []executor.Placement) {
	for _, inner := range h.options.Runtime.Adopt(ctx, h) {
		p := &placement{manager: h.manager, record: inner.Record(), host: h, session: h.Session(), inner: inner}
		wasTracked := h.manager.track(p.record.ID)
		if wasTracked { // so the job is on another host now, and this is what a lost reply has left of it
			_ = inner.Remove(ctx)
			continue
		}
		_, _ = h.Call(ctx, hostagent.Request{Op: hostagent.OpTakeOver, Slot: hostagent.SlotFor(p.record)}) // the slot is held either way
		adopted = append(adopted, p)
	}
	h.releaseEmptySlots(ctx)
	return adopted
}

// releaseEmptySlots frees the slots of jobs that have no manager, and of which the host has nothing.
// Their managers died just after taking the slots, or just before freeing them.
func (h *Host) releaseEmptySlots(ctx context.Context) {
	for _, id := range h.orphans() {
		held, err := h.options.Runtime.HasJob(ctx, id)
		if err == nil && !held {
			_, _ = h.Call(ctx, hostagent.Request{Op: hostagent.OpRelease, Slot: hostagent.Slot{Job: id}}) // the next Adopt tries again
		}
	}
}

// FindJob is executor.Executor.FindJob for one host. It goes by the slots.
func (h *Host) FindJob(jobID int64, since time.Time) (bool, error) {
	switch {
	case time.Since(since) < reportLag:
		return false, errors.New("the machines have yet to report their jobs")
	case h.Session() == nil:
		return false, fmt.Errorf("the machine %s %w", h.options.Name, ErrNotConnected)
	case slices.Contains(h.orphans(), jobID):
		return false, fmt.Errorf("the job has a slot on the machine %s, which has yet to be adopted or freed", h.options.Name)
	}
	return h.State().SlotOf(jobID).Job != 0, nil
}
