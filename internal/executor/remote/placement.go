package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/jobstop"
)

const (
	// maxMachinesPerJob is how many machines a job that never starts is tried on.
	maxMachinesPerJob = 3
	// reconnectTimeout is how long it may take to learn whether a machine that fell silent is back or gone.
	reconnectTimeout = 2 * time.Minute
	// cleanupTimeout bounds the freeing of a slot. After that, Adopt finds it again.
	cleanupTimeout = 30 * time.Second
)

// AssignFunc gives a job a slot, waiting for one if it has to, and returns the host that it is on.
type AssignFunc func(context.Context, executor.PlaceRequest) (*Host, error)

// placement implements executor.Placement and executor.Retrier for a job and its current machine.
type placement struct {
	manager *Manager
	// assign is nil for a job that was adopted.
	assign AssignFunc
	record job.Record
	// request is zero once the job may have started, and for one that was adopted.
	request executor.PlaceRequest
	// tries counts the machines that this manager has placed the job on.
	tries int
	// untracked means that the job has been left or removed.
	untracked bool
	// retryAfter is the failure that Wait has returned, if another machine could do better. Otherwise it is nil.
	retryAfter *job.Failure

	host *Host
	// session is the one that the job was placed in.
	session *hostagent.Session
	// inner is the job as the host's runtime has it.
	inner executor.Placement
}

// Place is executor.Executor.Place. It calls assign for each try.
func (m *Manager) Place(ctx context.Context, request executor.PlaceRequest, assign AssignFunc) (executor.Placement, error) {
	p := &placement{manager: m, assign: assign, record: request.Plan.Record, request: request}
	m.track(p.record.ID)
	if err := p.place(ctx); err != nil {
		p.untrack()
		return nil, err
	}
	p.request.Move = func() bool { return false } // the job can move to another cell only during Place
	return p, nil
}

// place gives the job a slot, and starts it there. It fails only if there is no slot.
// With one, the executor has taken the job, and Wait learns whether another machine could do better.
func (p *placement) place(ctx context.Context) error {
	host, err := p.assign(ctx, p.request)
	if err != nil {
		return err
	}
	p.tries++
	p.host = host
	p.session = host.Session()

	ctx, cancel := host.withLifetime(ctx)
	defer cancel()
	err = p.request.Confirm(ctx)
	if err == nil {
		p.inner, err = host.options.Runtime.Place(ctx, host, p.request)
	}
	if err != nil {
		p.inner = refusedJob{executor.UnconfirmedStart{Job: p.record, Err: err}}
	}
	return nil
}

// refusedJob is a job that the runtime has not taken, so that it has only its slot.
type refusedJob struct{ executor.UnconfirmedStart }

func (refusedJob) NeverRan() bool { return true }

func (p *placement) Record() job.Record { return p.record }

func (p *placement) IsRecorded() bool { return p.inner.IsRecorded() }

// untrack leaves the job to Adopt, in this manager or another.
func (p *placement) untrack() {
	if !p.untracked { // Adopt may have found the job again since
		p.untracked = true
		p.manager.untrack(p.record.ID)
	}
}

func (p *placement) Leave() {
	p.inner.Leave()
	p.untrack()
}

// Wait implements executor.Placement.
func (p *placement) Wait(ctx context.Context, observer executor.Observer) (job.Outcome, bool) {
	outcome, ended := p.waitOnMachine(ctx, observer)
	failed := ended && !outcome.Reported && ctx.Err() == nil
	if failed {
		observer.SaveToJournal() // the record may have gone with the machine
	}
	machineLost := failed && p.lostConnection()
	if machineLost {
		outcome, ended = p.waitForReconnect(ctx, outcome)
	}
	if !ended {
		p.untrack()
		return outcome, false
	}
	if machineLost && p.tries < maxMachinesPerJob && p.NeverRan() && ctx.Err() == nil {
		p.retryAfter = outcome.Failure
	}
	if cause := jobstop.Cause(ctx); cause != nil && !outcome.Reported {
		outcome.Failure = cause
	}
	return outcome, true
}

// WorthRetrying implements executor.Retrier. It is true for a job that lost its machine before it started, unless that was its last.
func (p *placement) WorthRetrying() bool { return p.retryAfter != nil }

