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

// partingLag is how long after the build container the helper ends, when a job ends as it should.
const partingLag = 500 * time.Millisecond

// watch returns nil once the helper has ended. Until then it tells the agent, which is the log's writer, what becomes of the others.
func (p *placement) watch(ctx context.Context) error {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	watching, stop := context.WithCancel(ctx)
	defer stop()
	watchers.Go(func() { p.watchBuild(watching) })
	watchers.Go(func() { p.watchServices(watching) })
	if !p.daemon.awaitExit(ctx, p.helper) {
		return ctx.Err()
	}
	return nil
}

// watchBuild tells the agent of a build container that ends without it.
func (p *placement) watchBuild(ctx context.Context) {
	if !p.daemon.awaitExit(ctx, p.BuildName()) {
		return
	}
	if backoff.Sleep(ctx, partingLag) {
		p.tell(ctx, job.BuildEndedFile, "")
	}
}

func (p *placement) watchServices(ctx context.Context) {
	var services []container.Summary
	_ = backoff.Retry(ctx, anyError, func() (err error) {
		services, err = p.services(ctx)
		return err
	})
	var (
		watchers sync.WaitGroup
		telling  sync.Mutex
	)
	defer watchers.Wait()
	for _, service := range services {
		watchers.Go(func() {
			if !p.daemon.awaitExit(ctx, service.ID) {
				return
			}
			telling.Lock()
			defer telling.Unlock()
			p.tellOfEndedServices(ctx)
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
			p.tell(ctx, job.DockerServiceLogsFile, encoded)
			relayed = encoded
		}
	}
}

func (p *placement) tellOfEndedServices(ctx context.Context) {
	_ = backoff.Retry(ctx, unanswered, func() error {
		ended, notice, err := p.endedServices(ctx)
		if err != nil {
			return err
		}
		if notice != "" {
			p.executor.log.Info("Job's service has died", "job", p.JobID, "notice", notice)
			p.tell(ctx, job.DockerNoticeFile, notice)
		}
		p.tell(ctx, job.DockerEndedServicesFile, ended.Encode())
		return nil
	})
}

func (p *placement) services(ctx context.Context) ([]container.Summary, error) {
	all, err := p.containers(ctx)
	all = slices.DeleteFunc(all, func(each container.Summary) bool { return each.Labels[jobspec.RoleLabel] != jobspec.ServiceRole })
	slices.SortFunc(all, func(a, b container.Summary) int {
		return strings.Compare(a.Labels[jobspec.ServiceLabel], b.Labels[jobspec.ServiceLabel])
	})
	return all, err
}

func (p *placement) tell(ctx context.Context, file, text string) {
	err := backoff.Retry(ctx, unanswered, func() error {
		return p.daemon.put(ctx, p.helper, path.Dir(file), map[string][]byte{path.Base(file): []byte(text)})
	})
	if unlessGone(err) != nil {
		p.executor.log.Warn("Job's agent could not be told of its other containers", "job", p.JobID, "error", err)
	}
}
