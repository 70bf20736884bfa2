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

func newPodman(t *testing.T) *engine {
	t.Helper()
	e := newEngine(t)
	if !e.isPodman() {
		t.Skip("this is for `make podman`")
	}
	return e
}

func TestPodmanKeepsAJobOnTheNamedNetwork(t *testing.T) {
	t.Parallel()
	e, network := newPodman(t), uniqueName("network")
	e.docker("network", "create", network) // it goes with Podman's storage
	e.Start(rig.Config{Table: fmt.Sprintf("network_mode = %q", network)})
	job := e.held()
	for _, role := range []string{"helper", "build", "service"} {
		if got := e.docker("inspect", "--format", "{{range $name, $_ := .NetworkSettings.Networks}}{{$name}}{{end}}", e.container(job, role)); got != network {
			t.Errorf("the %s is on %q", role, got)
		}
	}
	e.release(job)
	e.expectNoJobs()
}

func TestPodmanKillsAServiceAndKeepsNoVolumeOfTheJob(t *testing.T) {
	t.Parallel()
	e, host := newPodman(t), t.TempDir()
	e.Start(rig.Config{Table: fmt.Sprintf("volumes = ['%s:/host']\ndisable_cache = true", host)})
	job := e.Enqueue(gitlabsim.Spec{
		Services:  []gitlab.Image{shellService(busybox, "db", `trap "touch /host/asked-to-stop" TERM; while :; do sleep 0.1; done`)},
		Artifacts: []gitlab.Artifact{{Paths: []string{"README.md"}}},
		Script:    []string{"echo waiting", "until [ -e /tmp/go ]; do sleep 0.1; done", "echo 'ran' once"},
	}).AwaitLine("waiting")
	// They have no labels there, so expectNoJobs does not see them.
	volumes := strings.Fields(e.docker("inspect", "--format", "{{range .Mounts}}{{.Name}} {{end}}", e.container(job, "helper")))
	if len(volumes) != 3 {
		t.Errorf("the job has the volumes %s", volumes)
	}
	e.release(job)
	e.expectNoJobs()
	for _, name := range volumes {
		rig.Eventually(t, "the job's volume to go", func() bool { return !strings.Contains(e.docker("volume", "ls", "-q"), name) })
	}
	if _, err := os.Stat(host + "/asked-to-stop"); err == nil {
		t.Error("the job's slot was held while its service had time to stop")
	}
}

func TestPodmanHasReusedVolumesThatCanBePruned(t *testing.T) {
	t.Parallel()
	e := newPodman(t)
	e.Start(rig.Config{})
	e.Script("true").Expect(rig.Want{})
	e.expectNoJobs()
	if got := e.docker("volume", "ls", "-f", "label="+e.label, "--format", `{{.Label "berth-ci.github.io/reused"}}`); got != "true" {
		t.Errorf("the checkout's volume has the label %q", got)
	}
}

func TestPodmanGetsNoMountThatAJobWrote(t *testing.T) {
	t.Parallel()
	e := newPodman(t)
	e.Start(rig.Config{Table: "volumes = ['/data/$CHOICE']\ndisable_cache = true"})
	e.Enqueue(gitlabsim.Spec{Variables: variables("CHOICE", "a,source="+uniqueName("other")), Script: []string{"true"}}).Expect(refused("has a comma"))
}

func TestCheckAndDrillOnPodman(t *testing.T) {
	t.Parallel()
	e := newPodman(t)
	output, _ := e.Berth(rig.Config{Table: "runtime = 'runsc'"}, "check", "--live")
	expectText(t, output, "answers at unix://", "Podman ignores runtime")
	output, passed := e.Berth(rig.Config{Table: "links = ['mirror']"}, "check", "--live")
	if expectText(t, output, "Podman, which has no links"); passed {
		t.Error("the check passed, and no job could start")
	}
	// Podman's bridge exists only while a container is on it, and the test bed has no other route to it.
	output, passed = e.Berth(rig.Config{}, "drill", "--advertise-address", nodeIP)
	if expectText(t, output, "9 passed"); !passed {
		t.Error("the drill failed")
	}
}
