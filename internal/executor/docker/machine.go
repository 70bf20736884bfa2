package docker

import (
	"context"
	"fmt"
	"io"
	"net"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/registry"
)

// This file is for a daemon that is one of a pool's machines.

// Machine is how a pool's daemon differs from any other.
type Machine struct {
	// Dial is the only way to the daemon, unless it is nil.
	Dial func(context.Context) (net.Conn, error)
	// Images lets the manager send the daemon the agent's image, unless it is nil.
	Images *registry.Cache
}

// ledgerVolume is the same for every runner and release, since the ledger is the machine's.
const ledgerVolume, ledgerDir = "berth-machine", "/berth-machine"

// StartKeeper runs this manager's keeper in a container, and returns its input and output.
func (e *Executor) StartKeeper(ctx context.Context) (io.ReadWriteCloser, error) {
	spec := e.attendant("keeper", ledgerDir)
	spec.Config.User = "0:0"
	spec.HostConfig.Mounts = []mount.Mount{{Type: mount.TypeVolume, Source: ledgerVolume, Target: ledgerDir}}
	line, err := e.daemon.runAttached(ctx, spec)
	if err != nil {
		return nil, fmt.Errorf("starting the machine's keeper: %w", err)
	}
	output, written := io.Pipe()
	go func() {
		_, err := stdcopy.StdCopy(written, written, line.Reader)
		written.CloseWithError(err)
	}()
	return keeperLine{output, line}, nil
}

type keeperLine struct {
	*io.PipeReader
	attached client.ContainerAttachResult
}

func (l keeperLine) Write(p []byte) (int, error) { return l.attached.Conn.Write(p) }

func (l keeperLine) Close() error {
	l.attached.Close()
	return l.PipeReader.Close()
}

// attendant describes a container of the manager's own, which ends and removes itself when its input closes.
func (e *Executor) attendant(role string, args ...string) client.ContainerCreateOptions {
	return client.ContainerCreateOptions{
		Name: fmt.Sprintf("berth-%s-%s-%s", e.owner, role, e.manager),
		Config: &container.Config{
			Image: e.agentImage, Entrypoint: append([]string{job.AgentProgram, role}, args...), User: "65534", OpenStdin: true, StdinOnce: true, NetworkDisabled: true,
			Labels: map[string]string{jobspec.OwnerLabel: string(e.owner), jobspec.RoleLabel: role, jobspec.ManagerLabel: e.manager},
		},
		HostConfig: &container.HostConfig{
			AutoRemove: true, NetworkMode: "none", ReadonlyRootfs: true, CapDrop: []string{"ALL"}, LogConfig: container.LogConfig{Type: "none"},
		},
	}
}

// HangUp ends the calls that are under way, once the connection is known to be dead.
func (e *Executor) HangUp() { e.daemon.hangUp() }

// Holds reports whether the daemon has any container of the job.
func (e *Executor) Holds(ctx context.Context, id int64) (bool, error) {
	found, err := (&placement{Names: jobspec.Names{Owner: e.owner, JobID: id}, daemon: e.daemon}).containers(ctx)
	return len(found) > 0, err
}

// ServesGitLabRunner reports whether that runner has a job on the daemon, or with ever, has had one.
func (e *Executor) ServesGitLabRunner(ctx context.Context, ever bool) (bool, error) {
	const label = "com.gitlab.gitlab-runner.managed=true"
	containers, err := e.daemon.list(ctx, label)
	if err != nil || len(containers) > 0 || !ever {
		return len(containers) > 0, err
	}
	volumes, err := e.daemon.volumes(ctx, label)
	return len(volumes) > 0, err
}

// NeverRan is true if this manager placed the job, and has not asked the daemon to start its agent.
func (p *placement) NeverRan() bool { return p.resume == nil && !p.begun }
