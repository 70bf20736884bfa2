package kubernetes

import (
	"context"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/jobexec"
)

// MayExec implements executor.ExecRestricted.
func (e *Executor) MayExec() bool { return e.denied[kubeapi.FeatureWebTerminal] == nil }

func (e *Executor) warnIfExecIsDenied() {
	if !e.MayExec() {
		e.log.Warn("Missing RBAC: " + e.denied.Describe(kubeapi.FeatureWebTerminal))
	}
}

// Terminal implements executor.TerminalPlacement.
func (p *placement) Terminal() executor.Terminal {
	client, pod := p.client, p.Name
	exec := func(ctx context.Context, command jobexec.Command) (int, error) {
		return client.Exec(ctx, pod, jobpod.BuildName, command)
	}
	return executor.Terminal{Argv: job.TerminalArgs(), Exec: exec}
}
