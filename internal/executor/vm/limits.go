package vm

import (
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/pool"
)

// LimitsOf returns the limits that [runners.autoscaler] sets, or for docker+machine [runners.machine].
func LimitsOf(runner *config.Runner) pool.Limits {
	const healthCheckInterval = 10 * time.Second
	a := runner.Autoscaler
	limits := pool.Limits{
		Capacity:           a.CapacityPerInstance,
		MaxUses:            a.MaxUseCount,
		MaxMachines:        a.MaxInstances,
		Rate:               float64(max(a.ScaleThrottle.Limit, 0)),
		Burst:              a.ScaleThrottle.Burst,
		BootTimeout:        time.Duration(a.Connector.Timeout),
		UnreachableTimeout: time.Duration(a.FailureThreshold) * healthCheckInterval,
		DeletionRetry:      time.Duration(a.DeletionRetryInterval),
	}
	if runner.Executor == config.ExecutorMachine {
		limits.Capacity = 1
		limits.MaxUses = runner.Machine.MaxBuilds
		limits.MaxMachines = runner.Limit
		limits.MaxGrowth = runner.Machine.MaxGrowthRate
		limits.Rate = 0
		limits.BootTimeout = 30 * time.Minute // docker-machine also installs Docker
		limits.DeletionRetry = 30 * time.Second
	}
	return limits
}
