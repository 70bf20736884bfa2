//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// bootScript gives a container the least that systemd needs, and the account and service that gitlab-runner's package makes.
const bootScript = `
for hierarchy in $(awk '/cgroup\/systemd | cgroup2 / { print $2 }' /proc/mounts); do mount -o remount,bind,rw $hierarchy; done
mkdir -p /etc/gitlab-runner /home/gitlab-runner /etc/systemd/system/service.d
printf 'root:x:0:0::/root:/bin/sh\ngitlab-runner:x:999:999::/home/gitlab-runner:/bin/bash\n' >/etc/passwd
printf 'root:x:0:\ngitlab-runner:x:999:\n' >/etc/group
chown gitlab-runner /home/gitlab-runner
printf %s "$CONFIG" >/etc/gitlab-runner/config.toml
cd /etc/systemd/system
for target in sysinit multi-user; do printf '[Unit]\nDescription=%s\n' $target >$target.target; done
printf '[Service]\nStandardOutput=append:/tmp/services.log\n' >service.d/log.conf
cat >gitlab-runner.service <<UNIT
[Service]
ExecStart=/usr/bin/gitlab-runner run --working-directory /home/gitlab-runner --config /etc/gitlab-runner/config.toml --service gitlab-runner --user gitlab-runner
Restart=always
RestartSec=120
Environment=STATE_DIRECTORY=/var/lib/gitlab-runner
[Install]
WantedBy=multi-user.target
UNIT
systemctl enable gitlab-runner
exec systemd --unit=multi-user.target`

// systemdHost is a container whose init is the real systemd.
type systemdHost struct {
	*rig.Rig
	name string
}

// startSystemdHost boots one whose gitlab-runner service runs that program, and waits until that has started.
func startSystemdHost(t *testing.T, oldRunner string) systemdHost {
	t.Helper()
	image := buildImage(t, "--busybox", "--copy", "/lib/systemd/systemd:usr/bin/systemd",
		"--bin", "systemctl", "--bin", "bash", "--bin", "git", "--bin", "grep", "--bin", "sed", "--bin", "install")
	h := systemdHost{rig.New(t, gitlabsim.Options{Listen: nodeIP + ":0", LongPoll: 50 * time.Second}), uniqueName("host")}
	h.Runner = h.GitLab.AddExpiringRunner(24 * time.Hour)
	config := h.TOML(rig.Config{Global: `listen_address = ":9252"`, Runner: "  limit = 2"})
	command(t, "docker", "run", "--detach", "--name", h.name, "--cap-add=SYS_ADMIN", "--cgroupns=private", "--tmpfs=/run",
		"--env", "container=docker", "--env", "CONFIG="+config, "--volume", rig.Program+":/usr/bin/berth:ro", "--volume", oldRunner+":/usr/bin/gitlab-runner:ro",
		image, "sh", "-ec", bootScript)
	t.Cleanup(func() {
		if t.Failed() {
			boot, _ := exec.Command("docker", "logs", h.name).CombinedOutput()
			t.Logf("%s\n%s", boot, h.tryRun("cat", "/tmp/services.log"))
		}
		command(t, "docker", "rm", "--force", h.name)
	})
	h.awaitService("gitlab-runner", "active")
	return h
}

func (h systemdHost) tryRun(args ...string) string {
	output, _ := exec.Command("docker", slices.Concat([]string{"exec", h.name}, args)...).CombinedOutput()
	return strings.TrimSpace(string(output))
}

func (h systemdHost) awaitService(name, state string) {
	h.T.Helper()
	rig.Eventually(h.T, name+" to be "+state, func() bool { return h.tryRun("systemctl", "is-active", name) == state })
}

func (h systemdHost) reader(page string) pageReader {
	return pageReader{h.Rig, page, func(ctx context.Context, args ...string) *exec.Cmd {
		return exec.CommandContext(ctx, "docker", slices.Concat([]string{"exec", h.name, "bash"}, args)...)
	}}
}

// heldJob queues a job that runs until finish.
func (h systemdHost) heldJob() rig.Job {
	return h.Script("pwd", "echo started", "until [ -e /tmp/finish-$CI_JOB_ID ]; do sleep 0.5; done")
}

func (h systemdHost) finish(job rig.Job) {
	h.T.Helper()
	command(h.T, "docker", "exec", h.name, "touch", fmt.Sprint("/tmp/finish-", job.ID()))
	job.Expect(rig.Want{})
}

// expectIn waits for the job's start, and checks whose it is by the working directory under which it runs.
func (h systemdHost) expectIn(workingDirectory string, job rig.Job) rig.Job {
	h.T.Helper()
	expectText(h.T, job.AwaitLine("started").Snapshot().Text(), workingDirectory+"/builds/")
	return job
}

// A second Berth stands in for gitlab-runner. It drains on SIGQUIT too, and its jobs die if systemd signals them.
func TestMovingAVMAndBack(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	testMovingAVM(startSystemdHost(t, rig.Program))
}

func testMovingAVM(h systemdHost) {
	const oldFolder, newFolder = "/home/gitlab-runner", "/home/gitlab-runner/berth"
	reader := h.reader(movingPage)
	oldJobs := []rig.Job{h.expectIn(oldFolder, h.heldJob()), h.expectIn(oldFolder, h.heldJob())} // which is its limit

	expectText(h.T, reader.follow("Check the config", "Run a service beside it"), "GitLab accepts the token")
	first := h.expectIn(newFolder, h.heldJob())
	second := h.heldJob()
	expectQueued(h.T, second, "the trial has limit = 1")

	wait := reader.begin("Switch the services")
	h.expectIn(newFolder, second)
	h.awaitService("gitlab-runner", "deactivating")
	for _, job := range oldJobs {
		h.finish(job)
	}
	wait()
	h.finish(first)

	wait = reader.begin("Go back to the old service")
	h.awaitService("berth", "deactivating")
	h.finish(second)
	wait()
	h.finish(h.expectIn(oldFolder, h.heldJob()))

	reader.follow("Run a service beside it", "Switch the services")
	running := h.expectIn(newFolder, h.heldJob())
	reader.follow("Give Berth the config")
	h.finish(h.expectIn(oldFolder, h.heldJob()))
	expectText(h.T, h.tryRun("systemctl", "is-enabled", "gitlab-runner", "berth"), "disabled\nenabled")

	h.reader("runbook.md").follow("On a VM")
	h.Runner = h.GitLab.UserRunners()[0].Runner
	h.finish(h.heldJob())
	h.finish(running)
}
