package jobspec

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
)

func load(t *testing.T, table string) (*config.Runner, *Template, error) {
	t.Helper()
	loaded, _, err := config.ParseTemplate("config.toml", []byte("[[runners]]\nexecutor = 'docker'\ntoken = 'glrt-abcdefghijkl'\n[runners.docker]\n"+table))
	if err != nil {
		t.Fatal(err)
	}
	template, err := NewTemplate(&loaded.Runners[0])
	return &loaded.Runners[0], template, err
}

// review plans a job that has a service and a cache, and whose $CHOICE is that value.
func review(t *testing.T, table, choice string) (Job, error) {
	t.Helper()
	runner, template, err := load(t, table)
	if err != nil {
		t.Fatal(err)
	}
	payload := &gitlab.Payload{
		ID: 9, Token: "job-token", AllowGitFetch: true, Steps: []gitlab.Step{{Name: "script", Script: []string{"true"}}}, Image: gitlab.Image{Name: "alpine"},
		GitInfo:  gitlab.GitInfo{RepoURL: "https://gitlab.example.com/group/app.git", SHA: "0123456789"},
		Services: []gitlab.Image{{Name: "postgres:17", Alias: "db"}}, Cache: []gitlab.Cache{{Key: "deps", Paths: []string{"vendor"}}},
		Variables: []gitlab.Variable{{Key: "CHOICE", Value: choice, Public: true}},
	}
	plan, err := planner.Build(planner.Input{Payload: payload, Record: job.NewRecord(payload, "", time.Now()), Runner: runner, ExecutorInfo: template.ExecutorInfo()})
	if err != nil {
		t.Fatal(err)
	}
	j := template.For("owner", plan)
	return j, j.Validate()
}

// hosts returns the settings of the helper, the build container and the service.
func hosts(t *testing.T, table string) (j Job, helper, build, service *container.HostConfig) {
	t.Helper()
	j, err := review(t, table, "chosen")
	if err != nil {
		t.Fatal(err)
	}
	made := inspected(j.Helper("agent", "manager", j.WantsNetwork()))
	started := []StartedService{{ID: "0123456789abcdef", Address: netip.MustParseAddr("192.0.2.9")}}
	return j, made.HostConfig, j.Build(image.InspectResponse{}, made, started).HostConfig, j.Service(0, image.InspectResponse{}, made).HostConfig
}

