package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/image"
	"golang.org/x/sync/errgroup"

	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/registry"
)

// enrol makes the helper, unstarted, and puts in it all that another manager would need to go on.
func (p *placement) enrol(ctx context.Context) (err error) {
	e := p.executor
	spec := e.template.For(e.owner, p.plan)
	ownNetwork := spec.WantsNetwork()
	if ownNetwork {
		err = p.daemon.createNetwork(ctx, p.NetworkName(), spec.Network(e.manager))
	}
	// A daemon has about thirty networks to give unless it is told otherwise.
	if isOutOfNetworks(err) && !p.plan.OwnNetwork {
		e.log.Warn("The Docker daemon has run out of networks; widen its default-address-pools, or Podman's default_subnet_pools", "job", p.JobID)
		p.say("WARNING: The daemon has no network to spare, so the job's services cannot reach each other by name")
		ownNetwork, err = false, nil
	}
	if err != nil {
		return fmt.Errorf("creating the job's network: %w", err)
	}
	helper := spec.Helper(e.agentImage, e.manager, ownNetwork)
	if p.daemon.podman {
		if err := p.daemon.createReusedVolumes(ctx, helper.HostConfig.Mounts); err != nil {
			return err
		}
	}
	err = retryUnanswered(ctx, func(bool) (err error) {
		p.helper, err = p.daemon.ensureContainer(ctx, helper)
		return err
	})
	if err != nil {
		return fmt.Errorf("creating the job's helper container: %w", err)
	}
	return p.handOver(ctx)
}

// handOver copies the job into its helper. Anyone who may inspect a container could read its environment, but not its files.
func (p *placement) handOver(ctx context.Context) error {
	plan, err := p.plan.Encode()
	if err != nil {
		return err
	}
	record, _ := json.Marshal(p.record)
	files := map[string][]byte{job.PlanFile: plan, jobspec.RecordFile: record}
	if err := p.retry(ctx, func() error { return p.daemon.put(ctx, p.helper, "/", files) }); err != nil {
		return fmt.Errorf("copying the job into its helper container: %w", err)
	}
	return nil
}

// launch pulls the job's images, and starts its services and then the job.
func (p *placement) launch(ctx context.Context) error {
	plan := p.plan
	spec := p.executor.template.For(p.Owner, plan)
	images, err := p.pullImages(ctx)
	if err != nil {
		return err
	}
	var helper container.InspectResponse
	err = retryUnanswered(ctx, func(bool) (err error) {
		// By its name, as below: another manager may have taken the job over during the pulls.
		helper, err = p.daemon.inspect(ctx, p.HelperName(p.executor.manager))
		return err
	})
	if err != nil {
		return fmt.Errorf("the job's helper container: %w", err)
	}
	started := make([]jobspec.StartedService, len(plan.Services))
	var services errgroup.Group
	for position := range plan.Services {
		services.Go(func() (err error) {
			started[position], err = p.startService(ctx, spec, position, images[1+position], helper)
			return err
		})
	}
	if err := cmp.Or(services.Wait(), ctx.Err()); err != nil {
		return err
	}
	for position := range plan.Services {
		plan.Services[position].Endpoints = jobspec.Endpoints(plan.Services[position], images[1+position], started[position].Address)
	}
	entrypoint := jobspec.Entrypoint(plan.Build, images[0])
	plan.Build.RunsEntrypoint = len(entrypoint) > 0
	if plan.Build.RunsEntrypoint {
		plan.Build.Entrypoint = entrypoint
	}

	var making, starting errgroup.Group
	making.Go(func() error { return p.handOver(ctx) }) // the plan has grown
	making.Go(func() error {
		err := p.retry(ctx, func() error {
			_, err := p.daemon.ensureContainer(ctx, spec.Build(images[0], helper, started))
			return err
		})
		return startFailure("the build container", plan.Build.Image, err)
	})
	if err := making.Wait(); err != nil {
		return err
	}
	p.begun = true
	starting.Go(func() error {
		// By its name, so that this fails if another manager has taken the job over.
		if err := p.daemon.start(ctx, p.HelperName(p.executor.manager)); err != nil {
			return fmt.Errorf("starting the job's helper container: %w", err)
		}
		return nil
	})
	starting.Go(func() error {
		return startFailure("the build container", plan.Build.Image, p.daemon.start(ctx, p.BuildName()))
	})
	return starting.Wait()
}

// pullImages returns the job's image, and then those of its services.
func (p *placement) pullImages(ctx context.Context) ([]image.InspectResponse, error) {
	images := puller{p.daemon, registry.NewKeychain(p.plan.Logins), p.say}
	for _, warning := range images.keychain.Warnings {
		p.say("WARNING: " + warning)
	}
	var (
		all   []image.InspectResponse
		lines []string
	)
	for _, wanted := range append([]job.Container{p.plan.Build}, p.plan.Services...) {
		found, err := images.provide(ctx, wanted)
		if err != nil {
			return nil, err
		}
		all, lines = append(all, found), append(lines, fmt.Sprintf("The image %s is %s", wanted.Image, append(found.RepoDigests, found.ID)[0]))
	}
	p.say(strings.Join(lines, "\n"))
	return all, nil
}
