package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// runInPod runs the job from the helper container of a pod.
func runInPod(ctx context.Context, wasWarm bool) error {
	return runHelper(ctx, job.OutcomeFile, func(*job.Plan) (backend, error) {
		p := &podBackend{containerBackend: containerBackend{delayFile: job.DelayFile}, wasWarm: wasWarm}
		p.services = serviceWatcher{
			noticeFile: job.NoticeFile,
			endedFile:  job.EndedServicesFile,
			logsFile:   job.ServiceLogsFile,
		}
		// The socket is abstract: under gVisor, a pod's containers share those but not socket files.
		return p, p.listen(script.Address{Network: "unix", Name: "@berth-" + rand.Text()})
	})
}

// podBackend runs a job in a pod, whose containers share a network and start as the kubelet gets to them.
type podBackend struct {
	containerBackend
	// wasWarm means that the pod was running before it had a job. Only the agent is sure of that, since a claim can fail after the Plan is written.
	wasWarm bool
}

func (p *podBackend) prepare(ctx context.Context, plan *job.Plan, log *joblog.Log) error {
	if p.wasWarm {
		log.Printf("Using a warm pod")
	}
	return p.containerBackend.prepare(ctx, plan, log)
}

func (p *podBackend) awaitBuildStart(ctx context.Context, plan *job.Plan) ([]byte, error) {
	if err := p.publishConnectInfo(); err != nil {
		return nil, err
	}
	ctx, cancel := withStartTimeout(ctx, plan)
	defer cancel()
	if err := p.awaitFile(ctx, buildStartedFile); err != nil {
		return nil, withEntrypointAdvice(err, plan)
	}
	if plan.MayPullServicesAgain() {
		for position := range plan.Services {
			if err := awaitServiceStart(ctx, position); err != nil {
				return nil, err
			}
		}
	}
	return plan.Preamble, nil
}

func (p *podBackend) scriptRunner(ctx context.Context, plan *job.Plan, log *joblog.Log, _ script.Runner) (script.Runner, error) {
	ctx, cancel := withStartTimeout(ctx, plan)
	defer cancel()
	if err := p.awaitBuildContainer(ctx, plan); err != nil {
		return nil, withEntrypointAdvice(err, plan)
	}
	return p.build, p.awaitServices(ctx, plan.Services, log)
}

// withEntrypointAdvice adds advice to an error if the image's entrypoint may be what kept the job from starting.
func withEntrypointAdvice(err error, plan *job.Plan) error {
	if errors.Is(err, errNotStarted) && plan.Build.RunsEntrypoint {
		return fmt.Errorf("%w. %s", err, job.EntrypointAdvice)
	}
	return err
}

// awaitServices waits until each service's container has started, and has opened its health port if it named one.
func (p *podBackend) awaitServices(ctx context.Context, services []job.Container, log *joblog.Log) error {
	for position, service := range services {
		log.Printf("Waiting for service %s...", service.Image)
		if err := awaitServiceStart(ctx, position); err != nil {
			return err
		}
	}
	return p.awaitHealthPorts(ctx, services, log)
}

// awaitServiceStart waits until a service's container has started. It cannot where a sandbox hides the marker files, as the helper's own shows.
func awaitServiceStart(ctx context.Context, position int) error {
	started := func(mark string) bool { return exists(filepath.Join(job.StartedDir, mark)) }
	if started(job.HelperMarker) && !pollUntil(ctx, func() bool { return started(job.ServiceMarker(position)) }) {
		return context.Cause(ctx)
	}
	return nil
}

// awaitHealthPorts waits for the ports that the services named. It fails the job if a service ends before it has opened its own.
func (p *podBackend) awaitHealthPorts(ctx context.Context, services []job.Container, log *joblog.Log) error {
	closed := closedPorts{}
	for position, service := range services {
		if service.HealthPort != 0 {
			closed[position] = []string{net.JoinHostPort("localhost", strconv.Itoa(service.HealthPort))}
		}
	}
	ended := p.services.awaitPorts(ctx, closed)
	if len(closed) == 0 {
		return nil
	}
	for position, service := range services {
		if notice, found := ended[position]; found {
			return job.Failf(gitlab.SystemFailure, "a service never opened port %d (%s). %s", service.HealthPort, job.HealthPortVariable, notice)
		}
		if len(ended) == 0 && closed[position] != nil {
			log.Warnf("Service %s did not open port %d", service.Image, service.HealthPort)
		}
	}
	return context.Cause(ctx)
}
