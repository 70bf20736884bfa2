package intake

import (
	"bytes"
	"context"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
	"github.com/berth-ci/berth/internal/version"
)

// preambleTimeout is short: until the job is placed, this process holds its only record.
const preambleTimeout = time.Second

// take sees a job through that GitLab has just handed over. Whatever is wrong with it, it is run or failed.
func (r *runner) take(answer gitlab.Answer, slot *slot, accepted time.Time) {
	defer slot.release()
	charge := r.newCharge(job.NewRecord(answer.Job, r.gitlab.URL(), accepted))
	defer charge.close()
	charge.log.Info("Job accepted")

	if failure := r.awaitSlot(charge, slot); failure != nil {
		charge.conclude(job.Outcome{Failure: failure})
		return
	}
	seat, vacate := r.manager.seats.take(r.account.owner, answer.Job.JobInfo.ProjectID, r.executor.Seats())
	defer vacate()
	placement, err := r.place(charge, answer, seat)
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

func (r *runner) place(charge *charge, answer gitlab.Answer, seat job.Seat) (executor.Placement, error) {
	plan, err := r.plan(charge, answer, seat)
	if err != nil {
		charge.append(r.preamble(&job.Plan{Record: charge.record}))
		return nil, err
	}
	charge.record = plan.Record
	plan.Preamble = r.preamble(plan)
	greeting, cancel := context.WithTimeout(charge.ctx, preambleTimeout)
	defer cancel()
	if _, err := charge.gitlab.AppendLog(greeting, 0, plan.Preamble, plan.Record.DebugTrace); err != nil {
		charge.log.Debug("The log's first lines are left to the agent", "error", err)
	}

	placement, err := r.executor.Place(charge.ctx, plan)
	if cause := executor.StopCause(charge.ctx); err != nil && cause != nil {
		return nil, cause
	}
	return placement, err
}

func (r *runner) plan(charge *charge, answer gitlab.Answer, seat job.Seat) (*job.Plan, error) {
	if answer.Unreadable != nil {
		return nil, job.Failf(gitlab.SystemFailure, "the runner cannot read the job that GitLab sent: %v", answer.Unreadable)
	}
	record := charge.record
	record.Seat = seat
	plan, err := job.Build(job.Input{
		Payload: answer.Job, Record: record, Runner: &r.Runner, GitLab: r.Endpoint, RootCA: answer.RootCA,
		Site: r.executor.Site(), ContactTimeout: r.manager.options.ContactTimeout,
	})
	if err == nil {
		err = r.executor.Review(plan)
	}
	if err != nil || r.bucket == nil {
		return plan, err
	}
	if err := r.bucket.Sign(charge.ctx, plan.Caches, record.TokenExpiry()); err != nil {
		charge.log.Warn("The job runs without its cache", "error", err)
		plan.Caches, plan.Warnings = nil, append(plan.Warnings, "The job's cache is skipped: "+err.Error())
	}
	return plan, nil
}

// preamble returns the log's first lines, which are all that there is to read while a job waits for its pod.
func (r *runner) preamble(plan *job.Plan) []byte {
	var text bytes.Buffer
	log := joblog.New(&text, plan.LogOptions(0))
	log.Printf("Running with berth %s (%s)", version.Release, version.Revision())
	log.Printf("  on %s %s, system ID: %s", r.Runner.Name, gitlab.ShortToken(r.Runner.Token), r.identity.SystemID)
	end := log.Section("prepare_executor", `Preparing the "`+r.Runner.Executor+`" executor`)
	if plan.Build.Image != "" {
		log.Printf("Using image %s...", plan.Build.Image)
	}
	for _, note := range plan.Notes {
		log.Printf("%s", note)
	}
	for _, warning := range plan.Warnings {
		log.Warnf("%s", warning)
	}
	end()
	return text.Bytes()
}
