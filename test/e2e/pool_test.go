//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// group is a rig whose managers run jobs on hosts of the test bed, which test/testbed/machines makes.
type group struct {
	*rig.Rig
	dir, program string
}

func newGroup(t *testing.T, executor string) *group {
	t.Helper()
	program, err := filepath.Abs("../testbed/machines")
	if err != nil {
		t.Fatal(err)
	}
	g := &group{Rig: rig.New(t, gitlabsim.Options{Listen: nodeIP + ":0", LongPoll: 50 * time.Second}), dir: filepath.Join(testbedDir, uniqueName("group")), program: program}
	writeFile(t, g.dir+"/history", "")
	command(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", g.dir+"/key")
	g.Executor = executor
	g.Env = []string{
		"MACHINES=" + g.dir, "TESTBED_DIR=" + testbedDir, "BERTH_AGENT_IMAGE=" + agentImage,
		"MACHINE_STORAGE_PATH=" + g.dir + "/store", "PATH=" + filepath.Dir(program) + ":" + os.Getenv("PATH"),
	}
	if executor == "instance" {
		writeFile(t, g.dir+"/no-docker", "")
	} else {
		g.Table = fmt.Sprintf("image = %q\npull_policy = 'never'", toolsImage)
		command(t, "docker", "save", "-o", g.dir+"/images.tar", agentImage, toolsImage, busybox)
	}
	t.Cleanup(func() {
		// A creation may outlast its manager.
		rig.Eventually(t, "the machines to go", func() bool {
			g.machines(append([]string{"kill"}, g.ids()...)...)
			return len(g.ids()) == 0
		})
	})
	return g
}

func (g *group) machines(args ...string) string {
	g.T.Helper()
	cmd := exec.Command(g.program, args...)
	cmd.Env = append(os.Environ(), "MACHINES="+g.dir)
	output, err := cmd.CombinedOutput()
	if err != nil {
		g.T.Fatalf("machines %q: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func (g *group) ids() (ids []string) {
	g.T.Helper()
	var listed []struct{ ID string }
	if err := json.Unmarshal([]byte(g.machines("list")), &listed); err != nil {
		g.T.Fatal(err)
	}
	for _, machine := range listed {
		ids = append(ids, machine.ID)
	}
	return ids
}

// deleted reports whether a manager has had the machine deleted.
func (g *group) deleted(id string) bool {
	history, _ := os.ReadFile(g.dir + "/history")
	return strings.Contains(string(history), "delete "+id+"\n")
}

func (g *group) expectDeleted(id string) {
	g.T.Helper()
	rig.Eventually(g.T, "machine "+id+" to be deleted", func() bool { return g.deleted(id) })
}

// config takes lines for [runners.autoscaler], and for its one policy.
func (g *group) config(autoscaler, policy string) rig.Config {
	return rig.Config{Concurrent: 6, Tail: fmt.Sprintf(`[runners.autoscaler]
plugin = "command"
update_interval_when_expecting = "500ms"
%s
[[runners.autoscaler.policy]]
%s
[runners.autoscaler.plugin_config]
program = %q
[runners.autoscaler.connector_config]
key_path = "%s/key"
`, autoscaler, policy, g.program, g.dir)}
}

// machineOf returns the id of the job's last machine.
func machineOf(t *testing.T, job rig.Job) string {
	t.Helper()
	for _, line := range slices.Backward(job.Snapshot().Lines()) {
		if id, found := strings.CutPrefix(line, "Using machine "); found {
			return id
		}
	}
	t.Fatalf("the job names no machine:\n%s", job.Snapshot().Text())
	return ""
}

// held starts a job, and returns once its script waits for release.
func (g *group) held() (job rig.Job, release func()) {
	g.T.Helper()
	job = g.Enqueue(gitlabsim.Spec{
		Artifacts: []gitlab.Artifact{{Paths: []string{"README.md"}}},
		Script:    []string{"echo waiting", `until [ -e "/tmp/go-$CI_JOB_ID" ]; do sleep 0.1; done; rm "/tmp/go-$CI_JOB_ID"`, "echo 'ran' once"},
	}).AwaitLine("waiting")
	return job, func() {
		g.T.Helper()
		touch := fmt.Sprintf("touch /tmp/go-%d", job.ID())
		if g.Executor != "instance" {
			touch = fmt.Sprintf("docker exec $(docker ps -q -f name=%d-build) %s", job.ID(), touch)
		}
		g.machines("exec", machineOf(g.T, job), "sh", "-c", touch)
		if got := job.Expect(rig.Want{Once: []string{"ran once"}}); len(got.Artifacts) != 1 {
			g.T.Error("the job's artifact did not arrive")
		}
	}
}
