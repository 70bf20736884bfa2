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

// beacon is a manager's sign of life: a container that ends, and removes itself, when the manager's line to its input closes or falls silent.
type beacon struct {
	daemon *daemon
	spec   client.ContainerCreateOptions
	stop   context.CancelFunc
	keeper sync.WaitGroup

	mu  sync.Mutex
	out error
}

// attendant describes a container of the manager's own, which runs the agent in that role.
// It ends, and removes itself, when its input closes.
func (e *Executor) attendant(role string, args ...string) client.ContainerCreateOptions {
	return client.ContainerCreateOptions{
		Name: fmt.Sprintf("berth-%s-%s-%s", e.owner, role, e.manager),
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
				jobspec.ManagerLabel: e.manager,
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

func lightBeacon(ctx context.Context, e *Executor) (*beacon, error) {
	b := &beacon{daemon: e.daemon, spec: e.attendant(jobspec.BeaconRole)}
	line, err := b.light(ctx)
	if err != nil {
		if isAgentMissing(err) {
			err = fmt.Errorf("%w; agent_image must be Berth's own image", err)
		}
		return nil, err
	}
	ctx, b.stop = context.WithCancel(context.WithoutCancel(ctx))
	b.keeper.Go(func() { b.keep(ctx, line) })
	return b, nil
}

func (b *beacon) light(ctx context.Context) (client.ContainerAttachResult, error) {
	line, err := b.daemon.runAttached(ctx, b.spec)
	if err != nil {
		err = fmt.Errorf("starting the manager's sign of life on the Docker daemon: %w", err)
	}
	return line, err
}

// keep lights the beacon again whenever it goes out, as it does when the daemon restarts.
func (b *beacon) keep(ctx context.Context, line client.ContainerAttachResult) {
	for {
		beat(ctx, line)
		b.note(fmt.Errorf("the manager's sign of life, the container %s, has stopped", b.spec.Name))
		var restarted bool
		if line, restarted = b.restart(ctx); !restarted {
			return
		}
	}
}

// restart tries to start the container until it runs. It returns false if ctx ends first.
func (b *beacon) restart(ctx context.Context) (client.ContainerAttachResult, bool) {
	var pace backoff.Backoff
	for backoff.Sleep(ctx, pace.Next(nil)) {
		line, err := b.light(ctx)
		b.note(err)
		if err == nil {
			return line, true
		}
	}
	return client.ContainerAttachResult{}, false
}

// beat returns when the line has closed, and closes it when ctx ends.
func beat(ctx context.Context, line client.ContainerAttachResult) {
	defer line.Close()
	ctx, hungUp := context.WithCancel(ctx)
	defer hungUp()
	go func() {
		_, _ = io.Copy(io.Discard, line.Reader)
		hungUp()
	}()
	for backoff.Sleep(ctx, job.BeaconTimeout/4) {
		_ = line.Conn.SetWriteDeadline(time.Now().Add(job.BeaconTimeout))
		if _, err := line.Conn.Write([]byte{'\n'}); err != nil {
			return
		}
	}
}

func (b *beacon) note(out error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.out = out
}

func (b *beacon) trouble() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.out
}

func (b *beacon) close() {
	b.stop()
	b.keeper.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	b.daemon.waitOnce(ctx, b.spec.Name, container.WaitConditionRemoved)
}
