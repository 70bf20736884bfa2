package vm

import (
	"context"
	"fmt"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/executor/remote"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/pool/aws"
	"github.com/berth-ci/berth/internal/pool/azure"
	"github.com/berth-ci/berth/internal/pool/command"
	"github.com/berth-ci/berth/internal/pool/dockermachine"
	"github.com/berth-ci/berth/internal/pool/google"
)

// backend is how jobs run on the pool's machines: in Docker, or on the machine itself.
type backend interface {
	// ExecutorInfo and Validate are those of executor.Executor.
	ExecutorInfo() planner.ExecutorInfo
	Validate(plan *job.Plan) error
	// newRuntime returns the backend's access to one machine. It makes no call.
	newRuntime(m *machine) machineRuntime
}

// machineRuntime runs jobs on one machine. Only the machine's connectLoop calls Connect, disconnect and close.
type machineRuntime interface {
	remote.Runtime
	// disconnect ends the calls that are under way. Another Connect may follow.
	disconnect()
	// close frees all that the runtime holds. Its jobs run on.
	close()
	// usedByGitLabRunner reports whether gitlab-runner has a job on the machine, or with ever, has had one.
	usedByGitLabRunner(ctx context.Context, ever bool) (bool, error)
}

// openProviderAndBackend returns where the entry's machines come from, and how jobs run on them.
func openProviderAndBackend(ctx context.Context, settings executor.Settings) (pool.Provider, backend, error) {
	runner := settings.Runner
	if runner.Executor == config.ExecutorMachine {
		store, err := dockermachine.Open(runner.Machine, settings.Owner.ForCell(runner.Cell.Name))
		if err != nil {
			return nil, nil, err
		}
		template, err := jobspec.NewTemplate(runner)
		return store, dockerBackend{settings: settings, template: template, store: store}, err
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
		return provider, instanceBackend{runner: runner, ssh: connector, findAgent: executor.FindAgent}, nil
	}
	template, err := jobspec.NewTemplate(runner)
	return provider, dockerBackend{settings: settings, template: template, ssh: connector}, err
}

// openProvider returns the provider that the `plugin` setting names.
func openProvider(ctx context.Context, settings executor.Settings) (pool.Provider, error) {
	a := settings.Runner.Autoscaler
	switch a.Provider() {
	case config.ProviderAWS:
		return aws.Open(ctx, a.PluginConfig, settings.Log)
	case config.ProviderAzure:
		return azure.Open(a.PluginConfig, settings.Log)
	case config.ProviderGoogle:
		return google.Open(ctx, a.PluginConfig, settings.Log)
	case config.ProviderCommand:
		return command.Open(a.PluginConfig.Program)
	default:
		return nil, fmt.Errorf("there is no plugin named %q", a.Plugin)
	}
}
