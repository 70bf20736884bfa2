//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/status"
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

// holdMemory makes a script's peak about 32 MiB.
const holdMemory = "dd if=/dev/zero of=/dev/null bs=32M count=60"

// awaitEnded returns what `berth why` has of a job once that has ended, as a value and as text.
func awaitEnded(r *rig.Rig, manager *rig.Manager, job rig.Job) (status.JobDetail, string) {
	r.T.Helper()
	var (
		explanation status.Explanation
		text        []byte
	)
	rig.Eventually(r.T, "berth why to show the job's end", func() bool {
		output, _ := r.Command("why", "--format", "json", fmt.Sprint(job.ID()), manager.URL()).Output()
		if json.Unmarshal(output, &explanation) != nil || len(explanation.Jobs) != 1 || !explanation.Jobs[0].HasEnded() {
			return false
		}
		var err error
		text, err = r.Command("why", fmt.Sprint(job.ID()), manager.URL()).Output()
		return err == nil
	})
	r.T.Logf("%s", text)
	return explanation.Jobs[0], string(text)
}

var measuredConfig = rig.Config{
	Table: "cpu_request = '50m'\nmemory_request = '200Mi'\nhelper_memory_request = '16Mi'\n",
	Tail:  "[runners.monitoring]\nproject_metrics = 5\n",
}

// expectMeasured checks all that shows the use of a manager's only job, which has measuredConfig and runs holdMemory.
func expectMeasured(c *cluster, manager *rig.Manager, job rig.Job) {
	t := c.T
	t.Helper()
	job.Expect(rig.Want{})
	ended, text := awaitEnded(c.Rig, manager, job)
	expectText(t, text, "succeeded", "Its size is 0.05 CPU, 216Mi, of which the build container requests 0.05 CPU, 200Mi.", "The build container peaked at")
	peaks := ended.Peaks
	if peaks.MilliCPU == 0 || peaks.MemoryBytes < 24<<20 || peaks.MemoryBytes >= 200<<20 {
		t.Errorf("the peaks are %+v", peaks)
	}
	manager.WaitLog(fmt.Sprintf("request_millicpu=50 request_memory_bytes=%d peak_millicpu=%d peak_memory_bytes=%d", 200<<20, peaks.MilliCPU, peaks.MemoryBytes))
	awaitStatus(c.Rig, manager, `drill/app 1 1( <?[\d.]+){7}`)
	expectText(t, manager.Metrics(), `berth_project_jobs_total{project="drill/app",runner_name="rig"} 1`)

	var report status.Report
	_, served := manager.Get("/status.json")
	if err := json.Unmarshal([]byte(served), &report); err != nil {
		t.Fatal(err)
	}
	project := report.Usage.Projects[0]
	if unused := int64(math.Round(project.Memory.Unused / project.JobSeconds)); unused != 200<<20-peaks.MemoryBytes {
		t.Errorf("with the peaks %+v, the project's use is %+v", peaks, project)
	}
}

func TestUsageComparesTheBuildContainersRequestsWithItsPeaks(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	manager := c.Start(measuredConfig, withMetrics...)
	expectMeasured(c, manager, c.Script(holdMemory))
}

func TestUsageCountsAnAdoptedJob(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c := newCluster(t)
	first := c.Start(measuredConfig, withMetrics...)
	job := c.Script(holdMemory, "echo waiting", "until [ -e /tmp/go ]; do sleep 0.1; done").AwaitLine("waiting")
	first.Stop(syscall.SIGTERM)
	second := c.Start(measuredConfig, withMetrics...)
	second.WaitLog("Job adopted")
	c.kubectl("exec", c.podOf(job).Name, "-c", "build", "--", "touch", "/tmp/go")
	expectMeasured(c, second, job)
}

func TestWhySaysWhatAPodWaitsFor(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	manager := c.Start(rig.Config{Table: "cpu_request = '1000'"}, withMetrics...)
	job := c.Script("true")
	rig.Eventually(t, "berth why to name the lack of CPU", func() bool {
		output, _ := c.Command("why", fmt.Sprint(job.ID()), manager.URL()).Output()
		return regexp.MustCompile(`(?s)has not started yet.*It is waiting for a node: [^\n]*Insufficient cpu.*Its size is 1000 CPU`).Match(output)
	})
	job.Cancel()
	_, text := awaitEnded(c.Rig, manager, job)
	expectText(t, text, "was canceled", "Waited ")
	awaitStatus(c.Rig, manager, "drill/app 1 0 0.0 - - - - - -")
}

