// Package diagnose explains a container that ended before its job did, in the same way for Kubernetes and for Docker.
// An executor finds out how the container ended. This package decides the failure's reason, cause, exit code and words.
package diagnose

import (
	"fmt"
	"strings"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// ExitCodeKilled is the exit code of a process that got SIGKILL.
const ExitCodeKilled = 137

// MemoryKill says whether a container was killed for lack of memory.
type MemoryKill int

const (
	// NoMemoryKill is any other end.
	NoMemoryKill MemoryKill = iota
	// ProbableMemoryKill is a SIGKILL for which the runtime gives no reason.
	ProbableMemoryKill
	// CertainMemoryKill is one that the runtime has reported.
	CertainMemoryKill
)

// Container is one that has ended.
type Container struct {
	Name, Image string
	ExitCode    int
	MemoryKill  MemoryKill
	// MemoryLimit is as people write it, or empty for none.
	MemoryLimit string
	// LastLines is the end of its log, or empty.
	LastLines string
}

// Runtime has all that differs between the executors.
type Runtime struct {
	// The advice says how to give each kind of container more memory.
	BuildMemoryAdvice, HelperMemoryAdvice, ServiceMemoryAdvice string
	// DescribeArchitecture says that the container's image is for another architecture.
	DescribeArchitecture func(Container) string
	// ExitFailsScript makes a build container's exit a failure of the script, with that exit code, rather than of the system.
	// gitlab-runner does so on Docker, where that container is the script's process, and not on Kubernetes. Jobs' `retry:` rules rely on both.
	ExitFailsScript bool
}

// BuildOutOfMemory explains a build container that has a MemoryKill. That is the script's failure, since a retry would not help.
func (r Runtime) BuildOutOfMemory(build Container) *job.Failure {
	return &job.Failure{
		Reason:   gitlab.ScriptFailure,
		Cause:    job.CauseOutOfMemory,
		ExitCode: ExitCodeKilled,
		Message:  build.describeMemoryKill(r.BuildMemoryAdvice),
	}
}

// HelperOutOfMemory explains one of the runner's own containers that has a MemoryKill.
func (r Runtime) HelperOutOfMemory(helper Container) *job.Failure {
	return job.Failf(gitlab.SystemFailure, "%s", helper.describeMemoryKill(r.HelperMemoryAdvice)).WithCause(job.CauseOutOfMemory)
}

// WrongArchitecture explains a container whose output satisfies ShowsWrongArchitecture. It has the reason of any other exit.
func (r Runtime) WrongArchitecture(c Container) *job.Failure {
	return r.exitFailure(c, r.DescribeArchitecture(c))
}

// BuildExited explains a build container whose entrypoint has exited.
func (r Runtime) BuildExited(build Container) *job.Failure {
	message := fmt.Sprintf("the build container (%s) ended with exit code %d before the job did. %s%s",
		build.Image, build.ExitCode, job.EntrypointAdvice, QuoteLines(build.LastLines))
	return r.exitFailure(build, message)
}

func (r Runtime) exitFailure(c Container, message string) *job.Failure {
	if r.ExitFailsScript {
		return &job.Failure{Reason: gitlab.ScriptFailure, ExitCode: c.ExitCode, Message: message}
	}
	return job.Failf(gitlab.SystemFailure, "%s", message)
}

// DescribeService returns the notice for a service that has ended, which does not fail its job.
func (r Runtime) DescribeService(service Container) string {
	cause := service.describeMemoryKill(r.ServiceMemoryAdvice)
	return job.DescribeServiceExit(service.Name, service.Image, service.ExitCode, cause, service.LastLines)
}

// describeMemoryKill returns "" for NoMemoryKill.
func (c Container) describeMemoryKill(advice string) string {
	switch c.MemoryKill {
	case CertainMemoryKill:
		return job.OutOfMemory(c.Name, c.MemoryLimit, advice)
	case ProbableMemoryKill:
		return job.ProbablyOutOfMemory(c.Name, c.MemoryLimit, advice)
	default:
		return ""
	}
}

// ShowsWrongArchitecture reports whether a container's output says that the kernel cannot run its program.
func ShowsWrongArchitecture(output string) bool { return strings.Contains(output, "exec format error") }

// QuoteLines returns the end of a message that quotes a container's log, or "" if that is empty.
func QuoteLines(lines string) string {
	if lines == "" {
		return ""
	}
	return ". Its last lines:\n" + lines
}
