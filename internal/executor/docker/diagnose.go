package docker

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/berth-ci/berth/internal/executor/diagnose"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// tailLines is how many of an ended container's last lines go into the job's log.
	tailLines = 20
	// maxTailBytes bounds those lines, in bytes.
	maxTailBytes = 4 << 10
)

// dockerRuntime is how a container's end is explained on Docker.
var dockerRuntime = diagnose.Runtime{
	BuildMemoryAdvice:   jobspec.MemoryAdvice,
	HelperMemoryAdvice:  jobspec.MemoryAdvice,
	ServiceMemoryAdvice: "Raise service_memory in the runner's [runners.docker]",
	DescribeArchitecture: func(c diagnose.Container) string {
		return fmt.Sprintf("the image %q is built for another architecture than the daemon's (exec format error)", c.Image)
	},
	ExitFailsScript: true,
}

// exitInfo is what a container shows of how it ended.
type exitInfo struct {
	// State is nil if the container was removed.
	*container.State
	image       string
	memoryLimit int64
	lastLines   string
}

func (p *placement) exitInfoOf(ctx context.Context, found container.InspectResponse) exitInfo {
	if found.State == nil {
		return exitInfo{}
	}
	log := p.daemon.lastLines(ctx, found.ID, tailLines, false)
	lines := p.record.Mask(strings.TrimSpace(string(log)))
	lines = lines[max(len(lines)-maxTailBytes, 0):] // only after masking, since half a secret would not be masked
	return exitInfo{
		State:       found.State,
		image:       found.Config.Labels[jobspec.ImageLabel],
		memoryLimit: found.HostConfig.Memory,
		lastLines:   strings.ToValidUTF8(lines, ""),
	}
}

func (r exitInfo) outOfMemory() bool {
	return r.State != nil && !r.Running && r.OOMKilled && r.ExitCode != 0
}

// named returns a container that still exists, for diagnosis under that name.
func (r exitInfo) named(name string) diagnose.Container {
	ended := diagnose.Container{
		Name:        name,
		Image:       r.image,
		ExitCode:    r.ExitCode,
		MemoryLimit: job.FormatLimit(r.memoryLimit),
		LastLines:   r.lastLines,
	}
	if r.outOfMemory() {
		ended.MemoryKill = diagnose.CertainMemoryKill
	}
	return ended
}

// diagnose explains a job whose agent has ended without reporting.
func (p *placement) diagnose(ctx context.Context, helper container.InspectResponse, outcome job.Outcome) *job.Failure {
	build := p.daemon.inspectWithRetry(ctx, p.BuildName()) // if it has gone, that is the cause
	if build.State != nil && build.State.Running {         // the agent may have seen its end before the daemon has
		waiting, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		p.daemon.awaitExit(waiting, build.ID)
		build, _ = p.daemon.inspect(ctx, build.ID)
	}
	failure := explainExit(outcome, p.exitInfoOf(ctx, helper), p.exitInfoOf(ctx, build))
	_, notice, _ := p.endedServices(ctx) // the failure stands without it
	if notice != "" {
		failure.Message += "\n" + notice
	}
	return failure
}

// explainExit explains a job's end from its agent's outcome, which may be zero, and from the states of its two containers.
func explainExit(outcome job.Outcome, helper, build exitInfo) *job.Failure {
	hasOutcome := outcome.Failure != nil
	switch {
	case hasOutcome && !outcome.Interrupted:
		return outcome.Failure
	case helper.State == nil || helper.Status == container.StateRemoving || helper.Dead:
		return job.Failf(gitlab.SystemFailure, "the job's helper container was removed while the job needed it").WithCause(job.CauseDeleted)
	case !hasOutcome && helper.outOfMemory():
		return dockerRuntime.HelperOutOfMemory(helper.named("helper"))
	case !hasOutcome:
		return job.Failf(gitlab.SystemFailure, "the job's helper container ended with exit code %d and no result. "+
			"It was killed, or its daemon or machine restarted%s", helper.ExitCode, diagnose.QuoteLines(helper.lastLines))
	case wasSignalled(outcome.Failure):
		return job.Failf(gitlab.SystemFailure, "the job's helper container was stopped by something other than its manager, "+
			"such as a restart of the Docker daemon. With live-restore, jobs outlive that")
	}
	return buildFailure(build)
}

// buildFailure explains a job whose agent lost its build container, or never heard from it.
func buildFailure(build exitInfo) *job.Failure {
	if build.State == nil {
		return job.Failf(gitlab.SystemFailure, "the job's build container was removed while the job needed it").WithCause(job.CauseDeleted)
	}
	ended := build.named("build")
	killed := build.ExitCode == diagnose.ExitCodeKilled
	switch {
	case build.outOfMemory():
		return dockerRuntime.BuildOutOfMemory(ended)
	case build.Running:
		return job.Failf(gitlab.ConfigurationError, "the entrypoint of the image %q did not run the job's script. %s%s",
			build.image, job.EntrypointAdvice, diagnose.QuoteLines(build.lastLines))
	case diagnose.ShowsWrongArchitecture(build.lastLines):
		return dockerRuntime.WrongArchitecture(ended)
	case killed && build.memoryLimit > 0:
		ended.MemoryKill = diagnose.ProbableMemoryKill
		return dockerRuntime.BuildOutOfMemory(ended)
	case killed:
		return job.Failf(gitlab.SystemFailure, "the job's build container was killed")
	}
	return dockerRuntime.BuildExited(ended)
}

// endedServices describes each service that has ended. The notice describes only those that have failed, and may be empty.
func (p *placement) endedServices(ctx context.Context) (ended job.EndedServices, notice string, err error) {
	services, err := p.services(ctx)
	if err != nil {
		return nil, "", err
	}
	ended = job.EndedServices{}
	var failures []string
	for _, service := range services {
		found, err := p.daemon.inspect(ctx, service.ID)
		if isConnectionError(err) {
			return nil, "", err
		}
		if err != nil || found.State.Running {
			continue
		}
		dead := p.exitInfoOf(ctx, found)
		position, _ := job.ParseServiceMarker(found.Name)
		ended[position] = dockerRuntime.DescribeService(dead.named(service.Labels[jobspec.ServiceLabel]))
		if dead.ExitCode != 0 {
			failures = append(failures, ended[position])
		}
	}
	return ended, strings.Join(failures, "\n"), nil
}
