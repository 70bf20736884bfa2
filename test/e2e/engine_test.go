//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/test/rig"
)

// engine is a rig whose managers run jobs on the test bed's Docker daemon.
type engine struct {
	*rig.Rig
	// label is on all that the runner has there.
	label string
}

func newEngine(t *testing.T) *engine { return newEngineWith(t, gitlabsim.Options{}) }

func newEngineWith(t *testing.T, options gitlabsim.Options) *engine {
	t.Helper()
	options.Listen = nodeIP + ":0"
	options.LongPoll = 50 * time.Second
	e := &engine{Rig: rig.New(t, options)}
	e.label = fmt.Sprintf("berth-ci.github.io/runner=%s", job.NewOwner(e.GitLab.URL(), e.Runner.ID))
	e.Executor, e.Table = "docker", fmt.Sprintf("image = %q\npull_policy = 'if-not-present'", toolsImage)
	e.Env = []string{"DOCKER_HOST=" + os.Getenv("DOCKER_HOST"), "BERTH_AGENT_IMAGE=" + agentImage}
	t.Cleanup(func() { // after a manager that was killed
		_ = exec.Command("sh", "-c", `docker rm -fv $(docker ps -aq -f "$0"); docker network rm $(docker network ls -q -f "$0"); docker volume rm $(docker volume ls -q -f "$0")`,
			"label="+e.label).Run()
	})
	return e
}

func command(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(output))
}

func (e *engine) docker(args ...string) string {
	e.T.Helper()
	return command(e.T, "docker", args...)
}

func (e *engine) isPodman() bool {
	e.T.Helper()
	return strings.Contains(e.docker("version"), "Podman Engine")
}

// container waits for the job's container of that role, and returns its name.
func (e *engine) container(j rig.Job, role string) (name string) {
	e.T.Helper()
	rig.Eventually(e.T, "the job's "+role, func() bool {
		name = e.docker("ps", "-a", "--format", "{{.Names}}", "-f", "label="+e.label,
			"-f", fmt.Sprintf("label=berth-ci.github.io/job=%d", j.ID()), "-f", "label=berth-ci.github.io/role="+role)
		return name != ""
	})
	return name
}

// expectNoJobs waits until no job has a container, a network or a volume.
func (e *engine) expectNoJobs() {
	e.T.Helper()
	for _, list := range [][]string{{"ps", "-a"}, {"network", "ls"}, {"volume", "ls"}} {
		rig.Eventually(e.T, "`docker "+strings.Join(list, " ")+"` to show nothing of a job", func() bool {
			time.Sleep(100 * time.Millisecond)
			return e.docker(append(list, "-f", "label="+e.label, "--format", `{{.Label "berth-ci.github.io/job"}}`)...) == ""
		})
	}
}

// buildImage gives the daemon an image, made with the options of the test bed's mkimage.
func buildImage(t *testing.T, options ...string) string {
	t.Helper()
	name, file := "testbed.local/"+uniqueName("image")+":1", filepath.Join(t.TempDir(), "image.tar")
	command(t, testbedDir+"/mkimage", append([]string{file, name}, options...)...)
	command(t, "docker", "load", "-q", "-i", file)
	return name
}

// changeImage gives the daemon busybox with those lines of a Dockerfile.
func changeImage(t *testing.T, changes ...string) string {
	t.Helper()
	name, base := "testbed.local/"+uniqueName("image")+":1", command(t, "docker", "create", busybox)
	defer command(t, "docker", "rm", base)
	args := []string{"commit"}
	for _, change := range changes {
		args = append(args, "--change", change)
	}
	command(t, "docker", append(args, base, name)...)
	return name
}
