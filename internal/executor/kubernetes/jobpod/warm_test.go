package jobpod

import (
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
)

const withDefaultImage = kubernetes + "image = 'alpine:3'\n"

func mustBeWarm(t *testing.T, entry string) *WarmTemplate {
	t.Helper()
	template, err := NewWarmTemplate(load(t, entry), agentImage)
	if err != nil {
		t.Fatal(err)
	}
	return template
}

func TestWhichJobsFitAWarmPod(t *testing.T) {
	const entry = withDefaultImage + `memory_request = "1Gi"
memory_request_overwrite_max_allowed = "2Gi"
pod_labels = {job = "$CI_JOB_ID"}
namespace_overwrite_allowed = ".*"
service_account_overwrite_allowed = ".*"
bearer_token_overwrite_allowed = true
node_selector_overwrite_allowed = ".*"
pod_annotations_overwrite_allowed = ".*"`
	changed := func(change func(*gitlab.Payload)) *gitlab.Payload {
		payload := jobWith()
		change(payload)
		return payload
	}
	template := mustBeWarm(t, entry)
	for name, test := range map[string]struct {
		payload *gitlab.Payload
		want    WarmMiss
	}{
		"another project's job":             {changed(func(p *gitlab.Payload) { p.ID, p.JobInfo.ProjectID, p.RunnerInfo.Timeout = 7, 8, 9 }), ""},
		"another image":                     {samplePayload("registry.example.com:5000/node:22", nil), ""},
		"the same request in another unit":  {jobWith("KUBERNETES_MEMORY_REQUEST=1024Mi"), ""},
		"an override that is ignored":       {jobWith("KUBERNETES_CPU_REQUEST=2"), ""},
		"an image that is pulled each time": {samplePayload("registry.example.com:5000/node", nil), MissPullPolicy},
		"a service":                         {changed(func(p *gitlab.Payload) { p.Services = []gitlab.Image{{Name: "redis:7"}} }), MissServices},
		"an entrypoint":                     {jobWith("FF_KUBERNETES_HONOR_ENTRYPOINT=true"), MissEntrypoint},
		"a larger request":                  {jobWith("KUBERNETES_MEMORY_REQUEST=2Gi"), MissResources},
		"another namespace":                 {jobWith("KUBERNETES_NAMESPACE_OVERWRITE=other"), MissNamespace},
		"another account":                   {jobWith("KUBERNETES_SERVICE_ACCOUNT_OVERWRITE=other"), MissAccount},
		"its own token":                     {jobWith("KUBERNETES_BEARER_TOKEN=abc"), MissAccount},
		"an annotation":                     {jobWith("KUBERNETES_POD_ANNOTATIONS_1=inject=true"), MissMetadata},
		"another node":                      {jobWith("KUBERNETES_NODE_SELECTOR_1=pool=large"), MissSpec},
		"another user":                      {changed(func(p *gitlab.Payload) { p.Image.ExecutorOpts.Kubernetes.User = "1000" }), MissSpec},
	} {
		plan, _ := mustBuild(t, entry, test.payload)
		if got := template.Miss(plan, nil); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}

	plan, _ := mustBuild(t, entry, jobWith())
	if got := template.Miss(plan, []byte("the runner's logins")); got != MissPullSecret {
		t.Errorf("a job that lacks the pod's logins: got %q", got)
	}
}

func TestAConfigThatNoWarmPodCouldServeSaysWhy(t *testing.T) {
	patch := func(text string) string {
		return withDefaultImage + "[[runners.kubernetes.pod_spec]]\npatch = '''" + text + "'''"
	}
	for entry, want := range map[string]string{
		withDefaultImage + "namespace_per_job = true":                                                                                          "namespace_per_job",
		withDefaultImage + "services = [{name = 'docker:dind'}]":                                                                               "services",
		"environment = ['FF_KUBERNETES_HONOR_ENTRYPOINT=true']\n" + withDefaultImage:                                                           "entrypoint",
		withDefaultImage + "volumes.pvc = [{name = 'cache', mount_path = '/c', sub_path = '$CI_PROJECT_ID'}]":                                  "a volume",
		patch(`{"containers": [{"name": "build", "command": ["sleep"]}]}`):                                                                     "command",
		patch(`{"containers": [{"name": "build", "env": [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['a']"}}}]}]}`): "labels or annotations",
	} {
		if _, err := NewWarmTemplate(load(t, entry), agentImage); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}

func TestAWarmPodRunsTheDefaultImageOnlyIfNoJobNeedPullIt(t *testing.T) {
	for entry, want := range map[string]string{
		withDefaultImage: "alpine:3",
		withDefaultImage + "pull_policy = 'always'": agentImage,
		kubernetes + "image = 'alpine'":             agentImage,
		kubernetes + "image = 'alpine@sha256:00'":   "alpine@sha256:00",
		kubernetes + "image = '$CI_REGISTRY/a:1'":   agentImage,
		kubernetes + "allowed_images = ['ours/*']":  agentImage,
	} {
		if got := BuildImage(mustBeWarm(t, entry).Pod(Identity{}, WarmOptions{})); got != want {
			t.Errorf("%s: got %q, want %q", entry, got, want)
		}
	}
}

func TestAnyChangeOfAWarmPodChangesItsHash(t *testing.T) {
	seen := map[string]string{}
	for _, entry := range []string{
		withDefaultImage,
		kubernetes + "image = 'alpine:4'",
		withDefaultImage + "cpu_request = '2'",
		withDefaultImage + "pod_labels = {team = 'a'}",
		withDefaultImage + "pod_annotations = {team = 'a'}",
		withDefaultImage + "helper_image = 'helper:1'",
	} {
		hash := mustBeWarm(t, entry).Hash()
		if other, found := seen[hash]; found {
			t.Errorf("%q has the hash of %q", entry, other)
		}
		seen[hash] = entry
	}
	if hash := mustBeWarm(t, withDefaultImage+"warm_pods = 9").Hash(); seen[hash] != withDefaultImage {
		t.Error("the number of pods changes their hash")
	}
}
