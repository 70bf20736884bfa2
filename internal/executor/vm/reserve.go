package vm

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/keeper"
)

// askTimeout bounds a request to a keeper that another machine could answer as well.
const askTimeout = 3 * time.Second

// reservation is a slot in a machine's ledger, or with no machine the promise that one would be made.
type reservation struct {
	e       *Executor
	machine *machine
	// session holds the slot, which ends with it.
	session *keeper.Session
	spent   sync.Once
}

// Scarce implements executor.Reservation. A job that arrives after its slot was lent only waits for the next.
func (*reservation) Scarce() bool { return false }

// Unused implements executor.Reservation.
func (r *reservation) Unused() { r.Release() }

// Release implements executor.Reservation.
func (r *reservation) Release() {
	r.spent.Do(func() {
		if r.machine == nil {
			r.e.edit(func() { r.e.promised-- })
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
		defer cancel()
		_, _ = r.session.Call(ctx, keeper.Request{Op: keeper.Release}) // it is done late, or ends with the session
	})
}

// useFor turns a reserved slot into that job's. It returns false if the reservation has no slot, or no longer.
func (r *reservation) useFor(slot keeper.Slot) (used bool) {
	if r.machine == nil {
		return false
	}
	r.spent.Do(func() {
		used = book(r.session, keeper.Request{Op: keeper.Book, Slot: slot, Reserved: true})
	})
	return used
}

// openMachines needs the lock.
func (e *Executor) openMachines() (open []*machine) {
	for _, status := range e.fleet.Open() {
		if m := e.machines[status.ID]; m.session != nil && !m.retiring {
			open = append(open, m)
		}
	}
	return open
}

// Reserve implements executor.Executor.
func (e *Executor) Reserve(ctx context.Context) (executor.Reservation, error) {
	e.mu.Lock()
	noRoom := &executor.NoRoomError{Changed: e.changed, Retry: decisionInterval}
	room, preemptive := e.fleet.Room(time.Now())
	var open []*machine
	if e.waiting == 0 { // jobs that wait get the free slots first
		open = e.openMachines()
	}
	full := room <= e.promised+e.waiting || (preemptive && len(open) == 0)
	e.noteRoom(full)
	if full {
		e.mu.Unlock()
		return nil, noRoom
	}
	// Until a slot is found, this request holds room on demand, so that two do not take the last room.
	e.promised++
	promise := &reservation{e: e}
	e.mu.Unlock()

	for _, m := range open {
		if r := m.reserve(ctx); r != nil {
			promise.Release()
			return r, nil
		}
	}
	if preemptive {
		e.mu.Lock()
		e.promised-- // without a broadcast, which would wake the caller at once
		e.mu.Unlock()
		return nil, noRoom
	}
	return promise, nil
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
		free += m.Reserved // by requests, which come and go
	}
	room.Jobs = new(max(free-e.waiting, 0))
	room.Bound = "no machine has a free slot"
	if *room.Jobs == 0 && time.Since(e.troubledAt) < 2*time.Minute {
		room.Broken = e.lastTrouble.Error()
	}
	return room
}

// noteRoom needs the lock. It logs only what lasts: with one warm machine, every job would otherwise cost two lines.
func (e *Executor) noteRoom(full bool) {
	const lasting = 10 * time.Second
	switch {
	case !full:
		if e.saidFull {
			e.log.Info("Asking for jobs again")
		}
		e.fullSince = time.Time{}
		e.saidFull = false
	case e.fullSince.IsZero():
		e.fullSince = time.Now()
	case !e.saidFull && time.Since(e.fullSince) > lasting:
		e.log.Info("Not asking for jobs: no machine has a free slot", "machines", len(e.machines), "most", e.limits.MaxMachines)
		e.saidFull = true
	}
}

func (m *machine) reserve(ctx context.Context) *reservation {
	session, _ := m.view()
	if session == nil {
		return nil
	}
	// A manager that begins to drain is no reason to hang up on the machine.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), askTimeout)
	defer cancel()
	_, err := session.Call(ctx, keeper.Request{Op: keeper.Reserve})
	if err == nil {
		return &reservation{e: m.e, machine: m, session: session}
	}
	if ctx.Err() != nil {
		session.Close() // which undoes it, should it yet be granted
	}
	return nil
}

// book returns a machine that has the job in its ledger. It takes the job's reservation, or else waits for any slot.
func (e *Executor) book(ctx context.Context, order executor.Order) (*machine, error) {
	slot := keeper.SlotFor(order.Plan.Record)
	held, _ := order.Reservation.(*reservation)
	if held != nil && held.useFor(slot) {
		return held.machine, nil
	}
	// The job counts as waiting before its reservation goes, so that no other request takes its room.
	e.edit(func() { e.waiting++ })
	defer e.edit(func() { e.waiting-- })
	if held != nil {
		held.Release()
	}
	return e.waitForSlot(ctx, order, slot)
}

// waitForSlot gives the job the first slot that is free, within instance_acquire_timeout.
func (e *Executor) waitForSlot(ctx context.Context, order executor.Order, slot keeper.Slot) (*machine, error) {
	timeout := time.Duration(e.settings.InstanceAcquireTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began := time.Now()
	sayWaiting := sync.OnceFunc(func() { order.Say(fmt.Sprintf("Waiting up to %s for a machine...", timeout)) })
	for {
		e.mu.Lock()
		open := e.openMachines()
		changed := e.changed
		trouble := e.lastTrouble
		failedSince := e.troubledAt.After(began)
		e.mu.Unlock()

		for _, m := range open {
			session, _ := m.view()
			if session != nil && book(session, keeper.Request{Op: keeper.Book, Slot: slot}) {
				return m, nil
			}
		}
		if failedSince && order.Move() {
			return nil, noRoomFailure("no machine could be had: %v", trouble)
		}
		sayWaiting()
		select {
		case <-changed:
		case <-time.After(decisionInterval):
		case <-ctx.Done():
			failure := noRoomFailure("no machine was ready for the job within %s (instance_acquire_timeout)", timeout)
			if trouble != nil {
				failure.Message += ". The pool's last trouble: " + trouble.Error()
			}
			return nil, failure
		}
	}
}

func noRoomFailure(format string, args ...any) *job.Failure {
	return job.Failf(gitlab.SystemFailure, format, args...).Because(job.CauseNoRoom)
}

// book waits for as long as the session lasts. If the answer is lost, Adopt frees the slot later.
func book(session *keeper.Session, request keeper.Request) bool {
	_, err := session.Call(context.Background(), request)
	return err == nil
}
