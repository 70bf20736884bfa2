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

// acceptedJob is the way of a job that GitLab has handed over to this manager. Whatever is wrong with the job, it is run or failed.
type acceptedJob struct {
	runner      *runner
	accepted    time.Time
	slot        *slot
	reservation *cellReservation
	supervisor  *supervisor
	// papers is nil once the agent has started.
	*launchInput
}

// launchInput are what it takes to place the job, perhaps more than once.
type launchInput struct {
	answer   gitlab.Answer
	in       job.Input
	preamble preamble
	failoverState
}

func (r *runner) newAcceptedJob(answer gitlab.Answer, room *requestPermit) *acceptedJob {
	return &acceptedJob{runner: r, accepted: time.Now(), slot: room.slot, reservation: room.reservation, launchInput: &launchInput{answer: answer}}
}

func (p *acceptedJob) run() {
	r := p.runner
	defer p.slot.release()
	defer func() { p.reservation.release() }()
	p.supervisor = r.newSupervisor(job.NewRecord(p.answer.Job, r.gitlab.URL(), p.accepted), p.reservation.name)
	defer p.supervisor.stopSupervising()
	p.preamble.supervisor = p.supervisor
	p.supervisor.log.Info("Job accepted")
	r.metrics.jobAccepted(p.answer.Job.JobInfo)

	err := p.awaitRoom()
	if err == nil {
		p.in, err = r.input(p.supervisor, p.answer, p.reservation.cell)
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
func (p *acceptedJob) awaitRoom() error {
	r := p.runner
	waiting, cancel := context.WithCancel(p.supervisor.ctx)
	defer cancel()
	defer context.AfterFunc(r.shutdown.until(phaseStopping), cancel)()
	p.slot.acquire(waiting, jobPriority)
	if p.reservation.isReleased() {
		if fresh, _ := r.reserve(waiting, anyCell); fresh != nil {
			p.moveTo(fresh)
		}
		if !p.reservation.assignWithinLimit(waiting) {
			r.limiter.updateCells(p.reservation.assignToJobLocked)
		}
	}
	if failure := executor.StopCause(p.supervisor.ctx); failure != nil {
		return failure
	}
	p.slot.forceAcquire()
	return nil
}

func (p *acceptedJob) moveTo(to *cellReservation) {
	p.reservation.release()
	p.reservation = to
	p.supervisor.moveTo(to.name)
}

// try sees the job through in its cell. It reports whether the job has moved on to another instead.
func (p *acceptedJob) try() (moved bool) {
	r, reservation := p.runner, p.reservation
	seat, vacate := r.manager.concurrentIDs.allocate(r.key.owner, p.in.Payload.JobInfo.ProjectID, reservation.cell.executor.Seats())
	defer vacate()
	p.in.Record.Seat = seat

	placement, err := p.place()
	reservation.releaseRoom()
	outcome, neverRan := job.Outcome{}, executor.IsUnstarted(err)
	if err != nil {
		outcome.Failure = p.failure(err)
	} else {
		var ended bool
		placed := time.Now()
		outcome, ended = p.supervisor.await(placement, func() {
			p.launchInput = nil
			reservation.recordStart()
			r.metrics.startPhaseEnded(reservation.name, startPhaseStart, time.Since(placed))
		})
		if !ended {
			return false
		}
		neverRan = p.launchInput != nil && !outcome.Reported && placement.NeverRan()
	}
	if p.launchInput == nil || p.next == nil {
		reservation.recordOutcome(outcome)
	}
	if neverRan && p.failOver(outcome.Failure, placement) {
		return true
	}
	p.conclude(outcome, placement)
	return false
}

func (p *acceptedJob) place() (executor.Placement, error) {
	r, supervisor, cell, began := p.runner, p.supervisor, p.reservation.cell, time.Now()
	in := cell.input(p.in)
	plan, err := cell.plan(supervisor.ctx, in)
	if err != nil {
		return nil, executor.Unstarted(err)
	}
	supervisor.record = plan.Record
	p.preamble.follow(plan, r.firstLines(plan, cell, len(p.preamble.text) == 0))
	if p.tries == 0 {
		r.metrics.startPhaseEnded(cell.name, startPhasePlan, time.Since(p.accepted))
		began = time.Now()
	}

	// Until it is placed, only this process knows of the job, so a manager that is leaving must fail it in time.
	placing, placed := context.WithCancel(supervisor.ctx)
	defer placed()
	defer context.AfterFunc(r.shutdown.until(phaseHandingOver), func() {
		if backoff.Sleep(placing, handoverTimeout-handoverReportTime) {
			supervisor.stop(job.Failf(gitlab.SystemFailure, "the runner's manager was stopped while the job was waiting to be placed").Because(job.CauseManagerStopped))
		}
	})()
	supervisor.show(status.JobPlacing)
	placement, err := cell.executor.Place(supervisor.ctx, executor.Order{
		Plan: plan, Reservation: p.reservation.room, Try: p.tries, Move: p.findBetter,
		Say:    func(line string) { p.preamble.say(line) },
		Replan: func(site job.Site) error { return cell.replan(supervisor.ctx, cell.input(p.in), site, plan) },
	})
	if err != nil {
		return nil, err
	}
	r.metrics.startPhaseEnded(cell.name, startPhasePlace, time.Since(began))
	return placement, nil
}

func (p *acceptedJob) failure(err error) *job.Failure {
	return cmp.Or(executor.StopCause(p.supervisor.ctx), job.AsFailure(err))
}

func (p *acceptedJob) conclude(outcome job.Outcome, placement executor.Placement) {
	if p.launchInput != nil && p.next != nil {
		p.next.release()
	}
	if p.launchInput != nil && len(p.preamble.text) == 0 {
		p.supervisor.append(p.runner.firstLines(&job.Plan{Record: p.supervisor.record}, p.reservation.cell, true))
	}
	p.reservation.releaseRoom()
	p.supervisor.finish(outcome, placement)
}
