package docker

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/job"
)

// listedContainer is a job's container with the mounts and the network that make up most of a real daemon's list.
func listedContainer(id int64, role string) container.Summary {
	hash := strings.Repeat("0123456789abcdef", 4)
	volume := container.MountPoint{Type: "volume", Name: hash, Source: "/var/lib/docker/volumes/" + hash + "/_data", Destination: "/builds", Driver: "local", RW: true}
	return container.Summary{
		ID:              hash,
		ImageID:         "sha256:" + hash,
		Names:           []string{fmt.Sprintf("/berth-owner-%d-%s-self", id, role)},
		State:           container.StateRunning,
		Labels:          map[string]string{jobspec.OwnerLabel: "owner", jobspec.JobLabel: fmt.Sprint(id), jobspec.RoleLabel: role},
		Mounts:          []container.MountPoint{volume, volume, volume},
		NetworkSettings: &container.NetworkSettingsSummary{Networks: map[string]*network.EndpointSettings{"job": {NetworkID: hash, EndpointID: hash}}},
	}
}

// Each second costs one call. The daemon's answer is encoded beforehand, so this is only the manager's part.
func BenchmarkAdoptWithNothingToAdopt(b *testing.B) {
	for _, count := range []int64{10, 100} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			e := &Executor{owner: "owner", managerID: "self", sweptAt: time.Now().Add(time.Hour), tracked: map[int64]job.ConcurrentIDs{}}
			var listed []container.Summary
			for id := int64(1); id <= count; id++ {
				e.tracked[id] = job.ConcurrentIDs{}
				listed = append(listed, listedContainer(id, jobspec.HelperRole), listedContainer(id, jobspec.BuildRole))
			}
			answer, err := json.Marshal(listed)
			if err != nil {
				b.Fatal(err)
			}
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(answer) }))
			defer server.Close()
			e.daemon = &daemon{calls: b.Context()}
			if e.daemon.Client, err = client.New(client.WithHost("tcp://"+server.Listener.Addr().String()), client.WithAPIVersion("1.44")); err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			for b.Loop() {
				if adopted := e.Adopt(b.Context()); len(adopted) > 0 || e.unreachable != nil {
					b.Fatal(adopted, e.unreachable)
				}
			}
		})
	}
}
