package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

func (w workstation) shellConfig(token string) string {
	return fmt.Sprintf("[[runners]]\nurl = %q\ntoken = %q\nexecutor = 'shell'\n", w.gitLab.URL(), token)
}

func TestCheckExitStatus(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	good := w.write("config.toml", w.shellConfig("glrt-x"))
	warned := w.write("warned.toml", w.shellConfig("glrt-x")+"limt = 1")
	broken := w.write("broken.toml", w.shellConfig("glrt-x")+"limit = 'one'")

	w.succeeds("check --strict", good+": nothing to report")
	w.succeeds("lint "+good+" "+warned, "did you mean limit?")
	w.fails("check --strict "+warned, "1 warning")
	w.fails("check "+broken+" "+warned, broken+":5: error", warned+":5: warning")
	w.fails("check absent.toml", "absent.toml: error", "no such file")
	w.fails("check --format xml", "--format")
	if w.gitLab.Requests() > 0 || len(w.gitLab.Managers()) > 0 {
		t.Error("GitLab was called without --live")
	}
}

func TestCheckAsJSON(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	w.write("config.toml", w.shellConfig("glrt-x"))
	if got := w.succeeds("check --format json"); got != "[]\n" {
		t.Errorf("a sound file gave %q", got)
	}
	w.write("config.toml", w.shellConfig("glrt-x")+"tags = []")
	var got []map[string]any
	if err := json.Unmarshal([]byte(w.succeeds("check --format json")), &got); err != nil || len(got) != 1 {
		t.Fatal(got, err)
	}
	want := map[string]any{"file": w.path, "line": 5.0, "key": "runners.tags", "severity": "warning", "code": "unknown-key", "message": got[0]["message"]}
	if diff := cmp.Diff(want, got[0]); diff != "" {
		t.Error(diff)
	}
}

func TestCheckLiveAsksGitLabButTakesNoJob(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	runner := w.gitLab.AddRunner()
	w.write("config.toml", w.shellConfig(runner.Token))
	w.succeeds("check --live", "ok: ", "GitLab accepts the token")
	w.write("config.toml", w.shellConfig("glrt-revoked-token"))
	if output := w.fails("check --live", "config.toml:3: error", "rejects this token"); strings.Contains(output, "revoked-token") {
		t.Errorf("the token is in:\n%s", output)
	}
	if w.gitLab.Requests() > 0 {
		t.Error("a job was asked for")
	}
	w.gitLab.Close()
	w.fails("check --live", "config.toml:2: error", "connection refused")
}

func TestExplain(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	const pods = "[[runners]]\nname = 'pods'\n[runners.kubernetes]\nimage = 'alpine:3'\nmemory_limit = '4Gi'\nmemory_request_overwrite_max_allowed = '16Gi'\n"
	w.write("config.toml", pods)

	output := w.succeeds("explain --image golang:1.26 --service postgres:17 --var KUBERNETES_MEMORY_REQUEST=2Gi --var KUBERNETES_CPU_LIMIT=9",
		"# Using KUBERNETES_MEMORY_REQUEST", "# Warning: Ignoring KUBERNETES_CPU_LIMIT")
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(output), &pod); err != nil || len(pod.Spec.Containers) != 3 {
		t.Fatalf("%v\n%s", err, output)
	}
	if build := pod.Spec.Containers[1]; build.Image != "golang:1.26" || build.Resources.Requests.Memory().String() != "2Gi" {
		t.Errorf("the build container is %+v", build)
	}
	w.fails("explain --var KUBERNETES_MEMORY_REQUEST=8Gi", "The job would fail", "KUBERNETES_MEMORY_REQUEST (8Gi) is above memory_limit (4Gi)")
	w.fails("explain --var =8Gi", "NAME=value")
	w.fails("explain --name other", `the names are: "pods"`)
	w.fails("explain "+w.write("shell.toml", w.shellConfig("glrt-x")), "nothing to show")
	w.fails("explain "+w.write("broken.toml", pods+"cpu_limit = 1"), "broken.toml:7")
}

func TestCheckExplainAndDrillTakeTheSameFiles(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	for name, text := range map[string]string{
		"template.toml": "[[runners]]\nname = 'ci'\nkubernetes.memory_request = '3Gi'",
		"values.yaml":   "runners:\n  config: |\n    [[runners]]\n    name = 'ci'\n    kubernetes.memory_request = '3Gi'",
		"runner.yaml": `apiVersion: gitlab.k8s.alekc.dev/v1beta2
kind: Runner
metadata: {name: ci}
spec: {authentication: {token: {secret_key_ref: {name: token}}}, executor_config: {memory_request: 3Gi}}`,
	} {
		path := w.write(name, text)
		w.succeeds("check "+path, "no-limits")
		w.succeeds("explain --image alpine "+path, "memory: 3Gi")
		w.fails("drill -c "+path, `runner "ci" has no image`)
	}
}
