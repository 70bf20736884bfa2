package docker

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/api/types/volume"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/job"
)

// abandonedAfter is the age at which a manager's own container that does not run is removed.
// It is far longer than a manager takes between creating a container and starting it.
const abandonedAfter = 5 * time.Minute

// inventory lists one runner's objects on the daemon.
type inventory struct {
	containers []container.Summary
	networks   []network.Summary
	volumes    []volume.Volume
}

// jobOf returns the id of the job that an object belongs to, or 0.
func jobOf(labels map[string]string) int64 {
	id, _ := strconv.ParseInt(labels[jobspec.JobLabel], 10, 64)
	return id
}

// nameOf returns a container's own name. The names that links add have a second slash.
func nameOf(each container.Summary) string {
	for _, name := range each.Names {
		if strings.Count(name, "/") == 1 {
			return name[1:]
		}
	}
	return ""
}

// inventoryReport is what Adopt acts on.
type inventoryReport struct {
	// orphans are the helpers of jobs that have no manager.
	orphans []container.Summary
	// kept are the failed jobs that stay for debugging, each with its helper's id.
	kept []executor.KeptJob[string]
	// The leftovers belong to no job.
	leftoverContainers []string
	leftoverNetworks   []string
	leftoverVolumes    []string
	// othersIDs are those of the jobs that other managers have, or that are kept and so still use their volumes.
	othersIDs []job.ConcurrentIDs
}

// classify finds the jobs to adopt and the objects to remove, for the manager self, which has the tracked jobs.
func (inv inventory) classify(self string, tracked map[int64]job.ConcurrentIDs, now time.Time) (found inventoryReport) {
	living := inv.livingManagers()
	delete(living, self) // a job that this manager does not track is free, even if it has this manager's name
	hasHelper := inv.jobsWithHelper()
	hasManager := inv.jobsOf(living)
	hasRunningBuild := inv.jobsWithRunningBuild()
	isTracked := func(id int64) bool {
		_, ok := tracked[id]
		return ok
	}
	// isLeftOver reports whether an object of that job has nobody to remove it.
	isLeftOver := func(id int64) bool { return !isTracked(id) && !hasHelper[id] }

	for _, each := range inv.containers {
		id := jobOf(each.Labels)
		isHelper := each.Labels[jobspec.RoleLabel] == jobspec.HelperRole
		keptUntil := jobspec.KeptUntil(nameOf(each))
		switch {
		case isTracked(id):
		case isHelper && !keptUntil.IsZero():
			found.kept = append(found.kept, executor.KeptJob[string]{ID: id, Handle: each.ID, Until: keptUntil, HasExited: !hasRunningBuild[id]})
			found.othersIDs = append(found.othersIDs, concurrentIDsOf(each.Labels))
		case isHelper && living[jobspec.ManagerOf(nameOf(each))]:
			found.othersIDs = append(found.othersIDs, concurrentIDsOf(each.Labels))
		case isHelper && hasManager[id]: // its manager was killed while the daemon made it, and the next has made another
			found.leftoverContainers = append(found.leftoverContainers, each.ID)
		case isHelper:
			found.orphans = append(found.orphans, each)
		case id != 0 && isLeftOver(id), id == 0 && isAbandoned(each, now):
			found.leftoverContainers = append(found.leftoverContainers, each.ID)
		}
	}
	for _, each := range inv.networks {
		// A living manager may be about to create the network's helper.
		if isLeftOver(jobOf(each.Labels)) && !living[each.Labels[jobspec.ManagerLabel]] {
			found.leftoverNetworks = append(found.leftoverNetworks, each.ID)
		}
	}
	for _, each := range inv.volumes {
		if id := jobOf(each.Labels); id != 0 && isLeftOver(id) {
			found.leftoverVolumes = append(found.leftoverVolumes, each.Name)
		}
	}
	return found
}

// livingManagers returns the managers whose heartbeat container runs.
func (inv inventory) livingManagers() map[string]bool {
	living := map[string]bool{}
	for _, each := range inv.containers {
		if each.Labels[jobspec.RoleLabel] == jobspec.HeartbeatRole {
			manager := each.Labels[jobspec.ManagerLabel]
			living[manager] = each.State == container.StateRunning || each.State == container.StatePaused
		}
	}
	return living
}

func (inv inventory) jobsWithHelper() map[int64]bool {
	jobs := map[int64]bool{}
	for _, each := range inv.containers {
		if each.Labels[jobspec.RoleLabel] == jobspec.HelperRole {
			jobs[jobOf(each.Labels)] = true
		}
	}
	return jobs
}

func (inv inventory) jobsWithRunningBuild() map[int64]bool {
	jobs := map[int64]bool{}
	for _, each := range inv.containers {
		if each.Labels[jobspec.RoleLabel] == jobspec.BuildRole && each.State == container.StateRunning {
			jobs[jobOf(each.Labels)] = true
		}
	}
	return jobs
}

// jobsOf returns the jobs whose helper has the name of one of those managers.
func (inv inventory) jobsOf(managers map[string]bool) map[int64]bool {
	jobs := map[int64]bool{}
	for _, each := range inv.containers {
		if managers[jobspec.ManagerOf(nameOf(each))] {
			jobs[jobOf(each.Labels)] = true
		}
	}
	return jobs
}

// isAbandoned reports whether a container of a manager's own does not run, and is too old to be about to.
func isAbandoned(own container.Summary, now time.Time) bool {
	return own.State != container.StateRunning && now.Sub(time.Unix(own.Created, 0)) > abandonedAfter
}

func concurrentIDsOf(labels map[string]string) (ids job.ConcurrentIDs) {
	_ = json.Unmarshal([]byte(labels[jobspec.ConcurrentIDsLabel]), &ids) // at worst, two jobs take turns in one folder
	return ids
}
