package jobs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/emulator"
	"github.com/berth-ci/berth/test/jobs"
	"github.com/berth-ci/berth/test/rig"
)

var onThisHost = []string{"--executor", "shell"}

// expectNoLink waits until a job has left nothing by which it could be found.
func expectNoLink(t *testing.T, j rig.Job) {
	t.Helper()
	rig.Eventually(t, "the job's link to go", func() bool {
		links, err := filepath.Glob(fmt.Sprintf("/tmp/berth-job-%d-*", j.ID()))
		return err == nil && len(links) == 0
	})
}

func TestDebugOnTheShellNeedsNoManager(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	manager := r.Start(rig.Config{})
	job := jobs.StartToDebug(r)
	manager.Kill()
	jobs.Debugger{Rig: r, Flags: onThisHost}.DebugRunningJob(job)
	expectNoLink(t, job)
}

func TestAKilledAgentLeavesNothingToDebug(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	r.Start(rig.Config{})
	job := r.Script("kill -KILL $PPID; sleep 600")
	job.Expect(rig.Want{State: gitlab.Failed})
	expectNoLink(t, job)
}

func TestOnlyTheJobsAccountAndRootMayDebugOnTheShell(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can run jobs as another user")
	}
	r := rig.New(t, gitlabsim.Options{})
	jobs.OpenToAllAccounts(r)
	r.Start(rig.Config{}, "--user", "nobody")
	job := jobs.StartToDebug(r)

	as := jobs.Debugger{Rig: r, Flags: onThisHost}.As
	const nobody, stranger = 65534, 12345
	as(stranger).ExpectRefusal(job.ID(), "on this host as nobody", "only nobody and root may")
	// Nor does the agent's own role tell a stranger anything.
	links, _ := filepath.Glob(fmt.Sprintf("/tmp/berth-job-%d-*", job.ID()))
	if len(links) != 1 {
		t.Fatalf("the job has the links %q", links)
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(links[0], "/tmp/berth-job-"), ".")
	role := r.Command("agent", "debug", "--job", name, "--", "env")
	role.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: stranger, Gid: stranger}}
	if output, err := role.Output(); err == nil {
		t.Errorf("a stranger sees:\n%s", output)
	}

	as(nobody).ExpectJobsState(job, "running")
	as(0).Expect(job.ID(), "id -un", "nobody\n")
	byName := as(0)
	byName.Flags = append([]string{"--name", "nobody/" + name}, onThisHost...)
	byName.Release(job)
	job.Expect(rig.Want{})
}

func TestDebugOpensPowerShellIfTheJobHasThat(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	r.Env = []string{"PATH=" + emulator.PowerShellDir(t) + ":" + os.Getenv("PATH")}
	r.Start(jobs.PowerShellConfig())
	job := r.Script(`"started"`, "while (-not (Test-Path open)) { Start-Sleep -Milliseconds 200 }").AwaitLine("started")
	debugger := jobs.Debugger{Rig: r, Flags: onThisHost}
	got := debugger.Run(job.ID(), `"$($PSVersionTable.PSEdition) $env:CI_JOB_ID"; exit 7`+"\n")
	if got.ExitCode != 7 || !strings.Contains(got.Stdout, fmt.Sprint("Core ", job.ID())) {
		t.Errorf("got %+v", got)
	}
	debugger.Run(job.ID(), "", "touch", "open")
	job.Expect(rig.Want{})
}
