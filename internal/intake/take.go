package intake

import (
	"context"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// take sees a job through that GitLab has just handed over. Whatever is wrong with it, it is run or failed.
func (r *runner) take(answer gitlab.Answer, room room, accepted time.Time) {
	defer room.slot.release()
	charge := r.newCharge(job.NewRecord(answer.Job, r.gitlab.URL(), accepted))
	defer charge.close()
	charge.log.Info("Job accepted")

	if failure := r.awaitSlot(charge, room.slot); failure != nil {
		room.reservation.Release()
		charge.conclude(job.Outcome{Failure: failure})
		return
	}
	seat, vacate := r.manager.seats.take(r.account.owner, answer.Job.JobInfo.ProjectID, r.executor.Seats())
	defer vacate()
	placement, err := r.place(charge, answer, seat, room.reservation)
	room.reservation.Release()
	if err != nil {
		charge.conclude(job.Outcome{Failure: job.AsFailure(err)})
		return
	}
	charge.see(placement)
}

// awaitSlot returns at once, unless the job came by a slow request that was taken for a held one.
// Only this process knows of such a job, so a manager that is stopping runs it with or without room.
func (r *runner) awaitSlot(charge *charge, slot *slot) *job.Failure {
	waiting, cancel := context.WithCancel(charge.ctx)
	defer cancel()
	defer context.AfterFunc(r.manager.staying, cancel)()
	slot.acquire(waiting, urgent)
	if failure := executor.StopCause(charge.ctx); failure != nil {
		return failure
	}
	slot.force()
	return nil
}

func (r *runner) place(charge *charge, answer gitlab.Answer, seat job.Seat, reservation executor.Reservation) (executor.Placement, error) {
	var plan *job.Plan
	in, err := r.input(charge, answer, seat)
	if err == nil {
		plan, err = r.plan(charge.ctx, in)
	}
	if err != nil {
		charge.append(r.firstLines(&job.Plan{Record: charge.record}))
		if cause := executor.StopCause(charge.ctx); cause != nil {
			return nil, cause
		}
		return nil, err
	}
	charge.record = plan.Record
	opening := preamble{charge: charge, plan: plan}
	opening.add(r.firstLines(plan))

	// Until it is placed, only this process knows of the job, so a manager that is leaving must fail it in time.
	placing, placed := context.WithCancel(charge.ctx)
	defer placed()
	defer context.AfterFunc(r.watching, func() {
		if backoff.Sleep(placing, partingTimeout-lastReport) {
			charge.stop(job.Failf(gitlab.SystemFailure, "the runner's manager was stopped while the job was waiting to be placed"))
		}
	})()
	placement, err := r.executor.Place(charge.ctx, executor.Order{Plan: plan, Reservation: reservation, Say: opening.say, Replan: r.replan(charge.ctx, in, plan)})
	if cause := executor.StopCause(charge.ctx); err != nil && cause != nil {
		return nil, cause
	}
	return placement, err
}
