package vm

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/docker"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/executor/remote"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/pool/dockermachine"
	"github.com/berth-ci/berth/internal/sshlink"
)

// dockerBackend runs jobs with the Docker executor, on each machine's daemon.
type dockerBackend struct {
	settings executor.Settings
	template *jobspec.Template
	// For docker-autoscaler, ssh reaches the daemons. For docker+machine, store knows their addresses. The other is nil.
	ssh   *connector
	store *dockermachine.Provider
}

func (b dockerBackend) ExecutorInfo() planner.ExecutorInfo { return b.template.ExecutorInfo() }

func (b dockerBackend) Validate(plan *job.Plan) error {
	return b.template.For(b.settings.Owner, plan).Validate()
}

func (b dockerBackend) newRuntime(m *machine) machineRuntime {
	r := &dockerRuntime{dockerBackend: b, machine: m}
	if b.ssh != nil {
		r.link = b.ssh.newLink(m)
	}
	return r
}

// dockerRuntime implements machineRuntime for one machine's Docker daemon.
type dockerRuntime struct {
	dockerBackend
	machine *machine
	link    *sshlink.Link
	// daemon is set before the machine is first ready, and outlasts its connections.
	daemon atomic.Pointer[docker.Executor]
}

func (r *dockerRuntime) Connect(ctx context.Context) (io.ReadWriteCloser, error) {
	if r.daemon.Load() == nil {
		daemon, err := r.open(ctx)
		if err != nil {
			return nil, err
		}
		r.daemon.Store(daemon)
	}
	conn, err := r.daemon.Load().StartHostAgent(ctx)
	if err != nil && r.store != nil {
		r.store.Probe(ctx, r.machine.id)
	}
	return conn, err
}

// open returns a Docker executor for the machine's daemon.
func (r *dockerRuntime) open(ctx context.Context) (*docker.Executor, error) {
	runner := *r.settings.Runner // a copy, since each machine has its own daemon
	settings := r.settings
	settings.Runner = &runner
	settings.Log = r.machine.log
	machine := docker.Machine{Images: r.machine.e.images}

	if r.store != nil {
		address, certificates, err := r.store.Daemon(ctx, r.machine.id)
		if err != nil {
			return nil, err
		}
		runner.Docker.Host = address
		runner.Docker.TLSCertPath = certificates
		return docker.OpenOn(ctx, settings, machine)
	}

	if err := r.ssh.runReadyCommand(ctx, r.link); err != nil {
		return nil, err
	}
	socket := socketPath(runner.Docker.Host)
	runner.Docker.Host = "unix://" + socket
	machine.Dial = func(ctx context.Context) (net.Conn, error) {
		if r.machine.lifetime.Err() != nil {
			return nil, context.Cause(r.machine.lifetime)
		}
		return r.link.DialDocker(ctx, socket)
	}
	return docker.OpenOn(ctx, settings, machine)
}

// socketPath returns the socket that the `host` setting names on each machine, or else Docker's usual one.
func socketPath(host string) string {
	if path, isSocket := strings.CutPrefix(host, "unix://"); isSocket && path != "" {
		return path
	}
	return "/var/run/docker.sock"
}

// disconnect ends the calls that wait on a connection which has broken without being closed.
func (r *dockerRuntime) disconnect() {
	if r.link != nil {
		r.link.Disconnect()
	}
	if daemon := r.daemon.Load(); daemon != nil {
		daemon.AbortCalls()
	}
}

// close closes the Docker executor. If the machine has gone it disconnects first, so that this waits for no reply.
func (r *dockerRuntime) close() {
	daemon := r.daemon.Load()
	if errors.Is(context.Cause(r.machine.lifetime), remote.ErrGone) {
		r.disconnect()
	}
	if daemon != nil {
		daemon.Close()
	}
	r.disconnect()
}

func (r *dockerRuntime) Place(ctx context.Context, _ *remote.Host, request executor.PlaceRequest) (executor.Placement, error) {
	return r.daemon.Load().Place(ctx, request)
}

func (r *dockerRuntime) Adopt(ctx context.Context, _ *remote.Host) []executor.Placement {
	return r.daemon.Load().Adopt(ctx)
}

func (r *dockerRuntime) HasJob(ctx context.Context, id int64) (bool, error) {
	return r.daemon.Load().HasJob(ctx, id)
}

func (r *dockerRuntime) usedByGitLabRunner(ctx context.Context, ever bool) (bool, error) {
	return r.daemon.Load().UsedByGitLabRunner(ctx, ever)
}
