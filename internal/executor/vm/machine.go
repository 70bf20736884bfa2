package vm

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"reflect"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/keeper"
	"github.com/berth-ci/berth/internal/pool"
)

// host is a machine as a place for jobs.
type host interface {
	// connect makes the machine ready if it is not, and starts this manager's keeper there. One goroutine calls it, hangUp and close.
	connect(ctx context.Context) (io.ReadWriteCloser, error)
	hangUp()
	close()

	place(ctx context.Context, order executor.Order) (executor.Placement, error)
	// adopt returns the jobs that no manager looks after.
	adopt(ctx context.Context) []executor.Placement
	// holds reports whether anything of a job is left that the keeper cannot see.
	holds(ctx context.Context, id int64) (bool, error)
	// servesGitLabRunner looks for that runner's jobs, and with ever for traces of them.
	servesGitLabRunner(ctx context.Context, ever bool) (bool, error)
}

// machine is this manager's hold on one of the fleet. The executor's lock guards what follows host.
type machine struct {
	e   *Executor
	id  string
	log *slog.Logger
	// present ends when the machine has gone or the executor closes, with that as its cause.
	present context.Context
	end     context.CancelCauseFunc
	host    host

	status *pool.Machine
	// session is nil while there is no connection. state is the last that was heard.
	session *keeper.Session
	state   keeper.State
	// tried means that a first connection has succeeded or failed, and trouble is why the last one did not.
	tried            bool
	trouble          error
	warned, retiring bool
}

// slowBoot is when a machine that runs but does not answer is worth a warning: its key or its image may be wrong.
const slowBoot = time.Minute

var errForeign = errors.New("it belongs to gitlab-runner, or to another runner")

// attend needs the lock.
func (e *Executor) attend(status *pool.Machine) {
	m := &machine{e: e, id: status.ID, status: status, log: e.log.With("machine", status.ID)}
	m.present, m.end = context.WithCancelCause(e.open)
	m.host, e.machines[m.id] = e.hostFor(m), m
	e.work.Go(m.stayConnected)
}

func (m *machine) instance() pool.Instance {
	m.e.mu.Lock()
	defer m.e.mu.Unlock()
	return m.status.Instance
}

func (m *machine) stayConnected() {
	defer m.host.close()
	e := m.e
	for pace := (backoff.Backoff{}); ; backoff.Sleep(m.present, pace.Next(nil)) {
		var status pool.Machine
		e.await(m.present, func() bool {
			status = *m.status
			return status.State == pool.StateRunning && (status.Phase != pool.Deleting || status.Jobs > 0)
		})
		if m.present.Err() != nil {
			return
		}
		session, err := m.connect(status)
		if errors.Is(err, errForeign) {
			m.disown()
			return
		}
		if err == nil {
			pace, err = backoff.Backoff{}, m.stay(session, status)
		}
		if m.present.Err() == nil {
			m.lose(err)
			m.host.hangUp()
		}
	}
}

func (m *machine) connect(status pool.Machine) (*keeper.Session, error) {
	ctx, cancel := context.WithTimeout(m.present, m.e.limits.BootTimeout)
	defer cancel()
	line, err := m.host.connect(ctx)
	if err != nil {
		return nil, err
	}
	// Nothing is believed of it until it is known to be ours.
	session, state, err := keeper.Open(ctx, line, m.e.hello, m.hear)
	if errors.Is(err, keeper.ErrRefused) {
		return nil, errForeign
	}
	if err != nil {
		return nil, err
	}
	foreign := false
	if state.Uses == 0 && status.Inherited && status.Phase == pool.Booting {
		foreign, err = m.host.servesGitLabRunner(ctx, true)
	}
	if foreign {
		err = errForeign
	}
	if err != nil {
		session.Close()
		return nil, err
	}
	m.e.edit(func() { m.session, m.trouble = session, nil })
	_, _ = session.Call(ctx, keeper.Request{Op: keeper.Ping}) // now its answer is heard; a failure ends the session
	m.e.edit(func() { m.tried = true })
	return session, nil
}

