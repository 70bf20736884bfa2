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
	living, enrolled := map[string]bool{}, map[int64]bool{}
	for _, each := range c.containers {
		switch each.Labels[jobspec.RoleLabel] {
		case jobspec.BeaconRole:
			living[each.Labels[jobspec.ManagerLabel]] = each.State == container.StateRunning || each.State == container.StatePaused
		case jobspec.HelperRole:
			enrolled[jobOf(each.Labels)] = true
		}
	}
	living[self] = false // what we do not track is free, even if it has our name
	for _, each := range c.containers {
		id := jobOf(each.Labels)
		_, ours := tracked[id]
		switch role := each.Labels[jobspec.RoleLabel]; {
		case ours:
		case role == jobspec.HelperRole && living[jobspec.ManagerOf(nameOf(each))]:
			var seat job.Seat
			_ = json.Unmarshal([]byte(each.Labels[jobspec.SeatLabel]), &seat) // at worst, two jobs take turns in one folder
			found.othersSeats = append(found.othersSeats, seat)
		case role == jobspec.HelperRole:
			found.orphans = append(found.orphans, each)
		case id != 0 && !enrolled[id], id == 0 && each.State != container.StateRunning && now.Sub(time.Unix(each.Created, 0)) > settlingTime:
			found.strays = append(found.strays, each.ID)
		}
	}
	for _, each := range c.networks {
		id := jobOf(each.Labels)
		if _, ours := tracked[id]; !ours && !enrolled[id] && !living[each.Labels[jobspec.ManagerLabel]] {
			found.strayNetworks = append(found.strayNetworks, each.ID)
		}
	}
	for _, each := range c.volumes {
		id := jobOf(each.Labels)
		if _, ours := tracked[id]; !ours && id != 0 && !enrolled[id] {
			found.strayVolumes = append(found.strayVolumes, each.Name)
		}
	}
	return found
}
