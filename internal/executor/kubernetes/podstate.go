package kubernetes

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/job"
)

type podKey struct{ namespace, name string }

func keyOf(pod *corev1.Pod) podKey { return podKey{pod.Namespace, pod.Name} }

// podState is the part of a pod that the manager keeps in memory.
type podState struct {
	podKey
	uid           types.UID
	owner         job.Owner
	manager       string
	jobID         string
	concurrentIDs job.ConcurrentIDs
	created       time.Time
	node          string
	size          capacity.Size
	// perJobNamespace means that the pod's namespace was made for its job.
	perJobNamespace bool

	phase           corev1.PodPhase
	reason, message string
	// unschedulable is the scheduler's explanation.
	unschedulable string
	// disruption is the reason of the DisruptionTarget condition.
	disruption, disruptionMessage string
	containers                    []containerState
	// everStarted is true if any state of the pod has shown a container that was created.
	everStarted bool

	// deletionDeadline is when the grace period of a terminating pod ends, by this manager's clock.
	deletionDeadline time.Time
	// deleted means that the pod no longer exists.
	deleted bool
	// deletionMissed means that it was deleted while the watch was broken, so this state may not have been its last.
	deletionMissed bool
}

type containerKind int

const (
	serviceContainer containerKind = iota
	buildContainer
	helperContainer
	initContainer
	// injectedContainer was added by a patch or by admission.
	injectedContainer
)

type containerState struct {
	name, image string
	kind        containerKind
	memoryLimit string
	// position is a service's place in the plan.
	position int
	// healthChecked means that the script may be waiting for this service's port.
	healthChecked bool

	running, terminated bool
	exitCode            int
	// reason and message are why it waits, or why it ended.
	reason, message string
	// waitErrorSince is when it began to wait with an error, such as a failed pull. It is zero for a normal start.
	waitErrorSince time.Time
	// endedAt is when it was first seen to be terminated.
	endedAt time.Time
}

// newPodState returns the state of a pod. The previous state, if any, supplies what the kubelet does not repeat.
func newPodState(pod *corev1.Pod, before *podState, now time.Time) *podState {
	if before == nil || before.uid != pod.UID {
		before = &podState{}
	}
	state := &podState{
		podKey:           keyOf(pod),
		uid:              pod.UID,
		owner:            job.Owner(pod.Labels[jobpod.OwnerLabel]),
		manager:          pod.Labels[jobpod.ManagerLabel],
		jobID:            pod.Labels[jobpod.JobLabel],
		created:          pod.CreationTimestamp.Time,
		node:             pod.Spec.NodeName,
		perJobNamespace:  pod.Labels[perJobNamespaceLabel] == "true",
		phase:            pod.Status.Phase,
		reason:           pod.Status.Reason,
		message:          pod.Status.Message,
		size:             capacity.SizeOf(pod, capacity.SecretCount),
		everStarted:      before.everStarted,
		deletionDeadline: before.deletionDeadline,
	}
	_ = json.Unmarshal([]byte(pod.Annotations[jobpod.ConcurrentIDsAnnotation]), &state.concurrentIDs) // at worst, two jobs share a number
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && (state.deletionDeadline.IsZero() || *grace == 0) {
		state.deletionDeadline = now.Add(time.Duration(*grace) * time.Second)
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
		container := containerState{name: spec.Name, image: spec.Image, kind: kindOf(&spec, position < len(pod.Spec.InitContainers))}
		container.position, _ = jobpod.ServicePosition(&spec)
		container.healthChecked = slices.ContainsFunc(spec.Env, func(variable corev1.EnvVar) bool { return variable.Name == job.HealthPortVariable })
		if limit, ok := spec.Resources.Limits[corev1.ResourceMemory]; ok {
			container.memoryLimit = limit.String()
		}
		if i := slices.IndexFunc(statuses, func(status corev1.ContainerStatus) bool { return status.Name == spec.Name }); i >= 0 {
			status := statuses[i]
			container.setState(status.State, before.container(spec.Name), now)
			wasCreated := status.ContainerID != "" || container.running || status.LastTerminationState.Terminated != nil
			if wasCreated && container.kind != initContainer {
				state.everStarted = true
			}
		}
		state.containers = append(state.containers, container)
	}
	return state
}

func kindOf(spec *corev1.Container, isInit bool) containerKind {
	switch {
	case isInit && spec.RestartPolicy == nil:
		return initContainer
	case spec.Name == jobpod.BuildName:
		return buildContainer
	case spec.Name == jobpod.HelperName:
		return helperContainer
	case slices.ContainsFunc(spec.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == jobpod.StartedVolume }):
		return serviceContainer
	}
	return injectedContainer
}

// setState copies a container's state from the pod's status.
func (c *containerState) setState(state corev1.ContainerState, before containerState, now time.Time) {
	switch {
	case state.Running != nil:
		c.running = true
	case state.Terminated != nil:
		c.terminated = true
		c.exitCode = int(state.Terminated.ExitCode)
		c.endedAt = cmp.Or(before.endedAt, now)
		c.reason = state.Terminated.Reason
		c.message = strings.TrimSpace(state.Terminated.Message)
	case state.Waiting != nil && state.Waiting.Reason != "ContainerCreating" && state.Waiting.Reason != "PodInitializing":
		c.reason = state.Waiting.Reason
		c.message = state.Waiting.Message
		c.waitErrorSince = now
		if !before.waitErrorSince.IsZero() {
			c.waitErrorSince = before.waitErrorSince
		}
		// Between tries, an older kubelet says only that it is backing off.
		if c.reason == "ImagePullBackOff" && before.reason == "ErrImagePull" {
			c.reason = before.reason
			c.message = before.message
		}
	}
}

// asMissedDeletion returns a copy of the state for a pod that has been deleted, and whose last state was not seen.
func (p *podState) asMissedDeletion() *podState {
	last := *p
	last.deleted = true
	last.deletionMissed = true
	return &last
}

// container returns the container of that name, or the zero state.
func (p *podState) container(name string) containerState {
	for _, container := range p.containers {
		if container.name == name {
			return container
		}
	}
	return containerState{}
}

// terminating reports whether the pod is being deleted, or has been.
func (p *podState) terminating() bool { return p.deleted || !p.deletionDeadline.IsZero() }

// ended reports whether the helper has exited or is gone. Services and sidecars never exit, so the phase alone cannot tell.
func (p *podState) ended() bool {
	return p.deleted || p.phase == corev1.PodFailed || p.phase == corev1.PodSucceeded || p.container(jobpod.HelperName).terminated
}

// agentOutcome returns the outcome in the helper's termination message, if there is one.
func (p *podState) agentOutcome() (job.Outcome, bool) {
	if helper := p.container(jobpod.HelperName); helper.terminated {
		return job.DecodeOutcome([]byte(helper.message))
	}
	return job.Outcome{}, false
}

// neverRan reports whether it is proved that no container has started: the pod was deleted without ever having a node,
// or its kubelet has failed it. What the garbage collector says of a lost node's pod is no proof.
func (p *podState) neverRan() bool {
	if p.everStarted || p.deletionMissed {
		return false
	}
	neverScheduled := p.deleted && p.node == ""
	failedByKubelet := p.phase == corev1.PodFailed && p.disruption != "DeletionByPodGC" && p.reason != "NodeLost"
	return neverScheduled || failedByKubelet
}