// PlaceAgain implements executor.Retrier. If the lost machine cannot be cleaned up, the job keeps the failure that it had there.
func (p *placement) PlaceAgain(ctx context.Context) error {
	failure := p.retryAfter
	p.retryAfter = nil
	p.host.options.Log.Info("Job is placed again, since it never started", "job", p.record.ID)
	p.request.Log("The machine was lost before the job started: " + failure.Message)
	if p.cleanUp(ctx) != nil {
		return failure
	}
	return p.place(ctx)
}

// waitOnMachine waits until the job ends, or its machine has gone.
func (p *placement) waitOnMachine(ctx context.Context, observer executor.Observer) (job.Outcome, bool) {
	ctx, cancel := p.host.withLifetime(ctx)
	defer cancel()
	outcome, ended := p.inner.Wait(ctx, startObserver{observer, p})
	if failure := p.goneFailure(); failure != nil && !outcome.Reported {
		return job.Outcome{Failure: failure}, true
	}
	return outcome, ended
}

// startObserver lets a placement see that its job has started.
type startObserver struct {
	executor.Observer
	placement *placement
}

func (o startObserver) Started() {
	o.placement.markMayHaveRun()
	o.Observer.Started()
}

// markMayHaveRun drops the request, so that the job is never placed again.
func (p *placement) markMayHaveRun() { p.request = executor.PlaceRequest{} }

// goneFailure returns the failure for a job whose machine has gone, or nil if it has not.
func (p *placement) goneFailure() *job.Failure {
	cause := context.Cause(p.host.lifetime)
	if !errors.Is(cause, ErrGone) {
		return nil
	}
	return job.Failf(gitlab.SystemFailure, "%v. %s", cause, job.RetryAdvice).WithCause(job.CauseNodeLost)
}

// lostConnection reports whether the connection has broken since the job was placed.
// It waits briefly, since a call can learn of that a moment before the session does.
func (p *placement) lostConnection() bool {
	if p.session == nil {
		return true
	}
	select {
	case <-p.session.Lifetime.Done():
		return true
	case <-p.host.lifetime.Done():
		return true
	case <-time.After(250 * time.Millisecond):
		return false
	}
}

// waitForReconnect waits until the machine is known to be back or gone, and returns the job's outcome in that light.
// It returns false if another manager has adopted the job meanwhile.
func (p *placement) waitForReconnect(ctx context.Context, outcome job.Outcome) (job.Outcome, bool) {
	ctx, cancel := context.WithTimeout(ctx, reconnectTimeout)
	defer cancel()
	report, err := p.host.ping(ctx)
	if err == nil {
		return outcome, p.manager.holds(report.State, p.record.ID)
	}

	failure := p.goneFailure()
	if failure == nil { // the machine still exists, and may be running the job
		p.markMayHaveRun()
		failure = job.Failf(gitlab.SystemFailure, "the machine %s stopped answering: %s", p.host.options.Name, outcome.Failure.Message)
		return job.Outcome{Failure: failure.WithCause(job.CauseNodeLost)}, true
	}
	if len(p.host.State().Connected) > 1 { // another manager may have started the job
		p.markMayHaveRun()
	}
	return job.Outcome{Failure: failure}, true
}

// NeverRan implements executor.Placement.
func (p *placement) NeverRan() bool {
	if p.request.Plan == nil {
		return false
	}
	// A runtime's failed start has run nothing yet, but another manager could go on with what it has left, while the machine exists.
	if _, failed := p.inner.(executor.UnconfirmedStart); failed {
		return p.goneFailure() != nil
	}
	return p.inner.NeverRan()
}

func (p *placement) Node() string { return p.host.options.Name }

func (p *placement) Size() executor.Size { return executor.SizeOf(p.inner) }

func (p *placement) Remove(ctx context.Context) error {
	defer p.untrack()
	return p.cleanUp(ctx)
}

// cleanUp removes the job from its machine. A machine that has gone needs nothing removed.
func (p *placement) cleanUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	err := p.removeAndRelease(ctx)
	if err == nil || p.goneFailure() != nil {
		return nil
	}
	return fmt.Errorf("machine %s: %w", p.host.options.Name, err)
}

// removeAndRelease removes the job, and then frees its slot. The slot goes last, since it is what leads another manager to the rest.
func (p *placement) removeAndRelease(ctx context.Context) error {
	ctx, cancel := p.host.withLifetime(ctx)
	defer cancel()
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := p.inner.Remove(ctx); err != nil {
		return err
	}
	_, err := p.host.Call(ctx, hostagent.Request{Op: hostagent.OpRelease, Slot: hostagent.Slot{Job: p.record.ID}})
	return err
}
