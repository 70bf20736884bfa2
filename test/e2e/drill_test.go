//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-ci/berth/test/rig"
)

func TestADrillLeavesNothingAndNeverCallsTheRealGitLab(t *testing.T) {
	t.Parallel()
	c, store := newCluster(t), newBucket(t)
	output, passed := c.Berth(rig.Config{Table: "warm_pods = 5\nmemory_request = '64Mi'\nsizing = {enabled = true}", Tail: store.table(secretKey)}, "drill")
	if expectText(t, output, "11 passed"); !passed {
		t.Error("the drill failed")
	}
	c.expectNo("pods,secrets,leases")
	if objects := store.objects(); len(objects) > 0 || c.GitLab.Requests() > 0 || len(c.GitLab.Managers()) > 0 {
		t.Errorf("the bucket holds %q, and GitLab had %d job requests", objects, c.GitLab.Requests())
	}
}

func TestADrillSaysWhenPodsCannotReachIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	output, passed := c.Berth(rig.Config{}, "drill", "--advertise-address", "127.0.0.1")
	if expectText(t, output, "--advertise-address"); passed {
		t.Errorf("the drill passed:\n%s", output)
	}
	c.expectNo("pods,secrets,leases")
}

func TestADrillRunsInsideTheCluster(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c := newCluster(t)
	c.kubectl("create", "configmap", "config", "--from-literal=config.toml="+c.TOML(rig.Config{Global: fmt.Sprintf("agent_image = %q", agentImage)}))
	c.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: drill}, spec: {serviceAccountName: berth, restartPolicy: Never,
 volumes: [{name: config, configMap: {name: config}}],
 containers: [{name: drill, image: %q, command: [berth, drill, -c, /config/config.toml], volumeMounts: [{name: config, mountPath: /config}]}]}}`, agentImage))
	var phase string
	c.eventually("the drill to end", func() bool {
		phase = c.kubectl("get", "pod", "drill", "-o", "jsonpath={.status.phase}")
		return phase == "Succeeded" || phase == "Failed"
	})
	if output := c.kubectl("logs", "drill"); phase != "Succeeded" || !strings.Contains(output, "9 passed") {
		t.Errorf("the drill %s:\n%s", phase, output)
	}
}
