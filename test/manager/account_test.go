package manager

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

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

func TestAJobOfAnotherUserCannotReadTheManagersSecrets(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run jobs as another user")
	}
	b := newBench(t)
	home := filepath.Join(b.Dir, "home")
	must(t, os.Mkdir(home, 0o700))
	must(t, os.Chmod(home, 0o777))
	must(t, os.Chmod(b.Dir, 0o755))
	must(t, os.Mkdir(filepath.Join(b.Dir, "state"), 0o755)) // as systemd makes it
	m := startWithTokenInEnvironment(b, "--user", "nobody", "--working-directory", home)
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
