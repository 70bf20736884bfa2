package vm

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/remote"
	"github.com/berth-ci/berth/internal/executor/remote/remotetest"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/sshlink/sshtest"
)

func TestMain(m *testing.M) { remotetest.Main(m) }

// eventually polls in real time, for tests that run processes.
func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for !condition() {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// sshMachine is a provider with one machine, which is an SSH server on loopback.
type sshMachine struct {
	*sshtest.Server
	t      *testing.T
	runner *config.Runner
	agents remotetest.Agents
}

func newSSHMachine(t *testing.T, options sshtest.Options, autoscalerLines ...string) *sshMachine {
	t.Helper()
	m := &sshMachine{t: t, agents: remotetest.Agents(t.TempDir())}
	m.Server = sshtest.Start(t, options)
	m.runner = parseRunner(t, append(autoscalerLines, "capacity_per_instance = 2", "max_instances = 1", keepOneSlot)...)
	m.runner.Autoscaler.Connector.KeyPath = m.ClientKeyPath
	return m
}

func (m *sshMachine) List(context.Context) (pool.Listing, error) {
	return pool.Listing{Instances: []pool.Instance{{ID: "m1", State: pool.StateRunning, Address: m.Address}}}, nil
}

func (m *sshMachine) Create(context.Context, int) error {
	m.t.Error("a machine was created")
	return nil
}

func (m *sshMachine) Delete(context.Context, []string) error {
	m.t.Error("the machine was deleted")
	return nil
}

// instanceBackend returns the instance executor's backend.
func (m *sshMachine) instanceBackend() backend {
	m.t.Helper()
	connector, err := newConnector(&m.runner.Autoscaler, m)
	must(m.t, err)
	return instanceBackend{runner: m.runner, ssh: connector, findAgent: m.agents.Finder(m.t)}
}

// startManager returns once the manager has logged that text.
func (m *sshMachine) startManager(backend backend, logged string) *testManager {
	m.t.Helper()
	manager := startManagerOf(m.t, executor.Settings{Runner: m.runner, Owner: "runner"}, m, backend)
	eventually(m.t, "the log has "+logged, func() bool { return strings.Contains(manager.output.String(), logged) })
	return manager
}

func TestAMachineIsPreparedOnceForAllManagers(t *testing.T) {
	t.Parallel()
	machine := newSSHMachine(t, sshtest.Options{}, `instance_ready_command = "echo 'it ran' >>ready.log"`)
	installedAgent := func() os.FileInfo {
		paths, _ := filepath.Glob(machine.Home + "/.berth/*/berth-agent*")
		if len(paths) != 1 {
			t.Fatalf("the machine has the agents %q", paths)
		}
		info, err := os.Stat(paths[0])
		must(t, err)
		return info
	}
	machine.startManager(machine.instanceBackend(), "Machine found")
	first := installedAgent()
	machine.startManager(machine.instanceBackend(), "Machine found")
	if !os.SameFile(first, installedAgent()) {
		t.Error("the agent was copied again")
	}
	if log, _ := os.ReadFile(machine.Home + "/ready.log"); string(log) != "it ran\n" {
		t.Errorf("the ready command wrote %q", log)
	}
}

func TestAMachineWhoseReadyCommandFailsGetsNoJob(t *testing.T) {
	t.Parallel()
	machine := newSSHMachine(t, sshtest.Options{}, `instance_ready_command = "echo no disk; exit 3"`)
	machine.startManager(machine.instanceBackend(), `instance_ready_command failed: exit status 3: \"no disk\"`).expectNoRoom()
}

func TestAMachineWithGitLabRunnersCheckoutsGetsNoJob(t *testing.T) {
	t.Parallel()
	machine := newSSHMachine(t, sshtest.Options{})
	must(t, os.MkdirAll(filepath.Join(machine.Home, "builds", gitlab.ShortToken(machine.runner.Token)), 0o700))
	machine.startManager(machine.instanceBackend(), "Machine is left alone").expectNoRoom()
}

func TestAJobIsPlannedForItsMachinesHomeAndOutlivesALostConnection(t *testing.T) {
	t.Parallel()
	machine := newSSHMachine(t, sshtest.Options{})
	machine.runner.CacheDir = "/var/cache/../ci"
	m := machine.startManager(machine.instanceBackend(), "Machine found")
	j := newJob(t, 1, m.reserve())
	var executorInfo planner.ExecutorInfo
	j.order.Replan = func(given planner.ExecutorInfo) error {
		executorInfo = given
		return nil
	}
	m.start(j)
	if executorInfo.BuildsDir != machine.Home+"/builds" || executorInfo.CacheDir != "/var/ci" {
		t.Errorf("it was planned for %+v", executorInfo)
	}

	eventually(t, "the job runs", func() bool { return machine.agents.IsRunning(1) })
	machine.Disconnect()
	machine.agents.End(t, 1, job.Outcome{Reported: true}.Encode())
	if outcome := j.await(); !outcome.Reported || machine.agents.Starts(1) != 1 {
		t.Errorf("it started %d times, and ended with %+v", machine.agents.Starts(1), outcome)
	}
	must(t, j.placement.Remove(t.Context()))
}

// lossyBackend is the instance executor on a fake cloud. The connection breaks at the first request to start a job.
type lossyBackend struct {
	*fakeCloud
	runner *config.Runner
	// delivers means that the request arrives, and only its reply is lost.
	delivers bool
	lost     atomic.Bool
}

func (b *lossyBackend) newRuntime(m *machine) machineRuntime {
	return lossyRuntime{machineRuntime: b.fakeCloud.newRuntime(m), bare: &remote.Bare{Runner: b.runner}, backend: b}
}

type lossyRuntime struct {
	machineRuntime
	bare    *remote.Bare
	backend *lossyBackend
}

func (r lossyRuntime) Place(ctx context.Context, host *remote.Host, order executor.PlaceRequest) (executor.Placement, error) {
	return r.bare.Place(ctx, host, order)
}

func (r lossyRuntime) Connect(ctx context.Context) (io.ReadWriteCloser, error) {
	conn, err := r.machineRuntime.Connect(ctx)
	return &lossyConn{ReadWriteCloser: conn, backend: r.backend}, err
}

type lossyConn struct {
	io.ReadWriteCloser
	backend *lossyBackend
	broken  atomic.Bool
}

func (c *lossyConn) Write(request []byte) (int, error) {
	if !bytes.Contains(request, []byte(`"Op":"start"`)) || c.backend.lost.Swap(true) {
		return c.ReadWriteCloser.Write(request)
	}
	c.broken.Store(true)
	if c.backend.delivers {
		return c.ReadWriteCloser.Write(request)
	}
	return len(request), c.Close()
}

func (c *lossyConn) Read(p []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(p)
	if c.broken.Load() {
		return 0, io.EOF
	}
	return n, err
}

func TestAJobRunsOnceWhetherItsStartOrTheReplyIsLost(t *testing.T) {
	for delivers, placedAgain := range map[bool]int{false: 1, true: 0} {
		agents := remotetest.Agents(t.TempDir())
		t.Setenv(remotetest.AgentsVariable, string(agents))
		agents.End(t, 1, job.Outcome{Reported: true}.Encode()) // the fake clock stands still while the agent's process runs
		inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
			cloud.add(faults{})
			runner := parseRunner(t, keepIdle)
			backend := &lossyBackend{fakeCloud: cloud, runner: runner, delivers: delivers}
			m := startManagerOf(t, executor.Settings{Runner: runner, Owner: "runner"}, cloud, backend)
			j := m.run(1)
			if outcome := j.await(); !outcome.Reported || agents.Starts(1) != 1 {
				t.Errorf("it started %d times, and ended with %+v", agents.Starts(1), outcome)
			}
			m.expectLogged("Job is placed again", placedAgain)
			must(t, j.placement.Remove(t.Context()))
		})
	}
}
