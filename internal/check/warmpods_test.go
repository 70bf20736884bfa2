package check

import (
	"strings"
	"testing"
)

const withWarmPods = "[[runners]]\nname = 'pods'\n[runners.kubernetes]\nimage = 'alpine:3'\nwarm_pods = 2\n"

func TestExplainSaysWhetherAJobWouldTakeAWarmPod(t *testing.T) {
	for want, sample := range map[string]SampleJob{
		"its build container would be running already":          {},
		"the kubelet would start its image there":               {Image: "node:22"},
		"would not take a warm pod, since the job has services": {Services: []string{"postgres:17"}},
		"since the job's image has another pull policy":         {Image: "node"},
	} {
		var out strings.Builder
		if err := File("config.toml", []byte(withWarmPods)).Explain(&out, sample); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("%+v: want %q, got the error %v and:\n%s", sample, want, err, &out)
		}
	}
}

func TestMistakesInWarmPodsAndSizingAreFoundAtTheirKeys(t *testing.T) {
	for lines, want := range map[string]string{
		"namespace_per_job = true":                                          "runners.kubernetes.warm_pods: no warm pods are kept, since namespace_per_job",
		"warm_pods_policy = [{idle_count = 5000}]":                          "idle_count: must be at most 1000",
		"sizing.min_cpu_request = '1'":                                      "runners.kubernetes.sizing: has no effect without enabled = true",
		"sizing = {enabled = true, max_cpu_request = 'x'}":                  `runners.kubernetes.sizing.max_cpu_request: "x" is not a quantity`,
		"cpu_limit = '1'\nsizing = {enabled = true, max_cpu_request = '2'}": "runners.kubernetes.sizing.max_cpu_request: no pod can be built: 2 is above cpu_limit",
	} {
		var found strings.Builder
		for _, finding := range File("config.toml", []byte(withWarmPods+lines)).Findings() {
			found.WriteString(finding.Key + ": " + finding.Message + "\n")
		}
		if !strings.Contains(found.String(), want) {
			t.Errorf("%s: want %q in:\n%s", lines, want, &found)
		}
	}
}
