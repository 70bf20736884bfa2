//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ci/berth/test/rig"
)

func TestPausePodsHoldAJobsPlaceButNotItsQuota(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.grantEverywhere(`  - {apiGroups: [apps], resources: [deployments], verbs: [create, patch, delete]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [create]}
`)
	// The node has room for two jobs, by a resource that only this test uses.
	usedIDs := "example.com/" + c.namespace
	c.kubectl("patch", "node", "node", "--subresource=status", "-p", fmt.Sprintf(`{"status": {"capacity": {%[1]q: "2"}, "allocatable": {%[1]q: "2"}}}`, usedIDs))
	config := rig.Config{Table: smallJobs + fmt.Sprintf(`node_selector = {"kubernetes.io/os" = "linux"}
pod_spec = [{patch = '{"containers": [{"name": "build", "resources": {"limits": {%q: 1}}}]}'}]
autoscaler = {pause_pod_image = "testbed.local/pause:1", max_pause_pods = 3, policy = [{idle_count = 2, scale_factor = 5.0, idle_time = "1s"}]}`, usedIDs)}

	c.quota("all", "requests.memory: 200Mi", "")
	if refused := c.Launch(c.TOML(config)); refused.Wait() == 0 || !strings.Contains(refused.Log(), "pause pods would take requests.memory of quota all") {
		t.Errorf("the manager said:\n%s", refused.Log())
	}
	c.kubectl("delete", "quota", "all")
	c.quota("gke-resource-quotas", "pods: 1500, count/services: 500", "") // as in every namespace of a small GKE cluster
	c.quota("jobs", "requests.memory: 64Mi", "scopes: [Terminating]")
	manager := c.Start(config)
	deployment := func(path string) string { return c.kubectl("get", "deployments", "-o", "jsonpath={.items[*]"+path+"}") }
	c.eventually("two pause pods to run", func() bool { return deployment(".status.readyReplicas") == "2" })
	expectText(t, deployment(".spec.template.spec"), `"memory":"64Mi"`, usedIDs, "kubernetes.io/os")
	if user := deployment(".spec.template.spec.securityContext.runAsUser"); user != "" {
		t.Errorf("the pause pods run as %s, which OpenShift would refuse", user)
	}

	job, open := c.gated() // which has to preempt one
	c.eventually("more pause pods", func() bool { return deployment(".spec.replicas") == "3" })
	open()
	expectWhole(t, job)
	c.eventually("fewer pause pods", func() bool { return deployment(".spec.replicas") == "2" })
	c.kubectl("patch", "quota", "gke-resource-quotas", "-p", `{"spec": {"hard": {"pods": "3"}}}`)
	c.eventually("the pause pods to give way to jobs", func() bool { return deployment(".spec.replicas") == "0" })
	manager.Stop(syscall.SIGTERM)
	c.expectNo("deployments,pods,leases")
}
