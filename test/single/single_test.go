// Package single runs the real `berth run-single` on the shell executor.
package single

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// newRig has the runner's settings in variables, as a one-shot container would.
func newRig(t *testing.T, options gitlabsim.Options) *rig.Rig {
	t.Parallel()
	r := rig.New(t, options)
	r.Env = []string{"CI_SERVER_URL=" + r.GitLab.URL(), "CI_SERVER_TOKEN=" + r.Runner.Token, "RUNNER_EXECUTOR=shell"}
	return r
}

func expectExit(t *testing.T, m *rig.Manager, want int) {
	t.Helper()
	if got := m.Wait(); got != want {
		t.Errorf("it exited with %d, want %d", got, want)
	}
}

func expectPending(t *testing.T, job rig.Job) {
	t.Helper()
	if state := job.Snapshot().State; state != gitlabsim.Pending {
		t.Errorf("a job too many is %s", state)
	}
}

func TestItExitsAfterMaxBuildsWhateverTheirResults(t *testing.T) {
	r := newRig(t, gitlabsim.Options{LongPoll: time.Minute})
	first := r.Script(`echo "$GREETING, ${CI_SERVER_TOKEN:-no token}"`)
	second, third := r.Script("exit 3"), r.Script("true")
	m := r.LaunchCommand("run-single", "this is not read", "--max-builds", "2", "--env", `GREETING=say "hello"`)
	first.Expect(rig.Want{Lines: []string{`say "hello", no token`}})
	second.Expect(rig.Want{State: gitlab.Failed, ExitCode: 3})
	expectExit(t, m, 0)
	expectPending(t, third)
	if _, err := os.Stat(filepath.Join(filepath.Dir(m.ConfigFile), ".runner_system_id")); err == nil {
		t.Error("it has left a file beside the config")
	}
}

func TestItExitsAtTheWaitTimeout(t *testing.T) {
	r := newRig(t, gitlabsim.Options{})
	m := r.LaunchCommand("run-single", "", "--wait-timeout", "1")
	m.WaitLog("none has come within --wait-timeout")
	expectExit(t, m, 0)
}

func TestANamedRunnerComesFromTheConfigAlone(t *testing.T) {
	r := newRig(t, gitlabsim.Options{})
	config := r.TOML(rig.Config{Runner: `environment = ["FROM=the file"]`})
	job := r.Script(`echo "from $FROM"`)
	m := r.LaunchCommand("run-single", config, "-r", "rig", "--max-builds", "1", "--env", "FROM=a flag")
	job.Expect(rig.Want{Lines: []string{"from the file"}})
	expectExit(t, m, 0)
	if log := m.Log(); !strings.Contains(log, "--env is ignored") || strings.Contains(log, "--url is ignored") {
		t.Error("want a warning for the flag, and none for the variables")
	}

	m = r.LaunchCommand("run-single", config, "-r", "absent")
	m.WaitLog(`no runner named "absent"`)
	expectExit(t, m, 1)
}

func TestSIGQUITLetsTheJobFinish(t *testing.T) {
	r := newRig(t, gitlabsim.Options{})
	gate := filepath.Join(t.TempDir(), "gate")
	job, next := r.Script("echo waiting", "until [ -e "+gate+" ]; do sleep 0.05; done"), r.Script("true")
	m := r.LaunchCommand("run-single", "", "--listen-address", "127.0.0.1:0")
	job.AwaitLine("waiting")
	if output, err := r.Command("status", m.URL()).CombinedOutput(); err != nil || !strings.Contains(string(output), "running") {
		t.Errorf("berth status: %v\n%s", err, output)
	}
	m.Signal(syscall.SIGQUIT)
	m.WaitLog("Draining")
	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	job.Expect(rig.Want{})
	expectExit(t, m, 0)
	expectPending(t, next)
}

func TestSIGTERMFailsTheJob(t *testing.T) {
	r := newRig(t, gitlabsim.Options{})
	job := r.Script("echo waiting", "sleep 300")
	m := r.LaunchCommand("run-single", "", "--shutdown-timeout", "120")
	job.AwaitLine("waiting")
	m.Signal(syscall.SIGTERM)
	job.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure, Once: []string{"aborted: the runner got the signal terminated"}})
	expectExit(t, m, 0)
}

func TestTheShutdownTimeoutEndsTheWaitForAnOpenRequest(t *testing.T) {
	r := newRig(t, gitlabsim.Options{LongPoll: time.Hour})
	m := r.LaunchCommand("run-single", "", "--shutdown-timeout", "1")
	rig.Eventually(t, "a long poll", func() bool { return r.GitLab.Requests() > 1 && r.GitLab.OpenRequests() > 0 })
	m.Signal(syscall.SIGTERM)
	expectExit(t, m, 0)
}
