package docker

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/job"
)

// heartbeatContainer shows the other managers that this one is alive. The manager writes to the container's input,
// and the container exits and removes itself when that closes or falls silent.
type heartbeatContainer struct {
	daemon     *daemon
	spec       client.ContainerCreateOptions
	stop       context.CancelFunc
	background sync.WaitGroup

	mu sync.Mutex
	// lastErr is why the container does not run, or nil.
	lastErr error
}

// managerContainer describes a container of the manager's own, which runs the agent in that role.
// It ends, and removes itself, when its input closes.
func (e *Executor) managerContainer(role string, args ...string) client.ContainerCreateOptions {
	return client.ContainerCreateOptions{
		Name: fmt.Sprintf("berth-%s-%s-%s", e.owner, role, e.managerID),
		Config: &container.Config{
			Image:           e.agentImage,
			Entrypoint:      append([]string{job.AgentProgram, role}, args...),
			User:            "65534",
			OpenStdin:       true,
			StdinOnce:       true,
			NetworkDisabled: true,
			Labels: map[string]string{
				jobspec.OwnerLabel:   string(e.owner),
				jobspec.RoleLabel:    role,
				jobspec.ManagerLabel: e.managerID,
			},
		},
		HostConfig: &container.HostConfig{
			AutoRemove:     true,
			NetworkMode:    "none",
			ReadonlyRootfs: true,
			CapDrop:        []string{"ALL"},
			LogConfig:      container.LogConfig{Type: "none"},
		},
	}
}

// startHeartbeat starts the executor's heartbeat container, and keeps it running until close.
func startHeartbeat(ctx context.Context, e *Executor) (*heartbeatContainer, error) {
	h := &heartbeatContainer{daemon: e.daemon, spec: e.managerContainer(jobspec.HeartbeatRole)}
	conn, err := h.start(ctx)
	if err != nil {
		if isAgentMissing(err) {
			err = fmt.Errorf("%w; agent_image must be Berth's own image", err)
		}
		return nil, err
	}
	ctx, h.stop = context.WithCancel(context.WithoutCancel(ctx))
	h.background.Go(func() { h.keepRunning(ctx, conn) })
	return h, nil
}

func (h *heartbeatContainer) start(ctx context.Context) (client.ContainerAttachResult, error) {
	conn, err := h.daemon.runAttached(ctx, h.spec)
	if err != nil {
		err = fmt.Errorf("starting the manager's heartbeat container on the Docker daemon: %w", err)
	}
	return conn, err
}

// keepRunning sends heartbeats until ctx ends. It starts the container again whenever it stops, as it does when the daemon restarts.
func (h *heartbeatContainer) keepRunning(ctx context.Context, conn client.ContainerAttachResult) {
	for {
		sendHeartbeats(ctx, conn)
		h.setErr(fmt.Errorf("the manager's heartbeat container %s has stopped", h.spec.Name))
		var restarted bool
		if conn, restarted = h.restart(ctx); !restarted {
			return
		}
	}
}

// restart tries to start the container until it runs. It returns false if ctx ends first.
func (h *heartbeatContainer) restart(ctx context.Context) (client.ContainerAttachResult, bool) {
	var pace backoff.Backoff
	for backoff.Sleep(ctx, pace.Next(nil)) {
		conn, err := h.start(ctx)
		h.setErr(err)
		if err == nil {
			return conn, true
		}
	}
	return client.ContainerAttachResult{}, false
}

// sendHeartbeats writes to the container until the connection breaks or ctx ends, and then closes the connection.
func sendHeartbeats(ctx context.Context, conn client.ContainerAttachResult) {
	defer conn.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, conn.Reader)
		cancel()
	}()
	for backoff.Sleep(ctx, job.HeartbeatTimeout/4) {
		_ = conn.Conn.SetWriteDeadline(time.Now().Add(job.HeartbeatTimeout))
		if _, err := conn.Conn.Write([]byte{'\n'}); err != nil {
			return
		}
	}
}

func (h *heartbeatContainer) setErr(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastErr = err
}

// err returns why the container does not run, or nil.
func (h *heartbeatContainer) err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lastErr
}

// close stops the container, and waits briefly until it has gone, so that the next manager finds the jobs free.
func (h *heartbeatContainer) close() {
	h.stop()
	h.background.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	h.daemon.waitOnce(ctx, h.spec.Name, container.WaitConditionRemoved)
}
