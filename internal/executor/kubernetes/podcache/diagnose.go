package podcache

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor/diagnose"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/registry"
)

// shortWaitTimeout lets the kubelet try once more after an error that is more often a mistake than a passing fault.
const shortWaitTimeout = 20 * time.Second

// HelperExitLag is how long the helper's exit may take to show after the build container's, when a job ends normally.
const HelperExitLag = 3 * time.Second

const schedulingAdvice = "Check the requests, node_selector and node_tolerations against the nodes: the runner's, and any that the job's KUBERNETES_* variables set"

// waitTimeout returns how long a container may wait with its current error. It is false if only poll_timeout limits that.
func (c Container) waitTimeout() (time.Duration, bool) {
	class := registry.ClassifyPullError(c.Message, c.Image)
	switch c.reason {
	case "InvalidImageName", "ErrImageNeverPull":
		return 0, true
	case "ErrImagePull", "ImagePullBackOff":
		if class == registry.ConnectionRefused {
			return shortWaitTimeout, true
		}
		return 0, class == registry.Permanent
	case "CreateContainerConfigError", "CreateContainerError":
		return shortWaitTimeout, class != registry.Transient && !strings.Contains(c.Message, "is reserved")
	}
	return 0, false
}

// FailedToPull reports whether the container's image could not be had under its pull policy.
func (c Container) FailedToPull() bool {
	return !c.Terminated && slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "RegistryUnavailable"}, c.reason)
}

// lacksShell reports whether this is a build container with no sh. CRI-O says so while it creates one, and containerd when it starts it.
func (c Container) lacksShell() bool {
	return c.Kind == BuildContainer && job.MissingProgram(c.Message) == "sh"
}

func (c Container) noShellFailure() *job.Failure {
	return job.Failf(gitlab.ConfigurationError, "the image %q has no `sh` on its PATH, so it cannot run a script", c.Image)
}

// waitFailure explains a container that is waiting with an error.
func (c Container) waitFailure() *job.Failure {
	if c.lacksShell() {
		return c.noShellFailure()
	}
	if !strings.Contains(c.reason, "Image") {
		return job.Failf(gitlab.SystemFailure, "the %s container cannot be created: %s", c.Name, c.Message)
	}
	advice := registry.Permanent.Advice()
	cause := job.CauseImage
	if c.Name == jobpod.StepRunnerInitName { // the cell's other jobs can do without it
		advice = "Check the runner's step_runner_image"
	} else if c.Kind == HelperContainer || c.Kind == InitContainer {
		advice = "Check the runner's agent_image and helper_image"
		cause = job.CauseRegistry
	}
	if _, limited := c.waitTimeout(); !limited {
		advice = registry.Transient.Advice() + ", or raise poll_timeout"
		cause = job.CauseRegistry
	}
	return job.Failf(gitlab.ImagePullFailure, "the image %q for the %s container cannot be pulled: %s. %s", c.Image, c.Name, c.Message, advice).WithCause(cause)
}

// podRuntime is how a container's end is explained in a pod.
var podRuntime = diagnose.Runtime{
	BuildMemoryAdvice:   jobpod.MemoryAdvice,
	HelperMemoryAdvice:  "Raise helper_memory_limit in the runner's [runners.kubernetes]",
	ServiceMemoryAdvice: "Raise service_memory_limit in the runner's [runners.kubernetes]",
	DescribeArchitecture: func(c diagnose.Container) string {
		return fmt.Sprintf("the image %q for the %s container is built for another architecture than its node's (exec format error). "+
			"Use a multi-architecture image, or choose nodes with the runner's node_selector", c.Image, c.Name)
	},
}

// outOfMemory reports whether the container was killed for lack of memory.
// That is true only if the pod is not being deleted or evicted, which ends a container in the same way.
func (c Container) outOfMemory() bool {
	return c.Terminated && c.ExitCode != 0 && c.reason == "OOMKilled" || c.killedWithoutReason()
}

