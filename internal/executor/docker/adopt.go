package docker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	sweepInterval = 30 * time.Second
	maxPlan       = 256 << 20
)

// Adopt implements executor.Executor.
func (e *Executor) Adopt(ctx context.Context) (adopted []executor.Placement) {
	found, err := e.look(ctx)
	if err != nil {
		return nil
	}
	for _, id := range found.strays {
		err = errors.Join(err, e.daemon.remove(ctx, id))
	}
	for _, id := range found.strayNetworks {
		err = errors.Join(err, e.daemon.removeNetwork(ctx, id))
	}
	for _, name := range found.strayVolumes {
		err = errors.Join(err, e.daemon.removeVolume(ctx, name))
	}
	for _, helper := range found.orphans {
		p, adoptErr := e.adopt(ctx, helper)
		err = errors.Join(err, adoptErr)
		if p != nil {
			adopted = append(adopted, p)
		}
	}
	if err != nil && ctx.Err() == nil {
		e.complaints.Do(func() { e.log.Warn("What another manager left could not be adopted or removed yet", "error", err) })
	}
	return adopted
}

func (e *Executor) look(ctx context.Context) (_ findings, err error) {
	var seen census
	label := fmt.Sprintf("%s=%s", jobspec.OwnerLabel, e.owner)
	// Networks come first: the beacon of a network's maker is older than it, and so is sure to be among the containers.
	if time.Since(e.sweptAt) > sweepInterval {
		asking, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		// If one of these lists fails, the next sweep will do.
		listed, _ := e.daemon.NetworkList(asking, client.NetworkListOptions{Filters: client.Filters{}.Add("label", label)})
		seen.networks = listed.Items
		e.sweptAt = time.Now()
		seen.volumes, _ = e.daemon.volumes(ctx, label)
	}
	seen.containers, err = e.daemon.list(ctx, label)

	e.mu.Lock()
	defer e.mu.Unlock()
	e.unreachable = err
	if err != nil {
		return findings{}, err
	}
	found := seen.review(e.manager, e.tracked, time.Now())
	e.othersSeats = found.othersSeats
	return found, nil
}

// adopt returns nil if another manager was quicker, or if there is no job to look after.
func (e *Executor) adopt(ctx context.Context, helper container.Summary) (*placement, error) {
	orphan := e.newPlacement(jobOf(helper.Labels))
	orphan.helper = helper.ID
	// Of two managers that rename the helper by its old name, only one succeeds.
	if oldName := nameOf(helper); oldName != orphan.ownHelperName() {
		_, err := e.daemon.ContainerRename(ctx, oldName, client.ContainerRenameOptions{NewName: orphan.ownHelperName()})
		if err != nil {
			return nil, unlessGone(err)
		}
	}
	encoded, err := e.daemon.get(ctx, helper.ID, jobspec.RecordFile, maxPlan)
	if err != nil && !errdefs.IsNotFound(err) && helper.State != container.StateDead {
		return nil, err
	}
	record, err := job.DecodeRecord(encoded)
	if err != nil || record.ID != orphan.JobID {
		// Its manager died between its two writes, or was just removing it. Without the token, nobody can tell GitLab.
		return nil, orphan.destroy(ctx)
	}
	p := e.track(record)
	p.helper = helper.ID
	p.adopted = true
	return p, nil
}

// pickUp finds out how far the job's last manager had got.
func (p *placement) pickUp(ctx context.Context) error {
	all, err := p.containers(ctx)
	if err != nil {
		return err
	}
	unstarted := func(role string) bool {
		return slices.ContainsFunc(all, func(each container.Summary) bool {
			return each.Labels[jobspec.RoleLabel] == role && each.State == container.StateCreated
		})
	}
	switch {
	case unstarted(jobspec.HelperRole):
		encoded, err := p.daemon.get(ctx, p.helper, job.PlanFile, maxPlan)
		if err != nil {
			return err
		}
		if p.plan, err = job.DecodePlan(bytes.NewReader(encoded)); err != nil {
			return job.Failf(gitlab.SystemFailure, "the job's manager went before the job started, and the next cannot start it: %v", err)
		}
		return p.removeOthers(ctx)
	case unstarted(jobspec.BuildRole):
		return p.daemon.start(ctx, p.BuildName())
	}
	return nil
}
