package vm

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/pool"
)

// slowBootWarning is how long a new machine may refuse connections before the log warns of it. Its key or its image may be wrong.
const slowBootWarning = time.Minute

// connectLoop keeps a session with the machine's host agent open for the machine's lifetime.
func (m *machine) connectLoop() {
	defer m.host.close()
	var pace backoff.Backoff
	for {
		status := m.waitUntilConnectable()
		if m.lifetime.Err() != nil {
			return
		}
		session, err := m.connect(status)
		if errors.Is(err, errForeign) {
			m.markForeign()
			return
		}
		if err == nil {
			pace = backoff.Backoff{}
			m.logConnected(status)
			err = m.waitForDisconnect(session)
		}
		if m.lifetime.Err() == nil {
			m.onConnectionError(err)
			m.host.disconnect()
		}
		backoff.Sleep(m.lifetime, pace.Next(nil))
	}
}

// waitUntilConnectable returns the machine's status once it runs, or has gone. One that is being deleted is connected to only for its jobs.
func (m *machine) waitUntilConnectable() pool.Machine {
	m.e.waitFor(m.lifetime, func() bool {
		return m.status.State == pool.StateRunning && (m.status.Phase != pool.Deleting || m.status.Jobs > 0)
	})
	m.e.mu.Lock()
	defer m.e.mu.Unlock()
	return *m.status
}

// connect opens a session. It returns errForeign if the machine is another runner's.
func (m *machine) connect(status pool.Machine) (*hostagent.Session, error) {
	ctx, cancel := context.WithTimeout(m.lifetime, m.e.limits.BootTimeout)
	defer cancel()
	conn, err := m.host.connect(ctx)
	if err != nil {
		return nil, err
	}
	session, state, err := hostagent.Open(ctx, conn, m.e.hello, m.onState)
	if errors.Is(err, hostagent.ErrRefused) {
		return nil, errForeign
	}
	if err != nil {
		return nil, err
	}
	if state.Uses == 0 && status.Discovered && status.Phase == pool.Booting {
		if err := m.checkNeverUsedByGitLabRunner(ctx); err != nil {
			session.Close()
			return nil, err
		}
	}

	// The machine is known to be ours only now, so its reports were ignored so far. The ping brings another.
	m.e.update(func() {
		m.session = session
		m.connectErr = nil
	})
	_, _ = session.Call(ctx, hostagent.Request{Op: hostagent.OpPing}) // a failure ends the session
	m.e.update(func() { m.connectTried = true })
	return session, nil
}

// checkNeverUsedByGitLabRunner returns errForeign if the machine has any trace of that runner.
func (m *machine) checkNeverUsedByGitLabRunner(ctx context.Context) error {
	foreign, err := m.host.usedByGitLabRunner(ctx, true)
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
	case before.Discovered:
		m.log.Info("Machine found")
	default:
		took := time.Since(before.FirstListed)
		m.log.Info("Machine is ready", "took", took.Round(time.Millisecond))
		m.e.metrics.bootSeconds.Observe(took.Seconds())
	}
}

// waitForDisconnect waits until the session or the machine's lifetime ends, and returns why the session has.
func (m *machine) waitForDisconnect(session *hostagent.Session) error {
	defer session.Close()
	select {
	case <-session.Lifetime.Done():
	case <-m.lifetime.Done():
	}
	return context.Cause(session.Lifetime)
}

// onState updates the fleet from a state that the host agent has reported.
func (m *machine) onState(from *hostagent.Session, state hostagent.State) {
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

	e.fleet.ObserveUsage(m.status, usage)
	if state.Retired && m.status.Phase != pool.Deleting && !m.retiring {
		// Another manager has retired it. This one deletes it if that manager does not.
		e.fleet.BeginDeleting(m.status, time.Now())
	}
	if changed {
		e.changed.Notify()
		wake(e.decideNow)
	}
}

// usageOf sums up a host agent's state for the fleet.
func usageOf(state hostagent.State) pool.Usage {
	usage := pool.Usage{
		Uses:      state.Uses,
		Reserved:  state.Reserved(),
		IdleSince: state.IdleSince,
		Shared:    len(state.Connected) > 1,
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
		usage.Unhealthy = "its disk is full"
	}
	return usage
}

// onConnectionError notes that a connection has failed or ended.
func (m *machine) onConnectionError(err error) {
	e := m.e
	e.update(func() {
		status := m.status
		switch {
		case status.Phase == pool.Ready:
			m.log.Warn("Machine has stopped answering", "error", err)
			e.fleet.MarkUnreachable(status, time.Now())
		case status.Phase == pool.Booting && errors.Is(err, errNotReady) && !status.Discovered:
			// Only a machine that this manager has created is sure to have no jobs.
			e.fleet.MarkFailed(status, time.Now())
		case status.Phase == pool.Booting && !m.warnedSlowBoot && time.Since(status.FirstListed) > slowBootWarning:
			m.log.Warn("Machine does not answer yet", "error", err)
			m.warnedSlowBoot = true
		default:
			m.log.Debug("Machine does not answer", "error", err)
		}
		if m.session != nil {
			wake(e.listNow)
		}
		m.session = nil
		m.connectTried = true
		m.connectErr = err
		m.endIfGoneLocked()
	})
}
