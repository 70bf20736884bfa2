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

// outageTimeout is how long a job that is being placed waits for its daemon to answer again.
const outageTimeout = 15 * time.Second

// errStillCreating means that the daemon is still at work on a request whose answer was lost.
var errStillCreating = errors.New("the daemon is still creating a container of that name")

// retryThroughOutage repeats a step until the daemon answers it, or has been away for outageTimeout since the step first failed.
// A request may take effect although its answer is lost, so the step must be safe to repeat.
func retryThroughOutage(ctx context.Context, step func(repeated bool) error) error {
	var deadline time.Time // zero until a try has failed
	isRetryable := func(err error) bool {
		return (isConnectionError(err) || errors.Is(err, errStillCreating)) && time.Now().Before(deadline)
	}
	return backoff.Retry(ctx, isRetryable, func() error {
		repeated := !deadline.IsZero()
		began := time.Now()
		err := step(repeated)
		switch {
		case !repeated:
			deadline = time.Now().Add(outageTimeout)
		case isBrokenConnection(err): // a slow daemon was at work until the connection broke again, and that is no outage
			deadline = deadline.Add(time.Since(began))
		}
		return err
	})
}

// anyError makes backoff.Retry try again after every error.
func anyError(error) bool { return true }

// retry is retryThroughOutage for a job that has its helper. An outage also stops the heartbeat, so before each repeat
// it checks that no other manager has adopted the job.
func (p *placement) retry(ctx context.Context, step func() error) error {
	return retryThroughOutage(ctx, func(repeated bool) error {
		if repeated {
			if _, err := p.daemon.inspectDuringLaunch(ctx, p.ownHelperName()); err != nil {
				return fmt.Errorf("the job's helper container: %w", err)
			}
		}
		return step()
	})
}

// inspectWithRetry inspects a container through an outage. It returns the zero value if the container has gone or no answer comes.
// If ctx has ended, it still asks once.
func (d *daemon) inspectWithRetry(ctx context.Context, name string) (found container.InspectResponse) {
	_ = retryThroughOutage(ctx, func(bool) (err error) {
		found, err = d.inspect(context.WithoutCancel(ctx), name)
		return err
	})
	return found
}

// ensureContainer creates a container, or finds the one that an earlier try created. Only this job uses its name.
func (d *daemon) ensureContainer(ctx context.Context, spec client.ContainerCreateOptions) (id string, err error) {
	id, err = d.create(ctx, spec)
	if !isNameConflict(err) {
		return id, err
	}
	found, err := d.inspectDuringLaunch(ctx, spec.Name)
	if errdefs.IsNotFound(err) {
		return "", errStillCreating
	}
	return found.ID, err
}

// ensureStarted starts a container, unless it has run before. It returns its state after that.
func (d *daemon) ensureStarted(ctx context.Context, id string) (container.InspectResponse, error) {
	found, err := d.inspectDuringLaunch(ctx, id)
	if err != nil || found.State.Status != container.StateCreated {
		return found, err
	}
	if err := d.start(ctx, id); err != nil {
		return found, err
	}
	return d.inspectDuringLaunch(ctx, id)
}
