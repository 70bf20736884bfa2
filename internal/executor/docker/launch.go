package docker

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/job"
)

// createHelper creates the job's helper without starting it, and copies into it all that another manager would need to go on.
func (p *placement) createHelper(ctx context.Context) error {
	e := p.executor
	spec := e.template.For(e.owner, p.plan)
	ownNetwork, err := p.createNetworkIfWanted(ctx, spec)
	if err != nil {
		return fmt.Errorf("creating the job's network: %w", err)
	}
	helper := spec.Helper(e.agentImage, e.managerID, ownNetwork)
	plan, err := p.plan.Encode()
	if err != nil {
		return err
	}
	helper.Config.Labels[jobspec.PlanDigestLabel] = digestOf(plan)
	if p.daemon.podman {
		if err := p.daemon.createReusedVolumes(ctx, helper.HostConfig.Mounts); err != nil {
			return err
		}
	}
	err = retryThroughOutage(ctx, func(bool) (err error) {
		p.helperID, err = p.daemon.ensureContainer(ctx, helper)
		return err
	})
	if err != nil {
		return fmt.Errorf("creating the job's helper container: %w", err)
	}
	return p.writePlanAndRecord(ctx, plan)
}

func digestOf(plan []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(plan)) }

// createNetworkIfWanted reports whether the job now has a network of its own. A daemon has about thirty to give by default,
// so a job that did not ask for one does without when they run out.
func (p *placement) createNetworkIfWanted(ctx context.Context, spec jobspec.Job) (bool, error) {
	if !spec.WantsNetwork() {
		return false, nil
	}
	e := p.executor
	bridgeOptions, err := p.daemon.bridgeOptions(ctx)
	if err != nil {
		return false, err
	}
	err = p.daemon.createNetwork(ctx, p.NetworkName(), spec.Network(e.managerID, bridgeOptions))
	if isOutOfNetworks(err) && !p.plan.OwnNetwork {
		e.log.Warn("The Docker daemon has run out of networks; widen its default-address-pools, or Podman's default_subnet_pools", "job", p.JobID)
		p.logLine("WARNING: The daemon has no network to spare, so the job's services cannot reach each other by name")
		return false, nil
	}
	return err == nil, err
}

// writePlanAndRecord copies the job into its helper, as files. A container's environment would show to anyone who may inspect it.
func (p *placement) writePlanAndRecord(ctx context.Context, plan []byte) error {
	record, _ := json.Marshal(p.record)
	files := map[string][]byte{job.PlanFile: plan, jobspec.RecordFile: record}
	err := p.retry(ctx, func() error { return p.daemon.writeFiles(ctx, p.helperID, "/", files) })
	if err != nil {
		return fmt.Errorf("copying the job into its helper container: %w", err)
	}
	return nil
}

// ensureRunning does what is left to do before the job runs. For an adopted job that may be nothing.
func (p *placement) ensureRunning(ctx context.Context, observer executor.Observer) error {
	if p.adopted {
		if err := p.retry(ctx, func() error { return p.resumeLaunch(ctx) }); err != nil {
			return err
		}
	}
	if p.plan == nil {
		return nil
	}
	err := p.launch(ctx, observer)
	if !p.startRequested || !isConnectionError(err) {
		return err
	}
	// The connection broke during a start, which may have taken effect, so the job must go on.
	if retryErr := p.finishStarting(ctx); retryErr != nil {
		return err
	}
	return nil
}

// helperDelay is how long the pulls and the services may take before the helper is started by itself. If they are quicker, it starts together with the build container.
const helperDelay = 100 * time.Millisecond

