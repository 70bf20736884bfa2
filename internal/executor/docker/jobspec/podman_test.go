package jobspec

import (
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/image"
)

func TestContainersJoinTheHelpersNetworkWhateverTheDaemonCallsIt(t *testing.T) {
	for table, want := range map[string]container.NetworkMode{"": "berth-owner-9", `network_mode = "shared"`: "shared", `network_mode = "host"`: "host"} {
		j, _ := review(t, table, "")
		onPodman, released := inspected(j.Helper("agent", "manager", j.WantsNetwork())), inspected(j.Helper("agent", "manager", j.WantsNetwork()))
		onPodman.HostConfig.NetworkMode = "bridge"
		delete(released.Config.Labels, NetworkModeLabel)
		for _, helper := range []container.InspectResponse{onPodman, released} {
			service := j.Service(0, image.InspectResponse{}, helper)
			equal(t, service.HostConfig.NetworkMode, want)
			equal(t, service.NetworkingConfig != nil, j.WantsNetwork())
			equal(t, j.Build(image.InspectResponse{}, helper, nil).HostConfig.NetworkMode, want)
		}
	}
}

func TestAJobCannotAddFieldsToAMountOnPodman(t *testing.T) {
	j, err := review(t, `volumes = ["/data/$CHOICE"]`, "a,source=other")
	if err != nil {
		t.Fatalf("on Docker: %v", err)
	}
	j.Template = j.ForPodman(j.settings)
	if err := j.Validate(); err == nil || !strings.Contains(err.Error(), "has a comma") {
		t.Errorf("got %v", err)
	}
}
