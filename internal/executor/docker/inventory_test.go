package docker

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/api/types/volume"

	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/job"
)

func TestAnInventoryFindsOnlyWhatHasNoManager(t *testing.T) {
	now := time.Now()
	labels := func(role, id, manager string) map[string]string {
		return map[string]string{jobspec.RoleLabel: role, jobspec.JobLabel: id, jobspec.ManagerLabel: manager, jobspec.ConcurrentIDsLabel: `{"number": 7}`}
	}
	helper := func(id, manager string) container.Summary {
		return container.Summary{ID: "helper " + id, Names: []string{"/other/link", "/berth-o-" + id + "-helper-" + manager}, Labels: labels("helper", id, "")}
	}
	heartbeat := func(manager string, state container.ContainerState, age time.Duration) container.Summary {
		return container.Summary{ID: "heartbeat " + manager, State: state, Created: now.Add(-age).Unix(), Labels: labels("beacon", "", manager)}
	}
	networkOf := func(id, manager string) (made network.Summary) {
		made.ID, made.Labels = "network "+id, labels("", id, manager)
		return made
	}
	found := inventory{
		containers: []container.Summary{
			heartbeat("self", container.StateRunning, time.Hour), heartbeat("living", container.StateRunning, time.Hour),
			heartbeat("starting", container.StateCreated, time.Second), heartbeat("dead", container.StateExited, time.Hour),
			helper("1", "self"), helper("2", "living"), helper("3", "dead"), helper("4", "self"),
			{ID: "build 3", Labels: labels("build", "3", "")}, {ID: "build 5", Labels: labels("build", "5", "")},
		},
		networks: []network.Summary{networkOf("3", "dead"), networkOf("6", "living"), networkOf("7", "dead"), networkOf("8", "self")},
		volumes:  []volume.Volume{{Name: "reused"}, {Name: "volume 3", Labels: labels("", "3", "")}, {Name: "volume 5", Labels: labels("", "5", "")}},
	}.classify("self", map[int64]job.ConcurrentIDs{1: {}, 8: {}}, now)

	var orphans []string
	for _, each := range found.orphans {
		orphans = append(orphans, each.ID)
	}
	want := [][]string{{"helper 3", "helper 4"}, {"heartbeat dead", "build 5"}, {"network 7"}, {"volume 5"}}
	if diff := cmp.Diff(want, [][]string{orphans, found.leftoverContainers, found.leftoverNetworks, found.leftoverVolumes}); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]job.ConcurrentIDs{{Number: 7}}, found.othersIDs); diff != "" {
		t.Error(diff)
	}
}
