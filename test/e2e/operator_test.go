//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/operator/registrar"
	"github.com/berth-ci/berth/test/rig"
)

// operator is the one that the chart has installed. Its cluster's namespace is its own.
type operator struct {
	*cluster
	// builds is a namespace that every Runner may use.
	builds string
}

// An operator serves the whole cluster, so all its tests share one.
func TestOperator(t *testing.T) {
	o := operator{newCluster(t), newCluster(t).namespace}
	o.installCRDs()
	checkTakeover := leaveACommunityRunner(t)
	o.kubectl("create", "secret", "docker-registry", "registry", "--docker-server=testbed.local", "--docker-username=ci", "--docker-password=first")
	o.helm("imagePullSecrets: [{name: registry}]\nextraEnv: {BERTH_AGENT_PULL_SECRETS: registry}\n"+
		"operator: {enabled: true, allowedBuildNamespaces: ["+o.builds+"]}", "--take-ownership")

	t.Run("takeover", checkTakeover)
	t.Run("crash", o.testACrashLeavesNoRunnerUnrecorded)
	t.Run("rollout", testAnOperatorsRolloutGetsItsRoom)
	t.Run("together", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"jobs": testChangesDropNoJob, "causes": testNotReadyGivesTheCause, "spelling": testTheWrongSpellingIsRefused, "corpus": testTheCorpusApplies,
			"secret": testAChangedSecretIsNoticed, "managed": testManagedRunners, "architectures": testEachEntryHasItsArchitecture, "rights": o.testRights,
			"unknown": o.testWhatIsNotKnownIsNotClaimed, "logins": o.testPullSecretsReachTheManagers, "pausing": o.testPausing,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
}

// runner applies the Runner ci, with those lines in its spec. It has the rig's token unless they say otherwise.
func (c *cluster) runner(spec string) {
	c.T.Helper()
	if !strings.Contains(spec, "authentication:") {
		spec += "\nauthentication: {token: {value: " + c.Runner.Token + "}}"
	}
	c.kubectlWith(c.manifest("Runner", spec), "apply", "-f", "-")
}

func (c *cluster) manifest(kind, spec string) string {
	spec = "\ngitlab_instance_url: " + c.GitLab.URL() + "\n" + strings.TrimSpace(spec)
	return fmt.Sprintf("apiVersion: gitlab.k8s.alekc.dev/v1beta2\nkind: %s\nmetadata: {name: ci}\nspec:%s", kind, strings.ReplaceAll(spec, "\n", "\n  "))
}

// awaitCondition waits until the object ci has that condition for its present spec.
func (c *cluster) awaitCondition(kind, condition string, reason v1beta2.Reason, part string) {
	c.T.Helper()
	var text string
	defer func() {
		if c.T.Failed() {
			c.T.Log(text[max(strings.Index(text, `"status": {`), 0):])
		}
	}()
	c.eventually(fmt.Sprintf("%s for %s, with %q", condition, reason, part), func() bool {
		var object struct {
			Metadata metav1.ObjectMeta
			Status   v1beta2.Status
		}
		text = c.kubectl("get", kind, "ci", "-o", "json")
		if err := json.Unmarshal([]byte(text), &object); err != nil {
			c.T.Fatal(err)
		}
		found := meta.FindStatusCondition(object.Status.Conditions, condition)
		return found != nil && found.ObservedGeneration == object.Metadata.Generation && found.Reason == string(reason) && strings.Contains(found.Message, part)
	})
}

func (c *cluster) awaitReady(kind string) {
	c.T.Helper()
	c.awaitCondition(kind, v1beta2.ConditionReady, v1beta2.ReasonReconciled, "")
}

// managerPods names those that are not leaving.
func (c *cluster) managerPods(selector string) string {
	c.T.Helper()
	var all []string
	for _, pod := range c.pods("-l", selector) {
		if pod.DeletionTimestamp == nil {
			all = append(all, pod.Name)
		}
	}
	return strings.Join(all, " ")
}

// remove deletes the object ci, and ends its managers' held requests until it has gone.
func (c *cluster) remove(kind string) {
	c.T.Helper()
	c.kubectl("delete", kind, "ci", "--wait=false")
	c.eventually("the "+kind+" to go", func() bool {
		c.GitLab.EndLongPolls()
		return c.kubectl("get", kind, "-o", "name") == ""
	})
}

const jobImage = "executor_config: {image: '" + toolsImage + "', pull_policy: [if-not-present]"

func testChangesDropNoJob(t *testing.T) {
	c := newCluster(t)
	placement := func(first, second string) string {
		return fmt.Sprintf(`
runner_tolerations: [{key: %[1]s, operator: Exists}, {key: %[2]s, operator: Exists}]
runner_affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [
  {key: %[1]s, operator: DoesNotExist}, {key: %[2]s, operator: DoesNotExist}]}]}}}
concurrent: 3
%[3]s, warm_pods: 1, helper_image_autoset_arch_and_os: true, node_tolerations: [{key: dedicated, value: ci, effect: NoSchedule}]}`, first, second, jobImage)
	}
	c.runner(placement("a", "b"))
	c.awaitReady("runner")
	if table := strings.Fields(c.kubectl("get", "runners")); strings.Join(table[:9], " ") != "NAME READY REPLICAS REASON AGE ci true 1 Reconciled" {
		t.Errorf("kubectl shows %q", table)
	}
	c.eventually("a warm pod", func() bool { return len(c.idlePods()) == 1 })
	d, first := newDoor(c.Rig), c.managerPods("deployment=ci")
	job := d.job().AwaitLine("started")
	expectText(t, fmt.Sprint(c.podOf(job).Spec.Tolerations), "dedicated Equal ci NoSchedule")
	c.expectCommandsInPod(first)

	c.runner(placement("b", "a") + "\nenvironment: [GREETING=hello]")
	c.awaitReady("runner")
	c.eventually("a job with the new config", func() bool {
		return strings.Contains(c.Script(`echo "got $GREETING"`).Expect(rig.Want{}).Text(), "got hello")
	})
	if now := c.managerPods("deployment=ci"); now != first {
		t.Errorf("a reordering and a new config replaced the manager %s with %s", first, now)
	}

	c.runner(placement("b", "a") + "\nrunner_env: [{name: TZ, value: UTC}]\nreplicas: 2")
	c.eventually("the first manager to go", func() bool {
		c.GitLab.EndLongPolls()
		return !strings.Contains(c.kubectl("get", "pods", "-o", "name"), first)
	})
	c.kubectl("wait", "runner/ci", "--for=jsonpath={.status.replicas}=2", "--timeout=2m")
	c.kubectl("delete", "runner", "ci", "--wait=false")
	c.awaitCondition("runner", v1beta2.ConditionReady, v1beta2.ReasonDeleting, "the running jobs")
	d.finish(job)
	c.remove("runner")
	c.expectNo("pods,secrets,deployments")
}

func testNotReadyGivesTheCause(t *testing.T) {
	c := newCluster(t)
	c.applyGlobal(fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %[1]s, labels: {pool: %[1]s}}, spec: {taints: [{key: a-taint, effect: NoSchedule}]}}", c.namespace))
	for _, each := range []struct {
		spec   string
		reason v1beta2.Reason
		part   string
	}{
		{"runner_image: gitlab/gitlab-runner:alpine-v19.3.0", v1beta2.ReasonUnsupportedImage, "remove the field"},
		{"authentication: {token: {secret_key_ref: {name: absent}}}", v1beta2.ReasonAuth, "the Secret absent does not exist"},
		{"executor_config: {memory_limit: lots}", v1beta2.ReasonInvalidSpec, "executor_config.memory_limit"},
		{"runner_priority_class_name: absent", v1beta2.ReasonPodRefused, "no PriorityClass with name absent"},
		{"runner_node_selector: {pool: absent}", v1beta2.ReasonUnschedulable, "didn't match Pod's node affinity/selector"},
		{"runner_node_selector: {pool: " + c.namespace + "}", v1beta2.ReasonUnschedulable, "untolerated taint"},
		{"runner_image: testbed.local/absent:1\nrunner_image_pull_policy: Never", v1beta2.ReasonImageUnavailable, "testbed.local/absent:1"},
		{"authentication: {token: {value: glrt-revoked}}", v1beta2.ReasonManagerFailed, "token"},
	} {
		c.runner(each.spec)
		c.awaitCondition("runner", v1beta2.ConditionReady, each.reason, each.part)
		c.eventually("an event about "+each.part, func() bool {
			return strings.Contains(c.kubectl("get", "events", "--field-selector", "involvedObject.kind=Runner,type=Warning"), each.part)
		})
		if ready := c.kubectl("get", "runner", "ci", "-o", "jsonpath={.status.ready}"); ready != "false" {
			t.Errorf("with %s, ready is %q", each.spec, ready)
		}
		c.remove("runner")
	}

	c.runner("executor_config: {priority_class_name: system-cluster-critical}")
	c.awaitCondition("runner", v1beta2.ConditionWarning, v1beta2.ReasonSystemPriority, "may preempt")
	c.awaitReady("runner")
	expectText(t, c.kubectl("get", "events"), string(v1beta2.ReasonSystemPriority))
	c.GitLab.RevokeRunner(c.Runner.Token)
	c.awaitCondition("runner", v1beta2.ConditionReady, v1beta2.ReasonRunnerFailing, "403")
	c.remove("runner")
}

