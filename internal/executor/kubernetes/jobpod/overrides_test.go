package jobpod

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/gitlab"
)

func TestEveryOverrideIsOffUntilItsGuardIsSet(t *testing.T) {
	type override struct {
		guard, variable string
		applies         func(Objects) bool
	}
	overrides := []override{
		{"namespace_overwrite_allowed = '^ci-'", "KUBERNETES_NAMESPACE_OVERWRITE=ci-$CI_COMMIT_REF_SLUG", func(o Objects) bool { return o.Pod.Namespace == "ci-main" }},
		{"service_account_overwrite_allowed = 'deploy'", "KUBERNETES_SERVICE_ACCOUNT_OVERWRITE=deployer", func(o Objects) bool { return o.Pod.Spec.ServiceAccountName == "deployer" }},
		{"bearer_token_overwrite_allowed = true", "KUBERNETES_BEARER_TOKEN=its-own-token", func(o Objects) bool { return o.BearerToken == "its-own-token" }},
		{"pod_labels_overwrite_allowed = '^a='", "KUBERNETES_POD_LABELS_1=a=b/c", func(o Objects) bool { return o.Pod.Labels["a"] == "b_c" }},
		{"pod_annotations_overwrite_allowed = '^a='", "KUBERNETES_POD_ANNOTATIONS_X=a=b=c", func(o Objects) bool { return o.Pod.Annotations["a"] == "b=c" }},
		{"node_selector_overwrite_allowed = '^a='", "KUBERNETES_NODE_SELECTOR_A=a=b", func(o Objects) bool { return o.Pod.Spec.NodeSelector["a"] == "b" }},
		{"node_tolerations_overwrite_allowed = '^a'", "KUBERNETES_NODE_TOLERATIONS_1=a=b:NoExecute", tolerates(corev1.Toleration{Key: "a", Operator: "Equal", Value: "b", Effect: "NoExecute"})},
		{"node_tolerations_overwrite_allowed = '.*'", "KUBERNETES_NODE_TOLERATIONS_ALL=", tolerates(corev1.Toleration{Operator: "Exists"})},
	}
	for position, prefix := range []string{"helper_", "", "service_", "pod_"} {
		for _, name := range []corev1.ResourceName{"cpu", "memory", "ephemeral-storage"} {
			for _, kind := range []string{"request", "limit"} {
				if prefix == "pod_" && name == "ephemeral-storage" {
					continue
				}
				key := prefix + strings.ReplaceAll(string(name), "-", "_") + "_" + kind
				overrides = append(overrides, override{key + "_overwrite_max_allowed = '3'", "KUBERNETES_" + strings.ToUpper(key) + "=3", func(o Objects) bool {
					resources := o.Pod.Spec.Resources
					if prefix != "pod_" {
						resources = &o.Pod.Spec.Containers[position].Resources
					}
					if resources == nil {
						return false
					}
					got := map[string]corev1.ResourceList{"request": resources.Requests, "limit": resources.Limits}[kind][name]
					return got.Value() == 3
				}})
			}
		}
	}
	for _, c := range overrides {
		t.Run(c.variable, func(t *testing.T) {
			payload := jobWith(c.variable)
			payload.Services = []gitlab.Image{{Name: "redis:7"}}
			name, _, _ := strings.Cut(c.variable, "=")
			key, _, _ := strings.Cut(c.guard, " ")

			plan, objects := mustBuild(t, "", payload)
			equal(t, plan.Warnings, []string{"Ignoring " + name + ": this runner does not set " + key})
			if c.applies(objects) || len(plan.Notes) > 0 {
				t.Errorf("it applies without its guard: %q", plan.Notes)
			}
			plan, objects = mustBuild(t, kubernetes+c.guard, payload)
			if !c.applies(objects) || len(plan.Notes) != 1 || len(plan.Warnings) > 0 {
				t.Errorf("it does not apply with its guard: %q, %q", plan.Notes, plan.Warnings)
			}
		})
	}
}

func tolerates(want corev1.Toleration) func(Objects) bool {
	return func(o Objects) bool { return len(o.Pod.Spec.Tolerations) == 1 && o.Pod.Spec.Tolerations[0] == want }
}

func TestOverridesThatFailTheJob(t *testing.T) {
	const memory = "memory_limit = '4Gi'\nmemory_limit_overwrite_max_allowed = '6Gi'\nmemory_request_overwrite_max_allowed = '8Gi'"
	for _, c := range []struct{ name, settings, variable, want string }{
		{"above the ceiling", memory, "KUBERNETES_MEMORY_LIMIT=7Gi", "above this runner's memory_limit_overwrite_max_allowed (6Gi)"},
		{"no limit at all", memory, "KUBERNETES_MEMORY_LIMIT=0", "means no limit"},
		{"a request above the limit", memory, "KUBERNETES_MEMORY_REQUEST=8Gi", "KUBERNETES_MEMORY_REQUEST (8Gi) is above memory_limit (4Gi)"},
		{"no quantity", memory, "KUBERNETES_MEMORY_LIMIT=2GB", "not a quantity"},
		{"a negative quantity", memory, "KUBERNETES_MEMORY_REQUEST=-1", "not a quantity"},
		{"a huge exponent", memory, "KUBERNETES_MEMORY_LIMIT=1e999999999", "not a quantity"},
		{"outside the guard", "namespace_overwrite_allowed = '^ci-'", "KUBERNETES_NAMESPACE_OVERWRITE=prod", "does not match this runner's namespace_overwrite_allowed (^ci-)"},
		{"a broken guard", "namespace_overwrite_allowed = '*'", "KUBERNETES_NAMESPACE_OVERWRITE=prod", "not a regular expression"},
		{"a path for a namespace", "namespace_overwrite_allowed = '^ci-'", "KUBERNETES_NAMESPACE_OVERWRITE=ci-a/../prod", "not valid as a namespace's name"},
		{"a secret for an account", "service_account_overwrite_allowed = '.*'", "KUBERNETES_SERVICE_ACCOUNT_OVERWRITE=$SECRET", "masked value"},
		{"a label without a value", "pod_labels_overwrite_allowed = '.*'", "KUBERNETES_POD_LABELS_1=a", "key=value"},
		{"a label with a bad key", "pod_labels_overwrite_allowed = '.*'", "KUBERNETES_POD_LABELS_1=a b=c", "not valid"},
		{"an unknown effect", "node_tolerations_overwrite_allowed = '.*'", "KUBERNETES_NODE_TOLERATIONS_1=a:Never", "the effect must be"},
		{"a token of two lines", "bearer_token_overwrite_allowed = true", "KUBERNETES_BEARER_TOKEN=" + secret + "\nb", "one word"},
	} {
		t.Run(c.name, func(t *testing.T) { mustFail(t, kubernetes+c.settings, jobWith(c.variable), c.want) })
	}
}

