//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/test/rig"
)

// Two managers of 128Mi leave room for eight jobs of 64Mi, and for four beside their successors.
const sharedQuota = "requests.memory: 768Mi"

func TestTheChartsRolloutGetsItsRoom(t *testing.T) {
	leaveToReleaseCheck(t)
	c := newCluster(t)
	c.quota("ci", sharedQuota, "")
	c.helm(fmt.Sprintf(`
gitlabUrl: %s
runnerToken: %s
replicas: 2
concurrent: 10
resources: {requests: {memory: 128Mi}}
runners:
  config: |
    [[runners]]
    kubernetes = {image = %q, pull_policy = "never", memory_request = "48Mi", helper_memory_request = "16Mi"}
`, c.GitLab.URL(), c.Runner.Token, toolsImage))
	c.rollUnderABacklog("app.kubernetes.io/name=berth")
	output, _ := c.Berth(rig.Config{Table: smallJobs}, "check", "--live")
	expectText(t, output, "jobs leave 256Mi for a rollout of the managers")
}

func testAnOperatorsRolloutGetsItsRoom(t *testing.T) {
	leaveToReleaseCheck(t)
	c := newCluster(t)
	c.quota("ci", sharedQuota, "")
	c.runner("replicas: 2\nconcurrent: 10\nrunner_termination_grace_period_seconds: 20\n" + jobImage + ", memory_request: 48Mi, helper_memory_request: 16Mi}")
	c.kubectl("wait", "runner/ci", "--for=jsonpath={.status.replicas}=2", "--timeout=2m")
	c.rollUnderABacklog("deployment=ci")
	c.remove("runner")
}

// rollUnderABacklog replaces the managers while no job ends, so that no luck can help.
func (c *cluster) rollUnderABacklog(managers string) {
	c.T.Helper()
	d, old := newDoor(c.Rig), strings.Fields(c.managerPods(managers))
	var jobs []rig.Job
	for range 9 {
		jobs = append(jobs, d.job())
	}
	running, queued := jobs[:4], jobs[4:]
	for _, job := range running {
		job.AwaitLine("started")
	}
	expectQueued(c.T, jobs[8], "the quota was full")

	began := time.Now()
	c.kubectl("rollout", "restart", "deployment")
	c.eventually("the old managers to go", func() bool {
		c.GitLab.EndLongPolls()
		return !slices.ContainsFunc(strings.Fields(c.kubectl("get", "pods", "-o", "jsonpath={.items[*].metadata.name}")), func(pod string) bool { return slices.Contains(old, pod) })
	})
	c.T.Logf("the rollout took %s", time.Since(began).Round(100*time.Millisecond))
	if refusals := c.kubectl("get", "events", "--field-selector", "reason=FailedCreate", "-o", "jsonpath={.items[*].message}"); strings.Contains(refusals, "exceeded quota") {
		c.T.Errorf("a manager's pod was refused: %s", refusals)
	}
	expectQueued(c.T, queued[0], "the rest of the quota was for the next rollout")
	manager := strings.Fields(c.managerPods(managers))[0]
	expectText(c.T, c.kubectl("exec", manager, "--", "sh", "-c", "wget -qO- 127.0.0.1:9252/metrics || wget -qO- 127.0.0.1:9090/metrics"),
		fmt.Sprintf(`berth_capacity_rollout_headroom{cluster="https://10.96.0.1:443",namespace=%q,quota="ci",resource="requests.memory"} 2.68435456e+08`, c.namespace))
	for _, job := range jobs {
		job.AwaitLine("started")
		d.finish(job)
	}
}
