//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/jobs"
	"github.com/berth-ci/berth/test/rig"
)

// The drivers here share no disk with the manager, and their image has no program of Berth's or gitlab-runner's.
const (
	driverFolders = `echo '{"builds_dir": "/builds", "cache_dir": "/builds/cache"}'`
	// driverObject names a job's container or volume.
	driverObject = "driver-$CUSTOM_ENV_CI_JOB_ID"
)

func TestADriverWithAContainerForEachStage(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	e := newEngine(t)
	e.UseDriver(rig.Driver{
		Isolated: true,
		Config:   driverFolders,
		Prepare:  fmt.Sprintf("docker volume create --label %s %s", e.label, driverObject),
		Run:      fmt.Sprintf(`docker run --rm -i --network host -v %s:/builds %s bash <"$1"`, driverObject, toolsImage) + rig.ReportExitCode,
		Cleanup:  "docker volume rm " + driverObject,
	})
	manager := e.Start(rig.Config{})
	build := e.Enqueue(gitlabsim.Spec{
		Variables: []gitlab.Variable{{Key: "KEY_FILE", Value: "in a file", File: true}},
		Script:    []string{"test ! -e " + e.Dir, `cat README.md "$KEY_FILE" >built`, "echo running"},
		Cache:     []gitlab.Cache{{Key: "key", Paths: []string{"built"}}},
		Artifacts: []gitlab.Artifact{{Paths: []string{"built"}}},
	}).AwaitLine("running")
	manager.Kill()
	build.Expect(rig.Want{Lines: []string{"Created cache"}})

	e.Start(rig.Config{})
	e.Enqueue(gitlabsim.Spec{Needs: []*gitlabsim.Job{build.Job}, Script: []string{"cat built; echo", "exit 42"}}).Expect(rig.Want{
		State: gitlab.Failed, ExitCode: 42, Lines: []string{"hello", "in a file"}, Lacks: []string{"WARNING"},
	})
	if left := e.docker("volume", "ls", "-q", "-f", "label="+e.label); left != "" {
		t.Errorf("the driver has not removed %s", left)
	}
}

// execInContainer passes SIGTERM on, which `docker exec` does not. The client has a session of its own, so that it lives to print the rest.
const execInContainer = `trap 'docker exec %[1]s sh -c "kill -TERM -1"; wait' TERM
setsid docker exec -i %[1]s bash <"$1" &
wait $!`

func TestJobCasesOnCustom(t *testing.T) {
	if testing.Short() {
		t.Skip("each job is sent the agent, which takes minutes in all")
	}
	e := newEngine(t)
	image := buildImage(t, "--busybox", "--bin", "bash", "--bin", "git", "--bin", "git-lfs")
	e.UseDriver(rig.Driver{
		Isolated: true,
		Config:   driverFolders,
		Prepare:  fmt.Sprintf("docker run -d --network host --label %s --name %s %s sleep 3600 >/dev/null", e.label, driverObject, image),
		Run:      fmt.Sprintf(execInContainer, driverObject) + rig.ReportExitCode,
		Cleanup:  "docker rm -f " + driverObject,
	})
	e.Start(jobs.Config())
	t.Run("custom", func(t *testing.T) { jobs.Run(t, e.Rig) })
	rig.Eventually(t, "the driver to remove its containers", func() bool { return e.docker("ps", "-aq", "-f", "label="+e.label) == "" })
}
