package kubernetes

import (
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/config"
)

func (c *fakeCluster) addNode(name, pool string, taints ...corev1.Taint) {
	c.t.Helper()
	must(c.t, c.Create(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": pool}},
		Spec:       corev1.NodeSpec{Taints: taints},
		Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8")}},
	}))
}

func TestInspectCountsTheJobsThatFitAndChangesNothing(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.addNode("a", "ci")
		c.addNode("b", "other")
		c.setQuota(corev1.ResourceRequestsCPU, "8")
		must(t, c.Create(otherPod("database", "3")))
		m := c.newManager(`node_selector = {pool = "ci"}`)
		changed := c.Changed()

		var messages []string
		for _, observation := range m.shared.Inspect(t.Context(), m.runner, testAgentImage) {
			wantEqual(t, observation.Message, observation.Passed, true)
			messages = append(messages, observation.Message)
		}
		wantEqual(t, "the observations", messages, []string{
			"RBAC allows every call in namespace ci of http://cluster.invalid",
			"the API server accepts a job's pod in a dry run",
			"nodes that match the selector, affinity and tolerations: 1",
			"quota jobs: 5 of 8 requests.cpu is free, and a job takes 1",
			"jobs that fit: 5 now, and 8 in an empty namespace",
		})
		select {
		case <-changed:
			t.Error("the cluster was changed")
		default:
		}
	})
}

func TestInspectNamesTheKeyOfEachProblem(t *testing.T) {
	quota := func(cpu string) func(*fakeCluster, *fakeManager) {
		return func(c *fakeCluster, _ *fakeManager) { c.setQuota(corev1.ResourceRequestsCPU, cpu) }
	}
	without := func(resource string) func(*fakeCluster, *fakeManager) {
		return func(_ *fakeCluster, m *fakeManager) { m.deny(resource) }
	}
	refusePods := func(c *fakeCluster, _ *fakeManager) {
		c.Admit(func(*corev1.Pod) error { return errors.New("violates PodSecurity") })
	}
	for _, test := range []struct {
		want, settings string
		prepare        func(*fakeCluster, *fakeManager)
		severity       config.Severity
		key            string
	}{
		{"may not create secrets", "", without("secrets"), config.SeverityError, ""},
		{"may not create leases", "", without("leases"), config.SeverityWarning, ".namespace"},
		{"nodes are not checked", "", without("nodes"), config.SeverityInfo, ".node_selector"},
		{"the quotas cannot be read", "capacity.enabled = true", without("resourcequotas"), config.SeverityError, ".capacity"},
		{"would refuse a job's pod", "", refusePods, config.SeverityError, ""},
		{"no node matches", `node_selector = {pool = "none"}`, quota("8"), config.SeverityWarning, ".node_selector"},
		{"such as gpu:NoSchedule", `node_selector = {pool = "gpu"}`, quota("8"), config.SeverityWarning, ".node_tolerations"},
		{"but the matching nodes hold 8", "", quota("9"), config.SeverityWarning, ".capacity"},
		{"no job could ever run", "", quota("500m"), config.SeverityError, ".capacity"},
		{"can leave 3 of the 8", cpuOverride, quota("8"), config.SeverityWarning, ".capacity.reserve"},
		{"is missing", `capacity.quota = "other"`, quota("8"), config.SeverityError, ".capacity.quota"},
		{"escapes the quotas", "namespace_per_job = true", quota("8"), config.SeverityWarning, ".namespace_per_job"},
		{"cannot hold 2 of them", idlePausePods, quota("3"), config.SeverityError, ".autoscaler"},
	} {
		t.Run(test.want, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				c.addNode("a", "ci")
				c.addNode("b", "gpu", corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectNoSchedule})
				m := c.newManager(test.settings)
				test.prepare(c, m)

				found := m.shared.Inspect(t.Context(), m.runner, testAgentImage)
				i := slices.IndexFunc(found, func(o Observation) bool { return strings.Contains(o.Message, test.want) })
				if i < 0 {
					t.Fatalf("got only %+v", found)
				}
				wantEqual(t, "the observation", found[i], Observation{Key: "runners.kubernetes" + test.key, Severity: test.severity, Message: found[i].Message})
			})
		})
	}
}