func testTheWrongSpellingIsRefused(t *testing.T) {
	c := newCluster(t)
	for entry, want := range map[string]string{
		"executor_config: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {}}}}":  "write node_affinity",
		"executor_config: {affinity: {node_affinity: {requiredDuringSchedulingIgnoredDuringExecution: {}}}}": "write required_during_scheduling_ignored_during_execution",
		"executor_config: {tolerations: [{key: a, operator: Exists}]}":                                       "write node_tolerations",
		"executor_config: {pod_security_context: {runAsUser: 5}}":                                            "write run_as_user",
		"executor_config: {namespace_per_job: true}":                                                         "rights in every namespace",
		"cells: [{name: a, kubernetes: {nodeSelector: {a: b}}}]":                                             "write node_selector",
		"runner_affinity: {node_affinity: {required_during_scheduling_ignored_during_execution: {}}}":        "write nodeAffinity",
	} {
		const token = "authentication: {token: {value: glrt-a}}"
		multi := fmt.Sprintf("entries: [{name: a, %s, %s}]", token, entry)
		if strings.HasPrefix(entry, "runner_") {
			multi = fmt.Sprintf("entries: [{name: a, %s}]\n%s", token, entry)
		}
		for _, manifest := range []string{c.manifest("Runner", token+"\n"+entry), c.manifest("MultiRunner", multi)} {
			if _, err := c.tryKubectl(manifest, "create", "--validate=false", "--dry-run=server", "-f", "-"); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("want %q, got %v for:\n%s", want, err, manifest)
			}
		}
	}
}

