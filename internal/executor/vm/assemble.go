package vm

import (
	"context"
	"fmt"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/pool/aws"
	"github.com/berth-ci/berth/internal/pool/command"
	"github.com/berth-ci/berth/internal/pool/dockermachine"
	"github.com/berth-ci/berth/internal/pool/google"
)

// assemble returns where the entry's machines come from, and how jobs run on them.
func assemble(ctx context.Context, settings executor.Settings) (pool.Provider, kind, error) {
	runner := settings.Runner
	if runner.Executor == config.ExecutorMachine {
		store, err := dockermachine.Open(runner.Machine, settings.Owner.In(runner.Cell.Name))
		if err != nil {
			return nil, nil, err
		}
		template, err := jobspec.NewTemplate(runner)
		return store, inDocker{settings: settings, template: template, store: store}, err
	}

	provider, err := openProvider(ctx, settings)
	if err != nil {
		return nil, nil, err
	}
	connector, err := newConnector(&runner.Autoscaler, provider)
	if err != nil {
		return nil, nil, err
	}
	if runner.Executor == config.ExecutorInstance {
		return provider, onMachine{runner: runner, ssh: connector, findAgent: executor.FindAgent}, nil
	}
	template, err := jobspec.NewTemplate(runner)
	return provider, inDocker{settings: settings, template: template, ssh: connector}, err
}

func openProvider(ctx context.Context, settings executor.Settings) (pool.Provider, error) {
	a := settings.Runner.Autoscaler
	switch a.Provider() {
	case config.ProviderAWS:
		return aws.Open(ctx, a.PluginConfig, settings.Log)
	case config.ProviderGoogle:
		return google.Open(ctx, a.PluginConfig, settings.Log)
	case config.ProviderCommand:
		return command.Open(a.PluginConfig.Program)
	default:
		return nil, fmt.Errorf("there is no plugin named %q", a.Plugin)
	}
}

// Inspect checks that the runner could start, and describes its group. It makes no machine, and connects to none.
func Inspect(ctx context.Context, settings executor.Settings) (summary string, warnings []string, err error) {
	provider, _, err := assemble(ctx, settings)
	if err != nil {
		return "", nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	listing, err := provider.List(ctx)
	if err != nil {
		return "", nil, fmt.Errorf("listing the machines: %w", err)
	}
	if settings.Runner.Executor == config.ExecutorMachine {
		return "docker-machine is installed, and its store is " + dockermachine.Store(), nil, nil
	}
	summary = fmt.Sprintf("the provider lists %d machines", len(listing.Instances))
	return summary, audit(ctx, provider), listing.Stalled
}

// audit returns what is unsafe in the settings of the provider's group.
func audit(ctx context.Context, provider pool.Provider) []string {
	auditor, can := provider.(pool.Auditor)
	if !can {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	warnings, err := auditor.Audit(ctx)
	if err != nil {
		return []string{"the group's settings could not be read: " + err.Error()}
	}
	return warnings
}
