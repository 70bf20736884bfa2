//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// awaitStatus waits until `berth status --jobs` matches. It ignores the width of the columns.
func awaitStatus(r *rig.Rig, manager *rig.Manager, pattern string) {
	r.T.Helper()
	var output []byte
	defer func() {
		if r.T.Failed() {
			r.T.Logf("the last status:\n%s", output)
		}
	}()
	rig.Eventually(r.T, "the status to match "+pattern, func() bool {
		output, _ = r.Command("status", "--jobs", manager.URL()).CombinedOutput()
		return regexp.MustCompile(pattern).MatchString(strings.Join(strings.Fields(string(output)), " "))
	})
}

func TestStatusExplainsAFullQuotaAndFollowsAPausedCellsJob(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.quota("ci", "pods: 20, requests.memory: 560Mi", "")
	c.otherPod("web", "320Mi")
	config := rig.Config{
		Table: "cpu_request = '50m'\nmemory_request = '80Mi'\nhelper_memory_request = '16Mi'\nmemory_request_overwrite_max_allowed = '144Mi'\n",
		Tail:  "[[runners.cells]]\nname = 'pods'\n",
	}
	first, d := c.Start(config, withMetrics...), newDoor(c.Rig)
	job := d.jobIn("pods")
	jobRow := fmt.Sprintf("%d drill/app test job 0.05 CPU, 96Mi running", job.ID())
	awaitStatus(c.Rig, first, "full: quota ci, requests.memory: 416Mi of 560Mi used, 144Mi free; a job request reserves 160Mi, though a usual job takes 96Mi.*"+jobRow)

	config.Tail += "paused = true\n"
	pausedRow := `rig pods kubernetes 1 0 \S+ paused.*` + jobRow
	first.Rewrite(c.TOML(config))
	awaitStatus(c.Rig, first, pausedRow)
	first.Stop(syscall.SIGTERM)
	awaitStatus(c.Rig, c.Start(config, withMetrics...), pausedRow)
	d.finish(job)
}

func TestStatusGivesADockerJobsLimitsAsItsSize(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	manager := e.Start(rig.Config{Table: "memory = '96m'\ncpus = '0.5'"}, withMetrics...)
	job := e.Enqueue(gitlabsim.Spec{Image: busybox, Script: []string{"echo waiting", "until [ -e go ]; do sleep 0.1; done"}}).AwaitLine("waiting")
	awaitStatus(e.Rig, manager, "0.5 CPU, 96Mi running")
	e.docker("exec", e.container(job, "build"), "touch", "/builds/drill/app/go")
	job.Expect(rig.Want{})
}

// expectCommandsInPod runs them as somebody would who has only kubectl exec.
func (c *cluster) expectCommandsInPod(pod string) {
	c.T.Helper()
	expectText(c.T, c.kubectl("exec", pod, "--", "sh", "-c", "berth check --live && berth explain && berth status"),
		"/etc/gitlab-runner/config.toml: ok: ", "GitLab accepts the token", "kind: Pod", pod+" ")
}

func TestADrillRunsARunnerManifest(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	path := filepath.Join(c.Dir, "runner.yaml")
	manifest := c.manifest("Runner", "authentication: {token: {secret_key_ref: {name: token}}}\nconcurrent: 4\nrunner_image: "+agentImage+"\n"+jobImage+"}")
	if err := os.WriteFile(path, []byte(manifest), 0o600); err != nil {
		t.Fatal(err)
	}
	output, _ := c.Command("drill", "-c", path).CombinedOutput()
	expectText(t, string(output), "name one with --namespace")
	output, err := c.Command("drill", "-c", path, "--namespace", c.namespace, "--advertise-address", nodeIP, "--jobs", "2").CombinedOutput()
	if err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}
