package docker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/backoff"
)

// outageLimit is how long a job that is being placed waits for its daemon to answer again.
const outageLimit = 15 * time.Second

// errStillCreating means that the daemon is still at work on a request whose answer was lost.
var errStillCreating = errors.New("the daemon is still creating a container of that name")

// retryUnanswered repeats a step until the daemon answers it, or for outageLimit after it first did not.
// A request may take effect although its answer is lost, so the step must be safe to repeat.
func retryUnanswered(ctx context.Context, step func(repeated bool) error) error {
	var deadline time.Time // zero until a try has failed
	isRetryable := func(err error) bool {
		return (unanswered(err) || errors.Is(err, errStillCreating)) && time.Now().Before(deadline)
	}
	return backoff.Retry(ctx, isRetryable, func() error {
		repeated := !deadline.IsZero()
		err := step(repeated)
		if err != nil && !repeated {
			deadline = time.Now().Add(outageLimit)
		}
		return err
	})
}

// anyError makes backoff.Retry try again after every error.
func anyError(error) bool { return true }

// retry is retryUnanswered for a job that has its helper. A break also stops the beacon, so the job may be another manager's by now.
func (p *placement) retry(ctx context.Context, step func() error) error {
	return retryUnanswered(ctx, func(repeated bool) error {
		if repeated {
			if _, err := p.daemon.inspect(ctx, p.ownHelperName()); err != nil {
				return fmt.Errorf("the job's helper container: %w", err)
			}
		}
		return step()
	})
}

// inspectPatiently returns the zero value for a container that has gone. If ctx has ended, it still asks once.
func (d *daemon) inspectPatiently(ctx context.Context, name string) (found container.InspectResponse) {
	_ = retryUnanswered(ctx, func(bool) (err error) {
		found, err = d.inspect(context.WithoutCancel(ctx), name)
		return err
	})
	return found
}

// ensureContainer creates a container, unless an earlier try has. The name is the job's alone.
func (d *daemon) ensureContainer(ctx context.Context, spec client.ContainerCreateOptions) (id string, err error) {
	id, err = d.create(ctx, spec)
	if !nameTaken(err) {
		return id, err
	}
	found, err := d.inspect(ctx, spec.Name)
	if errdefs.IsNotFound(err) {
		return "", errStillCreating
	}
	return found.ID, err
}

// ensureStarted starts a container, unless it has run before. It returns its state after that.
func (d *daemon) ensureStarted(ctx context.Context, id string) (container.InspectResponse, error) {
	found, err := d.inspect(ctx, id)
	if err != nil || found.State.Status != container.StateCreated {
		return found, err
	}
	if err := d.start(ctx, id); err != nil {
		return found, err
	}
	return d.inspect(ctx, id)
}

// createNetwork leaves one network of that name, however often it has to ask. Before release 25, a daemon makes one for each request.
func (d *daemon) createNetwork(ctx context.Context, name string, options client.NetworkCreateOptions) error {
	return retryUnanswered(ctx, func(repeated bool) error {
		ctx, cancel := d.acting(ctx)
		defer cancel()
		if repeated {
			if found, err := d.keepOneNetwork(ctx, name); found || err != nil {
				return err
			}
		}
		_, err := d.NetworkCreate(ctx, name, options)
		if repeated && (err == nil || nameTaken(err)) { // the daemon may have been at work on the lost request
			_, err = d.keepOneNetwork(ctx, name)
		}
		return err
	})
}

func (d *daemon) keepOneNetwork(ctx context.Context, name string) (found bool, err error) {
	similar, err := d.NetworkList(ctx, client.NetworkListOptions{Filters: client.Filters{}.Add("name", name)})
	for _, each := range similar.Items {
		if each.Name != name {
			continue
		}
		if found {
			err = errors.Join(err, d.removeNetwork(ctx, each.ID))
		}
		found = true
	}
	return found, err
}
