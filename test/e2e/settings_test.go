//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func vars(pairs ...string) (variables []gitlab.Variable) {
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		variables = append(variables, gitlab.Variable{Key: key, Value: value, Public: true})
	}
	return variables
}

func TestJobsRunUnderTheRestrictedPodSecurityLevel(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.kubectl("label", "namespace", c.namespace, "pod-security.kubernetes.io/enforce=restricted")
	c.Start(rig.Config{Table: `
allow_privilege_escalation = false
cap_drop = ["ALL"]
pod_security_context = {run_as_non_root = true, run_as_user = 1000, run_as_group = 1000, seccomp_profile.type = "RuntimeDefault"}
build_container_security_context = {run_as_user = 2000, read_only_root_filesystem = true}
helper_container_security_context.read_only_root_filesystem = true`})
	got := c.Enqueue(gitlabsim.Spec{
		Services:  []gitlab.Image{{Name: busybox, Command: []string{"sleep", "300"}}},
		Script:    []string{"id -u", "git log --oneline -1", "echo more >>README.md", "touch /etc/new || echo read-only"},
		Artifacts: []gitlab.Artifact{{Paths: []string{"README.md"}}},
	}).Expect(rig.Want{Lines: []string{"2000", "read-only"}})
	if got.Artifacts["archive"] == nil {
		t.Error("there is no artifact")
	}
}

func TestSettingsReachTheRunningJob(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.kubectl("create", "configmap", "settings", "--from-literal=greeting=from a ConfigMap")
	c.Env = c.Env[1:] // no kubeconfig: this is a remote cluster
	c.Start(rig.Config{Table: fmt.Sprintf(`
host = %q
ca_file = "%s/ca.crt"
bearer_token = %q
dns_policy = "none"
dns_config = {nameservers = ["10.99.0.1"], searches = ["ci.example.com"]}
host_aliases = [{ip = "10.99.0.7", hostnames = ["mirror"]}]
volumes.config_map = [{name = "settings", mount_path = "/settings"}]
container_lifecycle.post_start.exec.command = ["sh", "-c", "echo hooked >/tmp/hook"]
node_selector = {"kubernetes.io/os" = "linux"}`, apiServer, testbedDir, c.token)})
	c.Script("cat /etc/resolv.conf /settings/greeting; echo", "grep -q '^10.99.0.7.mirror' /etc/hosts", "until [ -s /tmp/hook ]; do sleep 0.1; done; cat /tmp/hook").
		Expect(rig.Want{Lines: []string{"search ci.example.com", "nameserver 10.99.0.1", "from a ConfigMap", "hooked"}})
}

func TestOverridesWorkOnlyBehindTheirGuards(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.kubectl("create", "serviceaccount", "ci-deploy")
	c.Start(rig.Config{Table: `
memory_limit = "64Mi"
memory_limit_overwrite_max_allowed = "256Mi"
service_account_overwrite_allowed = "^ci-"
pod_labels = {branch = "$CI_COMMIT_REF_NAME"}`})
	job := c.Enqueue(gitlabsim.Spec{
		Variables: vars("KUBERNETES_MEMORY_LIMIT=128Mi", "KUBERNETES_SERVICE_ACCOUNT_OVERWRITE=ci-deploy", "KUBERNETES_NODE_SELECTOR_POOL=pool=absent"),
		Script:    []string{"echo started", "sleep 300"},
	}).AwaitLine("started")
	pod := c.podOf(job)
	if got := fmt.Sprint(pod.Spec.Containers[1].Resources.Limits.Memory(), pod.Spec.NodeSelector, pod.Spec.ServiceAccountName, " ", pod.Labels["branch"]); got != "128Mi map[]ci-deploy main" {
		t.Errorf("the pod has %s", got)
	}
	job.Cancel()
	job.Expect(rig.Want{State: gitlab.Canceled, Once: []string{"Ignoring KUBERNETES_NODE_SELECTOR_POOL", "node_selector_overwrite_allowed"}})

	for variable, guard := range map[string]string{
		"KUBERNETES_MEMORY_LIMIT=1Gi": "memory_limit_overwrite_max_allowed (256Mi)", "KUBERNETES_SERVICE_ACCOUNT_OVERWRITE=berth": "service_account_overwrite_allowed",
	} {
		c.Enqueue(gitlabsim.Spec{Variables: vars(variable), Script: []string{"true"}}).
			Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.ConfigurationError, Once: []string{guard}})
	}
}

