package docker

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/moby/moby/api/types/image"
	"golang.org/x/sync/errgroup"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/registry"
)

// concurrentPulls is for one job. The daemon has its own limit on the layers that it downloads at once.
const concurrentPulls = 4

// jobImages are a job's images as the daemon has them. The services' are in the plan's order.
type jobImages struct {
	build    image.InspectResponse
	services []image.InspectResponse
	// stepRunner is zero unless the job copies that program.
	stepRunner image.InspectResponse
}

// pullImages gets the job's images onto the daemon, side by side, and logs which each name stands for.
func (p *placement) pullImages(ctx context.Context, waiting func(job.Delay)) (jobImages, error) {
	keychain := registry.NewKeychain(p.plan.Logins)
	for _, warning := range keychain.Warnings {
		p.logLine("WARNING: " + warning)
	}
	wanted := append([]job.Container{p.plan.Build}, p.plan.Services...)
	if p.plan.StepRunner.IsCopied() {
		wanted = append(wanted, p.plan.StepRunner.From)
	}
	found := make([]image.InspectResponse, len(wanted))
	delays := pullDelays{report: waiting, delays: make([]job.Delay, len(wanted))}
	pulls, ctx := errgroup.WithContext(ctx)
	pulls.SetLimit(concurrentPulls)
	for _, positions := range positionsByName(wanted) {
		pulls.Go(func() (err error) {
			for _, i := range positions {
				images := puller{daemon: p.daemon, keychain: keychain, logLine: p.logLine, waiting: func(delay job.Delay) { delays.set(i, delay) }}
				if found[i], err = images.ensureImage(ctx, wanted[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := pulls.Wait(); err != nil {
		return jobImages{}, err
	}

	var lines []string
	for i, each := range found {
		digest := each.ID
		if len(each.RepoDigests) > 0 {
			digest = each.RepoDigests[0]
		}
		lines = append(lines, fmt.Sprintf("The image %s is %s", wanted[i].Image, digest))
	}
	p.logLine(strings.Join(lines, "\n"))
	images := jobImages{build: found[0], services: found[1:][:len(p.plan.Services)]}
	if p.plan.StepRunner.IsCopied() {
		images.stepRunner = found[len(found)-1]
	}
	return images, nil
}

// positionsByName groups the containers that name one image. Their pulls must take turns, since each may point the name at another platform.
func positionsByName(containers []job.Container) (groups [][]int) {
	for position, container := range containers {
		group := slices.IndexFunc(groups, func(group []int) bool { return containers[group[0]].Image == container.Image })
		if group < 0 {
			groups = append(groups, []int{position})
		} else {
			groups[group] = append(groups[group], position)
		}
	}
	return groups
}

// pullDelays gives a job one reason for its wait, however many of its pulls are slow: the first that is failing, or else the first.
type pullDelays struct {
	report func(job.Delay)
	mu     sync.Mutex
	delays []job.Delay
}

func (d *pullDelays) set(position int, delay job.Delay) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.delays[position] = delay
	chosen := slices.IndexFunc(d.delays, func(delay job.Delay) bool { return delay.Reason != "" })
	if chosen < 0 {
		chosen = slices.IndexFunc(d.delays, func(delay job.Delay) bool { return !delay.IsZero() })
	}
	d.report(d.delays[max(chosen, 0)])
}
