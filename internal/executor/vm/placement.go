package vm

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/keeper"
)

const (
	mostMachines = 3
	// verdictTimeout is how long it may take to learn whether a machine that fell silent is back or gone.
	verdictTimeout = 2 * time.Minute
	// clearingTimeout bounds the freeing of a slot. After that, Adopt finds it again.
	clearingTimeout = 30 * time.Second
)

// placement is a job and its current machine.
type placement struct {
	e      *Executor
	record job.Record
	// order is zero once the job may have started, and for one that was adopted.
	order executor.Order

	machine *machine
	// session is the one that the job was placed in.
	session *keeper.Session
	inner   executor.Placement
}

// Place implements executor.Executor.
func (e *Executor) Place(ctx context.Context, order executor.Order) (executor.Placement, error) {
	p := &placement{e: e, record: order.Plan.Record, order: order}
	p.track()
	if err := p.place(ctx); err != nil {
		p.untrack()
		return nil, executor.Unstarted(err)
	}
	p.order.Move = func() bool { return false } // it is only for Place
	return p, nil
}

// place fails only for want of a machine. Any other failure is for Wait, which knows whether another machine could do better.
func (p *placement) place(ctx context.Context) error {
	m, err := p.e.book(ctx, p.order)
	if err != nil {
		return err
	}
	p.machine = m
	p.session, _ = m.view()
	p.order.Say("Using machine " + m.describe())

	ctx, cancel := m.whilePresent(ctx)
	defer cancel()
	p.inner, err = m.host.place(ctx, p.order)
	if err != nil {
		p.inner = unplaced{record: p.record, failure: job.AsFailure(err), clean: executor.IsUnstarted(err)}
	}
	return nil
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

// unplaced is a job that its machine did not take.
type unplaced struct {
	record  job.Record
	failure *job.Failure
	clean   bool
}

func (u unplaced) Record() job.Record         { return u.record }
func (unplaced) Remove(context.Context) error { return nil }
func (unplaced) NeverRan() bool               { return true }
func (unplaced) Node() string                 { return "" }
func (u unplaced) Wait(context.Context, func()) (job.Outcome, bool) {
	return job.Outcome{Failure: u.failure}, true
}

func (p *placement) Record() job.Record { return p.record }

// track notes that this manager looks after the job, and reports whether it did already.
func (p *placement) track() (wasTracked bool) {
	p.e.edit(func() {
		wasTracked = p.e.tracked[p.record.ID]
		p.e.tracked[p.record.ID] = true
	})
	return wasTracked
}

func (p *placement) untrack() { p.e.edit(func() { delete(p.e.tracked, p.record.ID) }) }

func (p *placement) Wait(ctx context.Context, started func()) (job.Outcome, bool) {
	outcome, ended := p.waitWithRetries(ctx, started)
	if !ended {
		p.untrack()
		return outcome, false
	}
	if cause := executor.StopCause(ctx); cause != nil && !outcome.Reported {
		outcome.Failure = cause
	}
	return outcome, true
}

// waitWithRetries waits for the job, and places it again if its machine is lost before the job has started.
func (p *placement) waitWithRetries(ctx context.Context, started func()) (job.Outcome, bool) {
	for tries := 1; ; tries++ {
		outcome, ended := p.attend(ctx, started)
		if !ended || outcome.Reported || ctx.Err() != nil || !p.interrupted() {
			return outcome, ended
		}
		outcome, ended = p.awaitVerdict(ctx, outcome)
		if !ended || tries >= mostMachines || !p.neverBegan() || ctx.Err() != nil {
			return outcome, ended
		}

		p.machine.log.Info("Job is placed again, since it never started", "job", p.record.ID)
		p.order.Say("The machine was lost before the job started: " + outcome.Failure.Message)
		if p.clear(ctx) != nil {
			return outcome, true
		}
		if err := p.place(ctx); err != nil {
			outcome.Failure = job.AsFailure(err)
			return outcome, true
		}
	}
}

// attend waits for the job on its machine, or for the machine's end.
func (p *placement) attend(ctx context.Context, started func()) (job.Outcome, bool) {
	ctx, cancel := p.machine.whilePresent(ctx)
	defer cancel()
	outcome, ended := p.inner.Wait(ctx, func() {
		p.markMayHaveRun()
		started()
	})
	if failure := p.goneFailure(); failure != nil && !outcome.Reported {
		return job.Outcome{Failure: failure}, true
	}
	return outcome, ended
}

// markMayHaveRun drops the order, so that the job is never placed again.
func (p *placement) markMayHaveRun() { p.order = executor.Order{} }

func (p *placement) goneFailure() *job.Failure {
	cause := context.Cause(p.machine.present)
	if !errors.Is(cause, errGone) {
		return nil
	}
	const advice = "`retry: {max: 2, when: runner_system_failure}` runs such a job again"
	return job.Failf(gitlab.SystemFailure, "%v. %s", cause, advice).Because(job.CauseNodeLost)
}

// interrupted reports whether the connection has broken since the job was placed. A call can learn of that a moment before the session does.
func (p *placement) interrupted() bool {
	if p.session == nil {
		return true
	}
	select {
	case <-p.session.Ended.Done():
		return true
	case <-p.machine.present.Done():
		return true
	case <-time.After(250 * time.Millisecond):
		return false
	}
}

// awaitVerdict returns the outcome once the machine is known to be back or gone. It is false if another manager has taken the job meanwhile.
func (p *placement) awaitVerdict(ctx context.Context, outcome job.Outcome) (job.Outcome, bool) {
	ctx, cancel := context.WithTimeout(ctx, verdictTimeout)
	defer cancel()
	report, err := p.machine.ping(ctx)
	if err == nil {
		return outcome, report.State.SlotOf(p.record.ID).Manager == p.e.hello.Manager
	}

	failure := p.goneFailure()
	if failure == nil { // the machine still exists, and may be running the job
		p.markMayHaveRun()
		failure = job.Failf(gitlab.SystemFailure, "the machine %s stopped answering: %s", p.machine.id, outcome.Failure.Message)
		return job.Outcome{Failure: failure.Because(job.CauseNodeLost)}, true
	}
	if _, last := p.machine.view(); len(last.Living) > 1 { // another manager may have started the job
		p.markMayHaveRun()
	}
	return job.Outcome{Failure: failure}, true
}

func (p *placement) neverBegan() bool { return p.order.Plan != nil && p.inner.NeverRan() }

// NeverRan asks for more: what a failed start has left on a machine that is still there, another manager could go on with.
func (p *placement) NeverRan() bool {
	if !p.neverBegan() {
		return false
	}
	failed, hasFailed := p.inner.(unplaced)
	return !hasFailed || failed.clean || p.goneFailure() != nil
}

func (p *placement) Node() string { return p.machine.id }

func (p *placement) Size() executor.Size { return executor.SizeOf(p.inner) }

func (p *placement) Remove(ctx context.Context) error {
	defer p.untrack()
	return p.clear(ctx)
}

// clear frees the slot last, since it is what leads another manager to the rest.
func (p *placement) clear(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, clearingTimeout)
	defer cancel()
	err := p.removeAndRelease(ctx)
	if err == nil || p.goneFailure() != nil {
		return nil
	}
	return fmt.Errorf("machine %s: %w", p.machine.id, err)
}

// removeAndRelease removes the job, and then frees its slot. The slot goes last, since it is what leads another manager to the rest.
func (p *placement) removeAndRelease(ctx context.Context) error {
	ctx, cancel := p.machine.whilePresent(ctx)
	defer cancel()
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := p.inner.Remove(ctx); err != nil {
		return err
	}
	_, err := p.machine.call(ctx, keeper.Request{Op: keeper.Release, Slot: keeper.Slot{Job: p.record.ID}})
	return err
}
