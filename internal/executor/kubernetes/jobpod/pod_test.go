package jobpod

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/yaml"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const (
	agentImage = "berth:1"
	kubernetes = "[runners.kubernetes]\n"
	secret     = "hunter2-hunter2"
)

// load reads the rest of a [[runners]] entry.
func load(t *testing.T, entry string) *config.Runner {
	t.Helper()
	loaded, warnings, err := config.ParseTemplate("config.toml", []byte("[[runners]]\nname = 'fleet'\nexecutor = 'kubernetes'\ntoken = 'glrt-abcdefghijkl'\n"+entry))
	if err != nil || slices.ContainsFunc(warnings, func(f config.Finding) bool { return f.Code == config.CodeUnknownKey }) {
		t.Fatal(err, warnings)
	}
	return &loaded.Runners[0]
}

// variables reads "KEY=value" entries as public variables.
func variables(entries ...string) []gitlab.Variable {
	return mapSlice(entries, func(entry string) gitlab.Variable {
		key, value, _ := strings.Cut(entry, "=")
		return gitlab.Variable{Key: key, Value: value, Public: true}
	})
}

// jobWith returns a job that has those variables, and a masked $SECRET.
func jobWith(entries ...string) *gitlab.Payload {
	return samplePayload("alpine:3", append(variables(entries...), gitlab.Variable{Key: "SECRET", Value: secret, Masked: true}))
}

func try(t *testing.T, entry string, payload *gitlab.Payload) (*job.Plan, Objects, error) {
	t.Helper()
	runner := load(t, entry)
	template, err := NewTemplate(runner, agentImage)
	if err != nil {
		t.Fatal(err)
	}
	return template.sample(runner, payload)
}

func mustBuild(t *testing.T, entry string, payload *gitlab.Payload) (*job.Plan, Objects) {
	t.Helper()
	plan, objects, err := try(t, entry, payload)
	if err != nil {
		t.Fatal(err)
	}
	return plan, objects
}

func mustFail(t *testing.T, entry string, payload *gitlab.Payload, want string) {
	t.Helper()
	_, _, err := try(t, entry, payload)
	failure, ok := errors.AsType[*job.Failure](err)
	if !ok || failure.Reason != gitlab.ConfigurationError || !strings.Contains(failure.Message, want) || strings.Contains(failure.Message, secret) {
		t.Errorf("got %v, want a failure with %q", err, want)
	}
}

func mustRefuse(t *testing.T, entry, want string) {
	t.Helper()
	_, err := NewTemplate(load(t, entry), agentImage)
	if _, isFailure := errors.AsType[*job.Failure](err); err == nil || isFailure || !strings.HasPrefix(err.Error(), settingsPrefix) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want the config's error with %q", err, want)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func names(containers []corev1.Container) []string {
	return mapSlice(containers, func(container corev1.Container) string { return container.Name })
}

func TestGoldenPods(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.toml")
	if len(paths) == 0 {
		t.Fatal("no configs")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			_, objects, err := Sample(load(t, read(t, path)), agentImage, "", nil)
			if err != nil {
				t.Fatal(err)
			}
			// Some variables depend on the build, and another test covers them.
			for i := range objects.Pod.Spec.Containers {
				container := &objects.Pod.Spec.Containers[i]
				container.Env = slices.DeleteFunc(container.Env, func(variable corev1.EnvVar) bool { return variable.ValueFrom != nil })
			}
			got, err := yaml.Marshal(objects.Pod)
			if err != nil {
				t.Fatal(err)
			}
			golden := strings.TrimSuffix(path, ".toml") + ".yaml"
			if *update {
				if err := os.WriteFile(golden, got, 0o644); err != nil {
					t.Fatal(err)
				}
			}
			equal(t, string(got), read(t, golden))
		})
	}
}

func TestPodSecurityLevels(t *testing.T) {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		config string
		level  api.Level
		want   bool
	}{
		{"restricted", api.LevelRestricted, true},
		{"minimal", api.LevelBaseline, true},
		{"minimal", api.LevelRestricted, false},
	} {
		payload := jobWith("FF_KUBERNETES_HONOR_ENTRYPOINT=true")
		payload.Services = []gitlab.Image{{Name: "postgres:17"}}
		_, objects := mustBuild(t, read(t, "testdata/"+c.config+".toml"), payload)
		results := evaluator.EvaluatePod(api.LevelVersion{Level: c.level, Version: api.LatestVersion()}, &objects.Pod.ObjectMeta, &objects.Pod.Spec)
		if result := policy.AggregateCheckResults(results); result.Allowed != c.want {
			t.Errorf("%s at %s: allowed is %v: %s", c.config, c.level, result.Allowed, result.ForbiddenDetail())
		}
	}
}

