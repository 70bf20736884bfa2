package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/pool"
)

// machine is this manager's connection to one machine of the fleet.
type machine struct {
	e   *Executor
	id  string
	log *slog.Logger
	// lifetime ends when the machine has gone, when it turns out to be foreign, or when the executor closes. Its cause says which.
	lifetime context.Context
	end      context.CancelCauseFunc
	host     host
	// absentAt is when the last listing began that did not have the machine. It is zero for one that was in the first.
	absentAt time.Time

	// The executor's lock guards all that follows.

	// status is the fleet's record of the machine.
	status *pool.Machine
	// session is nil while there is no connection.
	session *hostagent.Session
	// state is the last that the host agent has reported.
	state hostagent.State
	// connectTried means that a first connection has succeeded or failed.
	connectTried bool
	// connectErr is why the last connection failed or ended.
	connectErr     error
	warnedSlowBoot bool
	// retiring means that this manager is asking the host agent whether the machine can be deleted.
	retiring bool
}

// errForeign marks a machine that this manager must neither use nor delete.
var errForeign = errors.New("it belongs to gitlab-runner, or to another runner")

// errGone marks a machine that no longer exists.
var errGone = errors.New("has gone")

// goneError returns errGone with the machine's id, and the provider's reason.
func goneError(status *pool.Machine) error {
	cause := cmp.Or(status.Reason, "it may be a spot machine that was taken back")
	return fmt.Errorf("the machine %s %w (%s)", status.ID, errGone, cause)
}

// addMachineLocked starts to connect to a machine that is new in the fleet.
func (e *Executor) addMachineLocked(status *pool.Machine) {
	m := &machine{e: e, id: status.ID, status: status, absentAt: e.listingBegan, log: e.log.With("machine", status.ID)}
	m.lifetime, m.end = context.WithCancelCause(e.untilClose)
	m.host = e.newHost(m)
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
	if m.status.State == pool.StateDeleting && m.session == nil {
		m.end(goneError(m.status))
	}
}

// markForeign leaves the machine to another runner for good.
func (m *machine) markForeign() {
	m.log.Warn("Machine is left alone, since " + errForeign.Error() + ". Give each runner a group of its own")
	m.e.update(func() {
		m.e.fleet.MarkForeign(m.status)
		m.session = nil
		m.state = hostagent.State{}
		m.connectTried = true
	})
	m.end(errForeign)
}

// snapshot returns the session, or nil, and the last state.
func (m *machine) snapshot() (*hostagent.Session, hostagent.State) {
	m.e.mu.Lock()
	defer m.e.mu.Unlock()
	return m.session, m.state
}

// call waits for a session, and makes the request once.
func (m *machine) call(ctx context.Context, request hostagent.Request) (hostagent.Report, error) {
	ctx, cancel := m.withLifetime(ctx)
	defer cancel()
	for {
		m.e.mu.Lock()
		session := m.session
		changed := m.e.changed.Next()
		m.e.mu.Unlock()
		if session != nil && session.Lifetime.Err() == nil {
			return session.Call(ctx, request)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return hostagent.Report{}, context.Cause(ctx)
		}
	}
}

// withLifetime returns a context that also ends with the machine's lifetime, and then has that one's cause.
func (m *machine) withLifetime(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(m.lifetime, func() { cancel(context.Cause(m.lifetime)) })
	return ctx, func() {
		detach()
		cancel(nil)
	}
}

// ping asks for the machine's state, over as many connections as that takes.
func (m *machine) ping(ctx context.Context) (hostagent.Report, error) {
	for {
		report, err := m.call(ctx, hostagent.Request{Op: hostagent.OpPing})
		if !errors.Is(err, hostagent.ErrDisconnected) {
			return report, err
		}
	}
}
