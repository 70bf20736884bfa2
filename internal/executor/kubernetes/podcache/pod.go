package podcache

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/job"
)

// PerJobNamespaceLabel marks a pod whose namespace was created for its job, and must be deleted with it.
const PerJobNamespaceLabel = "berth-ci.github.io/own-namespace"

// Key identifies a pod within a cluster.
type Key struct{ Namespace, Name string }

// KeyOf returns a pod's key.
func KeyOf(pod *corev1.Pod) Key { return Key{pod.Namespace, pod.Name} }

// Pod is the part of a pod that the manager keeps in memory.
type Pod struct {
	Key
	UID           types.UID
	Owner         job.Owner
	Manager       string
	JobID         string
	ConcurrentIDs job.ConcurrentIDs
	// Created is when the pod was created or, if it was warm, claimed.
	Created time.Time
	Node    string
	Size    capacity.Size
	// BuildRequests are those of the build container alone.
	BuildRequests executor.Requests
	// PerJobNamespace means that the pod's namespace was made for its job.
	PerJobNamespace bool
	// Warm is nil unless the pod was started before its job was known.
	Warm *WarmState
	// SizingKey is empty unless the job's requests are sized.
	SizingKey string
	// KeptUntil is zero unless the pod has been marked as kept.
	KeptUntil time.Time
	// deadlineSeconds is activeDeadlineSeconds, which counts from startTime. Either may be zero.
	deadlineSeconds int64
	startTime       time.Time
	// hasOutsideVolume means that a volume may keep it from starting.
	hasOutsideVolume bool

	Phase           corev1.PodPhase
	reason, message string
	// unschedulable is the scheduler's explanation.
	unschedulable string
	// disruption is the reason of the DisruptionTarget condition.
	disruption, disruptionMessage string
	Containers                    []Container
	// EverStarted is true if any state of the pod has shown a container that was created.
	EverStarted bool
	// BuildCreated is the same for the job's build container. The agent may start sooner, but runs no hook or script without that.
	BuildCreated bool

	// helperCreated is the same for the helper.
	helperCreated bool

	// DeletionDeadline is when the grace period of a terminating pod ends, by this manager's clock.
	DeletionDeadline time.Time
	// Deleted means that the pod no longer exists.
	Deleted bool
	// deletionMissed means that it was deleted while the watch was broken, so this state may not have been its last.
	deletionMissed bool
}

// ContainerKind says what a container is for.
type ContainerKind int

// The kinds of container.
const (
	ServiceContainer ContainerKind = iota
	BuildContainer
	HelperContainer
	InitContainer
	// InjectedContainer was added by a patch or by admission.
	InjectedContainer
)

// Container is the part of a container's spec and status that the manager keeps.
type Container struct {
	Name, Image string
	Kind        ContainerKind
	memoryLimit string
	// Position is a service's place in the plan.
	Position int
	// HealthChecked means that the script may be waiting for this service's port.
	HealthChecked bool

	Running, Terminated bool
	ExitCode            int
	// reason and Message are why it waits, or why it ended.
	reason, Message string
	// waitErrorSince is when it began to wait with an error, such as a failed pull. It is zero for a normal start.
	waitErrorSince time.Time
	// endedAt is when it was first seen to be terminated.
	endedAt time.Time
}

