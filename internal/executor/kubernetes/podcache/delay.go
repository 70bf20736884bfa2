package podcache

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/job"
)

// ReportedDelay returns what the scheduler or the kubelet gives in the pod's status as the reason that it has not started, or the zero value.
func (p *Pod) ReportedDelay() job.Delay {
	if p.Node == "" && p.unschedulable != "" {
		return job.Delay{For: "a node", Detail: p.unschedulable + " " + schedulingAdvice, Cause: job.CauseUnschedulable}
	}
	for _, container := range p.Containers {
		if container.waitErrorSince.IsZero() {
			continue
		}
		failure := container.waitFailure()
		delay := job.Delay{For: "a container", Detail: failure.Message, Reason: failure.Reason, Cause: failure.Cause}
		if strings.Contains(container.reason, "Image") {
			delay.For = "the registry"
		}
		return delay
	}
	return job.Delay{}
}

// PresumedDelay returns what a pod is probably waiting for, if it is slow to start and its status gives no reason.
// A kubelet does not update the status while it pulls.
func (p *Pod) PresumedDelay() job.Delay {
	if p.Node == "" {
		return job.Delay{For: "a node", Detail: "no scheduler has looked at the job's pod", Cause: job.CauseUnschedulable}
	}
	var images []string
	for _, container := range p.Containers {
		if container.Kind == InitContainer && container.Running {
			return job.Delay{For: "a container", Detail: fmt.Sprintf("the init container %s is running on node %s", container.Name, p.Node)}
		}
		if !container.Running && !container.Terminated && !slices.Contains(images, container.Image) {
			images = append(images, container.Image)
		}
	}
	return job.Delay{For: "its pod", Detail: fmt.Sprintf("node %s is setting it up, or pulling %s", p.Node, strings.Join(images, ", "))}
}

// MayWaitForVolume reports whether the pod is on a node, has started no container, and has a volume that can be missing or slow.
func (p *Pod) MayWaitForVolume() bool { return p.Node != "" && !p.EverStarted && p.hasOutsideVolume }

// isOutsideVolume reports whether a volume depends on more than the pod, its own Secrets and its service account's token.
func isOutsideVolume(volume corev1.Volume) bool {
	isToken := strings.HasPrefix(volume.Name, "kube-api-access-")
	return volume.EmptyDir == nil && volume.DownwardAPI == nil && volume.Name != jobpod.PlanVolume && !isToken
}
