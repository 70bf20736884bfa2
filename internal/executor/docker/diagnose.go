package docker

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// tailLines is how many of an ended container's last lines go into the job's log.
	tailLines = 20
	// maxTailBytes bounds those lines, in bytes.
	maxTailBytes = 4 << 10
	// exitCodeKilled is the exit code of a process that got SIGKILL.
	exitCodeKilled = 137
)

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
		message := job.OutOfMemory("helper", job.FormatLimit(helper.memoryLimit), jobspec.MemoryAdvice)
		return job.Failf(gitlab.SystemFailure, "%s", message).WithCause(job.CauseOutOfMemory)
	case !hasOutcome:
		return job.Failf(gitlab.SystemFailure, "the job's helper container ended with exit code %d and no result. "+
			"It was killed, or its daemon or machine restarted%s", helper.ExitCode, lastLinesSuffix(helper.lastLines))
	case wasSignalled(outcome.Failure):
		return job.Failf(gitlab.SystemFailure, "the job's helper container was stopped by something other than its manager, "+
			"such as a restart of the Docker daemon. With live-restore, jobs outlive that")
	}
	return buildFailure(build)
}

// buildFailure explains a job whose agent lost its build container, or never heard from it.
func buildFailure(build exitInfo) *job.Failure {
	limit := job.FormatLimit(build.memoryLimit)
	switch {
	case build.State == nil:
		return job.Failf(gitlab.SystemFailure, "the job's build container was removed while the job needed it").WithCause(job.CauseDeleted)
	case build.outOfMemory():
		return outOfMemoryFailure(job.OutOfMemory("build", limit, jobspec.MemoryAdvice))
	case build.Running:
		return job.Failf(gitlab.ConfigurationError, "the entrypoint of the image %q did not run the job's script. %s%s",
			build.image, job.EntrypointAdvice, lastLinesSuffix(build.lastLines))
	case showsWrongArchitecture(build.lastLines):
		return job.Failf(gitlab.ConfigurationError, "the image %q is built for another architecture than the daemon's (exec format error)",
			build.image)
	case build.ExitCode == exitCodeKilled && build.memoryLimit > 0:
		return outOfMemoryFailure(job.ProbablyOutOfMemory("build", limit, jobspec.MemoryAdvice))
	case build.ExitCode == exitCodeKilled:
		return job.Failf(gitlab.SystemFailure, "the job's build container was killed")
	}
	failure := job.Failf(gitlab.ScriptFailure, "the build container (%s) ended with exit code %d before the job did. %s%s",
		build.image, build.ExitCode, job.EntrypointAdvice, lastLinesSuffix(build.lastLines))
	failure.ExitCode = build.ExitCode
	return failure
}

func outOfMemoryFailure(message string) *job.Failure {
	return &job.Failure{Reason: gitlab.ScriptFailure, Cause: job.CauseOutOfMemory, ExitCode: exitCodeKilled, Message: message}
}

// lastLinesSuffix returns the end of a message that quotes a container's log, or "" if that is empty.
func lastLinesSuffix(lines string) string {
	if lines == "" {
		return ""
	}
	return fmt.Sprintf(". Its last lines:\n%s", lines)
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
		name := service.Labels[jobspec.ServiceLabel]
		var why string
		if dead.outOfMemory() {
			why = job.OutOfMemory(name, job.FormatLimit(dead.memoryLimit), "Raise service_memory in the runner's [runners.docker]")
		}
		position, _ := job.ParseServiceMarker(found.Name)
		ended[position] = job.DescribeServiceExit(name, dead.image, dead.ExitCode, why, dead.lastLines)
		if dead.ExitCode != 0 {
			failures = append(failures, ended[position])
		}
	}
	return ended, strings.Join(failures, "\n"), nil
}
