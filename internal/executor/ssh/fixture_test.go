package ssh

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/executortest"
	"github.com/berth-ci/berth/internal/executor/remote"
	"github.com/berth-ci/berth/internal/executor/remote/remotetest"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/sshlink/sshtest"
	"github.com/berth-ci/berth/test/rig"
)

func TestMain(m *testing.M) { remotetest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expectError wants an error that says part, or for "" none.
func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if (err == nil) != (part == "") || !strings.Contains(fmt.Sprint(err), part) {
		t.Errorf("got the error %v, want %q", err, part)
	}
}

// testHost is an SSH server on loopback, and an entry that logs in to it. Only the jobs' agents are fake.
type testHost struct {
	*sshtest.Server
	t         *testing.T
	runner    *config.Runner
	agents    remotetest.Agents
	findAgent remote.AgentFinder
}

// newHost returns a host with the real sshd, except in the quick tests.
func newHost(t *testing.T) *testHost {
	t.Helper()
	if testing.Short() {
		return hostOn(t, sshtest.Start(t, sshtest.Options{}))
	}
	return hostOn(t, sshtest.StartOpenSSH(t, t.TempDir()))
}

func hostOn(t *testing.T, server *sshtest.Server) *testHost {
	t.Helper()
	text := "[[runners]]\nurl = 'https://gitlab.example.com'\ntoken = 'glrt-0123456789abcdefghij'\nexecutor = 'ssh'\n[runners.ssh]\n" + server.Table(t)
	parsed, _, err := config.Parse(t.TempDir()+"/config.toml", []byte(text))
	must(t, err)
	agents := remotetest.Agents(t.TempDir())
	return &testHost{Server: server, t: t, runner: &parsed.Runners[0], agents: agents, findAgent: agents.Finder(t)}
}

func (h *testHost) open(owner job.Owner) (executor.Executor, error) {
	return Open(h.t.Context(), executor.Settings{Runner: h.runner, Owner: owner, Log: slog.New(slog.DiscardHandler)}, h.findAgent)
}

// manager returns an executor that closes with the test.
func (h *testHost) manager(owner job.Owner) executor.Executor {
	h.t.Helper()
	opened, err := h.open(owner)
	must(h.t, err)
	h.t.Cleanup(opened.Close)
	return opened
}

// cutOff ends the host's connections, and refuses new ones until SetRefusing(false).
func (h *testHost) cutOff(e executor.Executor) {
	h.t.Helper()
	h.SetRefusing(true)
	h.Disconnect()
	rig.Eventually(h.t, "the executor is not ready", func() bool { return e.Ready() != nil })
}

func newRequest(id int64) executor.PlaceRequest {
	return executor.PlaceRequest{
		Plan:     &job.Plan{Record: job.Record{Version: 1, ID: id, Token: "job-token", Deadline: time.Now().Add(time.Hour)}},
		Move:     func() bool { return false },
		Confirm:  func(context.Context) error { return nil },
		Log:      func(string) {},
		Observer: &executortest.Observer{},
		Replan:   func(planner.ExecutorInfo) error { return nil },
	}
}

// start places a job, and returns once its agent runs.
func (h *testHost) start(e executor.Executor, request executor.PlaceRequest) executor.Placement {
	h.t.Helper()
	placed, err := e.Place(h.t.Context(), request)
	must(h.t, err)
	rig.Eventually(h.t, "the job runs", func() bool { return h.agents.IsRunning(request.Plan.Record.ID) })
	return placed
}

// finish lets a job succeed, checks that it ran once, and removes it.
func (h *testHost) finish(placed executor.Placement) {
	h.t.Helper()
	id := placed.Record().ID
	h.agents.End(h.t, id, job.Outcome{Reported: true}.Encode())
	outcome, ended := executortest.WaitWithRetries(h.t.Context(), placed, &executortest.Observer{})
	if !ended || !outcome.Reported || h.agents.Starts(id) != 1 {
		h.t.Errorf("job %d started %d times, and Wait returned %+v, %t", id, h.agents.Starts(id), outcome, ended)
	}
	must(h.t, placed.Remove(h.t.Context()))
}