func TestSecretsStayOutOfThePod(t *testing.T) {
	payload := jobWith("LEAK=$SECRET", "FF_KUBERNETES_HONOR_ENTRYPOINT=true", "KUBERNETES_POD_LABELS_1=a=$SECRET", "KUBERNETES_BEARER_TOKEN=bearer-bearer")
	payload.Services = []gitlab.Image{{Name: "postgres:17", Variables: variables("PASSWORD=$SECRET", "USER=ci"), Command: []string{"$(USER)", "$(USER):$$:" + secret}}}
	payload.Image.Entrypoint = []string{"login", "$$" + secret}
	plan, objects := mustBuild(t, kubernetes+`pod_labels_overwrite_allowed = '.*'
		bearer_token_overwrite_allowed = true
		pod_annotations = {a = '$SECRET', b = '$LEAK', c = '$KUBERNETES_BEARER_TOKEN'}`, payload)
	shown, _ := json.Marshal([]any{objects.Pod, plan.Notes, plan.Warnings})
	for _, value := range []string{secret, "bearer-bearer", payload.Token} {
		if strings.Contains(string(shown), value) {
			t.Errorf("%s is in %s", value, shown)
		}
	}
	equal(t, objects.BearerToken, "bearer-bearer")
	equal(t, environment(objects, "svc-0")["PASSWORD"], secret)

	// filled returns a word that refers to a variable as the kubelet passes it on.
	filled := func(container, word string) string { return environment(objects, container)[strings.Trim(word, "$()")] }
	build, service := objects.Pod.Spec.Containers[1], objects.Pod.Spec.Containers[2]
	equal(t, filled(BuildName, build.Command[1]), "$$"+secret)
	equal(t, []string{filled("svc-0", service.Args[0]), filled("svc-0", service.Args[1])}, []string{"ci", "ci:$:" + secret})
}

// environment returns what a container gets from the Secret.
func environment(objects Objects, container string) map[string]string {
	values := map[string]string{}
	for _, variable := range findContainer(objects.Pod.Spec.Containers, container).Env {
		values[variable.Name] = string(objects.SecretData[0][variable.ValueFrom.SecretKeyRef.Key])
	}
	return values
}

func TestEntrypoint(t *testing.T) {
	const flag = "FF_KUBERNETES_HONOR_ENTRYPOINT"
	shell := []string{"sh", "-c", job.AwaitAgent + " build"}
	equal(t, escapeDollars(job.AwaitAgent+" build"), job.AwaitAgent+" build")
	for _, c := range []struct {
		name, entry, variable     string
		entrypoint, command, args []string
	}{
		{name: "it is skipped by default", entrypoint: []string{"init"}, command: shell},
		{name: "a job's variable keeps the image's", variable: flag + "=true", args: shell},
		{name: "the runner's environment does too", entry: "environment = ['" + flag + "=1']", args: shell},
		{name: "the runner's table wins", entry: "feature_flags." + flag + " = false", variable: flag + "=true", command: shell},
		{name: "an empty one clears the image's", variable: flag + "=true", entrypoint: []string{""}, command: shell},
		{
			name: "the job's own reaches the container as written", entry: "feature_flags." + flag + " = true",
			entrypoint: []string{"sh", "-c", "echo $$ $(HOME)"}, command: []string{"sh", "-c", "echo $$$$ $$(HOME)"}, args: shell,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			payload := jobWith("COLOUR=red", c.variable)
			payload.Image.Entrypoint = c.entrypoint
			_, objects := mustBuild(t, c.entry, payload)
			build, values := objects.Pod.Spec.Containers[1], environment(objects, BuildName)
			equal(t, [][]string{build.Command, build.Args}, [][]string{c.command, c.args})
			equal(t, values["COLOUR"] == "red", c.args != nil)
			equal(t, values["SECRET"], "")
			equal(t, []bool{build.Stdin, build.StartupProbe != nil}, []bool{c.args != nil, c.args != nil})
		})
	}
}

func TestJobsUser(t *testing.T) {
	for _, c := range []struct {
		name, settings, user string
		uid, gid             *int64
		warning              string
	}{
		{name: "any but root by default", user: "1000:$GID", uid: new(int64(1000)), gid: new(int64(7))},
		{name: "root is refused", user: "00", warning: "0 is not in this runner's allowed_users"},
		{name: "root's group is refused", user: "1:0", uid: new(int64(1)), warning: "allowed_groups"},
		{name: "root can be allowed", settings: "allowed_users = ['0']", user: "0", uid: new(int64(0))},
		{name: "a list keeps others out", settings: "allowed_users = ['1000']", user: "1001", warning: "allowed_users"},
		{name: "a name is refused", user: "ci", warning: "is not a number"},
		{name: "the pod's user wins", settings: "pod_security_context.run_as_user = 5", user: "1000:7", gid: new(int64(7)), warning: "run_as_user to 5"},
		{name: "the container's user wins", settings: "build_container_security_context.run_as_user = 5", user: "0", uid: new(int64(5)), warning: "run_as_user to 5"},
	} {
		t.Run(c.name, func(t *testing.T) {
			payload := jobWith("GID=7")
			payload.Image.ExecutorOpts.Kubernetes.User = gitlab.User(c.user)
			plan, objects := mustBuild(t, kubernetes+c.settings, payload)
			security := objects.Pod.Spec.Containers[1].SecurityContext
			equal(t, []*int64{security.RunAsUser, security.RunAsGroup}, []*int64{c.uid, c.gid})
			if warnings := strings.Join(plan.Warnings, "\n"); !strings.Contains(warnings, c.warning) || (warnings == "") != (c.warning == "") {
				t.Errorf("the warnings are %q, want %q", warnings, c.warning)
			}
		})
	}
}

