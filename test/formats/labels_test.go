package formats

import (
	"maps"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/image"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
)

// Managers find each other's jobs by names and labels, so the same job must get the same ones from every release.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func runnerWith(t *testing.T, executor string) *config.Runner {
	t.Helper()
	text := "[[runners]]\nname = 'fleet'\ntoken = 'glrt-abcdefghijkl'\nexecutor = '" + executor + "'\n[runners." + executor + "]\n"
	loaded, _, err := config.ParseTemplate("config.toml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return &loaded.Runners[0]
}

// storedJob plans the job that the files describe.
func storedJob(t *testing.T, runner *config.Runner, executorInfo planner.ExecutorInfo) *job.Plan {
	t.Helper()
	payload := &gitlab.Payload{
		ID:       41,
		Token:    "job-token",
		GitInfo:  gitlab.GitInfo{RepoURL: gitlabURL + "/web/shop.git", SHA: "0123456789"},
		Steps:    []gitlab.Step{{Name: "script", Script: []string{"true"}}},
		Image:    gitlab.Image{Name: "alpine"},
		Services: []gitlab.Image{{Name: "postgres:17", Alias: "db"}},
	}
	record := must(job.DecodeRecord(read(t, "record.json")))
	return must(planner.Build(planner.Input{Payload: payload, Record: record, Runner: runner, ExecutorInfo: executorInfo}))
}

// expectKept allows keys that stored does not have, since a release may add some.
func expectKept(t *testing.T, written, stored map[string]string) {
	t.Helper()
	written = maps.Clone(written)
	maps.DeleteFunc(written, func(key, _ string) bool {
		_, known := stored[key]
		return !known
	})
	expectEqual(t, written, stored)
}

func TestAPodKeepsItsNameAndLabels(t *testing.T) {
	stored := decode[metav1.ObjectMeta](t, read(t, "pod.json"))
	runner := runnerWith(t, "kubernetes")
	template := must(jobpod.NewTemplate(runner, "berth:1"))
	identity := jobpod.Identity{Name: jobpod.Name(owner, 41, 1), Owner: owner, Manager: "first"}
	pod := must(template.Build(storedJob(t, runner, template.ExecutorInfo()), identity, accepted)).Pod

	expectEqual(t, pod.Name, stored.Name)
	expectKept(t, pod.Labels, stored.Labels)
	// Managers read only their own annotations.
	maps.DeleteFunc(stored.Annotations, func(key, _ string) bool { return !strings.HasPrefix(key, "berth-ci.github.io/") })
	expectKept(t, pod.Annotations, stored.Annotations)
	expectEqual(t, jobpod.RecordKey, "record")
}

func TestContainersKeepTheirNamesAndLabels(t *testing.T) {
	runner := runnerWith(t, "docker")
	template := must(jobspec.NewTemplate(runner))
	spec := template.For(owner, storedJob(t, runner, template.ExecutorInfo()))
	helper := spec.Helper("agent", "first", true)
	created := container.InspectResponse{Config: helper.Config, HostConfig: helper.HostConfig}
	build := spec.Build(image.InspectResponse{}, created, nil)
	service := spec.Service(0, image.InspectResponse{}, created)
	written := map[string]map[string]string{
		helper.Name:        helper.Config.Labels,
		build.Name:         build.Config.Labels,
		service.Name:       service.Config.Labels,
		spec.NetworkName(): spec.Network("first", nil).Labels,
	}

	for name, stored := range decode[map[string]map[string]string](t, read(t, "docker.json")) {
		expectKept(t, written[name], stored)
	}
	expectEqual(t, jobspec.RecordFile, "/berth-plan/record")
}