func inspected(spec client.ContainerCreateOptions) container.InspectResponse {
	return container.InspectResponse{Config: spec.Config, HostConfig: spec.HostConfig}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestBadSettingsNameTheirKeys(t *testing.T) {
	for _, line := range []string{
		`cpus = "two"`, `cpus = "NaN"`, `memory = "lots"`, `service_memory = "-5"`, `gpus = "some"`, `devices = ["kvm"]`, `mac_address = "1"`,
		`volumes = ["relative"]`, `volumes = ["a:/b:/c"]`, `volumes = ["/a:"]`, `ulimit = {nofile = "9:1"}`, `services_devices = {"*" = ["/a:/b:x"]}`,
	} {
		key, _, _ := strings.Cut(line, " ")
		if _, _, err := load(t, line); err == nil || !strings.HasPrefix(err.Error(), "runners.docker."+key+": ") {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestGPUsAndDevicesGoOnlyWhereTheyAreGiven(t *testing.T) {
	_, helper, build, service := hosts(t, `gpus = '"device=0,2",capabilities=compute'
service_gpus = "all"
memory = "2Gi"
service_memory = "512m"
devices = ["/dev/kvm"]
services_devices = {"postgres:*" = ["/dev/fuse:rw"], "redis:*" = ["/dev/kvm"]}
privileged = true
services_privileged = false`)
	equal(t, build.DeviceRequests, []container.DeviceRequest{{DeviceIDs: []string{"0", "2"}, Capabilities: [][]string{{"compute", "gpu"}}}})
	equal(t, service.DeviceRequests, []container.DeviceRequest{{Count: -1, Capabilities: [][]string{{"gpu"}}}})
	equal(t, service.Devices, []container.DeviceMapping{{PathOnHost: "/dev/fuse", PathInContainer: "/dev/fuse", CgroupPermissions: "rw"}})
	equal(t, []int{len(helper.Devices), len(helper.DeviceRequests), len(build.Devices)}, []int{0, 0, 1})
	equal(t, []int64{helper.Memory, build.Memory, service.Memory}, []int64{2 << 30, 2 << 30, 512 << 20})
	equal(t, []bool{helper.Privileged, build.Privileged, service.Privileged}, []bool{false, true, false})
}

func mounted(host *container.HostConfig) []string {
	all := host.Binds
	for _, each := range host.Mounts {
		all = append(all, each.Source+":"+each.Target)
	}
	return all
}

func TestVolumes(t *testing.T) {
	const (
		project = "berth-owner-project-0"
		builds  = project + "-slot-0-37a763a9:/builds"
		temp    = ":/builds/group/app.tmp"
	)
	_, helper, build, service := hosts(t, `volumes = ["/srv/$CHOICE:/data:ro,z"]`)
	equal(t, mounted(helper), []string{"/srv/chosen:/data:ro,z", builds, temp, ":/berth", project + "-caches:/berth-cache"})
	equal(t, mounted(build), mounted(helper)[:4])
	equal(t, mounted(service), mounted(helper)[:3])

	_, helper, _, _ = hosts(t, `cache_dir = "/srv"`)
	equal(t, helper.Binds, []string{"/srv/" + builds, "/srv/" + project + "-caches:/berth-cache"})

	// These are the folders that gitlab-runner uses, so the two can share them.
	j, helper, _, _ := hosts(t, `volumes = ["/srv/builds:/builds", "caches:/cache"]`)
	equal(t, mounted(helper), []string{"/srv/builds:/builds", "caches:/cache", ":/builds/abcdefghi/0/group/app.tmp", ":/berth"})
	equal(t, j.Plan.Caches[0].Save.File, "/cache/group/app/deps/cache.zip")
}

func TestAJobCannotSteerAVolumeOutOfItsFolder(t *testing.T) {
	for _, choice := range []string{"../etc", "", "a:/b", "job-token"} {
		if _, err := review(t, `volumes = ["/srv/$CHOICE:/data"]`, choice); err == nil || strings.Contains(err.Error(), "job-token") {
			t.Errorf("%q: got %v", choice, err)
		}
	}
}

func TestLinksKeepAJobOnTheBridge(t *testing.T) {
	j, _, build, _ := hosts(t, `links = ["mirror:mirror"]`)
	equal(t, j.WantsNetwork(), false)
	equal(t, build.ExtraHosts, []string{"db:192.0.2.9", "postgres:192.0.2.9", "0123456789ab:192.0.2.9"})
}

func TestOnlyTheBuildContainerHasItsNames(t *testing.T) {
	j, _ := review(t, `hostname = "builder"`, "")
	helper := j.Helper("agent", "manager", true)
	build := func() client.ContainerCreateOptions {
		started := []StartedService{{ID: "0123456789abcdef", Address: netip.MustParseAddr("192.0.2.9")}}
		return j.Build(image.InspectResponse{}, inspected(helper), started)
	}
	equal(t, helper.Config.Hostname, "runner-abcdefghi-project-0-concurrent-0-helper")
	equal(t, build().NetworkingConfig.EndpointsConfig[j.NetworkName()].Aliases, []string{"build", "builder"})
	equal(t, build().HostConfig.ExtraHosts, []string{"db:192.0.2.9", "postgres:192.0.2.9", "0123456789ab:192.0.2.9"})

	j.Plan.Services[0].Aliases, j.Plan.OwnNetwork = []string{"build"}, true
	equal(t, build().NetworkingConfig.EndpointsConfig[j.NetworkName()].Aliases, []string{"builder"})
	equal(t, build().HostConfig.ExtraHosts, nil)
}

func TestAHostNameDropsWhatItCannotHoldOfTheToken(t *testing.T) {
	j, _ := review(t, "", "")
	j.shortToken = "Ab_c.d-9"
	equal(t, j.hostname(), "runner-abcd-9-project-0-concurrent-0")
}

func TestOnlyTheContainerdStoreIsToldThePlatform(t *testing.T) {
	j, _ := review(t, "", "")
	j.Plan.Build.Platform, j.Plan.Services[0].Platform = "linux/arm64", "linux/arm/v7"
	helper, index := inspected(j.Helper("agent", "manager", true)), image.InspectResponse{ID: "sha256:index", Descriptor: &ocispec.Descriptor{}}
	build := j.Build(index, helper, nil)
	equal(t, build.Config.Image, "sha256:index")
	equal(t, build.Platform, &ocispec.Platform{OS: "linux", Architecture: "arm64"})
	equal(t, j.Service(0, index, helper).Platform, &ocispec.Platform{OS: "linux", Architecture: "arm", Variant: "v7"})
	equal(t, j.Build(image.InspectResponse{ID: "sha256:config"}, helper, nil).Platform, nil)
}
