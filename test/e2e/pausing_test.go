//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ci/berth/test/rig"
)

const chartsManagers = "app.kubernetes.io/name=berth"

// berthAs runs a command for the managers in the namespace, with that kubeconfig and no config file.
func (c *cluster) berthAs(kubeconfig string, args ...string) (string, error) {
	output, err := c.Command(append(args, "--namespace", c.namespace, "--kubeconfig", kubeconfig)...).CombinedOutput()
	return string(output), err
}

func (c *cluster) berthAsAdmin(args ...string) string {
	c.T.Helper()
	output, err := c.berthAs(os.Getenv("KUBECONFIG"), args...)
	if err != nil {
		c.T.Fatalf("%v\n%s", err, output)
	}
	return output
}

// awaitStatusIn waits until `berth status` in a manager's pod finds no trouble, and prints the text.
func (c *cluster) awaitStatusIn(pod, text string) {
	c.T.Helper()
	c.eventually("the status to say "+text, func() bool {
		output, err := c.tryKubectl("", "exec", pod, "--", "berth", "status")
		return err == nil && strings.Contains(output, text)
	})
}

// installTwoCells installs the chart with the entry linux. Its cell far is down, and its cell near has those settings.
// The jobs run in another namespace, so the managers have only the rights in their own that the chart grants for pausing.
func (c *cluster) installTwoCells(builds *cluster, near string) {
	c.T.Helper()
	c.helm(fmt.Sprintf(`
gitlabUrl: %s
runnerToken: %s
runners:
  name: linux
  config: |
    [[runners]]
    kubernetes = {image = %q, pull_policy = "never", namespace = %q}
    [[runners.cells]]
    name = "far"
    kubernetes = {host = "https://127.0.0.1:1"}
    [[runners.cells]]
    name = "near"
    kubernetes = {%s}
`, c.GitLab.URL(), c.Runner.Token, toolsImage, builds.namespace, near))
}

func TestTheCommandPausesTheChartsManagers(t *testing.T) {
	t.Parallel()
	c, builds := newCluster(t), newCluster(t)
	c.berthAsAdmin("pause", "linux", "--wait", "0")
	queued := c.Script("true")
	c.installTwoCells(builds, "")
	c.berthAsAdmin("pause", "linux", "--reason", "not yet", "--wait", rig.Patience.String())
	c.awaitStatusIn(c.managerPods(chartsManagers), "not yet")
	if requests := c.GitLab.Requests(); requests > 0 {
		t.Errorf("a manager that started paused has sent %d job requests", requests)
	}
	c.berthAsAdmin("resume", "linux")
	queued.Expect(rig.Want{})
}

func TestPausesOfARunnerAndACellOutlastARollout(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c, builds := newCluster(t), newCluster(t)
	c.installTwoCells(builds, "warm_pods = 1")
	first := c.managerPods(chartsManagers)
	admin := c.kubectl("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}")

	c.berthAsAdmin("pause", "linux", "--cell", "far", "--reason", "it is down", "--wait", rig.Patience.String())
	c.awaitStatusIn(first, "it is down (it is also down: ")
	expectText(t, c.berthAsAdmin("pause", "--list"), "cell far of runner linux is paused by "+admin+" since")
	output, err := c.berthAs(os.Getenv("KUBECONFIG"), "pause", "linus", "--wait", "1s")
	if err == nil || !strings.Contains(output, "pause is stored") {
		t.Errorf("for a wrong name: %v\n%s", err, output)
	}
	c.berthAsAdmin("resume", "linus")

	d := newDoor(c.Rig)
	job := d.jobIn("near")
	c.kubectl("exec", first, "--", "berth", "pause", "--by", "on-call", "--wait", rig.Patience.String())
	c.awaitStatusIn(first, "paused: by on-call")
	builds.eventually("the warm pods to go", func() bool { return len(builds.idlePods()) == 0 })

	// This account may manage Leases, but only in the jobs' namespace.
	for _, verb := range []string{"pause", "resume"} {
		if output, err := c.berthAs(builds.Dir+"/kubeconfig", verb, "linux"); err == nil || !strings.Contains(output, "forbidden") {
			t.Errorf("%s without the right: %v\n%s", verb, err, output)
		}
	}

	c.kubectl("rollout", "restart", "deployment")
	c.eventually("a paused manager to be ready, and so replace the first", func() bool {
		c.GitLab.EndLongPolls()
		return !strings.Contains(c.kubectl("get", "pods", "-o", "name"), first)
	})
	queued := c.Script("true")
	d.finish(job)
	expectQueued(t, queued, "the runner was paused")

	expectText(t, c.berthAsAdmin("resume", "linux"), "Resumed runner linux", "cell far of runner linux is paused")
	queued.Expect(rig.Want{})
	if cells := queued.Cells(); !slices.Equal(cells, []string{"near"}) {
		t.Errorf("the job went to %q", cells)
	}
}