func (c Container) killedWithoutReason() bool {
	return c.Terminated && c.ExitCode == diagnose.ExitCodeKilled && c.reason == "Error"
}

// forDiagnosis returns a container that has exited. The lines are the end of its log.
func (c Container) forDiagnosis(lines string) diagnose.Container {
	ended := diagnose.Container{Name: c.Name, Image: c.Image, ExitCode: c.ExitCode, MemoryLimit: c.memoryLimit, LastLines: lines}
	switch {
	case c.killedWithoutReason():
		ended.MemoryKill = diagnose.ProbableMemoryKill
	case c.outOfMemory():
		ended.MemoryKill = diagnose.CertainMemoryKill
	}
	return ended
}

// exitFailure explains a container that exited before the job had ended.
func (c Container) exitFailure() *job.Failure {
	ended := c.forDiagnosis(LastLines(c.Message))
	switch {
	case c.outOfMemory() && c.Kind == BuildContainer:
		return podRuntime.BuildOutOfMemory(ended)
	case c.outOfMemory():
		return podRuntime.HelperOutOfMemory(ended)
	case diagnose.ShowsWrongArchitecture(c.Message):
		return podRuntime.WrongArchitecture(ended)
	case c.lacksShell():
		return c.noShellFailure()
	case c.Name == jobpod.StepRunnerInitName:
		return job.Failf(gitlab.Unsupported, "the job's `run:` steps need GitLab's %s program, and the runner's step_runner_image %q cannot copy %s: %s",
			job.StepRunnerProgram, c.Image, job.StepRunnerInImage, cmp.Or(ended.LastLines, c.reason))
	case c.Kind == HelperContainer && strings.Contains(c.Message, job.AgentProgram):
		return job.Failf(gitlab.SystemFailure, "the runner's agent_image %q cannot run %s: %s", c.Image, job.AgentProgram, c.Message)
	}
	return job.Failf(gitlab.SystemFailure, "the %s container ended with exit code %d before the job did: %s",
		c.Name, c.ExitCode, cmp.Or(ended.LastLines, c.reason))
}

// FatalFailure returns why a pod that has not ended will never finish its job, or nil.
func (p *Pod) FatalFailure(now time.Time) *job.Failure {
	for _, container := range p.Containers {
		if timeLimit, limited := container.waitTimeout(); limited && now.Sub(container.waitErrorSince) >= timeLimit {
			return container.waitFailure()
		}
	}
	// A helper whose build container was killed notices by itself, and first uploads what the job left.
	if build := p.Container(jobpod.BuildName); build.Terminated && build.ExitCode != 0 && !build.outOfMemory() && !p.Terminating() {
		return build.exitFailure()
	}
	return nil
}

// BuildExitedEarly reports whether the build container has exited with 0 and the helper has not followed, as it does at a job's end.
func (p *Pod) BuildExitedEarly(now time.Time) bool {
	build := p.Container(jobpod.BuildName)
	return build.Terminated && build.ExitCode == 0 && now.Sub(build.endedAt) >= HelperExitLag && !p.Terminating()
}

// EarlyExitFailure explains a build container that exited with 0 before the job had ended. The lines are the end of its log.
func (c Container) EarlyExitFailure(lines string) *job.Failure {
	return podRuntime.BuildExited(c.forDiagnosis(lines))
}

// Started reports whether no container is still waiting.
func (p *Pod) Started() bool {
	for _, container := range p.Containers {
		if !container.Running && !container.Terminated {
			return false
		}
	}
	return true
}

// PendingFailure returns what the pod's status says about why it has not started, or nil if only events can tell.
func (p *Pod) PendingFailure() *job.Failure {
	if p.Node == "" {
		return job.Failf(gitlab.SystemFailure, "no node was found for it: %s %s",
			cmp.Or(p.unschedulable, "no scheduler has looked at it."), schedulingAdvice).WithCause(job.CauseUnschedulable)
	}
	for _, container := range p.Containers {
		if !container.waitErrorSince.IsZero() {
			return container.waitFailure()
		}
	}
	return nil
}

