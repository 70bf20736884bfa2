package main

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/berth-ci/berth/test/rig"
)

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() { // the tests that need the program are skipped
		m.Run()
		return
	}
	rig.Main(m)
}

// newcomer runs the built program with one empty folder as home, working folder and TMPDIR.
type newcomer struct {
	*testing.T
	dir string
	env []string
}

func newNewcomer(t *testing.T, env ...string) newcomer {
	t.Helper()
	if testing.Short() {
		t.Skip("it runs the built program")
	}
	dir, err := os.MkdirTemp("", "newcomer")
	if err == nil {
		err = os.Chmod(dir, 0o777) // for jobs that run as another user
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if left, _ := filepath.Glob(filepath.Join(dir, "*")); len(left) > 0 {
			t.Errorf("the drill left %q", left)
		}
		_ = os.RemoveAll(dir)
	})
	return newcomer{t, dir, append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir}, env...)}
}

func (n newcomer) command(args ...string) *exec.Cmd {
	cmd := exec.Command(rig.Program, append([]string{"drill"}, args...)...)
	cmd.Dir, cmd.Env = n.dir, n.env
	return cmd
}

func (n newcomer) drill(wantStatus int, args ...string) drillOutput {
	n.Helper()
	cmd := n.command(args...)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != wantStatus {
		n.Fatalf("the drill ended with %v, want status %d:\n%s", err, wantStatus, output)
	}
	return drillOutput{n.T, string(output)}
}

// configFile writes a config into a folder of its own, which must gain nothing.
func (n newcomer) configFile(text string) string {
	n.Helper()
	path := filepath.Join(n.TempDir(), "config.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		n.Fatal(err)
	}
	n.Cleanup(func() {
		if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
			n.Errorf("the config's folder holds %v", entries)
		}
	})
	return path
}

type drillOutput struct {
	t    *testing.T
	text string
}

func (o drillOutput) has(patterns ...string) drillOutput {
	o.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(o.text) {
			o.t.Errorf("the output does not match %q:\n%s", pattern, o.text)
		}
	}
	return o
}

func (o drillOutput) lacks(pattern string) {
	o.t.Helper()
	if regexp.MustCompile(pattern).MatchString(o.text) {
		o.t.Errorf("the output matches %q:\n%s", pattern, o.text)
	}
}

// tripwire returns the URL of a listener that nothing may call.
func tripwire(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var calls atomic.Int64
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			calls.Add(1)
			conn.Close()
		}
	}()
	t.Cleanup(func() {
		listener.Close()
		if calls.Load() > 0 {
			t.Errorf("the address that is off limits had %d connections", calls.Load())
		}
	})
	return "http://" + listener.Addr().String()
}

func TestDrillPassesWithNoArgumentsAndIgnoresTheUsersConfig(t *testing.T) {
	n := newNewcomer(t)
	n.env = append(n.env, "CONFIG_FILE="+n.configFile("not TOML"))
	n.drill(0).has(
		`ok +checkout`, `ok +variables`, `ok +exit code`, `ok +artifacts`, `ok +report`, `ok +cache`, `ok +cancel`, `ok +restart`,
		`8 passed in`, `pickup +median`, `accept to result +median`, `berth register\n +berth run`,
	).lacks("\x1b|INFO|WARN|ERROR")
}

func TestDrillOfAConfigTouchesNothingThatItNames(t *testing.T) {
	offLimits := tripwire(t)
	n := newNewcomer(t, "HTTP_PROXY="+offLimits, "http_proxy="+offLimits, "ALL_PROXY="+offLimits, "REAL_TOKEN=glrt-production")
	n.env = append(n.env, "STATE_DIRECTORY="+filepath.Join(n.dir, "state"))
	path := n.configFile(fmt.Sprintf(`concurrent = 8
[[runners]]
name = "production"
url = %[1]q
clone_url = %[1]q
token = "$REAL_TOKEN"
id = 7
tls-ca-file = "/only/in/production.crt"
executor = "shell"
shell = "sh"
builds_dir = "%[2]s/builds"
cache_dir = "%[2]s/cache"
environment = ["http_proxy=%[1]s", "no_proxy=internal.example.com", "GIT_STRATEGY=none"]
pre_build_script = 'test -z "$REAL_TOKEN"; PATH=/no/programs'
[[runners]]
executor = "shell"
`, offLimits, n.dir))
	n.drill(0, "--config", path).has(`(?s)runner "production".*8 passed.*runner "#2".*8 passed.*berth run --config`)
}

func TestDrillRunsJobsAsTheConfigsUser(t *testing.T) {
	if _, err := user.Lookup("nobody"); err != nil || os.Geteuid() != 0 {
		t.Skip("it takes root, and a user named nobody")
	}
	n := newNewcomer(t)
	n.drill(0, "--config", n.configFile(`concurrent = 4
user = "nobody"
[[runners]]
executor = "shell"
pre_build_script = 'test "$(id -un)" = nobody'`)).has(`8 passed`)
}

