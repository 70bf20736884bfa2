package docker

import (
	"context"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/versions"

	"github.com/berth-ci/berth/internal/backoff"
)

const (
	// podmanWaitRelease is the first Podman whose wait call is used. Earlier ones keep a core busy for as long as each wait lasts.
	podmanWaitRelease = "4.6"
	// pollInterval is how often a container is inspected instead, which is how often later ones look.
	pollInterval = 250 * time.Millisecond
)

// awaitExit waits until a container has exited or gone, even through a restart of the daemon. It returns false if ctx ends first.
func (d *daemon) awaitExit(ctx context.Context, id string) bool {
	var pace backoff.Backoff
	for !d.waitOnce(ctx, id, container.WaitConditionNotRunning) {
		if !backoff.Sleep(ctx, pace.Next(nil)) {
			return false
		}
	}
	return true
}

// waitOnce waits until a container has reached the condition or gone. It returns false if the wait ends before that.
func (d *daemon) waitOnce(ctx context.Context, id string, condition container.WaitCondition) bool {
	ctx, cancel := d.callContext(ctx, time.Hour)
	defer cancel()
	if d.podman && versions.LessThan(d.release, podmanWaitRelease) {
		for !d.hasReached(ctx, id, condition) {
			if !backoff.Sleep(ctx, pollInterval) {
				return false
			}
		}
		return true
	}
	waiting := d.ContainerWait(ctx, id, client.ContainerWaitOptions{Condition: condition})
	select {
	case result := <-waiting.Result:
		return result.Error == nil || d.hasReached(ctx, id, condition) // the error may be the wait's own
	case err := <-waiting.Error:
		return errdefs.IsNotFound(err)
	}
}

// hasReached inspects a container, and reports whether it has reached the condition or gone.
func (d *daemon) hasReached(ctx context.Context, id string, condition container.WaitCondition) bool {
	found, err := d.inspect(ctx, id)
	if err != nil {
		return errdefs.IsNotFound(err)
	}
	return condition == container.WaitConditionNotRunning && !found.State.Running && found.State.Status != podmanStopping
}