// newPod returns the state of a pod. The previous state, if any, supplies what the kubelet does not repeat.
func newPod(pod *corev1.Pod, before *Pod, now time.Time) *Pod {
	if before == nil || before.UID != pod.UID {
		before = &Pod{}
	}
	state := &Pod{
		Key:              KeyOf(pod),
		UID:              pod.UID,
		Owner:            job.Owner(pod.Labels[jobpod.OwnerLabel]),
		Manager:          pod.Labels[jobpod.ManagerLabel],
		JobID:            pod.Labels[jobpod.JobLabel],
		Created:          pod.CreationTimestamp.Time,
		Node:             pod.Spec.NodeName,
		PerJobNamespace:  pod.Labels[PerJobNamespaceLabel] == "true",
		Phase:            pod.Status.Phase,
		reason:           pod.Status.Reason,
		message:          pod.Status.Message,
		Size:             capacity.SizeOf(pod, capacity.SecretCount),
		SizingKey:        pod.Annotations[jobpod.SizingKeyAnnotation],
		KeptUntil:        jobpod.KeptUntil(pod.Labels),
		Warm:             newWarmState(pod, before.Warm, now),
		EverStarted:      before.EverStarted,
		BuildCreated:     before.BuildCreated,
		helperCreated:    before.helperCreated,
		DeletionDeadline: before.DeletionDeadline,
	}
	if state.IsIdle() {
		state.Size = capacity.SizeOf(pod)
	} else if state.Warm != nil {
		state.Created = state.Warm.claimedAt
	}
	if pod.Spec.ActiveDeadlineSeconds != nil && pod.Status.StartTime != nil {
		state.deadlineSeconds = *pod.Spec.ActiveDeadlineSeconds
		state.startTime = pod.Status.StartTime.Time
	}
	state.hasOutsideVolume = slices.ContainsFunc(pod.Spec.Volumes, isOutsideVolume)
	_ = json.Unmarshal([]byte(pod.Annotations[jobpod.ConcurrentIDsAnnotation]), &state.ConcurrentIDs) // at worst, two jobs share a number
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && (state.DeletionDeadline.IsZero() || *grace == 0) {
		state.DeletionDeadline = now.Add(time.Duration(*grace) * time.Second)
	}
	for _, condition := range pod.Status.Conditions {
		switch {
		case condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse:
			state.unschedulable = condition.Message
		case condition.Type == corev1.DisruptionTarget && condition.Status == corev1.ConditionTrue:
			state.disruption = condition.Reason
			state.disruptionMessage = condition.Message
		}
	}

	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for position, spec := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		container := Container{Name: spec.Name, Image: spec.Image, Kind: kindOf(&spec, position < len(pod.Spec.InitContainers))}
		container.Position, _ = jobpod.ServicePosition(&spec)
		container.HealthChecked = slices.ContainsFunc(spec.Env, func(variable corev1.EnvVar) bool { return variable.Name == job.HealthPortVariable })
		if requests := spec.Resources.Requests; container.Kind == BuildContainer {
			state.BuildRequests = executor.Requests{MilliCPU: requests.Cpu().MilliValue(), MemoryBytes: requests.Memory().Value()}
		}
		if limit, ok := spec.Resources.Limits[corev1.ResourceMemory]; ok {
			container.memoryLimit = limit.String()
		}
		if i := slices.IndexFunc(statuses, func(status corev1.ContainerStatus) bool { return status.Name == spec.Name }); i >= 0 {
			status := statuses[i]
			if container.Kind == BuildContainer && state.Warm.isToBeReplaced(status) {
				state.Warm.replacementFailed = status.State.Terminated != nil && pod.DeletionTimestamp == nil
				status = corev1.ContainerStatus{State: corev1.ContainerState{Waiting: status.State.Waiting}}
			}
			container.setState(status.State, before.Container(spec.Name), now)
			wasCreated := status.ContainerID != "" || container.Running || status.LastTerminationState.Terminated != nil
			if wasCreated && container.Kind != InitContainer {
				state.EverStarted = true
			}
			if wasCreated && container.Kind == HelperContainer {
				state.helperCreated = true
			}
			if wasCreated && container.Kind == BuildContainer && !state.IsIdle() {
				state.BuildCreated = true
			}
		}
		state.Containers = append(state.Containers, container)
	}
	return state
}

func kindOf(spec *corev1.Container, isInit bool) ContainerKind {
	switch {
	case isInit && spec.RestartPolicy == nil:
		return InitContainer
	case spec.Name == jobpod.BuildName:
		return BuildContainer
	case spec.Name == jobpod.HelperName:
		return HelperContainer
	case slices.ContainsFunc(spec.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == jobpod.StartedVolume }):
		return ServiceContainer
	}
	return InjectedContainer
}

