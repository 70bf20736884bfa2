package docker

import (
	"context"
	"errors"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
)

// createNetwork creates exactly one network of that name, however often it has to ask.
// Before release 25, Docker creates another for each request. One that it finishes late is left to start and removeNetwork.
func (d *daemon) createNetwork(ctx context.Context, name string, options client.NetworkCreateOptions) error {
	return retryThroughOutage(ctx, func(repeated bool) error {
		ctx, cancel := d.writeContext(ctx)
		defer cancel()
		if repeated {
			if found, err := d.keepOneNetwork(ctx, name); found || err != nil {
				return err
			}
		}
		_, err := d.NetworkCreate(ctx, name, options)
		if repeated && (err == nil || isNameConflict(err)) { // the daemon may have been at work on the lost request
			_, err = d.keepOneNetwork(ctx, name)
		}
		return err
	})
}

// bridgeOptions returns the options of Docker's default network. It returns none if the daemon has no such network or will not show it.
func (d *daemon) bridgeOptions(ctx context.Context) (options map[string]string, err error) {
	if d.podman {
		return nil, nil
	}
	err = retryThroughOutage(ctx, func(bool) error {
		ctx, cancel := d.callContext(ctx, readTimeout)
		defer cancel()
		bridge, err := d.NetworkInspect(ctx, network.NetworkBridge, client.NetworkInspectOptions{})
		options = bridge.Network.Options
		return err
	})
	if errdefs.IsNotFound(err) || errdefs.IsPermissionDenied(err) {
		return nil, nil
	}
	return options, err
}

// networkIDs lists the networks of exactly that name.
func (d *daemon) networkIDs(ctx context.Context, name string) (ids []string, err error) {
	similar, err := d.NetworkList(ctx, client.NetworkListOptions{Filters: client.Filters{}.Add("name", name)})
	for _, each := range similar.Items {
		if each.Name == name {
			ids = append(ids, each.ID)
		}
	}
	return ids, err
}

// keepOneNetwork removes all but one network of that name, and reports whether there is one.
// The daemon refuses to remove a network that a running container is on, so that is the one which stays.
func (d *daemon) keepOneNetwork(ctx context.Context, name string) (found bool, err error) {
	ids, err := d.networkIDs(ctx, name)
	if err != nil {
		return false, err
	}
	left := len(ids)
	for _, id := range ids {
		if left == 1 {
			break
		}
		if removeErr := d.removeNetwork(ctx, id); removeErr != nil {
			err = errors.Join(err, removeErr)
			continue
		}
		left--
	}
	if left > 1 {
		return true, err
	}
	return left == 1, nil
}

// removeNetwork removes the network with that id, or every network with that name.
func (d *daemon) removeNetwork(ctx context.Context, name string) error {
	ctx, cancel := d.writeContext(ctx)
	defer cancel()
	_, err := d.NetworkRemove(ctx, name, client.NetworkRemoveOptions{})
	if ambiguousNetwork(err) == "" {
		return ignoreNotFound(err)
	}
	ids, err := d.networkIDs(ctx, name)
	for _, id := range ids {
		_, removeErr := d.NetworkRemove(ctx, id, client.NetworkRemoveOptions{})
		err = errors.Join(err, ignoreNotFound(removeErr))
	}
	return err
}
