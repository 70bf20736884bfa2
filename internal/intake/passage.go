package intake

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/status"
)

// passage is the way of a job that GitLab has handed over to this manager. Whatever is wrong with the job, it is run or failed.
type passage struct {
	runner   *runner
	accepted time.Time
	slot     *slot
	berth    *berth
	charge   *charge
	// papers is nil once the agent has started.
	*papers
}

// papers are what it takes to place the job, perhaps more than once.
type papers struct {
	answer  gitlab.Answer
	in      job.Input
	opening preamble
	itinerary
}

func (r *runner) newPassage(answer gitlab.Answer, room *room) *passage {
	return &passage{runner: r, accepted: time.Now(), slot: room.slot, berth: room.berth, papers: &papers{answer: answer}}
}

func (p *passage) run() {
	r := p.runner
	defer p.slot.release()
	defer func() { p.berth.leave() }()
	p.charge = r.newCharge(job.NewRecord(p.answer.Job, r.gitlab.URL(), p.accepted), p.berth.name)
	defer p.charge.dismiss()
	p.opening.charge = p.charge
	p.charge.log.Info("Job accepted")
	r.meter.accepted(p.answer.Job.JobInfo)

	err := p.awaitRoom()
	if err == nil {
		p.in, err = r.input(p.charge, p.answer, p.berth.cell)
	}
	if err != nil {
		p.conclude(job.Outcome{Failure: p.failure(err)}, nil)
		return
	}
	for p.try() {
	}
}

// awaitRoom returns at once, unless the job came by a slow request that was taken for a held one.
// Only this process knows of such a job, so a manager that is stopping runs it with or without room.
func (p *passage) awaitRoom() error {
	r := p.runner
	waiting, cancel := context.WithCancel(p.charge.ctx)
	defer cancel()
	defer context.AfterFunc(r.manager.staying, cancel)()
	p.slot.acquire(waiting, urgent)
	if p.berth.counter == nil {
		if fresh, _ := r.reserve(waiting, anyCell); fresh != nil {
			p.shift(fresh)
		}
		if !p.berth.enter(waiting) {
			r.board.edit(p.berth.occupy)
		}
	}
	if failure := executor.StopCause(p.charge.ctx); failure != nil {
		return failure
	}
	p.slot.force()
	return nil
}

func (p *passage) shift(to *berth) {
	p.berth.leave()
	p.berth = to
	p.charge.moveTo(to.name)
}

// try sees the job through in its cell. It reports whether the job has moved on to another instead.
func (p *passage) try() (moved bool) {
	r, berth := p.runner, p.berth
	seat, vacate := r.manager.seats.take(r.account.owner, p.in.Payload.JobInfo.ProjectID, berth.cell.executor.Seats())
	defer vacate()
	p.in.Record.Seat = seat

	placement, err := p.place()
	berth.unreserve()
	outcome, neverRan := job.Outcome{}, executor.IsUnstarted(err)
	if err != nil {
		outcome.Failure = p.failure(err)
	} else {
		var ended bool
		placed := time.Now()
		outcome, ended = p.charge.await(placement, func() {
			p.papers = nil
			berth.started()
			r.meter.phase(berth.name, phaseStart, time.Since(placed))
		})
		if !ended {
			return false
		}
		neverRan = p.papers != nil && !outcome.Reported && placement.NeverRan()
	}
	if p.papers == nil || p.next == nil {
		berth.judge(outcome)
	}
	if neverRan && p.moveOn(outcome.Failure, placement) {
		return true
	}
	p.conclude(outcome, placement)
	return false
}

func (p *passage) place() (executor.Placement, error) {
	r, charge, cell, began := p.runner, p.charge, p.berth.cell, time.Now()
	in := cell.input(p.in)
	plan, err := cell.plan(charge.ctx, in)
	if err != nil {
		return nil, executor.Unstarted(err)
	}
	charge.record = plan.Record
	p.opening.follow(plan, r.firstLines(plan, cell, len(p.opening.text) == 0))
	if p.tries == 0 {
		r.meter.phase(cell.name, phasePlan, time.Since(p.accepted))
		began = time.Now()
	}

	// Until it is placed, only this process knows of the job, so a manager that is leaving must fail it in time.
	placing, placed := context.WithCancel(charge.ctx)
	defer placed()
	defer context.AfterFunc(r.watching, func() {
		if backoff.Sleep(placing, partingTimeout-lastReport) {
			charge.stop(job.Failf(gitlab.SystemFailure, "the runner's manager was stopped while the job was waiting to be placed").Because(job.CauseManagerStopped))
		}
	})()
	charge.show(status.JobPlacing)
	placement, err := cell.executor.Place(charge.ctx, executor.Order{
		Plan: plan, Reservation: p.berth.reservation, Try: p.tries, Move: p.findBetter,
		Say:    func(line string) { p.opening.say(line) },
		Replan: func(site job.Site) error { return cell.replan(charge.ctx, cell.input(p.in), site, plan) },
	})
	if err != nil {
		return nil, err
	}
	r.meter.phase(cell.name, phasePlace, time.Since(began))
	return placement, nil
}

func (p *passage) failure(err error) *job.Failure {
	return cmp.Or(executor.StopCause(p.charge.ctx), job.AsFailure(err))
}

func (p *passage) conclude(outcome job.Outcome, placement executor.Placement) {
	if p.papers != nil && p.next != nil {
		p.next.leave()
	}
	if p.papers != nil && len(p.opening.text) == 0 {
		p.charge.append(p.runner.firstLines(&job.Plan{Record: p.charge.record}, p.berth.cell, true))
	}
	p.berth.unreserve()
	p.charge.finish(outcome, placement)
}
