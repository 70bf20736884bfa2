//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

const movingPage = "moving.md"

// releaseVariables are those by which the page names Berth's chart and image.
func releaseVariables(t *testing.T) []string {
	t.Helper()
	path, err := filepath.Abs(chart)
	if err != nil {
		t.Fatal(err)
	}
	image, version, _ := strings.Cut(agentImage, ":")
	return []string{"CHART=" + path, "IMAGE=" + image, "VERSION=" + version}
}

// uninstallAtEnd removes a release that the page has installed, and shows its log if the test has failed.
func (c *cluster) uninstallAtEnd(release string) {
	c.T.Cleanup(func() {
		if c.T.Failed() {
			log, _ := c.tryKubectl("", "logs", "-l", "app.kubernetes.io/instance="+release, "--tail=60")
			c.T.Log(log)
		}
		command(c.T, "helm", "uninstall", release, "--namespace", c.namespace, "--ignore-not-found")
	})
}

// rotateBy has the reader of the runbook replace the token in the Secret "token", and gives the rig the new one.
func (c *cluster) rotateBy(heading string) {
	c.T.Helper()
	access := c.GitLab.AddAccessToken(gitlabsim.AccessToken{Scopes: []string{"manage_runner"}})
	newPageReader(c.Rig, "runbook.md",
		"GITLAB_URL="+c.GitLab.URL(), fmt.Sprint("RUNNER_ID=", c.Runner.ID), "ACCESS_TOKEN="+access, "NAMESPACE="+c.namespace, "SECRET=token",
	).follow("On Kubernetes", heading)
	if c.GitLab.HasRunner(c.Runner.Token) {
		c.T.Fatal("the old token still works")
	}
	c.Runner = c.GitLab.UserRunners()[0].Runner
}

// installOldChart installs values that name a Deployment and a ServiceAccount, which Berth's release must not claim.
func installOldChart(t *testing.T) (*cluster, pageReader) {
	t.Helper()
	c := newCluster(t)
	c.Runner = c.GitLab.AddExpiringRunner(24 * time.Hour)
	c.kubectl("delete", "serviceaccount,role,rolebinding", "berth") // the page's release has that name
	c.kubectl("create", "secret", "generic", "token", "--from-literal=runner-registration-token=", "--from-literal=runner-token="+c.Runner.Token)
	writeFile(t, c.Dir+"/values.yaml", fmt.Sprintf(`
image: {registry: registry.gitlab.com, image: gitlab-org/gitlab-runner, tag: alpine-v19.4.0}
fullnameOverride: old-runner
gitlabUrl: %s
concurrent: 3
unregisterRunners: true
rbac: {create: true}
serviceAccount: {create: true, name: runner, annotations: {iam.gke.io/gcp-service-account: ci@example.com}}
runners:
  secret: token
  config: |
    [[runners]]
      limit = 2
      [runners.kubernetes]
        namespace = "{{ .Release.Namespace }}"
        image = %q
        pull_policy = "if-not-present"
`, c.GitLab.URL(), toolsImage))
	command(t, "helm", "install", "ci", "testdata/old-chart", "--namespace", c.namespace, "--values", c.Dir+"/values.yaml")
	c.uninstallAtEnd("berth")
	variables := append(releaseVariables(t), "NAMESPACE="+c.namespace, "OLD_RELEASE=ci", "OLD_DEPLOYMENT=old-runner", "RUNNER=berth")
	return c, newPageReader(c.Rig, movingPage, variables...)
}

func (c *cluster) expectReplicas(deployment, want string) {
	c.T.Helper()
	if got := c.kubectl("get", "deployment", deployment, "-o", "jsonpath={.spec.replicas}"); got != want {
		c.T.Errorf("%s has %s replicas, want %s", deployment, got, want)
	}
}

func TestMovingFromTheChartAndBack(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c, reader := installOldChart(t)
	expectText(t, reader.follow("Check the values", "Run the chart beside it"), "GitLab accepts the token", "It belongs to the release ci")
	d := newDoor(c.Rig)
	first := d.job().AwaitLine("started")
	second := d.job()
	expectQueued(t, second, "the trial has limit = 1")

	reader.follow("Switch to the chart")
	second.AwaitLine("started")
	c.expectReplicas("old-runner", "0")
	d.finish(first)

	wait := reader.begin("Go back to the old chart")
	c.eventually("the pause", func() bool {
		return strings.Contains(command(t, rig.Program, "pause", "--list", "--namespace", c.namespace), "going back")
	})
	d.finish(second)
	wait()
	c.expectReplicas("old-runner", "1")
	c.kubectl("get", "serviceaccount/runner", "secret/token")
	if left := c.kubectl("get", "pods", "-o", "name", "-l", "berth-ci.github.io/job"); left != "" {
		t.Errorf("Berth has left %s", left)
	}
}

func TestMovingFromTheChartForGood(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c, reader := installOldChart(t)
	reader.follow("Check the values", "Run the chart beside it", "Drill the values", "Switch to the chart")
	d := newDoor(c.Rig)
	running := d.job().AwaitLine("started")

	reader.follow("Remove the old release")
	expectText(t, c.kubectl("get", "serviceaccount", "runner", "-o", "yaml"), "meta.helm.sh/release-name: berth", "ci@example.com")
	c.Script("true").Expect(rig.Want{})
	expectText(t, c.kubectl("exec", c.managerPods("app.kubernetes.io/instance=berth"), "--", "wget", "-qO-", "http://127.0.0.1:9252/metrics"), "berth_runner_token_expiry_timestamp_seconds{")

	c.rotateBy("With the chart")
	c.Script("true").Expect(rig.Want{})
	d.finish(running)
	c.eventually("the jobs' pods to go", func() bool { return len(c.pods("-l", "berth-ci.github.io/job")) == 0 })
}
