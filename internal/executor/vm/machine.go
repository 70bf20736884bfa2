package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/executor/remote"
	"github.com/berth-ci/berth/internal/pool"
)

// machine is one machine of the fleet, and this manager's connection to it.
type machine struct {
	e   *Executor
	id  string
	log *slog.Logger
	// lifetime ends when the machine has gone, when it turns out to be foreign, or when the executor closes. Its cause says which.
	lifetime context.Context
	end      context.CancelCauseFunc
	host     *remote.Host
	runtime  machineRuntime
	// absentAt is when the last listing began that did not have the machine. It is zero for one that was in the first.
	absentAt time.Time

	// The executor's lock guards all that follows.

	// status is the fleet's record of the machine.
	status *pool.Machine
	// connectTried means that a first connection has succeeded or failed.
	connectTried bool
	// connectErr is why the last connection failed or ended.
	connectErr     error
	warnedSlowBoot bool
	// retiring means that this manager is asking the host agent whether the machine can be deleted.
	retiring bool
	// assigning counts the queued jobs that are asking it for a slot. None does before skipUntil.
	assigning int
	skipUntil time.Time
}

// errForeign marks a machine that this manager must neither use nor delete.
var errForeign = errors.New("it belongs to gitlab-runner, or to another runner")

// goneError returns remote.ErrGone with the machine's id, and the provider's reason.
func goneError(status *pool.Machine) error {
	cause := cmp.Or(status.Reason, "it may be a spot machine that was taken back")
	return fmt.Errorf("the machine %s %w (%s)", status.ID, remote.ErrGone, cause)
}

// addMachineLocked starts to connect to a machine that is new in the fleet.
func (e *Executor) addMachineLocked(status *pool.Machine) {
	m := &machine{e: e, id: status.ID, status: status, absentAt: e.listingBegan, log: e.log.With("machine", status.ID)}
	m.lifetime, m.end = context.WithCancelCause(e.untilClose)
	m.runtime = e.newRuntime(m)
	m.host = e.manager.NewHost(m.lifetime, remote.HostOptions{Name: m.id, Runtime: m.runtime, Log: m.log, OnState: m.onState})
	e.machines[m.id] = m
	e.workers.Go(m.connectLoop)
}

// instance returns the machine as it was last listed.
func (m *machine) instance() pool.Instance {
	m.e.mu.Lock()
	defer m.e.mu.Unlock()
	return m.status.Instance
}

// describe returns the machine's id, and those of its addresses that a job's log may show.
func (m *machine) describe() string {
	instance := m.instance()
	text := m.id
	if m.e.settings.LogInternalIP {
		text += " " + instance.Address
	}
	if m.e.settings.LogExternalIP {
		text += " " + instance.ExternalAddress
	}
	return strings.TrimSpace(text)
}

// endIfGoneLocked ends the lifetime of a machine that its provider is deleting, once it has stopped answering.
// Until then, its jobs may yet finish.
func (m *machine) endIfGoneLocked() {
	if m.status.State == pool.StateDeleting && m.host.Session() == nil {
		m.end(goneError(m.status))
	}
}

// markForeign leaves the machine to another runner for good.
func (m *machine) markForeign() {
	m.log.Warn("Machine is left alone, since " + errForeign.Error() + ". Give each runner a group of its own")
	m.e.update(func() {
		m.e.fleet.MarkForeign(m.status)
		m.host.Disown()
		m.connectTried = true
	})
	m.end(errForeign)
}