// setState copies a container's state from the pod's status.
func (c *Container) setState(state corev1.ContainerState, before Container, now time.Time) {
	switch {
	case state.Running != nil:
		c.Running = true
	case state.Terminated != nil:
		c.Terminated = true
		c.ExitCode = int(state.Terminated.ExitCode)
		c.endedAt = cmp.Or(before.endedAt, now)
		c.reason = state.Terminated.Reason
		c.Message = strings.TrimSpace(state.Terminated.Message)
	case state.Waiting != nil && state.Waiting.Reason != "ContainerCreating" && state.Waiting.Reason != "PodInitializing":
		c.reason = state.Waiting.Reason
		c.Message = state.Waiting.Message
		c.waitErrorSince = now
		if !before.waitErrorSince.IsZero() {
			c.waitErrorSince = before.waitErrorSince
		}
		// Between tries, an older kubelet says only that it is backing off.
		if c.reason == "ImagePullBackOff" && before.reason == "ErrImagePull" {
			c.reason = before.reason
			c.Message = before.Message
		}
	}
}

// asMissedDeletion returns a copy of the state for a pod that has been deleted, and whose last state was not seen.
func (p *Pod) asMissedDeletion() *Pod {
	last := *p
	last.Deleted = true
	last.deletionMissed = true
	return &last
}

// Container returns the container of that name, or the zero state.
func (p *Pod) Container(name string) Container {
	for _, container := range p.Containers {
		if container.Name == name {
			return container
		}
	}
	return Container{}
}

// Terminating reports whether the pod is being deleted, or has been.
func (p *Pod) Terminating() bool { return p.Deleted || !p.DeletionDeadline.IsZero() }

// Ended reports whether the helper has exited or is gone. Services and sidecars never exit, so the phase alone cannot tell.
func (p *Pod) Ended() bool {
	return p.Deleted || p.Phase == corev1.PodFailed || p.Phase == corev1.PodSucceeded || p.Container(jobpod.HelperName).Terminated
}

// AgentOutcome returns the outcome in the helper's termination message, if there is one.
func (p *Pod) AgentOutcome() (job.Outcome, bool) {
	if helper := p.Container(jobpod.HelperName); helper.Terminated {
		return job.DecodeOutcome([]byte(helper.Message))
	}
	return job.Outcome{}, false
}

// AgentHasLog reports whether the agent runs and writes the job's log, as it does once the build container has started.
func (p *Pod) AgentHasLog() bool {
	build := p.Container(jobpod.BuildName)
	return p.Container(jobpod.HelperName).Running && (build.Running || build.Terminated)
}

// NeverRan reports whether it is proved that none of the job's code has run. The build container was never created, and the pod was deleted
// without ever having a node, or its kubelet has failed it, or its agent has given up. What the garbage collector says of a lost node's pod is no proof.
// In a warm pod, whose containers ran before it had a job, the proof is the helper's exit code.
func (p *Pod) NeverRan() bool {
	if p.GaveUpWhileWarm() {
		return true
	}
	if p.BuildCreated || p.deletionMissed {
		return false
	}
	neverScheduled := p.Deleted && p.Node == ""
	outcome, _ := p.AgentOutcome()
	return neverScheduled || p.failedByKubelet() || outcome.Unstarted
}

// AgentRanNothing reports whether it is proved that no hook or script has run, although the job's containers may have started.
func (p *Pod) AgentRanNothing() bool {
	return p.helperExitedUnstarted() || !p.helperCreated && !p.deletionMissed && p.failedByKubelet()
}

func (p *Pod) helperExitedUnstarted() bool {
	helper := p.Container(jobpod.HelperName)
	return helper.Terminated && helper.ExitCode == job.ExitUnstarted
}

func (p *Pod) failedByKubelet() bool {
	return p.Phase == corev1.PodFailed && p.disruption != "DeletionByPodGC" && p.reason != "NodeLost"
}
