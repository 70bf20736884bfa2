package vm

import (
	"context"
	"fmt"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/pool/dockermachine"
)

// Inspect checks that the runner could start, and describes its group. It makes no machine, and connects to none.
func Inspect(ctx context.Context, settings executor.Settings) (summary string, warnings []string, err error) {
	provider, _, err := openProviderAndBackend(ctx, settings)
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
