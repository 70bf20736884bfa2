//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/test/rig"
)

// isolate drops what the operator sends to the manager, as a NetworkPolicy would. The test bed's network enforces none.
func (o operator) isolate(c *cluster) (undo func()) {
	c.T.Helper()
	rule := []string{"FORWARD", "-s", o.pods()[0].Status.PodIP, "-d", c.pods("-l", "deployment=ci")[0].Status.PodIP, "-j", "DROP"}
	command(c.T, "iptables", append([]string{"-w", "-I"}, rule...)...)
	return func() { command(c.T, "iptables", append([]string{"-w", "-D"}, rule...)...) }
}

func (o operator) testWhatIsNotKnownIsNotClaimed(t *testing.T) {
	c := newCluster(t)
	expectStatus := func(want string) {
		t.Helper()
		if got := c.kubectl("get", "runner", "ci", "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status} {.status.ready} {.status.replicas}`); got != want {
			t.Errorf("the condition, ready and replicas are %q, want %q", got, want)
		}
	}
	c.runner(jobImage + "}")
	c.awaitReady("runner")

	undo := o.isolate(c)
	c.runner(jobImage + "}\nauthentication: {token: {value: glrt-mistyped}}")
	c.awaitCondition("runner", v1beta2.ConditionReady, v1beta2.ReasonManagerUnreachable, "no answer within")
	expectStatus("Unknown false 1")

	undo()
	c.eventually("the cause", func() bool {
		return strings.Contains(c.kubectl("get", "runner", "ci", "-o", "jsonpath={.status.error}"), "does not accept the token")
	})
	expectStatus("False false 1")
	c.Script("true").Expect(rig.Want{})
	c.remove("runner")
}

func (o operator) testPullSecretsReachTheManagers(t *testing.T) {
	leaveToReleaseCheck(t)
	c := newCluster(t)
	c.runner(jobImage + "}\nrunner_image_pull_secrets: [{name: absent}]")
	c.awaitReady("runner")
	expectText(t, c.kubectl("exec", c.managerPods("deployment=ci"), "--", "sh", "-c",
		`echo $BERTH_AGENT_PULL_SECRETS; cat $BERTH_AGENT_PULL_SECRETS_DIR/berth-pull-gitlab-runner-ci/.dockerconfigjson`),
		"absent,berth-pull-gitlab-runner-ci", `"password":"first"`)

	o.with(t).kubectl("patch", "secret", "registry", "-p", `{"stringData": {".dockerconfigjson": "{\"auths\": {\"testbed.local\": {\"username\": \"ci\", \"password\": \"second\"}}}"}}`)
	c.eventually("the copy to follow", func() bool {
		return strings.Contains(c.kubectl("get", "secret", "berth-pull-gitlab-runner-ci", "-o", `go-template={{index .data ".dockerconfigjson" | base64decode}}`), "second")
	})
	c.remove("runner")
	c.expectNo("secrets")
}
