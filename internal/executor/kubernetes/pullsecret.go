package kubernetes

import (
	"context"
	"slices"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/registry"
)

// resolvePullSecret puts the logins for the job's images in its plan.
func (p *placement) resolvePullSecret(ctx context.Context) {
	var warnings []string
	p.plan.PullSecret, warnings = p.executor.pullSecretFor(ctx, p.plan, p.observer.SaveToJournal)
	for _, warning := range warnings {
		p.logToJob("WARNING: " + warning)
	}
}

// pullSecretFor returns the logins for a job's images, or nil. Credential helpers run here, since the kubelet takes only their results.
func (e *Executor) pullSecretFor(ctx context.Context, plan *job.Plan, beforeHelper func()) (dockerConfig []byte, warnings []string) {
	var jobLogins, agentLogins registry.Keychain
	secret := registry.PullSecret{}
	if !e.settings.UseServiceAccountImagePullSecrets {
		jobLogins = *registry.NewKeychain(plan.Logins)
	}
	jobLogins.BeforeHelper = beforeHelper
	agentLogins.BeforeHelper = beforeHelper
	secret.Add(ctx, &jobLogins, plan.Build.Image)
	for _, service := range plan.Services {
		secret.Add(ctx, &jobLogins, service.Image)
	}
	if plan.StepRunner.IsCopied() {
		secret.Add(ctx, &jobLogins, plan.StepRunner.From.Image)
	}
	// A copy of the login works in any namespace and cluster, which the name of the manager's own Secret would not.
	agentLogins.AddAgentPullSecrets()
	secret.Add(ctx, &agentLogins, e.agentImage)
	if e.settings.HelperImage != "" {
		secret.Add(ctx, &agentLogins, e.settings.HelperImage)
	}
	return secret.Encode(), slices.Concat(jobLogins.Warnings, agentLogins.Warnings)
}
