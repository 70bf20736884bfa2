//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func systemFailure(once ...string) rig.Want {
	return rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure, Once: append(once, "Job failed")}
}

func isCgroupV2() bool {
	_, err := os.Stat("/sys/fs/cgroup/cgroup.controllers")
	return err == nil
}

func TestRunningOutOfMemoryNamesTheLimit(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Start(rig.Config{Table: `memory_limit = "64Mi"`})
	explained := rig.Want{
		State: gitlab.Failed, Reason: gitlab.ScriptFailure, ExitCode: 137,
		Once: []string{"the build container ran out of memory at its limit of 64Mi", "memory_limit"},
	}
	oneProcess := c.Enqueue(gitlabsim.Spec{Script: []string{"tail /dev/zero"}, AfterScript: []string{"echo container lives"}})
	// On cgroup v1 the kernel picks one victim. Making that the first process ends the container.
	// A runtime that has CAP_SYS_RESOURCE keeps the script from lowering its own score.
	wholeContainer := c.Script("echo last words", "echo 1000 >/proc/1/oom_score_adj", "echo 0 >/proc/self/oom_score_adj || true", "tail /dev/zero")

	ofOneProcess := explained
	if isCgroupV2() { // where the kubelet sets memory.oom.group, so that the container dies with any of its processes
		ofOneProcess.Lacks = []string{"container lives"}
	} else {
		ofOneProcess.Lines = []string{"container lives"}
	}
	oneProcess.Expect(ofOneProcess)
	explained.Lines = []string{"last words"}
	if got := wholeContainer.Expect(explained); got.Checksum != gitlabsim.ChecksumNone {
		t.Error("the agent reported, so the container did not die")
	}
	c.expectNo("pods,secrets")
}

func TestAPodThatIsTakenAwayFailsItsJobWithTheCause(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Start(rig.Config{})
	for _, test := range []struct {
		name, cause string
		takeAway    func(pod string)
	}{
		{"drained", "was evicted from node", func(pod string) {
			c.kubectlWith(fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod),
				"create", "--raw", "/api/v1/namespaces/"+c.namespace+"/pods/"+pod+"/eviction", "-f", "-")
		}},
		{"deleted", "was deleted", func(pod string) { c.kubectl("delete", "pod", pod, "--wait=false") }},
		{"deleted by force", "was deleted", c.deleteByForce},
	} {
		job := c.Script(`trap 'echo "told to stop"; exit 0' TERM`, "echo started", "sleep 300 & wait").AwaitLine("started")
		pod := c.podOf(job)
		if pod.Annotations["karpenter.sh/do-not-disrupt"] != "true" || len(pod.OwnerReferences) > 0 { // the cluster autoscaler spares a pod with no controller
			t.Errorf("the pod does not ask to be left alone: %v", pod.Annotations)
		}
		test.takeAway(pod.Name)
		want := systemFailure(test.cause, "runner_system_failure")
		if test.name != "deleted by force" { // which leaves the manager no way to wait for the agent
			want.Lines = []string{"told to stop"}
		}
		job.Expect(want)
	}
	c.expectNo("pods,secrets")
}

func TestPreemptionIsNamed(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	// The job and the intruder both want a port of the node, which no other test uses.
	c.Start(rig.Config{Tail: `
[[runners.kubernetes.pod_spec]]
name = "port"
patch_type = "strategic"
patch = '{"containers": [{"name": "build", "ports": [{"containerPort": 1, "hostPort": 18431}]}]}'`})
	job := c.Script("echo started", "sleep 300").AwaitLine("started")
	c.applyGlobal(fmt.Sprintf("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %s}, value: 1000}", c.namespace))
	c.eventually("the intruder to be admitted", func() bool {
		_, err := c.tryKubectl(fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: intruder}, spec: {priorityClassName: %s, restartPolicy: Never,
 containers: [{name: main, image: %q, command: ["true"], ports: [{containerPort: 1, hostPort: 18431}]}]}}`, c.namespace, busybox), "create", "-f", "-")
		return err == nil
	})
	job.Expect(systemFailure("was preempted", "priority_class_name"))
}

func TestALostNodeIsNamedAndItsJobIsNotRunAgain(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	// A Node with no kubelet behind it is just what the control plane sees of one that has died.
	c.applyGlobal(fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %[1]s, labels: {test: %[1]s}},
 spec: {taints: [{key: reserved, effect: NoSchedule}]}, status: {allocatable: {pods: "1"}, capacity: {pods: "1"}}}`, c.namespace))
	c.Start(rig.Config{Table: fmt.Sprintf(`pod_termination_grace_period_seconds = 1
node_selector = {test = %q}
node_tolerations = {reserved = "NoSchedule", "node.kubernetes.io/not-ready" = "NoSchedule", "node.kubernetes.io/unreachable" = "NoSchedule"}`, c.namespace)})
	job := c.Script("true")
	c.eventually("the pod to get its node", func() bool { return c.podOf(job).Spec.NodeName != "" })
	c.kubectl("taint", "node", c.namespace, "gone:NoExecute")
	job.Expect(systemFailure("lost its node " + c.namespace))
	c.expectNo("pods,secrets")
	if created := c.counts(always)["create pods"]; created != 1 {
		t.Errorf("%d pods were created, with no proof that the first never ran", created)
	}
}

