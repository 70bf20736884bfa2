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
	"github.com/berth-ci/berth/internal/pool/dockermachine"
	"github.com/berth-ci/berth/internal/sshlink"
)

// inDocker is the Docker executor on each machine's daemon, which it reaches through ssh, or else at the address that store knows.
type inDocker struct {
	settings executor.Settings
	template *jobspec.Template
	ssh      *connector
	store    *dockermachine.Provider
}

func (k inDocker) Site() job.Site { return k.template.Site() }

func (k inDocker) Review(plan *job.Plan) error {
	return k.template.For(k.settings.Owner, plan).Review()
}

func (k inDocker) hostFor(m *machine) host {
	h := &dockerHost{inDocker: k, machine: m}
	if k.ssh != nil {
		h.link = k.ssh.link(m)
	}
	return h
}

type dockerHost struct {
	inDocker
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
	line, err := h.daemon.Load().StartKeeper(ctx)
	if err != nil && h.store != nil {
		h.store.Probe(ctx, h.machine.id)
	}
	return line, err
}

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

	if err := h.ssh.makeReady(ctx, h.link); err != nil {
		return nil, err
	}
	socket := socketPath(runner.Docker.Host)
	runner.Docker.Host = "unix://" + socket
	machine.Dial = func(ctx context.Context) (net.Conn, error) {
		if h.machine.present.Err() != nil {
			return nil, context.Cause(h.machine.present)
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

// hangUp ends the calls that wait on a connection which has died without a word.
func (h *dockerHost) hangUp() {
	if h.link != nil {
		h.link.Drop()
	}
	if daemon := h.daemon.Load(); daemon != nil {
		daemon.HangUp()
	}
}

func (h *dockerHost) close() {
	daemon := h.daemon.Load()
	if errors.Is(context.Cause(h.machine.present), errGone) {
		h.hangUp()
	}
	if daemon != nil {
		daemon.Close()
	}
	h.hangUp()
}

func (h *dockerHost) place(ctx context.Context, order executor.Order) (executor.Placement, error) {
	return h.daemon.Load().Place(ctx, order)
}

func (h *dockerHost) adopt(ctx context.Context) []executor.Placement {
	return h.daemon.Load().Adopt(ctx)
}

func (h *dockerHost) holds(ctx context.Context, id int64) (bool, error) {
	return h.daemon.Load().Holds(ctx, id)
}

func (h *dockerHost) servesGitLabRunner(ctx context.Context, ever bool) (bool, error) {
	return h.daemon.Load().ServesGitLabRunner(ctx, ever)
}
