package terminal

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func newRig(t *testing.T) *rig.Rig {
	t.Parallel()
	return rig.New(t, gitlabsim.Options{LongPoll: time.Second})
}

func TestShell(t *testing.T) {
	r := newRig(t)
	r.Start(rig.Config{Tail: Table})
	Run(t, r)
}

func TestTheShellHasTheJobsAccountAndNotTheManagersToken(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run jobs as another user")
	}
	r := newRig(t)
	if err := os.Chmod(r.Dir, 0o777); err != nil {
		t.Fatal(err)
	}
	r.Env = []string{"RUNNER_TOKEN=" + r.Runner.Token}
	r.Start(rig.Config{Tail: Table}, "--user", "nobody")
	client := StartJob(t, r).Connect()
	client.Type(`echo "$(id -un), $WORD, [$RUNNER_TOKEN]"` + "\r")
	client.Await(`nobody, from the job, \[\]`)
}

func TestSessionTimeoutEndsTheJobAndAShellThatIgnoresTheHangup(t *testing.T) {
	r := newRig(t)
	manager := r.Start(rig.Config{Tail: Table + "session_timeout = 1"})
	job := StartJob(t, r)
	client := job.Connect()
	client.Type("trap '' HUP\r")
	awaitEnd := StartProcess(t, client)
	client.Type("\x1a") // Ctrl-Z
	client.Await("Stopped")
	client.Type("touch done; fg\r")
	job.Expect(rig.Want{Lines: []string{"The terminal has timed out"}})
	if output := client.AwaitClose(); !strings.Contains(output, "Terminal closed: the job has ended.") {
		t.Errorf("the terminal shows %q", output)
	}
	awaitEnd()
	if strings.Contains(manager.Log(), job.Session.Authorization) {
		t.Error("the manager logged the session's secret")
	}
}

func TestCancelingAJobThatWaitsForItsTerminalEndsIt(t *testing.T) {
	r := newRig(t)
	r.Start(rig.Config{Tail: Table})
	job := StartJob(t, r)
	client := job.Connect()
	client.Type("touch done\r")
	job.AwaitHeld()
	job.Cancel()
	job.Expect(rig.Want{State: gitlab.Canceled})
	client.AwaitClose()
}

func TestAJobOutlivesItsManagerAndItsTerminalDoesNot(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			r := newRig(t)
			manager := r.Start(rig.Config{Tail: Table})
			job := StartJob(t, r)
			client := job.Connect()
			client.Type("touch done\r")
			job.AwaitHeld()
			awaitEnd := StartProcess(t, client)
			manager.Signal(signal)
			if output := client.AwaitClose(); signal == syscall.SIGTERM && !strings.Contains(output, "manager has stopped") {
				t.Errorf("the terminal shows %q", output)
			}
			awaitEnd()
			job.Expect(rig.Want{Lines: []string{"The terminal has disconnected"}})
		})
	}
}

// expectOffer runs a job, and checks that its request had a session, and the features for one, or had neither.
func expectOffer(t *testing.T, r *rig.Rig, want bool) {
	t.Helper()
	got := r.Script("true").Expect(rig.Want{})
	if (got.Session != nil) != want || got.SessionFeature != want || got.TerminalFeature != want {
		t.Errorf("the request had a session: %t, and its features: %t, %t", got.Session != nil, got.SessionFeature, got.TerminalFeature)
	}
}

func TestAReloadKeepsOpenTerminalsAndCanTurnNewOnesOff(t *testing.T) {
	r := newRig(t)
	manager := r.Start(rig.Config{Tail: Table})
	expectOffer(t, r, true)
	client := StartJob(t, r).Connect()
	manager.Rewrite(r.TOML(rig.Config{}))
	manager.WaitLog("Config reloaded")
	rig.Eventually(t, "a job with no session", func() bool { return r.Script("true").Expect(rig.Want{}).Session == nil })
	client.Type("echo $WORD\r")
	client.Await("from the job")
}

func TestTurningTheServerOnTakesARestart(t *testing.T) {
	r := newRig(t)
	manager := r.Start(rig.Config{})
	manager.Rewrite(r.TOML(rig.Config{Tail: Table}))
	manager.WaitLog("session_server takes effect only after a restart")
	expectOffer(t, r, false)
}

func TestAnExecutorWithNoTerminalOffersNone(t *testing.T) {
	r := newRig(t)
	r.UseDriver(r.LocalDriver())
	r.Start(rig.Config{Tail: Table})
	expectOffer(t, r, false)
}

func TestJobsStillRunIfGitLabRefusesTheAddress(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			body, _ := io.ReadAll(request.Body)
			if bytes.Contains(body, []byte(`"authorization":`)) {
				w.WriteHeader(http.StatusConflict)
				return
			}
			request.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(w, request)
		})
	}})
	manager := r.Start(rig.Config{Global: "check_interval = 1", Tail: Table})
	expectOffer(t, r, false)
	manager.WaitLog("advertise_address must be public")
}

func TestJobsStillRunIfTheSessionServerCannotStart(t *testing.T) {
	r := newRig(t)
	manager := r.Start(rig.Config{Tail: Table + "advertise_address = '[fe80::1%é]:8093'"}) // no certificate can name it
	expectOffer(t, r, false)
	manager.WaitLog("no web terminal")
}
