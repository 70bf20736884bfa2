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
	// Before podmanWaits, Podman keeps a core busy for as long as each wait lasts. From then on it looks every pollInterval.
	podmanWaits  = "4.6"
	pollInterval = 250 * time.Millisecond
)

// awaitExit returns false if ctx ends first. It waits through a restart of the daemon.
func (d *daemon) awaitExit(ctx context.Context, id string) bool {
	var pace backoff.Backoff
	for !d.waitOnce(ctx, id, container.WaitConditionNotRunning) {
		if !backoff.Sleep(ctx, pace.Next(nil)) {
			return false
		}
	}
	return true
}

// waitOnce returns false if the wait ends before the container has come to the condition, or has gone.
func (d *daemon) waitOnce(ctx context.Context, id string, condition container.WaitCondition) bool {
	ctx, cancel := d.within(ctx, time.Hour)
	defer cancel()
	if d.podman && versions.LessThan(d.release, podmanWaits) {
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

func (d *daemon) hasReached(ctx context.Context, id string, condition container.WaitCondition) bool {
	found, err := d.inspect(ctx, id)
	if err != nil {
		return errdefs.IsNotFound(err)
	}
	return condition == container.WaitConditionNotRunning && !found.State.Running && found.State.Status != podmanStopping
}
