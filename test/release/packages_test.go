//go:build release

package release

import (
	"path/filepath"
	"runtime"
	"testing"

	"github.com/berth-ci/berth/internal/version"
	"github.com/berth-ci/berth/test/rig"
)

const installDeb = "dpkg --install /release/berth_*_" + runtime.GOARCH + ".deb"

func TestAPackageRunsJobsOnACleanMachine(t *testing.T) {
	// Debian's rpm knows nothing of what dpkg has installed.
	const installRPM = "rpm --upgrade --replacepkgs --nodeps /release/berth-*.$(uname -m).rpm"
	for format, commands := range map[string]struct{ install, remove string }{
		"deb": {installDeb, "dpkg --purge berth"},
		"rpm": {installRPM, "rpm --erase berth"},
	} {
		t.Run(format, func(t *testing.T) {
			m := boot(t)
			expectText(t, m.run(commands.install), "systemctl enable --now berth")
			expectText(t, m.run("berth --version; ls /usr/share/doc/berth/docs"), "berth "+version.Release, "install.md")
			m.expect("stat -c '%U %a' /etc/gitlab-runner /etc/gitlab-runner/config.toml /home/gitlab-runner", "root 700\nroot 600\ngitlab-runner 750")
			m.expectService("inactive", "disabled")

			m.run("systemctl enable --now berth; " + m.registerCommand())
			m.expectJobToSurvive("gitlab-runner", commands.install)
			m.expectService("active", "enabled")
			m.expectJobToSurvive("gitlab-runner", "systemctl reload berth; berth restart")

			m.run(commands.remove)
			m.expectService("inactive", "")
			m.run("test ! -e /usr/bin/berth; test ! -e /usr/share/doc/berth; grep -q token /etc/gitlab-runner/config.toml; id gitlab-runner")
		})
	}
}

// The other runner is only its account, config and unit.
func TestAPackageStandsBesideGitLabRunner(t *testing.T) {
	m := boot(t)
	m.run(`useradd --system --create-home --home-dir /var/lib/gitlab-runner gitlab-runner
		mkdir -m 750 /etc/gitlab-runner; echo 'concurrent = 7' >/etc/gitlab-runner/config.toml
		printf '[Service]\nExecStart=sleep infinity\n' >/etc/systemd/system/gitlab-runner.service; systemctl start gitlab-runner`)
	const theirs = `getent passwd gitlab-runner; ls -la --full-time /etc/gitlab-runner | grep -v '\.\.$'; cat /etc/gitlab-runner/*
		systemctl show -p MainPID gitlab-runner`
	before := m.run(theirs)

	m.run(installDeb + `
		install -d -o gitlab-runner /home/berth
		berth install --user gitlab-runner --config /etc/berth/config.toml --working-directory /home/berth
		berth start; ` + m.registerCommand() + " --config /etc/berth/config.toml")
	expectText(t, m.Script("pwd").Expect(rig.Want{}).Text(), "\n/home/berth/builds/")

	// The second finds only the package's unit.
	m.run("berth uninstall; berth uninstall")
	m.expectService("inactive", "disabled")
	m.run("dpkg --purge berth")
	m.expect(theirs, before)
}

func TestAnArchiveInstallsItsOwnService(t *testing.T) {
	m := boot(t)
	archive := filepath.Base(releaseFile(t, "berth-*-linux-"+runtime.GOARCH+".tar.gz"))
	m.run("cd /release; sha256sum --check SHA256SUMS; cd /tmp; tar -xzf /release/" + archive + "; install berth berth-agent-* /usr/local/bin/")
	m.fails("berth start", "there is no service berth")
	m.fails("berth install --user ci", "useradd")
	m.run("useradd --system --create-home ci")
	m.fails("runuser -u ci -- berth stop", "only root")

	const folder = `/home/ci/100% of "${it}"`
	m.run("install -d -o ci '" + folder + "'; berth install --init-user ci --working-directory '" + folder + "'")
	m.fails("berth install --user ci", "already exists")
	m.expectService("inactive", "enabled")
	m.run("berth start; runuser -u ci -- " + m.registerCommand() + " --config /home/ci/config.toml")
	rig.Eventually(t, "the manager to be in its folder", func() bool {
		return m.run("readlink /proc/$(systemctl show --value -p MainPID berth)/cwd || true") == folder
	})
	m.run("berth uninstall; berth install --init-user ci --working-directory /home/ci; berth start")
	m.expectJobToSurvive("ci", "berth stop; berth start")
	m.run("berth uninstall")
	m.expectService("inactive", "")

	const asUser = "runuser -u ci -- env -C /home/ci XDG_RUNTIME_DIR=/run/user/$(id -u ci) "
	m.run("loginctl enable-linger ci; systemctl start user@$(id -u ci)")
	m.run(asUser + "berth install --user-service --service own --config config.toml; " + asUser + "berth start --user-service -n own")
	m.Script("id -un").Expect(rig.Want{Lines: []string{"ci"}})
	m.run(asUser + "berth uninstall --user-service -n own; test ! -e /home/ci/.config/systemd/user/own.service")
}