func TestAnEntrypointRunsOnlyIfHonoured(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Start(rig.Config{})
	for flag, line := range map[string]string{"true": "got wrapped", "false": "got nothing"} {
		c.Enqueue(gitlabsim.Spec{
			Variables: vars("FF_KUBERNETES_HONOR_ENTRYPOINT=" + flag), Script: []string{`echo "got ${FROM_ENTRYPOINT:-nothing}"`},
			Edit: func(payload *gitlab.Payload) {
				payload.Image = gitlab.Image{Name: busybox, Entrypoint: []string{"sh", "-c", `export FROM_ENTRYPOINT=wrapped; exec "$@"`, "-"}}
			},
		}).Expect(rig.Want{Lines: []string{line}})
	}
}

func TestADisruptionBudgetKeepsADrainOffTheJob(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.grantEverywhere("  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [create]}\n")
	c.Start(rig.Config{Table: "pod_disruption_budget = true"})
	job, open := c.gated()
	c.kubectl("wait", "--for=jsonpath={.status.currentHealthy}=1", "poddisruptionbudgets", "--all")
	pod := c.podOf(job).Name
	_, err := c.tryKubectl(fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod),
		"create", "--raw", "/api/v1/namespaces/"+c.namespace+"/pods/"+pod+"/eviction", "-f", "-")
	expectText(t, fmt.Sprint(err), "disruption budget")
	open()
	expectWhole(t, job)
	c.expectNo("pods,secrets,poddisruptionbudgets")
}

func TestANamespaceForEachJobGoesWithItEvenAfterAHandover(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.grantEverywhere(`  - {apiGroups: [""], resources: [namespaces], verbs: [create, get, delete]}` + "\n")
	config := rig.Config{Table: "namespace_per_job = true"}
	first := c.Start(config)
	job, open := c.gated()
	namespace := c.podOf(job).Namespace
	if want := fmt.Sprint("ci-job-", job.ID()); namespace != want {
		t.Errorf("the pod is in %s, want %s", namespace, want)
	}
	first.Stop(syscall.SIGTERM)
	c.Start(config)
	open()
	expectWhole(t, job)
	c.eventually("the namespace to go", func() bool { return c.kubectl("get", "namespace", namespace, "--ignore-not-found") == "" })
}

func TestAJobChoosesItsNamespaceAndBringsItsOwnToken(t *testing.T) {
	t.Parallel()
	c, other := newCluster(t), newCluster(t)
	c.Start(rig.Config{Table: "namespace_overwrite_allowed = '^e2e-'\nbearer_token_overwrite_allowed = true"})
	visit := "KUBERNETES_NAMESPACE_OVERWRITE=" + other.namespace
	c.Enqueue(gitlabsim.Spec{Variables: vars(visit), Script: []string{"true"}}).Expect(systemFailure("forbidden", "the cluster refused"))
	c.Enqueue(gitlabsim.Spec{
		Variables: vars(visit, "KUBERNETES_BEARER_TOKEN="+other.token),
		Script:    []string{"cat /var/run/secrets/kubernetes.io/serviceaccount/namespace; echo", "echo $KUBERNETES_BEARER_TOKEN"},
	}).Expect(rig.Want{Lines: []string{other.namespace}, Lacks: []string{other.token}})
	other.expectNo("pods,secrets")
}
