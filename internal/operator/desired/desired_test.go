package desired

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/config"
)

func ownerOf(t *testing.T, manifest string) Owner {
	t.Helper()
	if strings.Contains(manifest, "kind: MultiRunner") {
		var object v1beta2.MultiRunner
		if err := yaml.UnmarshalStrict([]byte(manifest), &object); err != nil {
			t.Fatal(err)
		}
		object.Namespace = "team"
		return OfMultiRunner(&object)
	}
	var object v1beta2.Runner
	if err := yaml.UnmarshalStrict([]byte(manifest), &object); err != nil {
		t.Fatal(err)
	}
	object.Namespace = "team"
	return OfRunner(&object)
}

func runner(t *testing.T, spec string) Owner {
	t.Helper()
	return ownerOf(t, "metadata: {name: ci}\nspec: {"+spec+"}")
}

func TestTheConfigReadsBackAsTheSpecSays(t *testing.T) {
	o := runner(t, `concurrent: 7, environment: ["A=\"\n[[runners]]"], cache: {Type: s3, s3: {BucketName: b}}, cache_secret_name: keys,
executor_config: {poll_timeout: 9, pod_security_context: {run_as_user: 1000680000}, node_tolerations: [{key: a, operator: Exists}, {key: b, value: c, effect: NoSchedule}]},
cells: [{name: far, count: 2, kubernetes: {kubeconfig: "/k/${CELL}"}}]`)
	text, err := o.Config(Inputs{
		Tokens: map[string]string{"ci": "glrt-a"}, CacheKeys: map[string]CacheKeys{"ci": {"accesskey": []byte("\ufeffid\r\n"), "secretkey": []byte("key")}},
	})
	if err != nil {
		t.Fatal(err)
	}
	read := config.Examine("config.toml", text, config.ExamineOptions{LookupEnv: placeholders(text)})
	if len(read.Findings()) > 0 || len(read.Config.Runners) != 1 {
		t.Fatalf("%v in:\n%s", read.Findings(), text)
	}
	cell := read.Config.Runners[0].ResolvedCells()[1]
	k := cell.Kubernetes
	got := []any{read.Config.Concurrent, cell.Environment, cell.Cache.S3.AccessKey, k.Namespace, k.Kubeconfig, k.PollTimeout, *k.PodSecurityContext.RunAsUser, k.NodeTolerations}
	want := []any{7, []string{"A=\"\n[[runners]]"}, "id", "team", "/k/2", 9, int64(1000680000), map[string]string{"a": "", "b=c": "NoSchedule"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyWhatAManagerCannotReloadReplacesIt(t *testing.T) {
	const base = `runner_tolerations: [{key: a, value: b, effect: NoSchedule}, {key: c, operator: Exists}]`
	checksum := func(spec, environment string) string {
		deployment, err := runner(t, spec).Deployment(Installation{Image: "berth:1"}, []byte(environment))
		if err != nil {
			t.Fatal(err)
		}
		return deployment.Annotations[AnnotationSpec]
	}
	for spec, same := range map[string]bool{
		`runner_tolerations: [{key: c, operator: Exists}, {key: a, operator: Equal, value: b, effect: NoSchedule}]`: true,
		`runner_tolerations: {c: "", "a=b": NoSchedule}`:                                                            true,
		base + `, concurrent: 9, log_level: debug, executor_config: {image: a}, runner_affinity: {}`:                true,
		base + `, log_format: json`:                     false,
		base + `, runner_resources: {limits: {cpu: 1}}`: false,
		`runner_tolerations: {c: ""}`:                   false,
	} {
		if (checksum(spec, "") == checksum(base, "")) != same {
			t.Errorf("want the same Deployment to be %t for %s", same, spec)
		}
	}
	if checksum(base, "rotated") == checksum(base, "") {
		t.Error("a changed variable would not reach the manager")
	}
}

func TestRightsFollowTheSpecAndThePolicy(t *testing.T) {
	policy := Policy{OperatorNamespace: "operator", BuildNamespaces: []string{"builds", "operator"}}
	for spec, want := range map[string]string{
		``: "team",
		`cells: [{name: a}, {name: b, kubernetes: {namespace: builds}}]`:       "builds team",
		`executor_config: {kubeconfig: /k, namespace: kube-system}`:            "",
		`executor_config: {namespace: other}`:                                  "ExecutorNamespaceNotAllowed",
		`executor_config: {namespace: operator}`:                               "ExecutorNamespaceNotAllowed",
		`cells: [{name: a, count: 2, kubernetes: {namespace: "ci-${CELL}"}}]`:  "ExecutorNamespaceNotAllowed",
		`cells: [{name: a, kubernetes: {namespace_overwrite_allowed: ".*"}}]`:  "ExecutorNamespaceNotAllowed",
		`runner_image: "registry.gitlab.com/gitlab-org/gitlab-runner:v19.3.0"`: "UnsupportedImage",
		`runner_tolerations: [{keys: a}]`:                                      "ConfigRenderFailed",
		`executor_config: {node_tolerations: [{tolerationSeconds: 1}]}`:        "ConfigRenderFailed",
	} {
		review, err := runner(t, spec).Review(policy, nil)
		got := strings.Join(slices.Sorted(maps.Keys(review.Rules)), " ")
		if problem, ok := errors.AsType[*Problem](err); ok {
			got = string(problem.Reason)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q (%v)", spec, got, want, err)
		}
	}
}

func TestASoundSpecHasNoWarning(t *testing.T) {
	review, err := runner(t, `cache: {Type: s3, s3: {BucketName: b, AccessKey: "${KEY}", SecretKey: "${SECRET}"}}`).Review(Policy{}, nil)
	if err != nil || len(review.Warnings) > 0 {
		t.Errorf("%v, %v", review.Warnings, err)
	}
}

func TestTheOperatorsEnvironmentStaysItsOwn(t *testing.T) {
	t.Setenv("OPERATOR_SECRET", "hunter2")
	o := runner(t, `gitlab_instance_url: "$OPERATOR_SECRET", cache: {Type: s3, s3: {BucketName: b, AccessKey: "${OPERATOR_SECRET}"}}`)
	text, _ := o.Config(Inputs{Tokens: map[string]string{"ci": "glrt-a"}})
	review, err := o.Review(Policy{}, nil)
	if all := string(text) + string(jsonOf(review)) + string(jsonOf(err)); strings.Contains(all, "hunter2") || !strings.Contains(all, "${OPERATOR_SECRET}") {
		t.Error(all)
	}
}

func TestEveryCorpusManifestIsSound(t *testing.T) {
	paths, _ := filepath.Glob("../../../../shared/corpus/operator/*.yaml")
	if paths == nil {
		t.Skip("no corpus")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for manifest := range strings.SplitSeq(string(text), "\n---\n") {
			if !strings.Contains(manifest, v1beta2.GroupVersion.String()) {
				continue
			}
			if review, err := ownerOf(t, manifest).Review(Policy{BuildNamespaces: []string{"*"}}, nil); err != nil || len(review.Rules) != 1 {
				t.Errorf("%s: %v, %v", path, review, err)
			}
		}
	}
}
