package docker

import (
	"context"
	"fmt"

	"github.com/moby/moby/api/types/container"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/jobexec"
)

// BuildContainer is a job's build container, for a caller that is not its manager.
type BuildContainer struct {
	Name  string
	State container.ContainerState

	id     string
	daemon *daemon
}

// FindBuildContainers returns those of the jobs with that id, whichever runner they have.
func FindBuildContainers(ctx context.Context, settings *config.Docker, jobID int64) ([]BuildContainer, error) {
	d, err := connect(ctx, settings, nil)
	if err != nil {
		return nil, err
	}
	defer d.Close() // which drops only the idle connections
	listed, err := d.list(ctx, fmt.Sprintf("%s=%d", jobspec.JobLabel, jobID))
	if err != nil {
		return nil, fmt.Errorf("the Docker daemon at %s: %w", d.DaemonHost(), err)
	}
	var found []BuildContainer
	for _, each := range listed {
		if each.Labels[jobspec.RoleLabel] == jobspec.BuildRole {
			found = append(found, BuildContainer{Name: nameOf(each), State: each.State, id: each.ID, daemon: d})
		}
	}
	return found, nil
}

// Exec runs a command in the container.
func (b BuildContainer) Exec(ctx context.Context, command jobexec.Command) (int, error) {
	defer b.daemon.Close()
	return Exec(ctx, b.daemon.Client, b.id, command)
}