func TestDrillShowsTheLogOfACheckThatFails(t *testing.T) {
	n := newNewcomer(t)
	path := n.configFile(`concurrent = 4
[[runners]]
name = "other"
executor = "shell"
[[runners]]
name = "broken"
executor = "shell"
pre_build_script = 'rm -f cached.txt'
post_build_script = '[ "$CI_JOB_NAME" != report ] || echo spoiled >junit.xml'`)
	n.drill(1, "--config", path, "--name", "broken", "--log-level", "info").has(
		`FAIL +cache`, `cache failed: the job ended as failed`, `\| .*cached.txt: No such file`,
		`report failed: the report that arrived is not`, `6 passed, 2 failed`, `the drill failed for runner "broken"`, `INFO +Job accepted`,
	).lacks(`"other"|Next`)
}

func TestInterruptedDrillEndsItsJobs(t *testing.T) {
	n := newNewcomer(t)
	pids := filepath.Join(t.TempDir(), "pids")
	cmd := n.command("--config", n.configFile(fmt.Sprintf(`concurrent = 2
[[runners]]
executor = "shell"
pre_build_script = 'echo $$ $PPID >>%s; sleep 600'`, pids)))
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var processes []string
	rig.Eventually(t, "two scripts and their agents", func() bool {
		text, _ := os.ReadFile(pids)
		processes = strings.Fields(string(text))
		return len(processes) == 4
	})
	_ = cmd.Process.Signal(syscall.SIGINT)
	err := cmd.Wait()
	if cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("the drill ended with %v, want status 1", err)
	}
	drillOutput{t, output.String()}.has(`the drill was interrupted`).lacks(`FAIL|ERROR|Left behind`)
	for _, process := range processes {
		if pid, _ := strconv.Atoi(process); syscall.Kill(pid, 0) == nil {
			t.Errorf("process %d still runs", pid)
		}
	}
}

func TestDrillClearsUpWhenItsReaderGoes(t *testing.T) {
	cmd := newNewcomer(t).command()
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	_, _ = bufio.NewReader(stdout).ReadString('\n')
	stdout.Close()
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
}

func TestDrillRedrawsOnATerminal(t *testing.T) {
	const redraw, colour = `\x1b\[8A`, `\x1b\[3\dm`
	onTerminal := func(env ...string) drillOutput {
		cmd := newNewcomer(t, env...).command()
		terminal, err := pty.Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		defer terminal.Close()
		text, _ := io.ReadAll(terminal) // ends with an error once the program has gone
		if err := cmd.Wait(); err != nil {
			t.Errorf("%v:\n%s", err, text)
		}
		return drillOutput{t, string(text)}
	}
	onTerminal().has(redraw, colour)
	onTerminal("NO_COLOR=1").has(redraw).lacks(colour)
}

func TestDrillRefusesBadInput(t *testing.T) {
	const pods = "[[runners]]\nname = 'pods'\nexecutor = 'kubernetes'\n"
	for name, test := range map[string]struct{ config, args, env, want string }{
		"git is missing":            {env: "PATH=/no/programs", want: "needs git"},
		"a flag lacks its config":   {args: "--name pods", want: "--name needs a config file"},
		"the file is missing":       {args: "--config absent.toml", want: "absent.toml: file does not exist"},
		"the file is broken":        {config: "concurrent = 1\n[[runners]\n", want: `config.toml:2`},
		"the file has no runner":    {config: "concurrent = 1", want: `no \[\[runners\]\] entry`},
		"no runner has that name":   {config: pods, args: "--name other", want: `no runner named "other"; it has \["pods"\]`},
		"the executor is missing":   {config: "[[runners]]\nname = 'a'", want: `runner "a" has no executor`},
		"there is no image":         {config: pods, want: "--image"},
		"there is no cluster":       {config: pods, args: "--image sh", want: "no cluster is configured"},
		"the address is a URL":      {config: pods, args: "--image sh --advertise-address http://127.0.0.1", want: "is not a host or host:port"},
		"there is no agent image":   {config: pods, args: "--image sh --advertise-address 127.0.0.1", want: "needs agent_image"},
		"the API is on the machine": {config: pods + "[runners.kubernetes]\nhost = '127.0.0.1:1'", args: "--image sh", want: "Give --advertise-address"},
	} {
		t.Run(name, func(t *testing.T) {
			n, args := newNewcomer(t, strings.Fields(test.env)...), strings.Fields(test.args)
			if test.config != "" {
				args = append(args, "--config", n.configFile(test.config))
			}
			n.drill(1, args...).has(test.want)
		})
	}
}

func TestDrillOfALoadSurvivesARollAndAKill(t *testing.T) {
	t.Parallel()
	newNewcomer(t).drill(0, "--managers", "2", "--jobs", "10", "--roll", "--kill").
		has(`m1 +\|.{60}\| +\d replaced`, `\d killed`, `m5 `, `peak jobs +\d+ of 20, by concurrent`, `failed +0 of 10 jobs`)
}

func TestDrillOfALoadRefusesBadInput(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t)
	n.drill(1, "--managers", "0").has("from 1 to 50")
	n.drill(1, "--format", "json").has("add --jobs")
	n.drill(1, "--jobs", "1", "--config", n.configFile("user = 'no-such-user'\n[[runners]]\nexecutor = 'shell'")).has("no-such-user")
}

func TestDrillRunsTheJobsOfHelmValues(t *testing.T) {
	n := newNewcomer(t)
	path := filepath.Join(t.TempDir(), "values.yaml")
	if err := os.WriteFile(path, []byte("concurrent: 4\nrunners:\n  executor: shell\n  config: '[[runners]]'\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	n.drill(0, "-c", path).has("8 passed", "install it with helm").lacks("berth run")
}