// These name real GitLabs, so they are not stored. Package desired's tests take them further.
func testTheCorpusApplies(t *testing.T) {
	files, _ := filepath.Glob("../../../shared/corpus/operator/*.yaml")
	if len(files) == 0 {
		t.Skip("the corpus is not part of this repository")
	}
	command(t, "kubectl", "create", "namespace", "gitlab-runners")
	defer command(t, "kubectl", "delete", "namespace", "gitlab-runners", "--wait=false")
	for _, file := range files {
		command(t, "kubectl", "apply", "--validate=strict", "--dry-run=server", "-f", file)
	}
}

func testAChangedSecretIsNoticed(t *testing.T) {
	c := newCluster(t)
	c.runner("authentication: {token: {secret_key_ref: {name: token}}}\n" + jobImage + "}")
	c.awaitCondition("runner", v1beta2.ConditionReady, v1beta2.ReasonAuth, "does not exist")
	for range 2 {
		c.Runner = c.GitLab.AddRunner()
		c.kubectlWith(fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: token}\nstringData: {token: %q}", c.Runner.Token+"\r\n"), "apply", "-f", "-")
		c.Script("true").Expect(rig.Want{})
	}
	c.remove("runner")
}

func managedEntry(name, accessToken, tag, more string) string {
	return fmt.Sprintf("\n- {name: %s, authentication: {access_token: {value: %s}, create_options: {runner_type: group_type, group_id: 7, tag_list: [%s]}}, %s%s}}",
		name, accessToken, tag, jobImage, more)
}

func (c *cluster) awaitOwned(want string) []gitlabsim.UserRunner {
	c.T.Helper()
	var owned []gitlabsim.UserRunner
	c.eventually("GitLab to have the runners "+want, func() bool {
		c.GitLab.EndLongPolls()
		var tags []string
		owned = c.GitLab.UserRunners()
		slices.SortFunc(owned, func(a, b gitlabsim.UserRunner) int { return slices.Compare(a.Tags, b.Tags) })
		for _, runner := range owned {
			tags = append(tags, runner.Tags...)
		}
		return strings.Join(tags, " ") == want
	})
	return owned
}

