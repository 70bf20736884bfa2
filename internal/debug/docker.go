package debug

import (
	"context"
	"fmt"

	"github.com/moby/moby/api/types/container"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/docker"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/jobexec"
)

// Docker is a Docker or Podman daemon. With empty settings it is the one in $DOCKER_HOST, or else the default.
type Docker struct{ Settings *config.Docker }

func (d Docker) find(ctx context.Context, jobID int64) ([]Job, error) {
	builds, err := docker.FindBuildContainers(ctx, d.Settings, jobID)
	if err != nil {
		return nil, err
	}
	if len(builds) == 0 {
		return nil, fmt.Errorf("it has no build container on the Docker daemon at %s", docker.Host(d.Settings))
	}
	var found []Job
	for _, build := range builds {
		found = append(found, Job{
			Name:        build.Name,
			Where:       "in the container " + build.Name,
			unavailable: whyNotRunning(build.State),
			exec: func(ctx context.Context, command jobexec.Command) (int, error) {
				command.Argv = job.DebugArgs(command.Argv...)
				return build.Exec(ctx, command)
			},
		})
	}
	return found, nil
}

func whyNotRunning(state container.ContainerState) error {
	if state == container.StateRunning {
		return nil
	}
	if state == container.StateCreated {
		return errNotStarted
	}
	return fmt.Errorf("that is %s", state)
}
