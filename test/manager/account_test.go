package manager

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// startWithTokenInEnvironment passes the token as a mounted Secret does, with a newline.
func startWithTokenInEnvironment(b *bench, args ...string) *rig.Manager {
	b.Env = append(b.Env, "RUNNER_TOKEN="+b.Runner.Token+"\n", "OTHER=inherited")
	m := b.Launch(strings.Replace(b.TOML(rig.Config{}), b.Runner.Token, "$RUNNER_TOKEN", 1), args...)
	m.WaitLog("Taking jobs")
	return m
}

func TestAJobInheritsTheEnvironmentButNotTheToken(t *testing.T) {
	b := newBench(t)
	startWithTokenInEnvironment(b)
	b.Script("env").Expect(rig.Want{Lines: []string{"OTHER=inherited"}, Lacks: []string{b.Runner.Token}})
}

// startAsNobody starts a manager whose jobs have no right to override a file's mode.
func startAsNobody(t *testing.T) (*bench, *rig.Manager) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run jobs as another user")
	}
	b := newBench(t)
	home := filepath.Join(b.Dir, "home")
	must(t, os.Mkdir(home, 0o700))
	must(t, os.Chmod(home, 0o777))
	must(t, os.Chmod(b.Dir, 0o755))
	must(t, os.Mkdir(filepath.Join(b.Dir, "state"), 0o755)) // as systemd makes it
	return b, startWithTokenInEnvironment(b, "--user", "nobody", "--working-directory", home)
}

func TestAFolderThatAJobHasLockedItselfOutOfHeals(t *testing.T) {
	b, _ := startAsNobody(t)
	project := b.addProject("group/locked", map[string]string{"dir/file": "0"})
	for version, damage := range []string{
		"chmod -R a-w .",
		"find . -depth -exec chmod 644 {} +",
		"find . -depth -exec chmod 000 {} +",
		"chmod a-w dir",
		"chmod a-r dir",
		"chmod -R a-w .git/objects",
		`chmod -R a-w "$CI_PROJECT_DIR/.."`,
		"true",
	} {
		must(t, project.Commit(map[string]string{"dir/file": strconv.Itoa(version)}))
		b.Enqueue(gitlabsim.Spec{
			Project: project, Variables: []gitlab.Variable{{Key: "GIT_CLEAN_FLAGS", Value: "-ffdx -e target"}},
			Script: []string{`echo "file=$(cat dir/*) kept=$(cat target)"; printf x >> target; echo left > dir/untracked`, damage + " || :"},
		}).Expect(rig.Want{Lines: []string{fmt.Sprintf("file=%d kept=%s", version, strings.Repeat("x", version))}})
		b.awaitNoState() // or the next job would get a second folder
	}
}

func TestAJobOfAnotherUserCannotReadTheManagersSecrets(t *testing.T) {
	b, m := startAsNobody(t)
	b.Script(
		`echo "script $(id -un), checkout $(ls -ld .git | awk '{print $3}')"`,
		"test -d "+filepath.Join(b.Dir, "state", "jobs"),
		"ls "+filepath.Join(b.Dir, "state", "jobs")+" || echo no state",
		"cat "+m.ConfigFile+" || echo no config",
		"cat /proc/"+strconv.Itoa(m.PID())+"/environ || echo no environment",
		"env",
	).Expect(rig.Want{
		Lines: []string{"script nobody, checkout nobody", "no state", "no config", "no environment", "USER=nobody"},
		Lacks: []string{b.Runner.Token, "OTHER=inherited"},
	})
	b.awaitNoState()
}
