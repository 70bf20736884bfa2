//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// These tests install values as they were written for gitlab-runner's chart.

func TestRegistersVariablesConfigureTheChartsRunner(t *testing.T) {
	t.Parallel()
	c, builds, store := newCluster(t), newCluster(t), newBucket(t)
	c.kubectl("create", "serviceaccount", "ours")
	c.kubectl("create", "secret", "generic", "token", "--from-literal=runner-token=", "--from-literal=runner-registration-token="+c.Runner.Token)
	c.kubectl("create", "secret", "generic", "s3access", "--from-literal=accesskey="+accessKey, "--from-literal=secretkey="+secretKey)
	c.kubectl("create", "secret", "generic", "more", "--from-literal=RUNNER_ENV=FROM=a Secret")
	c.helm(fmt.Sprintf(`
gitlabUrl: %s
rbac: {serviceAccountName: ours}
imagePullSecrets: [{name: absent}]
podSecurityContext: {runAsUser: 100, fsGroup: 65533}
topologySpreadConstraints: {}
runners:
  secret: token
  cache: {secretName: s3access}
  config: |
    [[runners]]
      pre_build_script = "echo from the template"
      kubernetes = {image = %q, pull_policy = "never"}
envVars:
  - {name: RUNNER_PRE_BUILD_SCRIPT, value: echo from a variable}
  - {name: KUBERNETES_NAMESPACE, value: %s}
extraEnv: {HOME: /tmp, CACHE_TYPE: s3, CACHE_S3_SERVER_ADDRESS: %q, CACHE_S3_BUCKET_NAME: %s, CACHE_S3_INSECURE: true}
extraEnvFromRefs: [{secretRef: {name: more}}]
`, c.GitLab.URL(), toolsImage, builds.namespace, s3Address, store.name))
	c.Enqueue(gitlabsim.Spec{
		Cache:  []gitlab.Cache{{Key: "deps", Paths: []string{"vendor"}}},
		Script: []string{`echo "got $FROM"`, "mkdir vendor; echo a >vendor/file"},
	}).Expect(rig.Want{Lines: []string{"from a variable", "got a Secret"}, Lacks: []string{"from the template"}})
	if objects := store.objects(); len(objects) != 1 {
		t.Errorf("the bucket holds %q", objects)
	}
	expectText(t, c.kubectl("exec", "deploy/ci-berth", "--", "berth", "explain", "/etc/gitlab-runner/config.toml"), "namespace: "+builds.namespace)
}

// The ids are such as OpenShift gives a pod: a user that the image does not know, in the group 0.
func TestTheChartRunsAWholeConfigAsAnyUser(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c, builds := newCluster(t), newCluster(t)
	c.kubectl("label", "namespace", c.namespace, "pod-security.kubernetes.io/enforce=restricted")
	second := c.GitLab.AddRunner()
	entry := func(name, token, namespace string) string {
		return fmt.Sprintf(`
    [[runners]]
      name = %[1]q
      url = %q
      token = %q
      executor = "kubernetes"
      environment = ["ENTRY=%[1]s"]
      kubernetes = {image = %[4]q, pull_policy = "never", namespace = %[5]q}`, name, c.GitLab.URL(), token, toolsImage, namespace)
	}
	c.helm(fmt.Sprintf(`
podSecurityContext: {runAsUser: 1000650000, runAsGroup: 0, fsGroup: 1000650000}
runnerToken: %s
extraEnv: {RUNNER_ENV: ENTRY=unwanted}
runners:
  configOverride: |
    concurrent = 2`, c.Runner.Token) + entry("first", "${CI_SERVER_TOKEN}", builds.namespace) + entry("second", second.Token, "{{ .Release.Namespace }}"))
	c.kubectl("label", "namespace", c.namespace, "pod-security.kubernetes.io/enforce-")
	c.Script(`echo "got $ENTRY"`).Expect(rig.Want{Lines: []string{"got first"}})
	c.Runner = second
	c.Script(`echo "got $ENTRY"`).Expect(rig.Want{Lines: []string{"got second"}})
	if strings.Contains(c.kubectl("get", "configmaps,deployments", "-o", "yaml"), second.Token) {
		t.Error("a token is outside its Secret")
	}
}

func TestAnInstalledReleaseKeepsItsServiceAccount(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	const values, generated = "replicas: 0\nrunnerToken: glrt-a\n", "rbac: {generatedServiceAccountName: other}\n"
	c := newCluster(t)
	for _, step := range []struct{ values, want string }{
		{values, "ci-berth"},
		{values + generated, "ci-berth"},
		{values + generated + "serviceAccount: {name: ci-gitlab-runner}", "ci-gitlab-runner"},
	} {
		c.helm(step.values)
		if got := c.kubectl("get", "deploy/ci-berth", "-o", "jsonpath={.spec.template.spec.serviceAccountName}"); got != step.want {
			t.Errorf("got %s, want %s with:\n%s", got, step.want, step.values)
		}
		c.kubectl("get", "serviceaccount", step.want)
	}
}

func TestTheAPIServerTakesEveryValue(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	file, err := os.ReadFile("chart/testdata/every-key.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, values := range strings.Split(string(file), "\n---\n")[:2] {
		// The test bed has no Prometheus operator.
		rendered, err := tryHelm(values, "template", "--namespace", c.namespace,
			"--set", "namespace=,runners.jobNamespace=,metrics.dashboard.namespace=",
			"--set", "metrics.serviceMonitor.enabled=false,metrics.podMonitor.enabled=false,metrics.prometheusRule.enabled=false")
		if err != nil {
			t.Fatal(err)
		}
		c.kubectlWith(rendered, "apply", "--server-side", "--dry-run=server", "--validate=strict", "-f", "-")
	}
}
