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
	m.host = e.hostFor(m)
	e.machines[m.id] = m
	e.work.Go(m.stayConnected)
}

func (m *machine) instance() pool.Instance {
	m.e.mu.Lock()
	defer m.e.mu.Unlock()
	return m.status.Instance
}

func (m *machine) stayConnected() {
	defer m.host.close()
	var pace backoff.Backoff
	for {
		status := m.waitUntilConnectable()
		if m.present.Err() != nil {
			return
		}
		session, err := m.connect(status)
		if errors.Is(err, errForeign) {
			m.disown()
			return
		}
		if err == nil {
			pace = backoff.Backoff{}
			m.logConnected(status)
			err = m.stay(session)
		}
		if m.present.Err() == nil {
			m.lose(err)
			m.host.hangUp()
		}
		backoff.Sleep(m.present, pace.Next(nil))
	}
}

// waitUntilConnectable returns the machine's status once it runs, or has gone. One that is being deleted is connected to only for its jobs.
func (m *machine) waitUntilConnectable() pool.Machine {
	m.e.await(m.present, func() bool {
		return m.status.State == pool.StateRunning && (m.status.Phase != pool.Deleting || m.status.Jobs > 0)
	})
	m.e.mu.Lock()
	defer m.e.mu.Unlock()
	return *m.status
}

func (m *machine) connect(status pool.Machine) (*keeper.Session, error) {
	ctx, cancel := context.WithTimeout(m.present, m.e.limits.BootTimeout)
	defer cancel()
	line, err := m.host.connect(ctx)
	if err != nil {
		return nil, err
	}
	session, state, err := keeper.Open(ctx, line, m.e.hello, m.hear)
	if errors.Is(err, keeper.ErrRefused) {
		return nil, errForeign
	}
	if err != nil {
		return nil, err
	}
	if state.Uses == 0 && status.Inherited && status.Phase == pool.Booting {
		if err := m.checkNeverUsedByGitLabRunner(ctx); err != nil {
			session.Close()
			return nil, err
		}
	}

	// The machine is known to be ours only now, so its reports were ignored so far. The ping brings another.
	m.e.edit(func() {
		m.session = session
		m.trouble = nil
	})
	_, _ = session.Call(ctx, keeper.Request{Op: keeper.Ping}) // a failure ends the session
	m.e.edit(func() { m.tried = true })
	return session, nil
}

// checkNeverUsedByGitLabRunner returns errForeign if the machine has any trace of that runner.
func (m *machine) checkNeverUsedByGitLabRunner(ctx context.Context) error {
	foreign, err := m.host.servesGitLabRunner(ctx, true)
	if foreign {
		return errForeign
	}
	return err
}

// logConnected logs a new connection to a machine that had that status before it.
func (m *machine) logConnected(before pool.Machine) {
	switch {
	case before.Phase != pool.Booting:
		m.log.Info("Machine answers again")
	case before.Inherited:
		m.log.Info("Machine found")
	default:
		took := time.Since(before.Seen)
		m.log.Info("Machine is ready", "took", took.Round(time.Millisecond))
		m.e.metrics.boots.Observe(took.Seconds())
	}
}

// stay returns why the session has ended.
func (m *machine) stay(session *keeper.Session) error {
	defer session.Close()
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
	usage := usageOf(state)
	// The time is worked out anew from each report, so it must not count as a change.
	state.IdleSince = time.Time{}
	changed := m.status.Phase != pool.Ready || !reflect.DeepEqual(m.state, state)
	m.state = state

	e.fleet.Heard(m.status, usage)
	if state.Retired && m.status.Phase != pool.Deleting && !m.retiring {
		// Another manager has retired it. This one deletes it if that manager does not.
		e.fleet.BeginDeleting(m.status, time.Now())
	}
	if changed {
		e.announce()
		nudge(e.decideNow)
	}
}

// usageOf sums up a host agent's state for the fleet.
func usageOf(state keeper.State) pool.Usage {
	usage := pool.Usage{
		Uses:      state.Uses,
		Reserved:  state.Reserved(),
		IdleSince: state.IdleSince,
		Shared:    len(state.Living) > 1,
	}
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
	return usage
}

func (m *machine) lose(err error) {
	e := m.e
	e.edit(func() {
		status := m.status
		switch {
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
		m.session = nil
		m.tried = true
		m.trouble = err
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
		m.session = nil
		m.state = keeper.State{}
		m.tried = true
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
	for {
		m.e.mu.Lock()
		session := m.session
		changed := m.e.changed
		m.e.mu.Unlock()
		if session != nil && session.Ended.Err() == nil {
			return session.Call(ctx, request)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return keeper.Report{}, context.Cause(ctx)
		}
	}
}

func (m *machine) whilePresent(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(m.present, func() { cancel(context.Cause(m.present)) })
	return ctx, func() {
		detach()
		cancel(nil)
	}
}

// ping asks for the machine's state, over as many connections as that takes.
func (m *machine) ping(ctx context.Context) (keeper.Report, error) {
	for {
		report, err := m.call(ctx, keeper.Request{Op: keeper.Ping})
		if !errors.Is(err, keeper.ErrHungUp) {
			return report, err
		}
	}
}