// launch pulls the job's images, and starts its services and then the job. Meanwhile the helper already fills the project folder.
func (p *placement) launch(ctx context.Context, observer executor.Observer) error {
	spec := p.executor.template.For(p.Owner, p.plan)
	stopEarlyStart := p.startHelperAfter(ctx, helperDelay)
	defer stopEarlyStart()
	images, err := p.pullImages(ctx, observer.Waiting)
	if err != nil {
		return err
	}
	var helper container.InspectResponse
	err = retryThroughOutage(ctx, func(bool) (err error) {
		helper, err = p.daemon.inspectDuringLaunch(ctx, p.ownHelperName()) // another manager may have adopted the job during the pulls
		return err
	})
	if err != nil {
		return fmt.Errorf("the job's helper container: %w", err)
	}
	services, err := p.startServices(ctx, spec, images.services, helper)
	if err != nil {
		return err
	}
	stopEarlyStart()

	var steps errgroup.Group
	steps.Go(func() error { return p.writeLaunch(ctx, newLaunch(p.plan, images, services)) })
	steps.Go(func() error { return p.installStepRunner(ctx, spec, images.stepRunner) })
	steps.Go(func() error { return p.createBuild(ctx, spec.Build(images.build, helper, services)) })
	if err := steps.Wait(); err != nil {
		return err
	}
	return p.startHelperAndBuild(ctx)
}

// startHelperAfter starts the helper after a delay, unless stop comes first. Stop waits for a start that has begun, and may be called twice.
// The agent runs no hook or script until the build container has started, so the job can still go elsewhere.
func (p *placement) startHelperAfter(ctx context.Context, delay time.Duration) (stop func()) {
	waiting, cancel := context.WithCancel(ctx)
	var starting sync.WaitGroup
	starting.Go(func() {
		if backoff.Sleep(waiting, delay) {
			_ = p.daemon.start(ctx, p.ownHelperName()) // startHelperAndBuild asks again, and reports an error
		}
	})
	return func() {
		cancel()
		starting.Wait()
	}
}

// newLaunch returns what is known only once the images are pulled and the services run.
func newLaunch(plan *job.Plan, images jobImages, started []jobspec.StartedService) job.Launch {
	launch := job.Launch{Preamble: plan.Preamble, Endpoints: map[int][]string{}, Entrypoint: jobspec.Entrypoint(plan.Build, images.build)}
	for position, service := range plan.Services {
		launch.Endpoints[position] = jobspec.Endpoints(service, images.services[position], started[position].Address)
	}
	return launch
}

func (p *placement) writeLaunch(ctx context.Context, launch job.Launch) error {
	files := map[string][]byte{path.Base(job.LaunchFile): launch.Encode()}
	err := p.retry(ctx, func() error { return p.daemon.writeFiles(ctx, p.helperID, path.Dir(job.LaunchFile), files) })
	if err != nil {
		return fmt.Errorf("copying the job into its helper container: %w", err)
	}
	return nil
}

func (p *placement) createBuild(ctx context.Context, spec client.ContainerCreateOptions) error {
	err := p.retry(ctx, func() error {
		_, err := p.daemon.ensureContainer(ctx, spec)
		return err
	})
	return startFailure("the build container", p.plan.Build.Image, err)
}

// startHelperAndBuild asks once for both starts. The helper may be running already, or have been stopped before it ran any job code.
// It does not retry, since a second start could run a helper again that has finished the job.
func (p *placement) startHelperAndBuild(ctx context.Context) error {
	p.startRequested = true
	var starts errgroup.Group
	starts.Go(func() error {
		if err := p.daemon.start(ctx, p.ownHelperName()); err != nil {
			return fmt.Errorf("starting the job's helper container: %w", err)
		}
		return nil
	})
	starts.Go(func() error {
		err := p.daemon.start(ctx, p.BuildName())
		return startFailure("the build container", p.plan.Build.Image, err)
	})
	return starts.Wait()
}

// finishStarting starts those of the job's containers that have never run.
func (p *placement) finishStarting(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return backoff.Retry(ctx, isConnectionError, func() error {
		all, err := p.containers(ctx)
		if err != nil {
			return err
		}
		for _, each := range all {
			if each.State != container.StateCreated {
				continue
			}
			if err := p.daemon.start(ctx, each.ID); err != nil {
				return err
			}
		}
		return nil
	})
}
