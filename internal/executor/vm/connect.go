package vm

import (
	"context"
	"errors"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/pool"
)

// slowBootWarning is how long a new machine may refuse connections before the log warns of it. Its key or its image may be wrong.
const slowBootWarning = time.Minute

// connectLoop keeps a session with the machine's host agent open for the machine's lifetime.
func (m *machine) connectLoop() {
	defer m.runtime.close()
	var pace backoff.Backoff
	for {
		status := m.waitUntilConnectable()
		if m.lifetime.Err() != nil {
			return
		}
		err := m.connect(status)
		if errors.Is(err, errForeign) {
			m.markForeign()
			return
		}
		if err == nil {
			pace = backoff.Backoff{}
			m.logConnected(status)
			err = m.host.WaitForDisconnect()
			wake(m.e.listNow) // the machine may have gone
		}
		if m.lifetime.Err() == nil {
			m.onConnectionError(err)
			m.runtime.disconnect()
		}
		backoff.Sleep(m.lifetime, pace.Next(nil))
	}
}

// waitUntilConnectable returns the machine's status once it runs, or has gone. One that is being deleted is connected to only for its jobs.
func (m *machine) waitUntilConnectable() pool.Machine {
	m.e.waitFor(m.lifetime, &m.e.listed, func() bool {
		return m.status.State == pool.StateRunning && (m.status.Phase != pool.Deleting || m.status.Jobs > 0)
	})
	m.e.mu.Lock()
	defer m.e.mu.Unlock()
	return *m.status
}

// connect opens a session. It returns errForeign if the machine is another runner's.
func (m *machine) connect(status pool.Machine) error {
	ctx, cancel := context.WithTimeout(m.lifetime, m.e.limits.BootTimeout)
	defer cancel()
	err := m.host.Connect(ctx, func(state hostagent.State) error {
		if state.Uses == 0 && status.Discovered && status.Phase == pool.Booting {
			return m.checkNeverUsedByGitLabRunner(ctx)
		}
		return nil
	})
	if errors.Is(err, hostagent.ErrRefused) {
		return errForeign
	}
	if err != nil {
		return err
	}
	m.e.update(func() {
		m.connectErr = nil
		m.connectTried = true
	})
	return nil
}

// checkNeverUsedByGitLabRunner returns errForeign if the machine has any trace of that runner.
func (m *machine) checkNeverUsedByGitLabRunner(ctx context.Context) error {
	foreign, err := m.runtime.usedByGitLabRunner(ctx, true)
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

// onState updates the fleet from a state that the host agent has reported.
func (m *machine) onState(state hostagent.State, changed bool) {
	e := m.e
	e.mu.Lock()
	defer e.mu.Unlock()
	if m.host.Session() == nil { // it has ended while this call waited for the lock
		return
	}
	wasReady := m.status.Phase == pool.Ready
	e.fleet.ObserveUsage(m.status, usageOf(state))
	if state.Retired && m.status.Phase != pool.Deleting && !m.retiring {
		// Another manager has retired it. This one deletes it if that manager does not.
		e.fleet.BeginDeleting(m.status, time.Now())
	}
	if changed || !wasReady {
		e.notifyLocked()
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
		m.connectTried = true
		m.connectErr = err
		m.endIfGoneLocked()
	})
}
