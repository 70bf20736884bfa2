package manager

import (
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestBadInputStopsTheStartAndIsNamed(t *testing.T) {
	t.Parallel()
	plain := func(b *bench, args ...string) *rig.Manager { return b.Launch(b.TOML(rig.Config{}), args...) }
	for _, test := range []struct {
		name   string
		launch func(*bench) *rig.Manager
		want   string // a pattern
	}{
		{"a missing config", func(b *bench) *rig.Manager { return plain(b, "--config", "absent.toml") }, `absent.toml: .*berth register`},
		{"broken TOML", func(b *bench) *rig.Manager { return b.Launch("concurrent = 1\n[[runners\n") }, `config.toml:2: `},
		{"a wrong token", func(b *bench) *rig.Manager {
			b.GitLab.RevokeRunner(b.Runner.Token)
			return plain(b)
		}, `runner rig: GitLab does not accept the token: POST http://\S+/runners/verify: 403`},
		{"a firewall that refuses everything", func(b *bench) *rig.Manager {
			b.intercept(func(w http.ResponseWriter, _ call, _ func()) { writeProxyPage(w, http.StatusForbidden) })
			return plain(b)
		}, `runner rig: a proxy or firewall refuses .*/runners/verify: 403`},
		{"a GitLab that drops every connection", func(b *bench) *rig.Manager {
			b.intercept(func(http.ResponseWriter, call, func()) { panic(http.ErrAbortHandler) })
			return plain(b)
		}, `runner rig: POST http://\S+/runners/verify: `},
		{"no agent_image", func(b *bench) *rig.Manager {
			b.Executor = "kubernetes"
			return b.Launch(b.TOML(rig.Config{Table: `host = "` + b.GitLab.URL() + `"`}))
		}, `config.toml.*agent_image`},
		{"a restriction that is not enforced", func(b *bench) *rig.Manager {
			return b.Launch(b.TOML(rig.Config{Runner: "use_slot_cgroups = true"}))
		}, `config.toml:8: runners.use_slot_cgroups: `},
		{"an unknown user", func(b *bench) *rig.Manager { return plain(b, "--user", "no-such-account") }, `user.*no-such-account`},
		{"a missing working directory", func(b *bench) *rig.Manager { return plain(b, "-d", "absent") }, `--working-directory: .*absent`},
		{"a state folder that cannot be made", func(b *bench) *rig.Manager {
			b.Env = []string{"STATE_DIRECTORY=" + filepath.Join(rig.Program, "state")}
			return plain(b)
		}, `not a directory; STATE_DIRECTORY`},
		{"a port in use", func(b *bench) *rig.Manager {
			taken, err := net.Listen("tcp", "127.0.0.1:0")
			must(b.T, err)
			b.T.Cleanup(func() { taken.Close() })
			return plain(b, "--listen-address", taken.Addr().String())
		}, `listen_address: .*in use`},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := newBench(t)
			m := test.launch(b)
			if status := m.Wait(); status != 1 || !regexp.MustCompile(`berth: .*`+test.want).MatchString(m.Log()) {
				t.Errorf("the manager exited with status %d; want 1, and the message %s", status, test.want)
			}
			if requests := b.GitLab.Requests(); requests > 0 {
				t.Errorf("the manager asked for %d jobs", requests)
			}
		})
	}
}

func TestAGitLabThatIsUnwellAtTheStartIsWaitedFor(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"502", "429"} {
		t.Run(kind, func(t *testing.T) {
			b := newBench(t)
			b.GitLab.SetOutage(outages[kind])
			m, impatient := b.Launch(b.TOML(rig.Config{})), b.Launch(b.TOML(rig.Config{}))
			m.WaitLog("Waiting for GitLab")
			impatient.WaitLog("Waiting for GitLab")
			impatient.Stop(syscall.SIGTERM)
			for range 3 { // longer than an address that says nothing is tried
				dwell()
			}
			b.GitLab.SetOutage(gitlabsim.None)
			b.Script("true").Expect(rig.Want{})
		})
	}
}

func TestARevokedEntryDoesNotStopTheOthers(t *testing.T) {
	b := newBench(t)
	early, late := b.GitLab.AddRunner(), b.as(b.GitLab.AddRunner())
	b.GitLab.RevokeRunner(early.Token)
	m := b.Start(rig.Config{Concurrent: 1, Tail: b.entry("early", early.Token) + b.entry("late", late.Runner.Token)})
	m.WaitLog("Runner cannot start, and will be tried again")
	late.Script("true").Expect(rig.Want{})
	b.GitLab.RevokeRunner(late.Runner.Token)
	m.WaitLog("Job requests are failing")
	b.Script("true").Expect(rig.Want{})
	m.Stop(syscall.SIGQUIT)
}

func TestAnEntryThatCouldNotStartIsTriedAgain(t *testing.T) {
	b := newBench(t)
	other := b.as(b.GitLab.AddRunner())
	b.intercept(func(w http.ResponseWriter, c call, pass func()) {
		if c.Header.Get("RUNNER-TOKEN") == other.Runner.Token {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		pass()
	})
	b.Start(rig.Config{Tail: b.entry("other", other.Runner.Token)}).WaitLog("Runner cannot start")
	b.intercept(nil)
	other.Script("true").Expect(rig.Want{})
}

func TestMetricsAreServed(t *testing.T) {
	b := newBench(t)
	m := b.Start(rig.Config{Global: `listen_address = "127.0.0.1:0"`})
	address := regexp.MustCompile(`Serving metrics +address=(127.0.0.1:\d+)`).FindStringSubmatch(m.Log())
	if address == nil {
		t.Fatal("the log names no address")
	}
	response, err := http.Get("http://" + address[1] + "/metrics")
	must(t, err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), "\ngo_goroutines ") {
		t.Errorf("%s:\n%s", response.Status, body)
	}
}

func TestNoSecretReachesTheManagersLog(t *testing.T) {
	b := newBench(t)
	const masked = "a-masked-value"
	m := b.Start(rig.Config{Runner: "[runners.custom_build_dir]\nenabled = true"}, "--debug")
	// The job's failure quotes the variable.
	refused := b.Enqueue(gitlabsim.Spec{Script: []string{"true"}, Variables: []gitlab.Variable{{Key: "GIT_CLONE_PATH", Value: masked, Masked: true}}})
	refused.Expect(rig.Want{State: gitlab.Failed, Once: []string{`GIT_CLONE_PATH="[MASKED]"`}})
	// A proxy's error page quotes the token.
	b.intercept(func(w http.ResponseWriter, c call, _ func()) {
		http.Error(w, "cannot route "+c.Header.Get("RUNNER-TOKEN"), http.StatusBadGateway)
	})
	b.GitLab.EndLongPolls()
	m.WaitLog("cannot route")
	// So could a syntax error.
	m.Rewrite("token = " + b.Runner.Token)
	m.WaitLog("Keeping the old config")
	for _, secret := range []string{masked, refused.Token(), b.Runner.Token} {
		if strings.Contains(m.Log(), secret) {
			t.Errorf("the log holds %q", secret)
		}
	}
}
