package docker

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/job"
)

// helperExitLag is how long after the build container the helper ends, when a job ends as it should.
const helperExitLag = 500 * time.Millisecond

// watch waits until the helper has ended, or returns the error of ctx. Meanwhile it tells the agent, which alone may write the log,
// what becomes of the build container and the services.
func (p *placement) watch(ctx context.Context) error {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	watchCtx, stop := context.WithCancel(ctx)
	defer stop()
	watchers.Go(func() { p.watchBuild(watchCtx) })
	watchers.Go(func() { p.watchServices(watchCtx) })
	if !p.daemon.awaitExit(ctx, p.helperID) {
		return ctx.Err()
	}
	return nil
}

// watchBuild tells the agent of a build container that ends without it.
func (p *placement) watchBuild(ctx context.Context) {
	if !p.daemon.awaitExit(ctx, p.BuildName()) {
		return
	}
	if backoff.Sleep(ctx, helperExitLag) {
		p.writeForAgent(ctx, job.BuildEndedFile, "")
	}
}

// watchServices tells the agent of each service that ends, and relays their logs if the job asked for that.
func (p *placement) watchServices(ctx context.Context) {
	var services []container.Summary
	_ = backoff.Retry(ctx, anyError, func() (err error) {
		services, err = p.services(ctx)
		return err
	})
	var (
		watchers  sync.WaitGroup
		reporting sync.Mutex
	)
	defer watchers.Wait()
	for _, service := range services {
		watchers.Go(func() {
			if !p.daemon.awaitExit(ctx, service.ID) {
				return
			}
			reporting.Lock()
			defer reporting.Unlock()
			p.reportEndedServices(ctx)
		})
	}
	if p.record.DebugServices {
		p.relayServiceLogs(ctx, services)
	}
}

// relayServiceLogs copies the services' last lines to the agent whenever they change, until ctx ends.
func (p *placement) relayServiceLogs(ctx context.Context, services []container.Summary) {
	var relayed string
	for backoff.Sleep(ctx, job.ServiceLogInterval) {
		logs := make([]job.ServiceLog, len(services))
		for i, service := range services {
			logs[i] = job.ServiceLog{
				Name:  service.Labels[jobspec.ServiceLabel],
				Lines: p.daemon.lastLines(ctx, service.ID, job.ServiceLogLines, true),
			}
		}
		if encoded := p.record.EncodeServiceLogs(logs); encoded != relayed {
			p.writeForAgent(ctx, job.DockerServiceLogsFile, encoded)
			relayed = encoded
		}
	}
}

// reportEndedServices gives the agent the list of all services that have ended so far.
func (p *placement) reportEndedServices(ctx context.Context) {
	_ = backoff.Retry(ctx, isConnectionError, func() error {
		ended, notice, err := p.endedServices(ctx)
		if err != nil {
			return err
		}
		if notice != "" {
			p.executor.log.Info("Job's service has died", "job", p.JobID, "notice", notice)
			p.writeForAgent(ctx, job.DockerNoticeFile, notice)
		}
		p.writeForAgent(ctx, job.DockerEndedServicesFile, ended.Encode())
		return nil
	})
}

// services lists the job's service containers, sorted by name.
func (p *placement) services(ctx context.Context) ([]container.Summary, error) {
	all, err := p.containers(ctx)
	all = slices.DeleteFunc(all, func(each container.Summary) bool { return each.Labels[jobspec.RoleLabel] != jobspec.ServiceRole })
	slices.SortFunc(all, func(a, b container.Summary) int {
		return strings.Compare(a.Labels[jobspec.ServiceLabel], b.Labels[jobspec.ServiceLabel])
	})
	return all, err
}

// writeForAgent writes a file in the helper, where the agent looks for it.
func (p *placement) writeForAgent(ctx context.Context, file, text string) {
	err := backoff.Retry(ctx, isConnectionError, func() error {
		return p.daemon.writeFiles(ctx, p.helperID, path.Dir(file), map[string][]byte{path.Base(file): []byte(text)})
	})
	if ignoreNotFound(err) != nil {
		p.executor.log.Warn("Job's agent could not be told of its other containers", "job", p.JobID, "error", err)
	}
}
