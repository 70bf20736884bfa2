package agent

import (
	"context"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/joblog"
)

// managerFileInterval is how often the files that the manager writes are looked at.
const managerFileInterval = 200 * time.Millisecond

// watchContainers takes the build container's connection as soon as it comes, so that the container's end is noticed during the checkout.
func (c *containerBackend) watchContainers(ctx context.Context, log *joblog.Log, gone func()) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	watchers.Go(func() { c.watchConnection(ctx, log, gone) })
	watchers.Go(func() { c.watchManagerFiles(ctx, log, gone) })
	return func() {
		cancel()
		watchers.Wait()
	}
}

func (c *containerBackend) watchConnection(ctx context.Context, log *joblog.Log, gone func()) {
	build, err := c.listener.Accept(ctx, log.Stream(joblog.Commands, joblog.Stdout), log.Stream(joblog.Commands, joblog.Stderr))
	if err != nil {
		return
	}
	c.build = build
	close(c.connected)
	select {
	case <-build.Gone():
		gone()
	case <-ctx.Done():
	}
}

// watchManagerFiles covers a build container that has not connected: the manager says why, or that it has ended.
func (c *containerBackend) watchManagerFiles(ctx context.Context, log *joblog.Log, gone func()) {
	var logged string
	for backoff.Sleep(ctx, managerFileInterval) {
		if exists(c.buildEndedFile) {
			gone()
			return
		}
		if line := readJobFile(c.delayFile); line != "" && line != logged {
			log.Printf("%s", line)
			logged = line
		}
	}
}
