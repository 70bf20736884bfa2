// Package ssh is the executor that runs jobs on the one host of [runners.ssh]. Package remote does the work.
//
// Unlike a pool's machine, the host is nobody's own: other runners and gitlab-runner may use it too, and it is never full or deleted.
package ssh

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/remote"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
)

// hostWaitTimeout is how long an accepted job waits for a host that has stopped answering.
const hostWaitTimeout = 5 * time.Minute

// Executor implements executor.Executor.
type Executor struct {
	executor.NoopLease
	settings config.SSH
	log      *slog.Logger
	manager  *remote.Manager
	bare     *remote.Bare
	host     *remote.Host

	// cancel ends connectLoop, and Close then waits for it.
	cancel     context.CancelFunc
	connecting sync.WaitGroup

	mu sync.Mutex
	// connectErr is why the last connection failed or ended.
	connectErr error
}

// Open connects to the host. If that is only out of reach, the executor keeps trying, and is not ready meanwhile.
func Open(ctx context.Context, settings executor.Settings, findAgent remote.AgentFinder) (*Executor, error) {
	given := settings.Runner.SSH
	link, err := newLink(given)
	if err != nil {
		return nil, err
	}
	e := &Executor{
		settings:   given,
		log:        settings.Log,
		manager:    remote.NewManager(settings.Owner, remote.Limits{Capacity: math.MaxInt32}),
		connectErr: errConnecting,
		bare: &remote.Bare{
			Runner:    settings.Runner,
			Link:      link,
			User:      given.Username(),
			StateDir:  stateDir(settings.Owner),
			FindAgent: findAgent,
		},
	}
	untilClose, cancel := context.WithCancel(context.Background())
	e.cancel = cancel
	e.host = e.manager.NewHost(untilClose, remote.HostOptions{Name: given.Hostname(), Runtime: e.bare, Log: settings.Log})
	if err := e.startConnecting(ctx, untilClose); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// stateDir returns the folder of a runner's slot table and records, as a word for the shell. Later releases must find it there.
// It has the machine's name, since machines may share a home folder but not their processes.
func stateDir(owner job.Owner) string {
	return remote.BerthDir + `/ssh/"$(uname -n)"/` + script.Quote(string(owner))
}

// ExecutorInfo implements executor.Executor.
func (e *Executor) ExecutorInfo() planner.ExecutorInfo { return e.bare.ExecutorInfo() }

// Ready implements executor.Executor.
func (e *Executor) Ready() error {
	if e.host.Session() != nil {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return fmt.Errorf("no connection to %s: %w", e.settings.Hostname(), e.connectErr)
}

// Reserve implements executor.Executor.
func (*Executor) Reserve(context.Context) (executor.Reservation, error) {
	return executor.Unlimited{}, nil
}

// Room implements executor.Executor.
func (*Executor) Room() executor.Room { return executor.Room{} }

// UsedConcurrentIDs implements executor.Executor.
func (e *Executor) UsedConcurrentIDs() *job.ConcurrentIDSet {
	return job.NewConcurrentIDSet(e.host.UsedConcurrentIDs()...)
}

// Validate implements executor.Executor.
func (*Executor) Validate(*job.Plan) error { return nil }

// Place implements executor.Executor.
func (e *Executor) Place(ctx context.Context, request executor.PlaceRequest) (executor.Placement, error) {
	return e.manager.Place(ctx, request, e.assignSlot)
}

// assignSlot is a remote.AssignFunc. The host has a slot for every job, so a job waits only for the connection.
func (e *Executor) assignSlot(ctx context.Context, request executor.PlaceRequest) (*remote.Host, error) {
	ctx, cancel := context.WithTimeout(ctx, hostWaitTimeout)
	defer cancel()
	for {
		changed := e.host.Changed()
		if e.host.Assign(request.Plan.Record) {
			request.Observer.Waiting(job.Delay{})
			request.Log("Using host " + e.settings.Hostname())
			return e.host, nil
		}
		request.Observer.SaveToJournal()
		delay := job.Delay{For: "its host to answer", Limit: hostWaitTimeout, Cause: job.CauseNodeLost}
		if err := e.Ready(); err != nil {
			delay.Detail = err.Error()
			if request.Move() {
				return nil, job.Failf(gitlab.SystemFailure, "%v", err).WithCause(delay.Cause)
			}
		}
		request.Observer.Waiting(delay)
		select {
		case <-changed:
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil, job.Failf(gitlab.SystemFailure, "the host did not answer within %s: %s", hostWaitTimeout, delay.Detail).WithCause(delay.Cause)
		}
	}
}

// Adopt implements executor.Executor.
func (e *Executor) Adopt(ctx context.Context) []executor.Placement { return remote.Adopt(ctx, e.host) }

// FindJob implements executor.Executor.
func (e *Executor) FindJob(_ context.Context, jobID int64, since time.Time) (bool, error) {
	if e.manager.Tracks(jobID) {
		return true, nil
	}
	return e.host.FindJob(jobID, since)
}

// StopIntake implements executor.Executor.
func (*Executor) StopIntake() {}

// Close implements executor.Executor.
func (e *Executor) Close() {
	e.cancel()
	e.connecting.Wait()
}
