package remote

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/broadcast"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/job"
)

// ErrGone is in the cause that ends the lifetime of a host which no longer exists. Its jobs then fail with that cause.
var ErrGone = errors.New("has gone")

// Runtime is how jobs run on one host: on the machine itself, or in its Docker daemon.
type Runtime interface {
	// Connect prepares the machine if that is needed, starts this manager's host agent there, and returns its input and output.
	Connect(ctx context.Context) (io.ReadWriteCloser, error)
	// Place starts a job that has a slot on the host. Its results mean what those of executor.Executor.Place do.
	Place(ctx context.Context, host *Host, request executor.PlaceRequest) (executor.Placement, error)
	// Adopt takes over the jobs that no manager looks after.
	Adopt(ctx context.Context, host *Host) []executor.Placement
	// HasJob reports whether anything of a job is left that the host agent cannot see.
	HasJob(ctx context.Context, id int64) (bool, error)
}

// HostOptions describe a host.
type HostOptions struct {
	// Name is what messages and the status call the machine.
	Name    string
	Runtime Runtime
	Log     *slog.Logger
	// OnState is called with each state that the host agent reports, in order, unless it is nil.
	OnState func(state hostagent.State, changed bool)
}

// Host is a manager's connection to one machine. One goroutine calls Connect and WaitForDisconnect in turn, and any may call the rest.
type Host struct {
	options HostOptions
	manager *Manager
	// lifetime ends when the host is of no more use. Its cause says why.
	lifetime context.Context
	// changed is notified whenever the session or the state changes.
	changed broadcast.Signal

	mu sync.Mutex
	// session is nil while there is no connection.
	session *hostagent.Session
	// state is the last that the host agent has reported.
	state hostagent.State
}

// NewHost returns a host that is not connected yet. Ending its lifetime ends all calls to it, and leaves its jobs running.
func (m *Manager) NewHost(lifetime context.Context, options HostOptions) *Host {
	return &Host{options: options, manager: m, lifetime: lifetime}
}

// Connect opens a session with the host agent. It returns hostagent.ErrRefused if the slot table is another runner's.
// Unless vet is nil, it gets the first state, and its error keeps the host from being used.
func (h *Host) Connect(ctx context.Context, vet func(hostagent.State) error) error {
	conn, err := h.options.Runtime.Connect(ctx)
	if err != nil {
		return err
	}
	session, state, err := hostagent.Open(ctx, conn, h.manager.hello, h.onState)
	if err != nil {
		return err
	}
	if vet != nil {
		if err := vet(state); err != nil {
			session.Close()
			return err
		}
	}
	// The host is known to be ours only now, so its reports were ignored so far. The ping brings another.
	h.beginSession(session, state)
	_, _ = session.Call(ctx, hostagent.Request{Op: hostagent.OpPing}) // a failure ends the session
	return nil
}

// WaitForDisconnect waits until the session or the host's lifetime ends, and returns why the session has.
func (h *Host) WaitForDisconnect() error {
	session := h.Session()
	if session == nil {
		return hostagent.ErrDisconnected
	}
	select {
	case <-session.Lifetime.Done():
	case <-h.lifetime.Done():
		session.Close()
	}
	h.endSession()
	return context.Cause(session.Lifetime)
}

// Disown ends the session and drops the last state, for a host that turns out to be another runner's.
func (h *Host) Disown() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.session != nil {
		h.session.Close()
	}
	h.session = nil
	h.state = hostagent.State{}
}

// beginSession sets both at once, or a host with jobs would for a moment seem to be connected and to have none.
func (h *Host) beginSession(session *hostagent.Session, first hostagent.State) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.session = session
	h.state = first
	h.changed.Notify()
}

func (h *Host) endSession() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.session = nil
	h.changed.Notify()
}

// onState keeps a state that the current session has reported, and passes it on.
func (h *Host) onState(from *hostagent.Session, state hostagent.State) {
	kept := state
	kept.IdleSince = time.Time{} // it is worked out anew from each report, so it must not count as a change

	h.mu.Lock()
	current := h.session == from
	changed := current && !reflect.DeepEqual(h.state, kept)
	if changed {
		h.state = kept
		h.changed.Notify()
	}
	h.mu.Unlock()

	if current && h.options.OnState != nil {
		h.options.OnState(state, changed)
	}
}

// Session returns the session, or nil while there is no connection.
func (h *Host) Session() *hostagent.Session {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.session
}

// State returns the last that the host agent has reported. It outlasts the connection.
func (h *Host) State() hostagent.State {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.state
}

// Changed returns a channel that is closed when the session or the state next changes.
func (h *Host) Changed() <-chan struct{} { return h.changed.Next() }

// UsedConcurrentIDs lists those of the runner's jobs on the host, whichever manager they have.
func (h *Host) UsedConcurrentIDs() (usedIDs []job.ConcurrentIDs) {
	for _, slot := range h.State().Slots {
		if slot.Job != 0 {
			usedIDs = append(usedIDs, slot.ConcurrentIDs)
		}
	}
	return usedIDs
}

// Assign gives the job a slot, and reports whether it did. It does not wait for a connection.
// It waits for the reply as long as the session lasts. If that is lost, Adopt frees the slot later.
func (h *Host) Assign(record job.Record) bool {
	session := h.Session()
	if session == nil {
		return false
	}
	_, err := session.Call(context.Background(), hostagent.Request{Op: hostagent.OpAssign, Slot: hostagent.SlotFor(record)})
	return err == nil
}

// Call waits for a session, and makes the request once.
func (h *Host) Call(ctx context.Context, request hostagent.Request) (hostagent.Report, error) {
	ctx, cancel := h.withLifetime(ctx)
	defer cancel()
	for {
		changed := h.changed.Next()
		if session := h.Session(); session != nil && session.Lifetime.Err() == nil {
			return session.Call(ctx, request)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return hostagent.Report{}, context.Cause(ctx)
		}
	}
}

// ping asks for the host's state, over as many connections as that takes.
func (h *Host) ping(ctx context.Context) (hostagent.Report, error) {
	for {
		report, err := h.Call(ctx, hostagent.Request{Op: hostagent.OpPing})
		if !errors.Is(err, hostagent.ErrDisconnected) {
			return report, err
		}
	}
}

// withLifetime returns a context that also ends with the host's lifetime, and then has that one's cause.
func (h *Host) withLifetime(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(h.lifetime, func() { cancel(context.Cause(h.lifetime)) })
	return ctx, func() {
		detach()
		cancel(nil)
	}
}
