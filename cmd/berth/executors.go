package main

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/custom"
	"github.com/berth-ci/berth/internal/executor/docker"
	"github.com/berth-ci/berth/internal/executor/kubernetes"
	"github.com/berth-ci/berth/internal/executor/shell"
	"github.com/berth-ci/berth/internal/executor/ssh"
	"github.com/berth-ci/berth/internal/executor/vm"
)

// newOpener returns the executors of one manager.
func newOpener(clusters *kubernetes.Clusters, metrics prometheus.Registerer, host shell.Options) executor.Opener {
	pools := vm.NewPools(metrics)
	return func(ctx context.Context, settings executor.Settings) (executor.Executor, error) {
		switch name := settings.Runner.Executor; name {
		case config.ExecutorShell:
			return shell.Open(settings, shell.Options{StateDir: host.StateDir, User: host.User, Agent: executor.SiblingAgent(ctx)})
		case config.ExecutorSSH:
			return ssh.Open(ctx, settings, executor.FindAgent)
		case config.ExecutorCustom:
			return custom.Open(settings, shell.Options{StateDir: host.StateDir, Agent: executor.SiblingAgent(ctx)})
		case config.ExecutorDocker:
			return docker.Open(ctx, settings)
		case config.ExecutorKubernetes:
			return clusters.Open(ctx, settings)
		case config.ExecutorAutoscaler, config.ExecutorMachine, config.ExecutorInstance:
			return pools.Open(ctx, settings)
		default:
			return nil, fmt.Errorf("there is no executor named %q", name)
		}
	}
}
