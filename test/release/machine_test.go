//go:build release

package release

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// machine is a clean Debian that has booted its own systemd. It shares only the test's network, and has the release at /release.
type machine struct {
	*rig.Rig
	root string
	pid  string
}

// cleanRoot returns a small Debian, which is made once and kept.
func cleanRoot(t *testing.T) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	must(t, err)
	root := filepath.Join(cache, "berth", "bookworm-root")
	if _, err := os.Stat(root); err != nil {
		must(t, os.RemoveAll(root+".new"))
		must(t, os.MkdirAll(filepath.Dir(root), 0o755))
		command(t, "mmdebstrap", "--variant=apt", "--include=systemd,dbus,libpam-systemd,git,ca-certificates,procps,rpm", "bookworm", root+".new")
		must(t, os.Rename(root+".new", root))
	}
	return root
}

func boot(t *testing.T) *machine {
	t.Helper()
	release := filepath.Dir(releaseFile(t, "SHA256SUMS"))
	m := &machine{Rig: rig.New(t, gitlabsim.Options{}), root: filepath.Join(t.TempDir(), "root")}
	command(t, "cp", "-a", cleanRoot(t), m.root)

	container := exec.Command("systemd-nspawn", "--quiet", "--boot", "--register=no", "--keep-unit", "--link-journal=no",
		"--console=passive", "--directory="+m.root, "--bind-ro="+release+":/release")
	container.Stderr = t.Output()
	must(t, container.Start())
	t.Cleanup(func() {
		if t.Failed() && m.pid != "" {
			log, _ := m.command("journalctl --no-pager --lines 60").CombinedOutput()
			t.Logf("%s", log)
		}
		_ = container.Process.Signal(syscall.SIGTERM) // an orderly shutdown
		_ = container.Wait()
	})
	rig.Eventually(t, "systemd to boot", func() bool {
		child, err := exec.Command("pgrep", "--exact", "--parent", strconv.Itoa(container.Process.Pid), "systemd").Output()
		m.pid = strings.TrimSpace(string(child))
		return err == nil && m.command("systemctl is-active multi-user.target").Run() == nil
	})
	return m
}

func (m *machine) command(script string) *exec.Cmd {
	cmd := exec.Command("nsenter", "--target", m.pid, "--all", "--root", "--wd", "bash", "-ec", script)
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"}
	return cmd
}

// run runs a script as root.
func (m *machine) run(script string) string {
	m.T.Helper()
	return output(m.T, m.command(script))
}

func (m *machine) expect(script, want string) {
	m.T.Helper()
	if got := m.run(script); got != want {
		m.T.Errorf("%s: got %q, want %q", script, got, want)
	}
}

func (m *machine) fails(script, part string) {
	m.T.Helper()
	if printed, err := m.command(script).CombinedOutput(); err == nil || !strings.Contains(string(printed), part) {
		m.T.Errorf("%s: got %v, want a failure with %q:\n%s", script, err, part, printed)
	}
}

func (m *machine) expectService(active, enabled string) {
	m.T.Helper()
	m.expect("echo $(systemctl show --value -p ActiveState berth) $(systemctl is-enabled berth 2>/dev/null)", strings.TrimSpace(active+" "+enabled))
}

// registerCommand adds the rig's runner to a config.
func (m *machine) registerCommand() string {
	return fmt.Sprintf("berth register --non-interactive --executor shell --url %s --token %s", m.GitLab.URL(), m.Runner.Token)
}

// expectJobToSurvive runs a script that replaces the manager, while a job of that account runs.
func (m *machine) expectJobToSurvive(account, script string) {
	m.T.Helper()
	job := m.Script("id -un", "until [ -e /run/finish-$CI_JOB_ID ]; do sleep 0.2; done", "cat README.md").AwaitLine(account)
	const managerPID = "systemctl show --value -p MainPID berth"
	before := m.run(managerPID)
	m.run(script)
	if after := m.run(managerPID); after == before || after == "0" {
		m.T.Errorf("after %s, the manager is process %s, and it was %s", script, after, before)
	}
	m.run(fmt.Sprint("touch /run/finish-", job.ID()))
	job.Expect(rig.Want{Lines: []string{"hello"}})
}
