package manager

import (
	"context"
	"fmt"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/secrets"
)

// loadInput gathers all that the job's plan depends on. That includes its secrets, which only the manager fetches.
func (j *managedJob) loadInput() error {
	r := j.runner
	answer := j.launch.answer
	if answer.Unreadable != nil {
		return job.Failf(gitlab.SystemFailure, "the runner cannot read the job that GitLab sent: %v", answer.Unreadable)
	}
	in := j.reservation.cell.localize(planner.Input{
		Payload:        answer.Job,
		RawJob:         answer.RawJob,
		Record:         j.record,
		GitLab:         r.Endpoint,
		RootCA:         answer.RootCA,
		ContactTimeout: r.manager.options.ContactTimeout,
	})
	requests, err := planner.SecretRequests(in)
	if err == nil && len(requests) > 0 {
		j.SaveToJournal()
		stop := j.watchSlowStep(0, job.Delay{For: "its secrets", Reason: gitlab.DependencyFailure})
		in.Secrets, err = secrets.Fetch(j.ctx, r.Endpoint, requests)
		stop()
	}
	// From here on, a failure's message could quote a secret.
	for _, secret := range in.Secrets {
		j.record.Masks = append(j.record.Masks, secret.Value)
	}
	j.launch.input = in
	return err
}

// localize returns the input with this cell's settings, executor and name.
func (c *cell) localize(in planner.Input) planner.Input {
	in.Runner = &c.Runner
	in.ExecutorInfo = c.executor.ExecutorInfo()
	in.Record.Cell = c.name
	return in
}

// buildPlan builds the plan, and has the executor check it. It does no I/O, so the caches have no URLs yet.
func (c *cell) buildPlan(in planner.Input) (*job.Plan, error) {
	plan, err := planner.Build(in)
	if err != nil {
		return nil, err
	}
	if err := c.executor.Validate(plan); err != nil {
		return nil, err
	}
	return plan, nil
}

// planWithCaches returns a plan for the job's cell that is ready to be placed.
func (j *managedJob) planWithCaches(in planner.Input) (*job.Plan, error) {
	c := j.reservation.cell
	plan, err := c.buildPlan(in)
	if err != nil {
		return nil, err
	}
	if j.session != nil {
		plan.SessionTimeout = j.runner.SessionTimeout
	}
	if c.bucket != nil && len(plan.Caches) > 0 {
		// Signing takes a call only when the bucket's credentials have to be fetched.
		stop := j.watchSlowStep(quickStepTime, job.Delay{For: "the credentials of its cache", Reason: gitlab.DependencyFailure})
		defer stop()
		c.signCaches(j.ctx, plan)
	}
	return plan, nil
}

// replan overwrites the job's plan with one for another ExecutorInfo, and keeps its preamble. It is the Replan of executor.PlaceRequest.
func (j *managedJob) replan(executorInfo planner.ExecutorInfo) error {
	in := j.reservation.cell.localize(j.launch.input)
	in.ExecutorInfo = executorInfo
	fresh, err := j.planWithCaches(in)
	if err != nil {
		return err
	}
	fresh.Preamble = j.launch.plan.Preamble
	*j.launch.plan = *fresh
	return nil
}

// signCaches gives the plan's caches their signed URLs. If it cannot, the job runs without them, and is told so.
func (c *cell) signCaches(ctx context.Context, plan *job.Plan) {
	expiry, err := c.bucket.Sign(ctx, plan.Caches, plan.Record.TokenExpiry())
	switch {
	case err != nil:
		c.log.Warn("The job runs without its cache", "job", plan.Record.ID, "error", err)
		plan.Caches = nil
		plan.Warnings = append(plan.Warnings, "The job's cache is skipped: "+err.Error())
	case expiry.Before(plan.Record.Deadline):
		plan.Warnings = append(plan.Warnings, fmt.Sprintf(
			"The runner's credentials for the cache expire in %s, before the job's timeout. If the job takes longer, its cache is not saved", time.Until(expiry).Round(time.Minute)))
	}
}
