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

func (b dockerBackend) newHost(m *machine) host {
	h := &dockerHost{dockerBackend: b, machine: m}
	if b.ssh != nil {
		h.link = b.ssh.newLink(m)
	}
	return h
}

// dockerHost implements host for one machine's Docker daemon.
type dockerHost struct {
	dockerBackend
	machine *machine
	link    *sshlink.Link
	// daemon is set before the machine is first ready, and outlasts its connections.
	daemon atomic.Pointer[docker.Executor]
}

func (h *dockerHost) connect(ctx context.Context) (io.ReadWriteCloser, error) {
	if h.daemon.Load() == nil {
		daemon, err := h.open(ctx)
		if err != nil {
			return nil, err
		}
		h.daemon.Store(daemon)
	}
	conn, err := h.daemon.Load().StartHostAgent(ctx)
	if err != nil && h.store != nil {
		h.store.Probe(ctx, h.machine.id)
	}
	return conn, err
}

// open returns a Docker executor for the machine's daemon.
func (h *dockerHost) open(ctx context.Context) (*docker.Executor, error) {
	runner := *h.settings.Runner // a copy, since each machine has its own daemon
	settings := h.settings
	settings.Runner = &runner
	settings.Log = h.machine.log
	machine := docker.Machine{Images: h.machine.e.images}

	if h.store != nil {
		address, certificates, err := h.store.Daemon(ctx, h.machine.id)
		if err != nil {
			return nil, err
		}
		runner.Docker.Host = address
		runner.Docker.TLSCertPath = certificates
		return docker.OpenOn(ctx, settings, machine)
	}

	if err := h.ssh.runReadyCommand(ctx, h.link); err != nil {
		return nil, err
	}
	socket := socketPath(runner.Docker.Host)
	runner.Docker.Host = "unix://" + socket
	machine.Dial = func(ctx context.Context) (net.Conn, error) {
		if h.machine.lifetime.Err() != nil {
			return nil, context.Cause(h.machine.lifetime)
		}
		return h.link.DialDocker(ctx, socket)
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
func (h *dockerHost) disconnect() {
	if h.link != nil {
		h.link.Disconnect()
	}
	if daemon := h.daemon.Load(); daemon != nil {
		daemon.AbortCalls()
	}
}

// close closes the Docker executor. If the machine has gone it disconnects first, so that this waits for no reply.
func (h *dockerHost) close() {
	daemon := h.daemon.Load()
	if errors.Is(context.Cause(h.machine.lifetime), errGone) {
		h.disconnect()
	}
	if daemon != nil {
		daemon.Close()
	}
	h.disconnect()
}

func (h *dockerHost) place(ctx context.Context, request executor.PlaceRequest) (executor.Placement, error) {
	return h.daemon.Load().Place(ctx, request)
}

func (h *dockerHost) adopt(ctx context.Context) []executor.Placement {
	return h.daemon.Load().Adopt(ctx)
}

func (h *dockerHost) hasJob(ctx context.Context, id int64) (bool, error) {
	return h.daemon.Load().HasJob(ctx, id)
}

func (h *dockerHost) usedByGitLabRunner(ctx context.Context, ever bool) (bool, error) {
	return h.daemon.Load().UsedByGitLabRunner(ctx, ever)
}
