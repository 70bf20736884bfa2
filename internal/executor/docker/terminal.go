package docker

import (
	"context"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/jobexec"
)

// Terminal implements executor.TerminalPlacement.
func (p *placement) Terminal() executor.Terminal {
	engine, container := p.daemon.Client, p.BuildName()
	exec := func(ctx context.Context, command jobexec.Command) (int, error) {
		return Exec(ctx, engine, container, command)
	}
	return executor.Terminal{Argv: job.TerminalArgs(), Exec: exec}
}
