package vm

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/hostagent"
)

// reserveTimeout bounds a request to reserve or release a slot. It is short, since another machine could serve as well.
const reserveTimeout = 3 * time.Second

// reservation is a slot in a machine's slot table. One without a machine is on demand: room within the limits to create one.
type reservation struct {
	e       *Executor
	machine *machine
	// session holds the slot, which ends with it.
	session *hostagent.Session
	// once lets the reservation be either used or released, a single time.
	once sync.Once
}

// Scarce implements executor.Reservation. A slot is never scarce: a job that arrives after it was released waits for the next.
func (*reservation) Scarce() bool { return false }

// Unused implements executor.Reservation.
func (r *reservation) Unused() { r.Release() }

// Release implements executor.Reservation.
func (r *reservation) Release() {
	r.once.Do(func() {
		if r.machine == nil {
			r.e.update(func() { r.e.onDemand-- })
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), reserveTimeout)
		defer cancel()
		_, _ = r.session.Call(ctx, hostagent.Request{Op: hostagent.OpRelease}) // it is done late, or ends with the session
	})
}

// availableMachinesLocked returns the machines that can be asked for a slot now, the best first.
func (e *Executor) availableMachinesLocked() iter.Seq[*machine] {
	return func(yield func(*machine) bool) {
		for _, status := range e.fleet.Available() {
			if m := e.machines[status.ID]; m.host.Session() != nil && !m.retiring && !yield(m) {
				return
			}
		}
	}
}

// Reserve implements executor.Executor. It takes a free slot if there is one, and else room on demand if the policy allows that.
func (e *Executor) Reserve(ctx context.Context) (executor.Reservation, error) {
	e.mu.Lock()
	noRoom := &executor.NoRoomError{Changed: e.changed.Next(), Retry: maxDecisionInterval}
	room, preemptive := e.fleet.Room(time.Now())
	var available []*machine
	if e.waiting == 0 { // jobs that wait get the free slots first
		available = slices.Collect(e.availableMachinesLocked())
	}
	full := room <= e.onDemand+e.waiting || (preemptive && len(available) == 0)
	e.logRoomLocked(full)
	if full {
		e.mu.Unlock()
		return nil, noRoom
	}
	// Until a slot is found, this request holds room on demand, so that two do not take the last room.
	e.onDemand++
	onDemand := &reservation{e: e}
	e.mu.Unlock()

	for _, m := range available {
		if r := m.reserve(ctx); r != nil {
			onDemand.Release()
			return r, nil
		}
	}
	if preemptive {
		e.mu.Lock()
		e.onDemand-- // without a broadcast, which would wake the caller at once
		e.mu.Unlock()
		return nil, noRoom
	}
	return onDemand, nil
}

// Room implements executor.Executor.
func (e *Executor) Room() (room executor.Room) {
	e.mu.Lock()
	defer e.mu.Unlock()
	free, preemptive := e.fleet.Room(time.Now())
	if !preemptive && e.limits.MaxMachines == 0 {
		return room
	}
	for _, m := range e.fleet.Machines() {
		free += m.Reserved // job requests hold those only briefly
	}
	room.Jobs = new(max(free-e.waiting, 0))
	room.Bound = "no machine has a free slot"
	if *room.Jobs == 0 && time.Since(e.lastErrAt) < 2*time.Minute {
		room.Broken = e.lastErr.Error()
	}
	return room
}

// logRoomLocked logs that the pool is full, and that it has room again.
// It logs only a shortage that lasts: with one warm machine, every job would otherwise cost two lines.
func (e *Executor) logRoomLocked(full bool) {
	const logAfter = 10 * time.Second
	switch {
	case !full:
		if e.fullLog.Ended() {
			e.log.Info("Asking for jobs again")
		}
		e.fullSince = time.Time{}
	case e.fullSince.IsZero():
		e.fullSince = time.Now()
	case time.Since(e.fullSince) > logAfter && e.fullLog.Occurred(""):
		e.log.Info("Not asking for jobs: no machine has a free slot", "machines", len(e.machines), "most", e.limits.MaxMachines)
	}
}

// reserve asks the host agent for a slot, and returns nil if it gets none.
func (m *machine) reserve(ctx context.Context) *reservation {
	session := m.host.Session()
	if session == nil {
		return nil
	}
	// The call outlasts ctx, since a manager that begins to drain is no reason to disconnect.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reserveTimeout)
	defer cancel()
	_, err := session.Call(ctx, hostagent.Request{Op: hostagent.OpReserve})
	if err == nil {
		return &reservation{e: m.e, machine: m, session: session}
	}
	if ctx.Err() != nil {
		session.Close() // which frees the slot, should it yet be granted
	}
	return nil
}