func TestStatusGivesADockerJobsLimitsAsItsSize(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	manager := e.Start(rig.Config{Table: "memory = '96m'\ncpus = '0.5'"}, withMetrics...)
	job := e.Enqueue(gitlabsim.Spec{Image: busybox, Script: []string{"echo waiting", "until [ -e go ]; do sleep 0.1; done"}}).AwaitLine("waiting")
	awaitStatus(e.Rig, manager, "0.5 CPU, 96Mi running")
	e.docker("exec", e.container(job, "build"), "touch", "/builds/drill/app/go")
	job.Expect(rig.Want{})
	awaitStatus(e.Rig, manager, `drill/app 1 1 \S+ - <?[\d.]+ - - <?[\d.]+ -`) // a limit sets nothing aside, so none of it is unused
}

// expectCommandsInPod runs them as somebody would who has only kubectl exec.
func (c *cluster) expectCommandsInPod(pod string) {
	c.T.Helper()
	expectText(c.T, c.kubectl("exec", pod, "--", "sh", "-c", "berth check --live && berth explain && berth status"),
		"/etc/gitlab-runner/config.toml: ok: ", "GitLab accepts the token", "kind: Pod", pod+" ")
}

func TestStatusAndWhyAskEveryReplicaOfTheChart(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.helm(fmt.Sprintf(`
gitlabUrl: %s
runnerToken: %s
replicas: 2
runners:
  config: |
    [[runners]]
    kubernetes = {image = %q, pull_policy = "never"}
`, c.GitLab.URL(), c.Runner.Token, toolsImage))
	pods := strings.Fields(c.managerPods(chartsManagers))
	job := c.Script("true")
	job.Expect(rig.Want{})
	await := func(kubeconfig, want string, args ...string) {
		t.Helper()
		var output string
		defer func() { t.Log(output) }()
		c.eventually(fmt.Sprintf("berth %s to say %q", args[0], want), func() bool {
			output, _ = c.berthAs(kubeconfig, args...)
			return strings.Contains(output, want)
		})
	}
	admin := os.Getenv("KUBECONFIG")
	await(admin, "succeeded", "why", fmt.Sprint(job.ID()))
	await(admin, "covers 2 of the 2 managers asked", "status", "--format", "csv")

	// The test bed has no DNS.
	expectText(t, c.kubectl("exec", pods[0], "--", "sh", "-c", "berth why 999999 2>&1"),
		"DNS has no address for ci-berth."+c.namespace+".svc:9252. Only this pod's manager is asked", "Asked 1 manager.")

	viewer := c.kubeconfigAs("viewer")
	await(viewer, `cannot list resource "pods"`, "status")
	c.kubectl("create", "role", "list", "--verb=list", "--resource=pods")
	c.kubectl("create", "rolebinding", "list", "--role=list", "--user=viewer")
	await(viewer, "you need the rights to list pods and to get pods/proxy there: pod ", "status")
	c.kubectl("create", "role", "proxy", "--verb=get", "--resource=pods/proxy")
	c.kubectl("create", "rolebinding", "proxy", "--role=proxy", "--user=viewer")
	await(viewer, "managers: 2", "status")

	c.GitLab.RevokeRunner(c.Runner.Token)
	await(viewer, "GitLab does not accept the token", "status")
}

// kubeconfigAs writes a kubeconfig that acts as that user, and returns its path.
func (c *cluster) kubeconfigAs(user string) string {
	c.T.Helper()
	settings, err := clientcmd.LoadFromFile(os.Getenv("KUBECONFIG"))
	if err == nil {
		err = clientcmd.ResolveLocalPaths(settings)
	}
	if err != nil {
		c.T.Fatal(err)
	}
	for _, login := range settings.AuthInfos {
		login.Impersonate = user
	}
	path := filepath.Join(c.Dir, user+".kubeconfig")
	if err := clientcmd.WriteToFile(*settings, path); err != nil {
		c.T.Fatal(err)
	}
	return path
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
