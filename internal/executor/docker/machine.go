package docker

import (
	"context"
	"fmt"
	"io"
	"net"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/registry"
)

// This file is for a daemon that is one of a pool's machines.

// Machine has the options for the daemon of a pool's machine.
type Machine struct {
	// Dial opens each connection to the daemon. Nil means that the runner's host is dialled.
	Dial func(context.Context) (net.Conn, error)
	// Images lets the manager download the agent's image for the daemon. Nil means that only the daemon pulls.
	Images *registry.Cache
}

// hostAgentRole is the agent's command for a host agent, and is part of that container's name and labels.
const hostAgentRole = "keeper"

// The host agent keeps the machine's slot file in this volume, which every runner and release shares.
const (
	slotFileVolume = "berth-machine"
	slotFileDir    = "/berth-machine"
)

// StartHostAgent runs this manager's host agent in a container, and returns a connection to its input and output.
func (e *Executor) StartHostAgent(ctx context.Context) (io.ReadWriteCloser, error) {
	spec := e.managerContainer(hostAgentRole, slotFileDir)
	spec.Config.User = "0:0"
	spec.HostConfig.Mounts = []mount.Mount{{Type: mount.TypeVolume, Source: slotFileVolume, Target: slotFileDir}}
	conn, err := e.daemon.runAttached(ctx, spec)
	if err != nil {
		return nil, fmt.Errorf("starting the machine's host agent: %w", err)
	}
	output, written := io.Pipe()
	go func() {
		_, err := stdcopy.StdCopy(written, written, conn.Reader)
		written.CloseWithError(err)
	}()
	return hostAgentConn{output, conn}, nil
}

// hostAgentConn reads the host agent's output, and writes to its input.
type hostAgentConn struct {
	*io.PipeReader
	attached client.ContainerAttachResult
}

func (c hostAgentConn) Write(p []byte) (int, error) { return c.attached.Conn.Write(p) }

func (c hostAgentConn) Close() error {
	c.attached.Close()
	return c.PipeReader.Close()
}

// AbortCalls ends the calls that are under way, once the connection is known to be dead.
func (e *Executor) AbortCalls() { e.daemon.abortCalls() }

// HasJob reports whether the daemon has any container of the job.
func (e *Executor) HasJob(ctx context.Context, id int64) (bool, error) {
	found, err := e.newPlacement(id).containers(ctx)
	return len(found) > 0, err
}

// UsedByGitLabRunner reports whether gitlab-runner has a job on the daemon, or with ever, has had one.
func (e *Executor) UsedByGitLabRunner(ctx context.Context, ever bool) (bool, error) {
	const label = "com.gitlab.gitlab-runner.managed=true"
	containers, err := e.daemon.list(ctx, label)
	if err != nil || len(containers) > 0 || !ever {
		return len(containers) > 0, err
	}
	volumes, err := e.daemon.volumes(ctx, label)
	return len(volumes) > 0, err
}
