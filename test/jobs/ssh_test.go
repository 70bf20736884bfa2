package jobs_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/sshlink/sshtest"
	"github.com/berth-ci/berth/test/jobs"
	"github.com/berth-ci/berth/test/rig"
)

// newSSHRig returns a rig whose jobs run through the real sshd, with the rig's folder as their home.
func newSSHRig(t *testing.T) (*rig.Rig, *sshtest.Server) {
	t.Helper()
	r := rig.New(t, gitlabsim.Options{LongPoll: 5 * time.Second})
	host := sshtest.StartOpenSSH(t, r.Dir)
	r.Executor, r.Table = "ssh", host.Table(t)
	return r, host
}

func TestSSH(t *testing.T) {
	t.Parallel()
	r, _ := newSSHRig(t)
	r.Start(jobs.Config())
	jobs.Run(t, r)
}

func TestSSHJobsOutliveTheirConnectionAndTheirManager(t *testing.T) {
	t.Parallel()
	r, host := newSSHRig(t)
	awaitGate := `echo waiting; while [ -d "$HOME" ] && [ ! -e "$HOME/gate" ]; do sleep 0.05; done; echo "passed as $CI_CONCURRENT_ID"`
	first := r.Start(rig.Config{}, "--listen-address", "127.0.0.1:0")
	passing := r.Script(awaitGate).AwaitLine("waiting")
	canceled := r.Script(awaitGate).AwaitLine("waiting")

	host.SetRefusing(true)
	host.Disconnect()
	rig.Eventually(t, "the status to show that the host is down", func() bool {
		_, status := first.Get("/status.json")
		return strings.Contains(status, "no connection to 127.0.0.1")
	})
	host.SetRefusing(false)
	r.Script("echo id=$CI_CONCURRENT_ID").Expect(rig.Want{Lines: []string{"id=2"}, Once: []string{"Using host 127.0.0.1"}})

	first.Kill()
	second := r.Start(rig.Config{})
	rig.Eventually(t, "both jobs to be adopted", func() bool { return strings.Count(second.Log(), "Job adopted") >= 2 })
	canceled.Cancel()
	canceled.Expect(rig.Want{State: gitlab.Canceled, Lacks: []string{"passed as 1"}})
	if err := os.WriteFile(filepath.Join(r.Dir, "gate"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	passing.Expect(rig.Want{Lines: []string{"waiting", "passed as 0"}})
	rig.Eventually(t, "the jobs' records to go", func() bool {
		records, _ := filepath.Glob(r.Dir + "/.berth/ssh/*/*/jobs/*/*")
		return len(records) == 0
	})
}

func TestCheckAndDrillOnAnSSHHost(t *testing.T) {
	t.Parallel()
	r, host := newSSHRig(t)
	if output, ok := r.Berth(rig.Config{}, "check", "--live"); !ok || !strings.Contains(output, host.Address+" accepts the login") {
		t.Errorf("check printed:\n%s", output)
	}
	if output, ok := r.Berth(rig.Config{}, "drill"); !ok || !strings.Contains(output, "a job starts there and reaches GitLab") {
		t.Errorf("drill printed:\n%s", output)
	}
	for _, pattern := range []string{"builds/*", "cache/*", ".berth/ssh/*/*"} {
		if left, _ := filepath.Glob(filepath.Join(r.Dir, pattern)); len(left) > 0 {
			t.Errorf("the drill left %q", left)
		}
	}

	host.SetRefusing(true)
	for _, command := range [][]string{{"check", "--live"}, {"drill"}} {
		if output, ok := r.Berth(rig.Config{}, command...); ok || !strings.Contains(output, host.Address+": ssh: handshake failed") {
			t.Errorf("with the host down, %s printed:\n%s", command, output)
		}
	}
}
