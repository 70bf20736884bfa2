package ssh

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/executortest"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/sshlink/sshtest"
	"github.com/berth-ci/berth/test/rig"
)

func TestTheExecutorContractHolds(t *testing.T) {
	t.Parallel()
	machine, err := os.Hostname()
	must(t, err)
	for _, c := range executortest.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			h := newHost(t)
			c.Run(t, executortest.Platform{
				Runner:   h.runner,
				RealTime: true,
				Open:     h.open,
				Starts:   h.agents.Starts,
				Running:  h.agents.IsRunning,
				Finish:   func(id int64, outcome job.Outcome) { h.agents.End(t, id, outcome.Encode()) },
				Kill:     func(id int64) { h.agents.End(t, id, nil) },
				Objects: func(id int64) []string { // later releases must look in this very folder
					folders, _ := filepath.Glob(fmt.Sprintf("%s/.berth/ssh/%s/0123456789/jobs/0123456789/%d", h.Home, machine, id))
					return folders
				},
			})
		})
	}
}

func TestRunnersShareAHostThatGitLabRunnerAndAPoolHaveUsed(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	const poolsTable = `{"version":1,"owner":"pool","uses":1,"slots":[{"manager":"m","job":9}],"retired":true}`
	must(t, os.MkdirAll(h.Home+"/builds/012345678/0/group/app", 0o700))
	must(t, os.MkdirAll(h.Home+"/.berth", 0o700))
	must(t, os.WriteFile(h.Home+"/.berth/ledger.json", []byte(poolsTable), 0o600))

	first, second := h.manager("first"), h.manager("second")
	request := newRequest(1)
	var planned planner.ExecutorInfo
	request.Replan = func(given planner.ExecutorInfo) error {
		planned = given
		return nil
	}
	jobs := []executor.Placement{h.start(first, request), h.start(second, newRequest(2)), h.start(second, newRequest(3))}
	if planned.BuildsDir != h.Home+"/builds" || planned.CacheDir != h.Home+"/cache" {
		t.Errorf("the job was planned for %+v", planned)
	}
	if one, two := first.UsedConcurrentIDs().Len(), second.UsedConcurrentIDs().Len(); one != 1 || two != 2 {
		t.Errorf("the runners see %d and %d jobs, want only their own 1 and 2", one, two)
	}
	for _, placed := range jobs {
		h.finish(placed)
	}
	if table, _ := os.ReadFile(h.Home + "/.berth/ledger.json"); string(table) != poolsTable {
		t.Errorf("the pool's slot table is now %s", table)
	}
}

func TestMachinesThatShareAHomeKeepTheirJobsApart(t *testing.T) {
	t.Parallel()
	h := hostOn(t, sshtest.Start(t, sshtest.Options{}))
	first := h.manager("runner")
	placed := h.start(first, newRequest(1))
	h.Install(t, "uname", `[ "$1" = -n ] && echo another || command -p uname "$1"`)
	if used := h.manager("runner").UsedConcurrentIDs(); used.Len() > 0 {
		t.Errorf("the other machine has the jobs %+v", used)
	}
	h.finish(placed)
}

func TestAJobOutlivesALostConnection(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	e := h.manager("runner")
	running, ending := h.start(e, newRequest(1)), h.start(e, newRequest(2))
	h.cutOff(e)
	h.agents.End(t, 2, job.Outcome{Reported: true}.Encode())
	rig.Eventually(t, "a job has ended unwatched", func() bool { return !h.agents.IsRunning(2) })
	h.SetRefusing(false)
	h.finish(ending)
	must(t, e.Ready())
	if adopted := e.Adopt(t.Context()); len(adopted) > 0 || !h.agents.IsRunning(1) {
		t.Errorf("the job that runs was adopted by its own manager, or has ended")
	}
	h.finish(running)
}

func TestAJobThatIsCanceledWhileTheConnectionIsLostStopsOnceItIsBack(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	e := h.manager("runner")
	placed := h.start(e, newRequest(1))
	h.cutOff(e)
	canceled, cancel := context.WithCancelCause(t.Context())
	cancel(job.Canceled())
	h.SetRefusing(false)
	outcome, ended := placed.Wait(canceled, &executortest.Observer{})
	if !ended || outcome.Failure == nil || h.agents.IsRunning(1) {
		t.Errorf("Wait returned %+v, %t, and the agent runs: %t", outcome, ended, h.agents.IsRunning(1))
	}
	must(t, placed.Remove(t.Context()))
}

func TestAJobThatItsHostHasLostFailsOnceTheHostIsBack(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	e := h.manager("runner")
	placed := h.start(e, newRequest(1))
	h.cutOff(e)
	h.agents.End(t, 1, nil)
	h.SetRefusing(false)
	outcome, ended := executortest.WaitWithRetries(t.Context(), placed, &executortest.Observer{})
	if !ended || h.agents.Starts(1) != 1 || !strings.Contains(fmt.Sprint(outcome.Failure), "the machine restarted") {
		t.Errorf("it started %d times, and Wait returned %+v, %t", h.agents.Starts(1), outcome, ended)
	}
	must(t, placed.Remove(t.Context()))
}

