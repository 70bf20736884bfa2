//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-ci/berth/test/rig"
)

func TestCheckLiveAsksTheCluster(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	live := func(table string, passes bool, parts ...string) {
		t.Helper()
		output, passed := c.Berth(rig.Config{Table: table}, "check", "--live")
		if expectText(t, output, parts...); passed != passes {
			t.Errorf("%s: passed is %t:\n%s", table, passed, output)
		}
	}
	live("", true, "GitLab accepts the token", "RBAC allows every call", "accepts a job's pod in a dry run", "nodes are not checked")
	live(`priority_class_name = "absent"`, false, "no PriorityClass with name absent")
	live(`runtime_class_name = "absent"`, false, `RuntimeClass "absent" not found`)
	live(`service_account = "absent"`, false, `serviceaccount "absent" not found`)
	live("pod_disruption_budget = true", false, "missing RBAC", "create poddisruptionbudgets")

	c.grantEverywhere(`  - {apiGroups: [""], resources: [nodes], verbs: [list]}` + "\n")
	c.applyGlobal(fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %[1]s, labels: {test: %[1]s}}, spec: {taints: [{key: reserved, effect: NoSchedule}]}}", c.namespace))
	chosen := fmt.Sprintf("node_selector = {test = %q}\n", c.namespace)
	live(`node_selector = {pool = "absent"}`, true, "no node matches")
	live(chosen, true, "a taint that jobs do not tolerate")
	live(chosen+`node_tolerations = {"" = ""}`, true, "tolerations: 1")
	if pods := c.pods(); len(pods) > 0 || c.GitLab.Requests() > 0 {
		t.Errorf("the check made %d pods, and asked for %d jobs", len(pods), c.GitLab.Requests())
	}
}

// The corpus is other people's configs, which are no part of the project. Only their pods are tried:
// --live would call the hosts that they name.
func TestThePodsOfOtherPeoplesConfigsPassADryRun(t *testing.T) {
	t.Parallel()
	corpus, _ := filepath.Glob("../../../shared/corpus/config/*-kubernetes.toml")
	own, _ := filepath.Glob("../../internal/executor/kubernetes/jobpod/testdata/*.toml")
	c := newCluster(t)
	for i, path := range own { // these start inside their entry
		table, err := os.ReadFile(path)
		own[i] = filepath.Join(c.Dir, filepath.Base(path))
		if err := errors.Join(err, os.WriteFile(own[i], append([]byte("[[runners]]\n"), table...), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for _, path := range append(own, corpus...) {
		output, err := exec.Command(rig.Program, "explain", path).Output()
		if err != nil { // the config leaves the image to its jobs
			output, err = exec.Command(rig.Program, "explain", path, "--image", "alpine:3").CombinedOutput()
		}
		var pod corev1.Pod
		if err != nil || yaml.UnmarshalStrict(output, &pod) != nil {
			t.Errorf("%s: %v\n%s", path, err, output)
			continue
		}
		// What the pod names exists in its owner's cluster.
		if name := pod.Spec.ServiceAccountName; name != "" {
			_, _ = c.tryKubectl("", "create", "serviceaccount", name) // an earlier file may have named it too
		}
		if name := pod.Spec.PriorityClassName; name != "" && !strings.HasPrefix(name, "system-") {
			c.ensureGlobal("priorityclass", name, "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %s}, value: 1}")
		}
		if name := pod.Spec.RuntimeClassName; name != nil {
			c.ensureGlobal("runtimeclass", *name, "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: %s}, handler: any}")
		}
		pod.Namespace = c.namespace
		manifest, _ := yaml.Marshal(pod)
		if _, err := c.tryKubectl(string(manifest), "create", "--dry-run=server", "--validate=false", "-f", "-"); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
	t.Logf("%d pods of the corpus, and %d of the project", len(corpus), len(own))
}

func (c *cluster) ensureGlobal(kind, name, format string) {
	c.T.Helper()
	if c.kubectl("get", kind, name, "--ignore-not-found") == "" {
		c.applyGlobal(fmt.Sprintf(format, name))
	}
}
