//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/test/rig"
)

func (o operator) testPausing(t *testing.T) {
	leaveToReleaseCheck(t)
	c := newCluster(t)
	patch := func(spec string, args ...string) error {
		_, err := c.tryKubectl("", append([]string{"patch", "runner", "ci", "--type=merge", "-p", `{"spec": ` + spec + `}`}, args...)...)
		return err
	}
	mustPatch := func(spec string) {
		t.Helper()
		if err := patch(spec); err != nil {
			t.Fatal(err)
		}
	}
	queued := c.Script("true")
	c.runner(jobImage + ", namespace: " + o.builds + "}\npaused: true\npause_reason: not yet\n" +
		"cells: [{name: far, kubernetes: {host: 'https://127.0.0.1:1'}}, {name: near}]")
	c.awaitCondition("runner", v1beta2.ConditionReady, v1beta2.ReasonPaused, "")
	expectText(t, c.kubectl("get", "runners", "-o", "wide"), "true", "runner ci is paused by Runner "+c.namespace+"/ci since", "not yet")
	manager := c.managerPods("deployment=ci")
	if _, err := c.tryKubectl("", "exec", manager, "--", "berth", "resume"); err == nil || !strings.Contains(err.Error(), "only a change there resumes it") {
		t.Errorf("the command, for the object's pause: %v", err)
	}
	if err := patch(`{"paused": false}`, "--as", "system:serviceaccount:"+c.namespace+":gitlab-runner-ci"); err == nil || !strings.Contains(err.Error(), "forbidden") {
		t.Errorf("a change without the right: %v", err)
	}
	if requests := c.GitLab.Requests(); requests > 0 {
		t.Errorf("a manager that started paused has sent %d job requests", requests)
	}

	mustPatch(`{"paused": false, "paused_cells": ["far"], "pause_reason": "it is down"}`)
	c.awaitCondition("runner", v1beta2.ConditionPaused, v1beta2.ReasonPartlyPaused, "cell far of runner ci is paused")
	queued.Expect(rig.Want{Lines: []string{"Using cell near"}})

	// The operator would look by itself within a minute, and does at once for a change to the spec.
	c.berthAsAdmin("pause", "ci", "--cell", "near", "--reason", "by the command", "--wait", rig.Patience.String())
	mustPatch(`{"paused_cells": null}`)
	c.awaitCondition("runner", v1beta2.ConditionPaused, v1beta2.ReasonPartlyPaused, "by the command")
	c.berthAsAdmin("resume", "ci", "--cell", "near")
	mustPatch(`{"limit": 1}`)
	c.eventually("the condition to go", func() bool {
		return c.kubectl("get", "runner", "ci", "-o", `jsonpath={.status.conditions[?(@.type=="Paused")].status}`) == ""
	})
	if now := c.managerPods("deployment=ci"); now != manager {
		t.Errorf("pausing has replaced the manager %s with %s", manager, now)
	}
	c.remove("runner")
}
