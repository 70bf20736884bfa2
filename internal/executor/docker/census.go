package docker

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/api/types/volume"

	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/job"
)

// settlingTime is far longer than a living manager takes between making a container and using it.
const settlingTime = 5 * time.Minute

// census is what the daemon holds of one runner.
type census struct {
	containers []container.Summary
	networks   []network.Summary
	volumes    []volume.Volume
}

func jobOf(labels map[string]string) int64 {
	id, _ := strconv.ParseInt(labels[jobspec.JobLabel], 10, 64)
	return id
}

// nameOf skips the names that links add, which have a second slash.
func nameOf(each container.Summary) string {
	for _, name := range each.Names {
		if strings.Count(name, "/") == 1 {
			return name[1:]
		}
	}
	return ""
}

// findings are what a manager must act on.
type findings struct {
	// orphans are the helpers of jobs that have no manager.
	orphans []container.Summary
	// These belong to no job.
	strays, strayNetworks, strayVolumes []string
	othersSeats                         []job.Seat
}

func (c census) review(self string, tracked map[int64]job.Seat, now time.Time) (found findings) {
	living := c.livingManagers()
	delete(living, self) // a job that this manager does not track is free, even if it has this manager's name
	hasHelper := c.jobsWithHelper()
	isTracked := func(id int64) bool {
		_, ok := tracked[id]
		return ok
	}
	// isLeftOver reports whether an object of that job has nobody to remove it.
	isLeftOver := func(id int64) bool { return !isTracked(id) && !hasHelper[id] }

	for _, each := range c.containers {
		id := jobOf(each.Labels)
		isHelper := each.Labels[jobspec.RoleLabel] == jobspec.HelperRole
		switch {
		case isTracked(id):
		case isHelper && living[jobspec.ManagerOf(nameOf(each))]:
			found.othersSeats = append(found.othersSeats, seatOf(each.Labels))
		case isHelper:
			found.orphans = append(found.orphans, each)
		case id != 0 && isLeftOver(id), id == 0 && isAbandoned(each, now):
			found.strays = append(found.strays, each.ID)
		}
	}
	for _, each := range c.networks {
		// A living manager may be about to create the network's helper.
		if isLeftOver(jobOf(each.Labels)) && !living[each.Labels[jobspec.ManagerLabel]] {
			found.strayNetworks = append(found.strayNetworks, each.ID)
		}
	}
	for _, each := range c.volumes {
		if id := jobOf(each.Labels); id != 0 && isLeftOver(id) {
			found.strayVolumes = append(found.strayVolumes, each.Name)
		}
	}
	return found
}

// livingManagers returns the managers whose heartbeat container runs.
func (c census) livingManagers() map[string]bool {
	living := map[string]bool{}
	for _, each := range c.containers {
		if each.Labels[jobspec.RoleLabel] == jobspec.BeaconRole {
			manager := each.Labels[jobspec.ManagerLabel]
			living[manager] = each.State == container.StateRunning || each.State == container.StatePaused
		}
	}
	return living
}

func (c census) jobsWithHelper() map[int64]bool {
	jobs := map[int64]bool{}
	for _, each := range c.containers {
		if each.Labels[jobspec.RoleLabel] == jobspec.HelperRole {
			jobs[jobOf(each.Labels)] = true
		}
	}
	return jobs
}

// isAbandoned reports whether a container of a manager's own does not run, and is too old to be about to.
func isAbandoned(own container.Summary, now time.Time) bool {
	return own.State != container.StateRunning && now.Sub(time.Unix(own.Created, 0)) > settlingTime
}

func seatOf(labels map[string]string) (seat job.Seat) {
	_ = json.Unmarshal([]byte(labels[jobspec.SeatLabel]), &seat) // at worst, two jobs take turns in one folder
	return seat
}
