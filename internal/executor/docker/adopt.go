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
	// sweepInterval is how often Adopt also looks for leftover networks and volumes.
	sweepInterval = 30 * time.Second
	// maxPlanSize bounds what is read of a helper's plan or record.
	maxPlanSize = 256 << 20
)

// Adopt implements executor.Executor. It also removes the containers, networks and volumes that belong to no job, and the kept jobs that are due.
func (e *Executor) Adopt(ctx context.Context) (adopted []executor.Placement) {
	found, err := e.takeInventory(ctx)
	if err != nil {
		return nil
	}
	for _, id := range found.leftoverContainers {
		err = errors.Join(err, e.daemon.remove(ctx, id))
	}
	for _, id := range found.leftoverNetworks {
		err = errors.Join(err, e.daemon.removeNetwork(ctx, id))
	}
	for _, name := range found.leftoverVolumes {
		err = errors.Join(err, e.daemon.removeVolume(ctx, name))
	}
	for _, helper := range found.orphans {
		p, adoptErr := e.adopt(ctx, helper)
		err = errors.Join(err, adoptErr)
		if p != nil {
			adopted = append(adopted, p)
		}
	}
	err = errors.Join(err, e.removeKeptJobs(ctx, found.kept))
	if err != nil && ctx.Err() == nil {
		e.adoptWarnings.Do(func() { e.log.Warn("What another manager left could not be adopted or removed yet", "error", err) })
	}
	return adopted
}

// FindJob implements executor.Executor.
func (e *Executor) FindJob(ctx context.Context, jobID int64, _ time.Time) (bool, error) {
	found, err := e.newPlacement(jobID).containers(ctx)
	if err != nil || len(found) == 0 {
		return false, err
	}
	for _, each := range found {
		if each.Labels[jobspec.RoleLabel] != jobspec.HelperRole {
			continue
		}
		encoded, _ := e.daemon.readFile(ctx, each.ID, jobspec.RecordFile, maxPlanSize) // any error leaves the question open
		if _, err := job.DecodeRecord(encoded); err == nil {
			return true, nil
		}
	}
	return false, errors.New("the job has containers without its record, which have yet to be removed")
}

// takeInventory lists and classifies the runner's objects on the daemon. It also updates what Ready and UsedConcurrentIDs return.
func (e *Executor) takeInventory(ctx context.Context) (_ inventoryReport, err error) {
	var seen inventory
	label := fmt.Sprintf("%s=%s", jobspec.OwnerLabel, e.owner)
	// Networks are listed first. The heartbeat of a network's creator is older than the network, so the containers include it.
	if time.Since(e.sweptAt) > sweepInterval {
		listCtx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		// If one of these lists fails, the next sweep will do.
		listed, _ := e.daemon.NetworkList(listCtx, client.NetworkListOptions{Filters: client.Filters{}.Add("label", label)})
		seen.networks = listed.Items
		e.sweptAt = time.Now()
		seen.volumes, _ = e.daemon.volumes(ctx, label)
	}
	e.mu.Lock()
	keptBeforeList := len(e.newlyKept)
	e.mu.Unlock()
	seen.containers, err = e.daemon.list(ctx, label)

	e.mu.Lock()
	defer e.mu.Unlock()
	e.unreachable = err
	if err != nil {
		return inventoryReport{}, err
	}
	for _, p := range e.newlyKept[:keptBeforeList] {
		e.untrackLocked(p)
	}
	e.newlyKept = slices.Delete(e.newlyKept, 0, keptBeforeList)
	found := seen.classify(e.managerID, e.tracked, time.Now())
	e.othersIDs = found.othersIDs
	return found, nil
}

// adopt takes over the job of a helper that has no manager. It returns nil if another manager was quicker,
// or if the helper has no record, in which case it removes the job.
func (e *Executor) adopt(ctx context.Context, helper container.Summary) (*placement, error) {
	orphan := e.newPlacement(jobOf(helper.Labels))
	orphan.helperID = helper.ID
	// Of two managers that rename the helper by its old name, only one succeeds.
	if oldName := nameOf(helper); oldName != orphan.ownHelperName() {
		_, err := e.daemon.ContainerRename(ctx, oldName, client.ContainerRenameOptions{NewName: orphan.ownHelperName()})
		if err != nil {
			return nil, ignoreNotFound(err)
		}
	}
	encoded, err := e.daemon.readFile(ctx, helper.ID, jobspec.RecordFile, maxPlanSize)
	if err != nil && !errdefs.IsNotFound(err) && helper.State != container.StateDead {
		return nil, err
	}
	record, err := job.DecodeRecord(encoded)
	if err != nil || record.ID != orphan.JobID {
		// Its manager died between its two writes, or was just removing it. Without the token, nobody can tell GitLab.
		return nil, orphan.tryRemove(ctx)
	}
	p := e.track(record)
	p.helperID = helper.ID
	p.adopted = true
	return p, nil
}

// resumeLaunch continues from where the job's last manager stopped. Unless both the helper and the build container have started,
// no hook or script has run. It then reads the plan back and removes the other containers, so that the launch starts over.
func (p *placement) resumeLaunch(ctx context.Context) error {
	all, err := p.containers(ctx)
	if err != nil {
		return err
	}
	helper, build := withRole(all, jobspec.HelperRole), withRole(all, jobspec.BuildRole)
	if hasStarted(helper) && hasStarted(build) || helper.ID == "" {
		return nil
	}
	encoded, err := p.daemon.readFile(ctx, p.helperID, job.PlanFile, maxPlanSize)
	// The agent has removed its plan, so the job has run and is half removed, or the agent is an older one that does not wait.
	if hasStarted(helper) && errdefs.IsNotFound(err) {
		if build.State == container.StateCreated {
			return p.daemon.start(ctx, p.BuildName())
		}
		return nil
	}
	if err != nil {
		return err
	}
	// A job's variables can make git run a command in the helper, which could edit the plan. A label cannot be changed.
	if digestOf(encoded) != helper.Labels[jobspec.PlanDigestLabel] {
		err = errors.New("its plan is another release's, or has been changed")
	} else {
		p.plan, err = job.DecodePlan(bytes.NewReader(encoded))
	}
	if err != nil {
		return job.Failf(gitlab.SystemFailure, "the job's manager went before the job started, and the next cannot start it: %v", err)
	}
	return p.removeBuildAndServices(ctx)
}

// withRole returns the job's container with that role, or the zero value.
func withRole(all []container.Summary, role string) container.Summary {
	if i := slices.IndexFunc(all, func(each container.Summary) bool { return each.Labels[jobspec.RoleLabel] == role }); i >= 0 {
		return all[i]
	}
	return container.Summary{}
}

func hasStarted(found container.Summary) bool {
	return found.ID != "" && found.State != container.StateCreated
}
