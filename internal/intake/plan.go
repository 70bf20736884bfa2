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
func (r *runner) input(charge *charge, answer gitlab.Answer, seat job.Seat) (job.Input, error) {
	if answer.Unreadable != nil {
		return job.Input{}, job.Failf(gitlab.SystemFailure, "the runner cannot read the job that GitLab sent: %v", answer.Unreadable)
	}
	in := job.Input{
		Payload: answer.Job, Record: charge.record, Runner: &r.Runner, GitLab: r.Endpoint, RootCA: answer.RootCA,
		Site: r.executor.Site(), ContactTimeout: r.manager.options.ContactTimeout,
	}
	in.Record.Seat = seat
	requests, err := job.SecretRequests(in)
	if err == nil && len(requests) > 0 {
		in.Secrets, err = vault.Fetch(charge.ctx, r.Endpoint, requests)
	}
	// From here on, a failure's message could quote a secret.
	for _, secret := range in.Secrets {
		charge.record.Masks = append(charge.record.Masks, secret.Value)
	}
	return in, err
}

func (r *runner) plan(ctx context.Context, in job.Input) (*job.Plan, error) {
	plan, err := job.Build(in)
	if err == nil {
		err = r.executor.Review(plan)
	}
	if err == nil && r.bucket != nil && len(plan.Caches) > 0 {
		r.signCaches(ctx, plan)
	}
	return plan, err
}

func (r *runner) replan(ctx context.Context, in job.Input, plan *job.Plan) func(job.Site) error {
	return func(site job.Site) error {
		in.Site = site
		fresh, err := r.plan(ctx, in)
		if err == nil {
			fresh.Preamble = plan.Preamble
			*plan = *fresh
		}
		return err
	}
}

func (r *runner) signCaches(ctx context.Context, plan *job.Plan) {
	switch expiry, err := r.bucket.Sign(ctx, plan.Caches, plan.Record.TokenExpiry()); {
	case err != nil:
		r.log.Warn("The job runs without its cache", "job", plan.Record.ID, "error", err)
		plan.Caches, plan.Warnings = nil, append(plan.Warnings, "The job's cache is skipped: "+err.Error())
	case expiry.Before(plan.Record.Deadline):
		plan.Warnings = append(plan.Warnings, fmt.Sprintf(
			"The runner's credentials for the cache expire in %s, before the job's timeout. If the job takes longer, its cache is not saved", time.Until(expiry).Round(time.Minute)))
	}
}
