package docker

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"
	"path"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/job"
)

// startServices starts the job's services at the same time. The images and the results are in the plan's order.
func (p *placement) startServices(
	ctx context.Context, spec jobspec.Job, images []image.InspectResponse, helper container.InspectResponse,
) ([]jobspec.StartedService, error) {
	started := make([]jobspec.StartedService, len(images))
	var starts errgroup.Group
	for position, found := range images {
		starts.Go(func() (err error) {
			started[position], err = p.startService(ctx, spec.Service(position, found, helper), spec.ServiceProcess(position, found))
			return startFailure("the service", spec.Plan.Services[position].Image, err)
		})
	}
	if err := starts.Wait(); err != nil {
		return nil, err
	}
	return started, ctx.Err()
}

// startService creates and starts one service, through the agent if it has a process. One that has ended already gets no address.
func (p *placement) startService(ctx context.Context, spec client.ContainerCreateOptions, process *job.Process) (jobspec.StartedService, error) {
	var id string
	err := p.retry(ctx, func() (err error) {
		id, err = p.daemon.ensureContainer(ctx, spec)
		return err
	})
	if err != nil {
		return jobspec.StartedService{}, err
	}
	if process != nil {
		err = p.retry(ctx, func() error { return p.daemon.installProcess(ctx, p.helperID, id, process) })
		if err != nil {
			return jobspec.StartedService{}, err
		}
	}
	var service container.InspectResponse
	err = p.retry(ctx, func() (err error) {
		service, err = p.daemon.ensureStarted(ctx, id)
		return err
	})
	if err != nil {
		return jobspec.StartedService{}, err
	}
	return jobspec.StartedService{ID: id, Address: addressOf(service)}, nil
}

// addressOf returns the address at which the job reaches a service. It is invalid if the service has none.
func addressOf(service container.InspectResponse) netip.Addr {
	if mode := service.HostConfig.NetworkMode; mode.IsHost() || mode.IsContainer() {
		return netip.MustParseAddr("127.0.0.1")
	}
	for _, endpoint := range service.NetworkSettings.Networks {
		return cmp.Or(endpoint.IPAddress, endpoint.GlobalIPv6Address)
	}
	return netip.Addr{}
}

// installProcess copies the helper's agent into a service's container, with the process that the agent is to execute.
// The shared volume has the agent too, but also the key to the helper, which no service may have.
func (d *daemon) installProcess(ctx context.Context, helper, service string, process *job.Process) error {
	ctx, cancel := d.callContext(ctx, writeTimeout)
	defer cancel()
	agent, err := d.copyFrom(ctx, helper, job.AgentProgram)
	if err != nil {
		return err
	}
	defer agent.Close()
	return d.streamTo(ctx, service, "/", func(w io.Writer) error { return packProcess(w, tar.NewReader(agent), process.Encode()) })
}

// packProcess writes the agent and the process as a tar archive. Anyone can read them, since the service may have any user.
func packProcess(w io.Writer, agent *tar.Reader, process []byte) error {
	program, err := agent.Next()
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	// The writer keeps its first error, and Close reports it.
	_ = archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: path.Dir(job.ServiceAgent)[1:], Mode: 0o755})
	_ = archive.WriteHeader(&tar.Header{Name: job.ServiceProcessFile[1:], Mode: 0o644, Size: int64(len(process))})
	_, _ = archive.Write(process)
	_ = archive.WriteHeader(&tar.Header{Name: job.ServiceAgent[1:], Mode: 0o755, Size: program.Size})
	_, err = io.Copy(archive, agent)
	return errors.Join(err, archive.Close())
}