func TestServicesAreNamedByTheirFirstFreeAlias(t *testing.T) {
	payload := jobWith()
	payload.Services = []gitlab.Image{{Name: "postgres:17", Alias: "helper db"}, {Name: "redis:7", Alias: "db,cache.local"}}
	_, objects := mustBuild(t, kubernetes+"host_aliases = [{ip = '192.0.2.1', hostnames = ['db']}]", payload)
	equal(t, names(objects.Pod.Spec.Containers), []string{"helper", "build", "db", "svc-0"})
	equal(t, objects.Pod.Spec.HostAliases, []corev1.HostAlias{
		{IP: "127.0.0.1", Hostnames: []string{"postgres", "helper", "db", "redis", "cache.local"}}, {IP: "192.0.2.1", Hostnames: []string{"db"}},
	})
}

func TestUnnamedServicesAreCountedAmongThemselves(t *testing.T) {
	for _, c := range []struct{ aliases, want []string }{
		{[]string{"db", "", "cache", ""}, []string{"db", "svc-0", "cache", "svc-1"}},
		{[]string{"a,b", "a,b", "a,b"}, []string{"a", "b", "svc-0"}},
		{[]string{"svc-1", "svc-web"}, []string{"svc-1", "svc-web"}},
		{[]string{"svc-1", "", ""}, []string{"svc-1", "svc-0", "svc-2"}},
		{[]string{"", "svc-0"}, []string{"svc-0", "svc-1"}},
	} {
		payload := jobWith()
		payload.Services = mapSlice(c.aliases, func(alias string) gitlab.Image { return gitlab.Image{Name: "redis:7", Alias: alias} })
		_, objects := mustBuild(t, "", payload)
		equal(t, names(objects.Pod.Spec.Containers[2:]), c.want)
	}
}

func TestPullSecrets(t *testing.T) {
	build := func(settings string) Objects {
		const entry = kubernetes + "image_pull_secrets = ['registry']\n"
		plan, _ := mustBuild(t, entry+settings, jobWith())
		plan.PullSecret = []byte(`{"auths": {}}`)
		template, _ := NewTemplate(load(t, entry+settings), agentImage)
		objects, err := template.Build(plan, Identity{Name: "pod"}, sampleTime)
		if err != nil {
			t.Fatal(err)
		}
		return objects
	}
	objects := build("")
	equal(t, objects.Pod.Spec.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "registry"}, {Name: "pod"}})
	equal(t, Secrets(objects.Pod, objects.SecretData)[0].Type, corev1.SecretTypeDockerConfigJson)
	// The job's Secret then holds only the agent's login.
	equal(t, build("use_service_account_image_pull_secrets = true").Pod.Spec.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "pod"}})
}

func TestDisruptionBudgetCoversOneJobAndGoesWithIt(t *testing.T) {
	other := jobWith()
	other.ID++
	_, mine := mustBuild(t, kubernetes+"pod_disruption_budget = true", jobWith())
	_, theirs := mustBuild(t, "", other)
	mine.Pod.UID, mine.Pod.Labels[ManagerLabel] = "uid", "adopter"
	budget := DisruptionBudget(mine.Pod)
	selector := labels.SelectorFromSet(budget.Spec.Selector.MatchLabels)
	equal(t, []bool{mine.DisruptionBudget, theirs.DisruptionBudget}, []bool{true, false})
	equal(t, []bool{selector.Matches(labels.Set(mine.Pod.Labels)), selector.Matches(labels.Set(theirs.Pod.Labels))}, []bool{true, false})
	equal(t, budget.OwnerReferences[0].UID, "uid")
}

func TestCorpusGivesPods(t *testing.T) {
	paths, _ := filepath.Glob("../../../../../shared/corpus/config/*.toml")
	if paths == nil {
		t.Skip("no corpus")
	}
	built := 0
	for _, path := range paths {
		loaded, _, err := config.ParseTemplate(path, []byte(read(t, path)))
		if err != nil {
			continue // the config's own tests judge these
		}
		for _, runner := range loaded.Runners {
			if runner.Executor != config.ExecutorKubernetes && runner.Executor != "" {
				continue
			}
			runner.Kubernetes.Image = "alpine:3"
			if _, _, err := Sample(&runner, agentImage, "", nil); err != nil {
				t.Errorf("%s: %v", path, err)
			}
			built++
		}
	}
	if built == 0 {
		t.Error("no file has a Kubernetes runner")
	}
}