// stay returns why the session has ended.
func (m *machine) stay(session *keeper.Session, before pool.Machine) error {
	defer session.Close()
	switch {
	case before.Phase != pool.Booting:
		m.log.Info("Machine answers again")
	case before.Inherited:
		m.log.Info("Machine found")
	default:
		m.log.Info("Machine is ready", "took", time.Since(before.Seen).Round(time.Millisecond))
		m.e.metrics.boots.Observe(time.Since(before.Seen).Seconds())
	}
	select {
	case <-session.Ended.Done():
	case <-m.present.Done():
	}
	return context.Cause(session.Ended)
}

// hear takes in each state that the keeper reports.
func (m *machine) hear(from *keeper.Session, state keeper.State) {
	e := m.e
	e.mu.Lock()
	defer e.mu.Unlock()
	if m.session != from {
		return
	}
	usage := pool.Usage{Uses: state.Uses, Reserved: state.Reserved(), IdleSince: state.IdleSince, Shared: len(state.Living) > 1}
	for _, slot := range state.Slots {
		if slot.Job != 0 {
			usage.Jobs++
		}
		if slot.Until.After(usage.BusyUntil) {
			usage.BusyUntil = slot.Until
		}
	}
	if state.DiskFull {
		usage.Unfit = "its disk is full"
	}
	// The time is worked out anew from each report, and is no news by itself.
	state.IdleSince = time.Time{}
	news := m.status.Phase != pool.Ready || !reflect.DeepEqual(m.state, state)
	m.state = state
	if e.fleet.Heard(m.status, usage); state.Retired && m.status.Phase != pool.Deleting && !m.retiring {
		e.fleet.BeginDeleting(m.status, time.Now()) // and finish, if the manager that retired it does not
	}
	if news {
		e.announce()
		nudge(e.decideNow)
	}
}

func (m *machine) lose(err error) {
	e := m.e
	e.edit(func() {
		switch status := m.status; {
		case status.Phase == pool.Ready:
			m.log.Warn("Machine has stopped answering", "error", err)
			e.fleet.Lost(status, time.Now())
		case status.Phase == pool.Booting && errors.Is(err, errNotReady) && !status.Inherited: // one that was inherited may have jobs
			e.fleet.Condemn(status, time.Now())
		case status.Phase == pool.Booting && !m.warned && time.Since(status.Seen) > slowBoot:
			m.log.Warn("Machine does not answer yet", "error", err)
			m.warned = true
		default:
			m.log.Debug("Machine does not answer", "error", err)
		}
		if m.session != nil {
			nudge(e.listNow)
		}
		m.session, m.tried, m.trouble = nil, true, err
		m.endIfGone()
	})
}

// endIfGone needs the lock. A machine that its provider is deleting may still answer for a while, and its jobs may yet finish.
func (m *machine) endIfGone() {
	if m.status.State == pool.StateDeleting && m.session == nil {
		m.end(goneError(m.status))
	}
}

func (m *machine) disown() {
	m.log.Warn("Machine is left alone, since " + errForeign.Error() + ". Give each runner a group of its own")
	m.e.edit(func() {
		m.e.fleet.Disown(m.status)
		m.session, m.state, m.tried = nil, keeper.State{}, true
	})
	m.end(errForeign)
}

// view returns the connection, or nil, and the last state.
func (m *machine) view() (*keeper.Session, keeper.State) {
	m.e.mu.Lock()
	defer m.e.mu.Unlock()
	return m.session, m.state
}

// call waits for a connection, and makes the request once.
func (m *machine) call(ctx context.Context, request keeper.Request) (keeper.Report, error) {
	ctx, cancel := m.whilePresent(ctx)
	defer cancel()
	var session *keeper.Session
	if !m.e.await(ctx, func() bool { session = m.session; return session != nil && session.Ended.Err() == nil }) {
		return keeper.Report{}, context.Cause(ctx)
	}
	return session.Call(ctx, request)
}

func (m *machine) whilePresent(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(m.present, func() { cancel(context.Cause(m.present)) })
	return ctx, func() {
		detach()
		cancel(nil)
	}
}
