//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/jobs"
	"github.com/berth-ci/berth/test/rig"
)

const (
	shOnlyImage = "testbed.local/shonly:1"
	keepOne     = `keep_failed_jobs = {duration = "30m", limit = 1}`
	// keepBriefly is for tests that wait for the end of that time, and do nothing during it.
	keepBriefly = `keep_failed_jobs = {duration = "3s"}`
)

// debugger returns a person whose only rights in the namespace are those rules.
func (c *cluster) debugger(rules string) jobs.Debugger {
	c.T.Helper()
	name := uniqueName("person")
	c.apply(fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %[1]s}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %[1]s}, rules: [%[3]s]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]s},
 subjects: [{kind: ServiceAccount, name: %[1]s, namespace: %[2]s}]}`, name, c.namespace, rules))
	if rules != "" {
		c.awaitRight(name, "list", "pods")
	}
	managers, err := os.ReadFile(filepath.Join(c.Dir, "kubeconfig"))
	if err != nil {
		c.T.Fatal(err)
	}
	file := filepath.Join(c.Dir, name)
	own := strings.Replace(string(managers), c.token, c.kubectl("create", "token", name), 1)
	if err := os.WriteFile(file, []byte(own), 0o600); err != nil {
		c.T.Fatal(err)
	}
	return jobs.Debugger{Rig: c.Rig, Flags: []string{"--executor", "kubernetes"}, Env: []string{"KUBECONFIG=" + file}}
}

// awaitRight waits until the API server lets a ServiceAccount do that, which is some time after its RoleBinding is made.
func (c *cluster) awaitRight(account string, canI ...string) {
	c.T.Helper()
	args := append([]string{"auth", "can-i", "--as=system:serviceaccount:" + c.namespace + ":" + account}, canI...)
	c.eventually("the right to "+strings.Join(canI, " "), func() bool {
		_, err := c.tryKubectl("", args...)
		return err == nil
	})
}

// The rules that docs/debugging.md names.
const (
	mayList = `{apiGroups: [""], resources: [pods], verbs: [list]}`
	mayExec = mayList + `, {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}`
)

func (e *engine) debugger() jobs.Debugger {
	return jobs.Debugger{Rig: e.Rig, Flags: []string{"--executor", "docker"}}
}

// failToKeep runs a job from jobs.ToDebug that fails, and whose log must say how to get in.
func failToKeep(r *rig.Rig, spec gitlabsim.Spec, flags string) rig.Job {
	r.T.Helper()
	spec.Script = append(spec.Script, "exit 3")
	j := r.Enqueue(spec)
	j.Expect(keptAfterExit3(j, flags))
	return j
}

func keptAfterExit3(j rig.Job, flags string) rig.Want {
	return rig.Want{State: gitlab.Failed, ExitCode: 3, Once: []string{fmt.Sprintf("berth debug %d %s", j.ID(), flags)}}
}

// withIdleService adds a service that never ends by itself.
func withIdleService(spec gitlabsim.Spec) gitlabsim.Spec {
	spec.Services = []gitlab.Image{{Name: busybox, Entrypoint: []string{"sh", "-c"}, Command: []string{"trap exit TERM; sleep 3600 & wait"}}}
	return spec
}

func expectEndedOnce(t *testing.T, j rig.Job, managers ...*rig.Manager) {
	t.Helper()
	logged := 0
	for _, manager := range managers {
		for line := range strings.Lines(manager.Log()) {
			if strings.Contains(line, "Job failed") && strings.Contains(line, fmt.Sprint("job=", j.ID())) {
				logged++
			}
		}
	}
	if got := j.Snapshot(); got.FinalUpdates != 1 || strings.Count(got.Text(), "Job failed") != 1 || logged != 1 {
		t.Errorf("job %d has %d final updates, and managers have logged its end %d times:\n%s", j.ID(), got.FinalUpdates, logged, got.Text())
	}
}

// debugAndKeep opens a shell in one job while it runs and once it is kept, and then has its build container exit.
func debugAndKeep(person jobs.Debugger, manager *rig.Manager) rig.Job {
	person.T.Helper()
	job := jobs.StartToDebug(person.Rig, "exit 3")
	person.AwaitShell(job.ID())
	person.ExpectJobsState(job, "running")
	person.Release(job)
	job.Expect(rig.Want{State: gitlab.Failed, ExitCode: 3, Once: []string{fmt.Sprint("berth debug ", job.ID())}})
	manager.WaitLog(" kept")
	person.ExpectJobsState(job, "failed")
	person.Run(job.ID(), "kill 1")
	manager.WaitLog("no longer kept")
	return job
}

func TestAJobIsDebuggedAndKeptOnKubernetes(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	manager := c.Start(rig.Config{Table: keepOne})
	job := debugAndKeep(c.debugger(mayExec), manager)
	c.expectNo("pods,secrets")
	expectEndedOnce(t, job, manager)
}

func TestAJobIsDebuggedAndKeptOnDocker(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	manager := e.Start(rig.Config{Table: keepOne})
	job := debugAndKeep(e.debugger(), manager)
	e.expectNoJobs()
	expectEndedOnce(t, job, manager)
}

func TestDebugInAWarmPod(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c := newCluster(t)
	manager := c.Start(rig.Config{Table: "warm_pods = 1\n" + keepOne}, withMetrics...)
	person, viewer, stranger := c.debugger(mayExec), c.debugger(mayList), c.debugger("")
	job := c.startWarm(manager, 1, jobs.WaitingToDebug()).AwaitLine(warmLine).AwaitLine("started")
	if pod := c.kubectl("get", "pod", c.podOf(job).Name, "-o", "yaml"); strings.Contains(pod, "hunter2") {
		t.Errorf("the pod shows a secret:\n%s", pod)
	}
	person.AwaitShell(job.ID())
	stranger.ExpectRefusal(job.ID(), "forbidden", `cannot list resource "pods"`)
	viewer.ExpectRefusal(job.ID(), "forbidden", `"pods/exec"`)

	// An administrator's context has another namespace. With the runner's config, that of its entry is searched.
	admin := jobs.Debugger{Rig: c.Rig, Env: []string{"KUBECONFIG=" + os.Getenv("KUBECONFIG"), "DOCKER_HOST=" + os.Getenv("DOCKER_HOST")}}
	admin.Expect(job.ID(), "cat by-script", "made\n")
	admin.ExpectRefusal(job.ID()+1000, "not running on this host", "no build container on the Docker daemon", "no pod in any namespace")
	admin.Flags = []string{"--namespace", "default"}
	admin.ExpectRefusal(job.ID(), "no pod in the namespace default")
	admin.Flags = []string{"--config", manager.ConfigFile}
	admin.Expect(job.ID(), "cat by-script", "made\n")

	person.DebugRunningJob(job)
	c.expectNo("secrets") // a job that succeeds is not kept

	failed := c.startWarm(manager, 1, jobs.WaitingToDebug("exit 3")).AwaitLine(warmLine).AwaitLine("started")
	person.Release(failed)
	failed.Expect(keptAfterExit3(failed, "--namespace "+c.namespace))
	manager.WaitLog("pod is kept")
	person.ExpectJobsState(failed, "failed")
}

func TestDebugOnDocker(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	e := newEngine(t)
	e.Start(rig.Config{Table: keepOne})
	job := jobs.StartToDebug(e.Rig)
	stranger := e.debugger().As(12345)
	stranger.Rig = e.With(t)
	jobs.OpenToAllAccounts(stranger.Rig)
	stranger.ExpectRefusal(job.ID(), "permission denied")
	e.debugger().DebugRunningJob(job)
	e.expectNoJobs()

	wrapped := changeImage(t, `ENTRYPOINT ["sh", "-c", "export FROM_ENTRYPOINT=set; exec \"$@\"", "sh"]`, "USER 1234")
	failed := failToKeep(e.Rig, jobs.ToDebug(wrapped), "--executor docker")
	e.debugger().ExpectJobsState(failed, "failed")
	e.debugger().Expect(failed.ID(), "echo $FROM_ENTRYPOINT $(id -u)", "set 1234\n")
}

func TestAKeptPodHoldsQuotaButNoSlotAndOutlivesItsManagers(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c := newCluster(t)
	c.grantEverywhere("  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [create]}\n")
	c.quota("ci", "pods: 2", "")
	config := rig.Config{Concurrent: 1, Table: keepOne + "\npod_disruption_budget = true"}
	first := c.Start(config)
	person := c.debugger(mayExec)
	inNamespace := "--namespace " + c.namespace
	kept := failToKeep(c.Rig, jobs.ToDebug(shOnlyImage), inNamespace)
	first.WaitLog("pod is kept")

	c.otherPod("web", "1Mi")
	first.WaitLog("reason=quota_full")
	c.deleteByForce("web")
	c.Script("true").Expect(rig.Want{Lacks: []string{"is kept"}})
	first.Stop(syscall.SIGQUIT)
	person.ExpectJobsState(kept, "failed")
	terminal := person.Open(kept.ID())
	terminal.Type("echo $((6 * 7))$HANDED_ON\n")
	terminal.Await("42by the script")

	second := c.Start(config)
	newer := failToKeep(c.Rig, jobs.ToDebug(""), inNamespace)
	second.WaitLog("pod is no longer kept")
	terminal.Wait()
	person.AwaitRefusal(kept.ID())
	expectEndedOnce(t, kept, first, second)

	second.Kill()
	person.ExpectJobsState(newer, "failed")
	// The pod's budget does not hold up a drain of its node.
	pod := c.podOf(newer).Name
	eviction := fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod)
	c.kubectlWith(eviction, "create", "--raw", fmt.Sprintf("/api/v1/namespaces/%s/pods/%s/eviction", c.namespace, pod), "-f", "-")
	c.expectNo("pods,secrets")
	c.expectNoRejection()
}

func TestAKeptPodsOwnNamespaceGoesWithIt(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c := newCluster(t)
	c.grantEverywhere(`  - {apiGroups: [""], resources: [namespaces], verbs: [create, get, delete]}` + "\n")
	manager := c.Start(rig.Config{Table: keepOne + "\nnamespace_per_job = true"})
	job := failToKeep(c.Rig, jobs.ToDebug(""), "--namespace ci-job-")
	manager.WaitLog("pod is kept")
	pod := c.podOf(job)
	admin := jobs.Debugger{Rig: c.Rig, Flags: []string{"--namespace", pod.Namespace, "--kubeconfig", os.Getenv("KUBECONFIG")}}
	admin.ExpectJobsState(job, "failed")
	c.kubectl("delete", "pod", "--namespace", pod.Namespace, pod.Name, "--grace-period=0", "--force")
	c.eventually("the job's namespace to go", func() bool { return c.kubectl("get", "namespace", pod.Namespace, "--ignore-not-found") == "" })
}

// This test runs alone. On a starved machine, git's fetch can hang under Debian's runsc.
func TestAJobUnderGVisorIsKept(t *testing.T) {
	leaveToReleaseCheck(t)
	e := newEngine(t)
	e.Start(rig.Config{Table: keepOne + "\nruntime = 'runsc'"})
	e.debugger().ExpectJobsState(failToKeep(e.Rig, jobs.ToDebug(""), "--executor docker"), "failed")
}

func TestAKeptPodEndsWithNoManager(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c := newCluster(t)
	config := rig.Config{Table: keepBriefly}
	first := c.Start(config)
	job := jobs.StartToDebug(c.Rig, "exit 3")
	first.Stop(syscall.SIGTERM)
	person := c.debugger(mayExec)
	person.Release(job)
	job.Expect(rig.Want{State: gitlab.Failed, Once: []string{"is kept for up to 3s"}})
	c.eventually("the pod to end, and so to free its quota", func() bool { return c.podOf(job).Status.Phase == corev1.PodSucceeded })
	person.ExpectRefusal(job.ID(), "it has ended")

	second := c.Start(config)
	c.expectNo("pods,secrets")
	expectEndedOnce(t, job, first, second)
}

func TestTheKubeletEndsTheServicesOfAKeptPod(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c := newCluster(t)
	manager := c.Start(rig.Config{Table: `keep_failed_jobs = {duration = "30s"}`})
	job := failToKeep(c.Rig, withIdleService(jobs.ToDebug("")), "--namespace")
	manager.WaitLog("pod is kept")
	manager.Kill()
	c.eventually("the pod's deadline", func() bool { return c.podOf(job).Status.Reason == "DeadlineExceeded" })
	c.Start(rig.Config{}) // which keeps no jobs itself
	c.expectNo("pods,secrets")
}

func TestKeptContainersHoldNoSlotAndOutliveTheirManagers(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	e := newEngine(t)
	config := rig.Config{Concurrent: 1, Table: keepOne}
	first := e.Start(config)
	kept := failToKeep(e.Rig, jobs.ToDebug(shOnlyImage), "--executor docker")
	first.WaitLog("containers are kept")
	// A job that had the same concurrent id would clean the kept one's folder.
	e.Script("true").Expect(rig.Want{Lacks: []string{"are kept"}})
	first.Stop(syscall.SIGQUIT)
	e.debugger().ExpectJobsState(kept, "failed")

	second := e.Start(config)
	newer := failToKeep(e.Rig, withIdleService(jobs.ToDebug("")), "--executor docker")
	second.WaitLog("containers are no longer kept")
	e.debugger().ExpectRefusal(kept.ID(), "no build container")
	expectEndedOnce(t, kept, first, second)
	second.Kill()
	e.debugger().ExpectJobsState(newer, "failed")
	// The volume of the project's folder outlives the containers.
	e.debugger().Expect(newer.ID(), `find /builds -type f | xargs grep -l "$SECRET"; [ -L "$KEY_FILE" ]`, "")

	e.docker("stop", e.container(newer, "build"))
	third := e.Start(rig.Config{})
	e.expectNoJobs()
	expectEndedOnce(t, newer, second, third)
}

func TestAKeptBuildContainerEndsWithNoManager(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	e := newEngine(t)
	first := e.Start(rig.Config{Table: keepBriefly})
	job := jobs.StartToDebug(e.Rig, "exit 3")
	first.Kill()
	e.debugger().Release(job)
	job.Expect(rig.Want{State: gitlab.Failed, Once: []string{"are kept for up to 3s"}})
	build := e.container(job, "build")
	rig.Eventually(t, "the build container to exit", func() bool { return e.docker("inspect", "-f", "{{.State.Status}}", build) == "exited" })
	e.debugger().ExpectRefusal(job.ID(), "that is exited")

	second := e.Start(rig.Config{Table: keepBriefly})
	e.expectNoJobs()
	expectEndedOnce(t, job, first, second)
}
