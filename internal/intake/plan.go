package intake

import (
	"context"
	"fmt"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/vault"
)

// input adds to a job what only the manager can fetch.
func (r *runner) input(supervisor *supervisor, answer gitlab.Answer, first *cell) (job.Input, error) {
	if answer.Unreadable != nil {
		return job.Input{}, job.Failf(gitlab.SystemFailure, "the runner cannot read the job that GitLab sent: %v", answer.Unreadable)
	}
	in := first.input(job.Input{
		Payload: answer.Job, Record: supervisor.record, GitLab: r.Endpoint, RootCA: answer.RootCA, ContactTimeout: r.manager.options.ContactTimeout,
	})
	requests, err := job.SecretRequests(in)
	if err == nil && len(requests) > 0 {
		in.Secrets, err = vault.Fetch(supervisor.ctx, r.Endpoint, requests)
	}
	// From here on, a failure's message could quote a secret.
	for _, secret := range in.Secrets {
		supervisor.record.Masks = append(supervisor.record.Masks, secret.Value)
	}
	return in, err
}

// input returns the job as it is in this cell.
func (c *cell) input(in job.Input) job.Input {
	in.Runner = &c.Runner
	in.Site = c.executor.Site()
	in.Record.Cell = c.name
	return in
}

// buildPlan makes no call.
func (c *cell) buildPlan(in job.Input) (*job.Plan, error) {
	plan, err := job.Build(in)
	if err == nil {
		err = c.executor.Review(plan)
	}
	return plan, err
}

func (c *cell) plan(ctx context.Context, in job.Input) (*job.Plan, error) {
	plan, err := c.buildPlan(in)
	if err == nil && c.bucket != nil && len(plan.Caches) > 0 {
		c.signCaches(ctx, plan)
	}
	return plan, err
}

func (c *cell) replan(ctx context.Context, in job.Input, site job.Site, plan *job.Plan) error {
	in.Site = site
	fresh, err := c.plan(ctx, in)
	if err == nil {
		fresh.Preamble = plan.Preamble
		*plan = *fresh
	}
	return err
}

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