func testManagedRunners(t *testing.T) {
	c := newCluster(t)
	token := c.GitLab.AddAccessToken(gitlabsim.AccessToken{Scopes: []string{"api"}})
	c.kubectlWith(c.manifest("MultiRunner", "entries:"+managedEntry("a", token, "old", "")+managedEntry("b", token, "other", "")), "apply", "-f", "-")
	before := c.awaitOwned("old other")
	c.awaitReady("multirunner")
	c.kubectlWith(c.manifest("MultiRunner", "entries:"+managedEntry("a", token, "new", "")), "apply", "-f", "-")
	if after := c.awaitOwned("new"); after[0].Runner != before[0].Runner {
		t.Error("a new tag replaced the runner")
	}
	c.Runner = before[0].Runner
	c.Script("true").Expect(rig.Want{})
	if ids := c.kubectl("get", "multirunner", "ci", "-o", "jsonpath={.status.runner_ids}"); ids != fmt.Sprintf(`{"a":%d}`, c.Runner.ID) {
		t.Errorf("the status has %s", ids)
	}
	c.remove("multirunner")
	if left := c.GitLab.UserRunners(); len(left) > 0 {
		t.Errorf("%d runners outlived their MultiRunner", len(left))
	}
}

func testEachEntryHasItsArchitecture(t *testing.T) {
	c := newCluster(t)
	node := c.namespace + "-arm"
	c.applyGlobal(fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {kubernetes.io/arch: arm64, kubernetes.io/os: linux}},
spec: {taints: [{key: no-kubelet, effect: NoSchedule}]}, status: {allocatable: {cpu: 4, memory: 8Gi, pods: 10}, capacity: {cpu: 4, memory: 8Gi, pods: 10}}}`, node))
	token := c.GitLab.AddAccessToken(gitlabsim.AccessToken{Scopes: []string{"create_runner"}})
	c.kubectlWith(c.manifest("MultiRunner", "concurrent: 2\nrunner_termination_grace_period_seconds: 5\nentries:"+
		managedEntry("amd64", token, "amd64", ", node_selector: {kubernetes.io/arch: amd64}")+
		managedEntry("arm64", token, "arm64", ", node_selector: {kubernetes.io/arch: arm64}, node_tolerations: [{operator: Exists}]")), "apply", "-f", "-")
	d := newDoor(c.Rig)
	for i, runner := range c.awaitOwned("amd64 arm64") {
		c.Runner = runner.Runner
		job, want := d.job(), []string{"node", node}[i]
		c.eventually("the job to be scheduled", func() bool { return c.podOf(job).Spec.NodeName != "" })
		if pod := c.podOf(job); pod.Spec.NodeName != want || pod.Spec.Containers[0].Image != agentImage {
			t.Errorf("the %s job went to %s, with %s", runner.Tags, pod.Spec.NodeName, pod.Spec.Containers[0].Image)
		}
		if want == "node" {
			d.finish(job)
		}
	}
	c.remove("multirunner")
	c.awaitOwned("")
}

func (o operator) testRights(t *testing.T) {
	c := newCluster(t)
	may := func(verb, resource, namespace string) bool {
		answer, _ := c.tryKubectl("", "auth", "can-i", verb, resource, "--namespace", namespace, "--as", "system:serviceaccount:"+c.namespace+":gitlab-runner-ci")
		return answer == "yes"
	}
	for spec, namespace := range map[string]string{
		"executor_config: {namespace: kube-system}":                        "kube-system",
		"cells: [{name: a, kubernetes: {namespace: " + o.namespace + "}}]": o.namespace,
	} {
		c.runner(spec)
		if c.awaitCondition("runner", v1beta2.ConditionReady, v1beta2.ReasonNamespaceNotAllowed, namespace); may("create", "pods", namespace) {
			t.Errorf("the Runner gained rights in %s", namespace)
		}
	}
	c.runner(jobImage + ", namespace: " + o.builds + "}")
	c.Script("true").Expect(rig.Want{})
	if !may("create", "pods", o.builds) || may("create", "pods", c.namespace) || may("list", "secrets", o.builds) || may("create", "rolebindings", o.builds) {
		t.Error("the manager has other rights than it needs")
	}
	c.remove("runner")
	c.eventually("the rights to go", func() bool { return !may("create", "pods", o.builds) })
}

// The operator dies after GitLab has created a runner, and before it has heard so.
func (o operator) testACrashLeavesNoRunnerUnrecorded(t *testing.T) {
	leaveToReleaseCheck(t)
	var once sync.Once
	created := make(chan struct{})
	c := newClusterWith(t, clusterOptions{gitlab: gitlabsim.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			first := false
			if r.URL.Path == "/api/v4/user/runners" {
				once.Do(func() { first = true })
			}
			if !first {
				next.ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(httptest.NewRecorder(), r)
			close(created)
			<-r.Context().Done()
		})
	}}})
	token := c.GitLab.AddAccessToken(gitlabsim.AccessToken{Scopes: []string{"api"}})
	c.kubectlWith(c.manifest("MultiRunner", "entries:"+managedEntry("a", token, "ci", "")), "apply", "-f", "-")
	lost := c.awaitOwned("ci")[0]
	<-created
	container := strings.TrimPrefix(o.pods()[0].Status.ContainerStatuses[0].ContainerID, "containerd://")
	command(t, "ctr", "-a", testbedDir+"/containerd.sock", "-n", "k8s.io", "task", "kill", "--signal", "KILL", container)
	c.awaitReady("multirunner")
	if c.awaitOwned("ci")[0].ID == lost.ID {
		t.Error("the runner whose token was lost is the one that stayed")
	}
}

// leaveACommunityRunner makes what that operator leaves behind, and returns the test of its takeover.
func leaveACommunityRunner(t *testing.T) func(*testing.T) {
	c := newCluster(t)
	client, err := gitlab.NewClient(gitlab.Endpoint{URL: c.GitLab.URL()})
	if err != nil {
		t.Fatal(err)
	}
	token := c.GitLab.AddAccessToken(gitlabsim.AccessToken{Scopes: []string{"create_runner"}})
	theirs, err := client.As(token).CreateRunner(t.Context(), gitlab.NewRunner{
		RunnerScope: gitlab.RunnerScope{Type: "instance_type"}, RunnerSettings: gitlab.RunnerSettings{Tags: []string{"ci"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	c.runner("authentication: {access_token: {value: " + token + "}, create_options: {runner_type: instance_type, tag_list: [ci]}}\n" + jobImage + "}")
	hash := registrar.Hash(v1beta2.CreateOptions{RunnerType: "instance_type", TagList: []string{"ci"}})
	c.kubectl("patch", "runner", "ci", "--subresource=status", "--type=merge", "-p", fmt.Sprintf(`{"status": {"ready": true, "runner_id": %d, "registration_hash": %q}}`, theirs.ID, hash))
	c.apply(os.Expand(`
{apiVersion: v1, kind: ServiceAccount, metadata: $meta}
---
{apiVersion: v1, kind: Secret, metadata: $meta, stringData: {config.toml: "", authentication-token-ci: `+theirs.Token+`}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: $meta, spec: {selector: {matchLabels: {deployment: ci}}, template: {metadata: {labels: {deployment: ci}},
 spec: {serviceAccountName: gitlab-runner-ci, terminationGracePeriodSeconds: 1, containers: [{name: runner, image: '`+busybox+`', command: [sleep, inf]}]}}}}`,
		func(string) string {
			return "{name: gitlab-runner-ci, ownerReferences: [{apiVersion: gitlab.k8s.alekc.dev/v1beta2, kind: Runner, name: ci, controller: true, uid: " +
				c.kubectl("get", "runner", "ci", "-o", "jsonpath={.metadata.uid}") + "}]}"
		}))
	return func(t *testing.T) {
		c := c.with(t)
		c.awaitReady("runner")
		if c.Runner = c.awaitOwned("ci")[0].Runner; c.Runner.ID != theirs.ID || c.Runner.Token != theirs.Token {
			t.Errorf("runner %d has become %d", theirs.ID, c.Runner.ID)
		}
		c.Script("true").Expect(rig.Want{})
		c.eventually("only Berth's manager to have the label", func() bool {
			pods := c.pods("-l", "deployment=ci")
			return len(pods) == 1 && pods[0].Spec.Containers[0].Image == agentImage
		})
		c.remove("runner")
		c.awaitOwned("")
	}
}
