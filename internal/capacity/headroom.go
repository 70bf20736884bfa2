package capacity

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Where managers are under their jobs' quota, the jobs leave headroom for the pods that a rollout adds.
// It is kept at all times: jobs can run for hours, and a ReplicaSet whose pod was refused waits for up to 1000 s to try again.

// ManagerPod is a manager's pod that a Deployment has made.
type ManagerPod struct {
	deployment, revision string
	size                 Size
}

// NewManagerPod returns what Headroom needs of a manager's pod. It is false for a pod that is no Deployment's, has ended or is being deleted.
func NewManagerPod(pod *corev1.Pod) (ManagerPod, bool) {
	owner := metav1.GetControllerOf(pod)
	revision := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	if owner == nil || owner.Kind != "ReplicaSet" || revision == "" || !isActive(pod) {
		return ManagerPod{}, false
	}
	return ManagerPod{deployment: strings.TrimSuffix(owner.Name, "-"+revision), revision: revision, size: SizeOf(pod)}, true
}

// ManagerPods holds the managers' pods by name.
type ManagerPods map[string]ManagerPod

// Headroom returns the pods that each Deployment lacks to have its replicas twice. A rollout that is under way has used some or all of them.
func (all ManagerPods) Headroom() (headroom Load) {
	type deployment struct {
		podsByRevision map[string]int
		pods           int
		largest        Load
	}
	deployments := map[string]*deployment{}
	for _, pod := range all {
		d := deployments[pod.deployment]
		if d == nil {
			d = &deployment{podsByRevision: map[string]int{}}
			deployments[pod.deployment] = d
		}
		d.podsByRevision[pod.revision]++
		d.pods++
		d.largest = d.largest.atLeast(Load{pod.size})
	}
	for _, d := range deployments {
		replicas := slices.Max(slices.Collect(maps.Values(d.podsByRevision)))
		for _, size := range d.largest {
			headroom = headroom.Plus(size.Times(max(2*replicas-d.pods, 0)))
		}
	}
	return headroom
}

// HeadroomOf returns how much of a limit such a job leaves free for a rollout. It is never so much that the job could not run alone.
func (v View) HeadroomOf(limit Limit, job Size) resource.Quantity {
	wanted := limit.Of(v.Headroom...)
	spare := difference(limit.Hard(), sum(limit.Of(v.OtherPods...), limit.Of(job)))
	if exceeds(wanted, spare) {
		return larger(resource.Quantity{}, spare)
	}
	return wanted
}