// DisruptionFailure explains a pod that the cluster has evicted, preempted or lost. It is nil if the status shows none of these.
func (p *Pod) DisruptionFailure() *job.Failure {
	var what string
	cause := job.CauseEvicted
	detail := cmp.Or(p.message, p.disruptionMessage)
	switch {
	case p.reason == "DeadlineExceeded":
		return job.Failf(gitlab.ExecutionTimeout, "the job's pod ran past its deadline")
	case p.disruption == corev1.PodReasonPreemptionByScheduler, p.reason == "Preempting":
		what = "was preempted by a pod of higher priority (" + detail + "). Raise the runner's priority_class_name"
		cause = job.CausePreempted
	case p.disruption == "DeletionByTaintManager", p.disruption == "DeletionByPodGC", p.reason == "NodeLost":
		what = "lost its node " + p.Node + " (" + detail + ")"
		cause = job.CauseNodeLost
	case p.disruption == "EvictionByEvictionAPI":
		what = "was evicted from node " + p.Node + ", as happens when a node is drained"
	case p.reason == "Evicted":
		what = "was evicted by node " + p.Node + " (" + strings.TrimSpace(detail) + "). Have the runner's requests cover what the job uses"
	case p.disruption != "", p.reason != "":
		what = "was ended by node " + p.Node + " (" + cmp.Or(detail, p.reason, p.disruption) + ")"
	default:
		return nil
	}
	return job.Failf(gitlab.SystemFailure, "the job's pod %s. %s", what, job.RetryAdvice).WithCause(cause)
}

// EndFailure explains a pod that has ended and whose agent has not reported. It is not certain if a later status may say more.
func (p *Pod) EndFailure() (_ *job.Failure, certain bool) {
	outcome, hasOutcome := p.AgentOutcome()
	build := p.Container(jobpod.BuildName)
	helper := p.Container(jobpod.HelperName)
	if failure := p.DisruptionFailure(); failure != nil {
		return failure, true
	}
	switch {
	case hasOutcome && !outcome.Interrupted:
		return outcome.Failure, true
	case build.outOfMemory() && !build.killedWithoutReason():
		return build.exitFailure(), true
	case p.Terminating():
		return job.Failf(gitlab.SystemFailure, "the job's pod %s was deleted while the job needed it. %s", p.Name, job.RetryAdvice).WithCause(job.CauseDeleted), true
	case build.killedWithoutReason() && helper.killedWithoutReason():
		return job.Failf(gitlab.SystemFailure, "the job's containers were all killed, with no reason given. Node %s may have run out of memory, or stopped the pod. %s", p.Node, job.RetryAdvice), true
	case helper.Terminated && !hasOutcome:
		return helper.exitFailure(), true
	}
	for _, container := range p.Containers {
		if (container.Kind == InitContainer || container.Kind == BuildContainer) && container.Terminated && container.ExitCode != 0 {
			return container.exitFailure(), true
		}
	}
	if failure := p.PendingFailure(); failure != nil {
		return failure, true
	}
	return cmp.Or(outcome.Failure, job.Failf(gitlab.SystemFailure, "the job's pod ended without a result")), false
}

// DescribeFailedServices returns a notice for each service that has exited with an error, or "".
func (p *Pod) DescribeFailedServices() string {
	var notices []string
	for _, c := range p.Containers {
		if c.Kind == ServiceContainer && c.Terminated && c.ExitCode != 0 {
			notices = append(notices, c.DescribeServiceExit(LastLines(c.Message)))
		}
	}
	return strings.Join(notices, "\n")
}

// DescribeServiceExit returns the notice for a service that has exited. The lines are the end of its log.
func (c Container) DescribeServiceExit(lines string) string {
	return podRuntime.DescribeService(c.forDiagnosis(lines))
}

// LastLines returns the whole lines of a container's termination message.
func LastLines(message string) string {
	// The kubelet cuts at 2 KiB, perhaps inside a secret, which could then not be masked.
	if len(message) > 2000 {
		_, message, _ = strings.Cut(message, "\n")
	}
	return message
}
