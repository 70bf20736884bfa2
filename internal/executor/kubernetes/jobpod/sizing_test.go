package jobpod

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestSizingBounds(t *testing.T) {
	const on = "[runners.kubernetes.sizing]\nenabled = true\n"
	for entry, want := range map[string]string{
		kubernetes + on: "sizing: there is nothing to size",
		kubernetes + on + "min_memory_request = '1Gi'":                            "sizing.max_memory_request: must be above 0",
		kubernetes + "memory_limit = '1Gi'\n" + on + "max_memory_request = '2Gi'": "sizing.max_memory_request: 2Gi is above memory_limit (1Gi)",
		kubernetes + "cpu_request = '1'\n" + on + "min_cpu_request = '2'":         "sizing.min_cpu_request: 2 is above the upper bound of 1",
		kubernetes + "cpu_request = '1'\n" + on + "min_cpu_request = '0'":         "sizing.min_cpu_request: must be above 0",
	} {
		if _, err := NewTemplate(load(t, entry), agentImage); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}

	const entry = kubernetes + "memory_limit = '4Gi'\nmemory_limit_overwrite_max_allowed = '4Gi'\n" + on
	template, _ := NewTemplate(load(t, entry), agentImage)
	plan, _ := mustBuild(t, entry, jobWith("KUBERNETES_MEMORY_LIMIT=32Mi"))
	bounds, unsized, err := template.SizingFor(plan)
	if memory := bounds[corev1.ResourceMemory]; err != nil || len(bounds) != 1 || memory.Min.String()+memory.Max.String()+unsized.Memory().String() != "32Mi32Mi32Mi" {
		t.Errorf("a job with a low limit has the bounds %v, the request %v and the error %v", bounds, unsized, err)
	}

	patched := kubernetes + `cpu_request = "1"
pod_spec = [{patch = '{"containers": [{"name": "build", "resources": {"requests": {"cpu": "2"}}}]}'}]
` + on
	if _, err := SmallestSizedPod(load(t, patched), agentImage); err == nil || !strings.Contains(err.Error(), "cannot be sized") {
		t.Errorf("with a patch that sets the request: got %v", err)
	}
}
