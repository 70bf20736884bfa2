//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-ci/berth/test/rig"
)

// sleepingDeployment has the community operator's labels and its grace period, and a pod that outlasts that.
func sleepingDeployment(name, label, account string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {deployment: %[2]s}},
 template: {metadata: {labels: {deployment: %[2]s}},
  spec: {serviceAccountName: %s, containers: [{name: runner, image: '%s', command: [sleep, inf]}]}}}}`, name, label, account, busybox)
}

// leaveACommunityInstall makes the Runner ci with the token in a Secret, and the objects that the community operator would make for it.
func leaveACommunityInstall(c *cluster) {
	c.T.Helper()
	c.installCRDs()
	c.kubectl("create", "secret", "generic", "token", "--from-literal=token="+c.Runner.Token)
	c.runner("concurrent: 3\nauthentication: {token: {secret_key_ref: {name: token}}}\n" + jobImage + "}")
	metadata := "{name: gitlab-runner-ci, ownerReferences: [{apiVersion: gitlab.k8s.alekc.dev/v1beta2, kind: Runner, name: ci, controller: true, uid: " +
		c.kubectl("get", "runner", "ci", "-o", "jsonpath={.metadata.uid}") + "}]}"
	config := c.TOML(rig.Config{Global: `listen_address = ":9090"`, Runner: "  limit = 10"})
	c.apply(fmt.Sprintf("{apiVersion: v1, kind: ServiceAccount, metadata: %s}", metadata))
	c.apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: %s, stringData: {config.toml: %q}}", metadata, config))
	c.apply(sleepingDeployment("gitlab-runner-ci", "ci", "gitlab-runner-ci"))
	c.apply(sleepingDeployment("old-operator", "old-operator", "default"))
	c.kubectl("rollout", "status", "deployment", "--timeout=2m")
}

// removeOperatorAtEnd leaves the cluster without the page's operator, and without Runners that would wait for it.
func (c *cluster) removeOperatorAtEnd() {
	c.T.Cleanup(func() {
		// Helm 4's own --wait sometimes fails on an object that is still terminating, or misses that it has gone.
		command(c.T, "kubectl", "delete", "deployment", "--all", "--namespace", "berth-operator", "--cascade=foreground")
		command(c.T, "helm", "uninstall", "berth", "--namespace", "berth-operator", "--ignore-not-found")
		c.kubectl("patch", "runner", "ci", "--type=merge", "--patch", "metadata: {finalizers: null}")
		c.kubectl("delete", "-f", "../../deploy/crds")
	})
}

// An operator serves the whole cluster, so this test runs alone.
func TestMovingFromTheOperatorAndBack(t *testing.T) {
	leaveToReleaseCheck(t)
	c := newCluster(t)
	c.Runner = c.GitLab.AddExpiringRunner(24 * time.Hour)
	leaveACommunityInstall(c)
	c.removeOperatorAtEnd()
	c.uninstallAtEnd("berth-trial")
	oldManager := c.managerPods("deployment=ci")
	reader := newPageReader(c.Rig, movingPage, append(releaseVariables(t),
		"NAMESPACE="+c.namespace, "RUNNER=ci", "MANAGER=gitlab-runner-ci", "OLD_NAMESPACE="+c.namespace, "OLD_OPERATOR=old-operator")...)

	expectText(t, reader.follow("Check the objects", "Run a trial beside it"), "GitLab accepts the token")
	d := newDoor(c.Rig)
	first := d.job().AwaitLine("started")
	second := d.job()
	expectQueued(t, second, "the trial has limit = 1")

	reader.follow("Switch to Berth's operator")
	second.AwaitLine("started")
	c.awaitReady("runner")
	if grace := c.kubectl("get", "pod", oldManager, "-o", "jsonpath={.metadata.deletionGracePeriodSeconds}"); grace != "3600" {
		t.Errorf("the old manager has %q seconds for its jobs", grace)
	}
	d.finish(first)

	reader.follow("Go back to the old operator")
	c.expectReplicas("old-operator", "1")
	d.finish(second)
	c.eventually("the trial to clean up after the operator's job", func() bool {
		c.GitLab.EndLongPolls()
		return len(c.pods("-l", "berth-ci.github.io/job")) == 0
	})

	c.apply(sleepingDeployment("gitlab-runner-ci", "ci", "gitlab-runner-ci")) // as the old operator would
	reader.follow("Switch to Berth's operator", "End the trial")
	c.rotateBy("With the operator")
	c.Script("true").Expect(rig.Want{})
}
