package docker

import (
	"cmp"
	"context"
	"errors"

	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
)

// Remove implements executor.Placement. If it fails, Adopt finds the job again. Adopt also removes a failed job that is kept.
func (p *placement) Remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	if p.isKept = p.isKept || p.keep(ctx); p.isKept {
		return nil
	}
	defer p.executor.untrack(p)
	return backoff.Retry(ctx, anyError, func() error { return p.tryRemove(ctx) })
}

// tryRemove makes one try at removing the job's containers, network and volumes.
// The helper goes last, since it leads another manager to the rest, and takes the job's volumes with it.
func (p *placement) tryRemove(ctx context.Context) error {
	if err := p.removeBuildAndServices(ctx); err != nil {
		return err
	}
	if p.helperID != "" {
		_, _ = p.daemon.ContainerKill(ctx, p.helperID, client.ContainerKillOptions{}) // if it still runs, it holds the network
	}
	helper := cmp.Or(p.helperID, p.ownHelperName())
	err := p.daemon.removeNetwork(ctx, p.NetworkName())
	if err != nil && p.daemon.podman { // where even a container that has stopped holds its network
		p.daemon.disconnect(ctx, p.NetworkName(), helper)
		err = p.daemon.removeNetwork(ctx, p.NetworkName())
	}
	if err != nil {
		return err
	}
	if err := p.daemon.remove(ctx, helper); err != nil {
		return err
	}
	// Volumes are left only if somebody else removed the helper while the other containers still used them.
	volumes, err := p.daemon.volumes(ctx, p.labels()...)
	for _, left := range volumes {
		err = errors.Join(err, p.daemon.removeVolume(ctx, left.Name))
	}
	return err
}

// removeBuildAndServices removes all of the job's containers but the helper.
func (p *placement) removeBuildAndServices(ctx context.Context) error {
	all, err := p.containers(ctx)
	var removers errgroup.Group
	for _, each := range all {
		if each.Labels[jobspec.RoleLabel] != jobspec.HelperRole {
			removers.Go(func() error { return p.daemon.remove(ctx, each.ID) })
		}
	}
	return errors.Join(err, removers.Wait())
}
