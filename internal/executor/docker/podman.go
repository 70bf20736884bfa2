package docker

import (
	"context"
	"fmt"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
)

// This file has the steps that only Podman needs.

// podmanStopping is the state between a stop's signal and the container's end. Podman does not count it as running.
const podmanStopping container.ContainerState = "stopping"

func isPodman(component system.ComponentVersion) bool { return component.Name == "Podman Engine" }

func (e *Executor) adaptToPodman(runner *config.Runner) {
	e.template = e.template.ForPodman(&runner.Docker)
	for _, warning := range jobspec.PodmanWarnings(&runner.Docker) {
		e.log.Warn(warning)
	}
}

// createReusedVolumes creates the named volumes that are missing. Podman would do so for the mounts, but without their labels and driver.
func (d *daemon) createReusedVolumes(ctx context.Context, mounts []mount.Mount) error {
	for _, each := range mounts {
		if each.Source == "" {
			continue
		}
		wanted := each.VolumeOptions
		options := client.VolumeCreateOptions{
			Name:       each.Source,
			Labels:     wanted.Labels,
			Driver:     wanted.DriverConfig.Name,
			DriverOpts: wanted.DriverConfig.Options,
		}
		err := retryThroughOutage(ctx, func(bool) error {
			ctx, cancel := d.writeContext(ctx)
			defer cancel()
			_, err := d.VolumeCreate(ctx, options)
			return err
		})
		if err != nil && !isNameConflict(err) {
			return fmt.Errorf("creating the volume for %s: %w", each.Target, err)
		}
	}
	return nil
}

// ContainerCommit wraps the client's method to always send a body, which Podman 4 requires.
func (d *daemon) ContainerCommit(ctx context.Context, id string, options client.ContainerCommitOptions) (client.ContainerCommitResult, error) {
	if d.podman && options.Config == nil {
		options.Config = &container.Config{}
	}
	return d.Client.ContainerCommit(ctx, id, options)
}

// disconnect takes a container off a network. If that fails, so does the network's removal, which says why.
func (d *daemon) disconnect(ctx context.Context, network, name string) {
	ctx, cancel := d.writeContext(ctx)
	defer cancel()
	_, _ = d.NetworkDisconnect(ctx, network, client.NetworkDisconnectOptions{Container: name, Force: true})
}