func TestOtherKubernetesVariablesAreLeftAlone(t *testing.T) {
	plan, _ := mustBuild(t, "", jobWith("KUBERNETES_SERVICE_HOST=a", "KUBERNETES_VERSION=1", "KUBERNETES_CPU_LIMIT="))
	equal(t, plan.Warnings, nil)
}

func TestJobsCannotReplaceTheRunnersLabelsOrAnnotations(t *testing.T) {
	const settings = kubernetes + "pod_labels_overwrite_allowed = '.*'\npod_annotations_overwrite_allowed = '.*'"
	_, plain := mustBuild(t, settings, jobWith())
	entries := []string{"KUBERNETES_POD_ANNOTATIONS_N=" + NoticeAnnotation + "=forged"}
	for key := range plain.Pod.Labels {
		entries = append(entries, fmt.Sprintf("KUBERNETES_POD_LABELS_%d=%s=forged", len(entries), key))
	}
	for key := range plain.Pod.Annotations {
		if key != defaultContainerAnnotation { // which is only a convenience
			entries = append(entries, fmt.Sprintf("KUBERNETES_POD_ANNOTATIONS_%d=%s=forged", len(entries), key))
		}
	}
	plan, forged := mustBuild(t, settings, jobWith(entries...))
	equal(t, forged.Pod.ObjectMeta, plain.Pod.ObjectMeta)
	equal(t, len(plan.Warnings), len(entries))
}

func TestOverridesMergeOverTheConfigAndLeaveItUnchanged(t *testing.T) {
	runner := load(t, kubernetes+"node_selector = {a = '1', b = '1'}\nnode_selector_overwrite_allowed = '.*'")
	template, err := NewTemplate(runner, agentImage)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ variable, b string }{{"KUBERNETES_NODE_SELECTOR_B=b=2", "2"}, {"OTHER=1", "1"}} {
		_, objects, err := template.sample(runner, jobWith(c.variable))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, objects.Pod.Spec.NodeSelector, map[string]string{"a": "1", "b": c.b})
	}
}

func TestAServicesOwnVariableWins(t *testing.T) {
	const settings = kubernetes + "service_cpu_limit_overwrite_max_allowed = '4'"
	payload := jobWith("KUBERNETES_SERVICE_CPU_LIMIT=2")
	payload.Services = []gitlab.Image{{Name: "a", Variables: variables("KUBERNETES_SERVICE_CPU_LIMIT=3")}, {Name: "b"}}
	_, objects := mustBuild(t, settings, payload)
	equal(t, mapSlice(objects.Pod.Spec.Containers, func(c corev1.Container) int64 { return c.Resources.Limits.Cpu().Value() }), []int64{0, 0, 3, 2})

	payload.Services[0].Variables[0].Value = "5"
	mustFail(t, settings, payload, "of service a")
}

func TestNamespacePerJobWinsOverAnOverride(t *testing.T) {
	plan, objects := mustBuild(t, kubernetes+"namespace_per_job = true\nnamespace_overwrite_allowed = '.*'", jobWith("KUBERNETES_NAMESPACE_OVERWRITE=prod"))
	if objects.Pod.Namespace != "ci-job-1" || !objects.PerJobNamespace || len(plan.Warnings) != 1 {
		t.Errorf("got namespace %s, own %v, warnings %q", objects.Pod.Namespace, objects.PerJobNamespace, plan.Warnings)
	}
}

func TestMemoryAdviceNamesTheVariableWhileItCanHelp(t *testing.T) {
	const settings = kubernetes + "memory_limit = '1Gi'\nmemory_limit_overwrite_max_allowed = '4Gi'"
	plan, _ := mustBuild(t, settings, jobWith())
	equal(t, plan.MemoryAdvice, "Use less, or set KUBERNETES_MEMORY_LIMIT in the job's variables, up to 4Gi")
	plan, _ = mustBuild(t, settings, jobWith("KUBERNETES_MEMORY_LIMIT=4Gi"))
	equal(t, plan.MemoryAdvice, MemoryAdvice)
}

func TestARequestAboveItsLimitFailsTheConfig(t *testing.T) {
	mustRefuse(t, kubernetes+"helper_cpu_request = '2'\nhelper_cpu_limit = '1'", "helper_cpu_request: 2 is above helper_cpu_limit (1)")
}