func TestAnAcceptedJobWaitsForItsHostOrMovesToAnotherCell(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	e := h.manager("runner")
	h.cutOff(e)

	moving := newRequest(1)
	moving.Move = func() bool { return true }
	_, err := e.Place(t.Context(), moving)
	expectError(t, err, "no connection to 127.0.0.1")

	waiting, observer := newRequest(2), &executortest.Observer{}
	waiting.Observer = observer
	waiting.Move = func() bool {
		h.SetRefusing(false)
		return false
	}
	h.finish(h.start(e, waiting))
	if lines := strings.Join(observer.Lines(), "\n"); !observer.Journaled() || !strings.Contains(lines, "its host to answer") || !observer.Delay().IsZero() {
		t.Errorf("journaled: %t, last delay: %+v, lines: %s", observer.Journaled(), observer.Delay(), lines)
	}
}

func TestOpenLogsInAsTheTableSaysOrNamesWhatIsWrong(t *testing.T) {
	server := sshtest.Start(t, sshtest.Options{})
	stranger, strangersKey := sshtest.NewKey(t)
	strangersFile := t.TempDir() + "/key"
	must(t, os.WriteFile(strangersFile, strangersKey, 0o600))
	home := t.TempDir()
	must(t, os.Mkdir(home+"/.ssh", 0o700))
	must(t, os.Rename(server.KnownHosts(t, server.HostKey), home+"/.ssh/known_hosts"))
	t.Setenv("HOME", home)
	wrongHosts := server.KnownHosts(t, stranger.PublicKey())

	for _, c := range []struct {
		name    string
		change  func(*config.SSH)
		wantErr string
	}{
		{"a password", func(s *config.SSH) { s.IdentityFile, s.Password = "", server.Password }, ""},
		{"a password after a wrong key", func(s *config.SSH) { s.IdentityFile, s.Password = strangersFile, server.Password }, ""},
		{"the user's known hosts", func(s *config.SSH) { s.KnownHostsFile = "" }, ""},
		{"any host key", func(s *config.SSH) { s.KnownHostsFile, s.DisableStrictHostKeyChecking = wrongHosts, true }, ""},
		{"a wrong host key", func(s *config.SSH) { s.KnownHostsFile = wrongHosts }, "known_hosts:1 has another"},
		{"no known hosts", func(s *config.SSH) { s.KnownHostsFile += ".absent" }, "known_hosts.absent: no such file"},
		{"a wrong key", func(s *config.SSH) { s.IdentityFile = strangersFile }, "unable to authenticate"},
		{"no key file", func(s *config.SSH) { s.IdentityFile += ".absent" }, "identity_file: open"},
		{"a file that is no key", func(s *config.SSH) { s.IdentityFile = wrongHosts }, "no key found"},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := hostOn(t, server)
			c.change(&h.runner.SSH)
			e, err := h.open("runner")
			expectError(t, err, c.wantErr)
			if err == nil {
				defer e.Close()
				must(t, e.Ready())
			}
		})
	}
}

func TestAHostThatIsSwitchedOffOnlyKeepsTheExecutorFromBeingReady(t *testing.T) {
	t.Parallel()
	// A port that is bound refuses connections until it is listened on, and no other program can take it.
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	must(t, err)
	defer func() { must(t, syscall.Close(socket)) }()
	must(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(socket)
	must(t, err)

	h := hostOn(t, sshtest.Start(t, sshtest.Options{}))
	h.runner.SSH.Port = strconv.Itoa(bound.(*syscall.SockaddrInet4).Port)
	expectError(t, h.manager("runner").Ready(), "no connection to 127.0.0.1: dial tcp")
}

func TestInspectWarnsOfWhatJobsLackAndChangesNothing(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	summary, warnings, err := Inspect(t.Context(), h.runner, h.findAgent)
	if err != nil || len(warnings) > 0 || !strings.Contains(summary, h.Address+" accepts the login") {
		t.Errorf("got %q, %q, %v", summary, warnings, err)
	}
	if left, _ := os.ReadDir(h.Home); len(left) > 0 {
		t.Errorf("it left %v", left)
	}

	must(t, os.WriteFile(h.Home+"/a file", nil, 0o600))
	must(t, os.WriteFile(h.Home+"/.profile", []byte("PATH=/absent\n"), 0o600))
	h.runner.BuildsDir = "a file/builds"
	_, warnings, err = Inspect(t.Context(), h.runner, h.findAgent)
	if err != nil || len(warnings) != 2 || !strings.HasPrefix(warnings[0], "git is not") || !strings.Contains(warnings[1], "a file/builds") {
		t.Errorf("got %q, %v", warnings, err)
	}
}
