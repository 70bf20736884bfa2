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

// Machine is how a pool's daemon differs from any other.
type Machine struct {
	// Dial is the only way to the daemon, unless it is nil.
	Dial func(context.Context) (net.Conn, error)
	// Images lets the manager send the daemon the agent's image, unless it is nil.
	Images *registry.Cache
}

// The host agent keeps the machine's slot file in this volume, which every runner and release shares.
const (
	ledgerVolume = "berth-machine"
	ledgerDir    = "/berth-machine"
)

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

// HangUp ends the calls that are under way, once the connection is known to be dead.
func (e *Executor) HangUp() { e.daemon.hangUp() }

// Holds reports whether the daemon has any container of the job.
func (e *Executor) Holds(ctx context.Context, id int64) (bool, error) {
	found, err := e.newPlacement(id).containers(ctx)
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