func TestAPodThatCannotStartFailsItsJobWithTheCause(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name   string
		config func(c *cluster) rig.Config
		want   rig.Want
	}{
		{"no node fits", func(*cluster) rig.Config { return rig.Config{Table: "poll_timeout = 10\nmemory_request = \"4Ti\""} },
			systemFailure("Insufficient memory", "did not start within 10s")},
		{"the sandbox cannot start", func(c *cluster) rig.Config {
			c.applyGlobal(fmt.Sprintf("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: %s}, handler: absent}", c.namespace))
			return rig.Config{Table: fmt.Sprintf("poll_timeout = 20\nruntime_class_name = %q", c.namespace)}
		}, systemFailure(`no runtime for "absent" is configured`, "runtime_class_name")},
		{"agent_image has no agent", func(*cluster) rig.Config { return rig.Config{Global: fmt.Sprintf("agent_image = %q", busybox)} },
			systemFailure("agent_image")},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			c.Start(test.config(c))
			c.Script("true").Expect(test.want)
			c.expectNo("pods,secrets")
		})
	}
}

func TestARefusalByAdmissionIsNamed(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Start(rig.Config{Table: "privileged = true"})
	c.kubectl("label", "namespace", c.namespace, "pod-security.kubernetes.io/enforce=baseline")
	c.Script("true").Expect(systemFailure("the cluster refused", "violates PodSecurity"))
}

func TestAPodWithNoRouteToGitLabRunsNothingAndSaysSo(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c := newClusterWith(t, clusterOptions{gitlab: gitlabsim.Options{Listen: "127.0.0.1:0"}}) // in a pod, that is the pod
	c.Start(rig.Config{})
	want := systemFailure("no route to GitLab", "connection refused")
	want.Lacks = []string{"Getting source"}
	c.Script("true").Expect(want)
	c.expectNo("pods,secrets")
}

func TestImages(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Start(rig.Config{Concurrent: 8, Table: "poll_timeout = 600"}) // longer than the test waits
	shell := staticShell(t)
	pullFailure := func(once string) rig.Want {
		return systemFailure("cannot be pulled", once) // today's GitLab has no reason of its own for this
	}
	var throttled atomic.Int32
	throttles := func(w http.ResponseWriter, _ *http.Request) bool {
		if throttled.Add(1) > 6 { // containerd itself tries five times
			return false
		}
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	}
	private := serveImage(t, "bin/sh", shell, needsLogin)
	foreign := append([]byte(nil), shell...)
	foreign[18], foreign[19] = 0xfe, 0xff // an ELF machine that no node is

	tests := []struct {
		spec gitlabsim.Spec
		want rig.Want
	}{
		{gitlabsim.Spec{Name: "a throttled pull is waited out", Image: serveImage(t, "bin/sh", shell, throttles)}, rig.Want{}},
		{gitlabsim.Spec{Name: "a wrong name fails at once", Image: serveImage(t, "bin/sh", shell, nil) + "x"}, pullFailure("not found")},
		{gitlabsim.Spec{Name: "a malformed name fails at once", Image: "Not An Image"}, pullFailure("Check the image's name")},
		{gitlabsim.Spec{Name: "denied access fails at once", Image: serveImage(t, "bin/sh", shell, needsLogin)}, pullFailure("credentials for its registry")},
		{gitlabsim.Spec{Name: "GitLab's credentials are used", Image: private, Edit: func(payload *gitlab.Payload) {
			registry, _, _ := strings.Cut(private, "/")
			payload.Credentials = []gitlab.Credential{{Type: "registry", URL: registry, Username: "ci", Password: "registry-password"}}
		}}, rig.Want{}},
		{gitlabsim.Spec{Name: "another architecture is named", Image: serveImage(t, "bin/sh", foreign, nil)}, systemFailure("another architecture")},
		{gitlabsim.Spec{Name: "an image without sh is named", Image: serveImage(t, "bin/app", shell, nil)},
			rig.Want{State: gitlab.Failed, Reason: gitlab.ConfigurationError, Once: []string{"has no `sh`"}}},
		{gitlabsim.Spec{Name: "sh is enough", Image: "testbed.local/shonly:1", Script: []string{"read -r line <README.md", `echo "got $line"`}},
			rig.Want{Lines: []string{"got hello"}}},
	}
	jobs := make([]rig.Job, len(tests))
	for i, test := range tests {
		test.spec.Script = append(test.spec.Script, "true")
		jobs[i] = c.Enqueue(test.spec)
	}
	for i, test := range tests {
		t.Run(test.spec.Name, func(t *testing.T) { jobs[i].With(t).Expect(test.want) })
	}
	c.expectNo("pods,secrets")
}
