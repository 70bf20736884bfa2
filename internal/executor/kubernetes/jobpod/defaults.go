package jobpod

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// agentUser runs the agent's image where root may not, and nothing else names a user.
const agentUser = 65532

// Defaults is what admission gives to a pod that leaves it open. It depends on the namespace and the service account.
type Defaults struct {
	// PullSecrets are the service account's. Kubernetes adds them only to a pod that has none of its own.
	PullSecrets []corev1.LocalObjectReference
	// AssignsUser is true where admission chooses the user, as OpenShift does. It then refuses any other.
	AssignsUser bool
}

// NeedsDefaults reports whether ApplyDefaults could change the pod.
func (t *Template) NeedsDefaults(pod *corev1.Pod) bool {
	return len(pod.Spec.ImagePullSecrets) > 0 || len(t.agentsWithoutUser(&pod.Spec)) > 0
}

// DefaultsDryRunPod returns the pod for a dry run whose answer shows the Defaults.
func DefaultsDryRunPod(pod *corev1.Pod) *corev1.Pod {
	probe := pod.DeepCopy()
	probe.Spec.ImagePullSecrets = nil
	return probe
}

// DefaultsOf reads the Defaults from the answer to that dry run.
func DefaultsOf(admitted *corev1.Pod) Defaults {
	user, _ := runsAs(&admitted.Spec, findContainer(admitted.Spec.Containers, HelperName))
	return Defaults{PullSecrets: admitted.Spec.ImagePullSecrets, AssignsUser: user != nil}
}

// ApplyDefaults gives the pod its service account's pull secrets too, and its agent a user if it must not be root.
func (t *Template) ApplyDefaults(pod *corev1.Pod, defaults Defaults) {
	spec := &pod.Spec
	for _, secret := range defaults.PullSecrets {
		if !slices.Contains(spec.ImagePullSecrets, secret) {
			spec.ImagePullSecrets = append(spec.ImagePullSecrets, secret)
		}
	}
	if defaults.AssignsUser {
		return
	}
	user, _ := runsAs(spec, findContainer(spec.Containers, BuildName)) // who then owns the checkout
	if user == nil || *user == 0 {
		user = new(int64(agentUser))
	}
	for _, container := range t.agentsWithoutUser(spec) {
		container.SecurityContext = cmp.Or(container.SecurityContext, &corev1.SecurityContext{})
		container.SecurityContext.RunAsUser = user
	}
}

// agentsWithoutUser returns the containers that the kubelet would refuse, since the agent's image and step_runner_image run as root.
func (t *Template) agentsWithoutUser(spec *corev1.PodSpec) []*corev1.Container {
	stepRunner := findContainer(spec.InitContainers, StepRunnerInitName)
	own := []*corev1.Container{stepRunner, findContainer(spec.InitContainers, InitName), findContainer(spec.Containers, HelperName)}
	return slices.DeleteFunc(own, func(container *corev1.Container) bool {
		if container == nil || container.Image != t.agentImage && container != stepRunner {
			return true
		}
		user, nonRoot := runsAs(spec, container)
		return user != nil || !nonRoot
	})
}

// runsAs returns what applies to a container, which is its own setting or else the pod's.
func runsAs(spec *corev1.PodSpec, container *corev1.Container) (user *int64, nonRoot bool) {
	own := &corev1.SecurityContext{}
	if container != nil && container.SecurityContext != nil {
		own = container.SecurityContext
	}
	pod := cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{})
	return cmp.Or(own.RunAsUser, pod.RunAsUser), *cmp.Or(own.RunAsNonRoot, pod.RunAsNonRoot, new(false))
}
