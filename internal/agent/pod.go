package agent

import (
	"context"
	"crypto/rand"
	"net"
	"path/filepath"
	"strconv"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

func runInPod(ctx context.Context) error {
	return runHelper(ctx, job.OutcomeFile, func(*job.Plan) (place, error) {
		p := &pod{containers{services: services{noticeFile: job.NoticeFile, logsFile: job.ServiceLogsFile}}}
		// The socket is abstract: under gVisor, a pod's containers share those but not socket files.
		return p, p.invite(script.Address{Network: "unix", Name: "@berth-" + rand.Text()})
	})
}

// pod is a place where the containers share a network, and start as the kubelet gets to them.
type pod struct{ containers }

func (p *pod) scripts(ctx context.Context, plan *job.Plan, log *joblog.Log, _ script.Runner) (script.Runner, error) {
	ctx, cancel := starting(ctx, plan)
	defer cancel()
	if err := p.admit(ctx, plan, log); err != nil {
		return nil, err
	}
	return p.build, p.awaitServices(ctx, plan.Services, log)
}

// awaitServices returns once each service's image is there and its container starts, and its port, if it named one, is open.
func (p *pod) awaitServices(ctx context.Context, services []job.Container, log *joblog.Log) error {
	started := func(mark string) bool { return exists(filepath.Join(job.StartedDir, mark)) }
	// A sandbox may hide the marks. The helper's own shows whether this one does.
	visible := started(job.HelperMark)
	for position, service := range services {
		log.Printf("Waiting for service %s...", service.Image)
		if visible && !eventually(ctx, func() bool { return started(job.ServiceMark(position)) }) {
			return context.Cause(ctx)
		}
	}
	for _, service := range services {
		if service.HealthPort != 0 && !p.services.await(ctx, net.JoinHostPort("localhost", strconv.Itoa(service.HealthPort))) {
			log.Warnf("Service %s did not open port %d", service.Image, service.HealthPort)
			return context.Cause(ctx)
		}
	}
	return nil
}
