package jobpod

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podresource "k8s.io/component-helpers/resource"

	"github.com/berth-ci/berth/internal/config"
)

// PausePriorityClass is gitlab-runner's, so that a cluster which has it needs no change.
const PausePriorityClass = "gitlab-runner-idle-capacity"

// PausePod returns a pod that takes the place of an admitted job's pod, on the same kind of node. It passes any level that the job's does.
// It has no OwnerLabel, which would make it a job's, and no deadline, so a quota with the scope Terminating leaves it out.
func PausePod(model *corev1.Pod, settings config.PausePods, manager string) *corev1.Pod {
	// Admission adds the RuntimeClass's overhead again.
	resources := corev1.ResourceRequirements{Requests: podresource.PodRequests(model, podresource.PodResourcesOptions{ExcludeOverhead: true})}
	resources.Limits = resources.Requests // extended resources need that, and so may a quota
	// No user is chosen here: OpenShift takes only its own, which the model has, and the default image has one.
	user, nonRoot := runsAs(&model.Spec, findContainer(model.Spec.Containers, BuildName))
	if user == nil {
		nonRoot = nonRoot || settings.Image == ""
	}
	spec := corev1.PodSpec{
		Containers: []corev1.Container{{
			Name:            "pause",
			Image:           cmp.Or(settings.Image, "registry.k8s.io/pause:3.10"),
			Resources:       resources,
			SecurityContext: &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}},
		}},
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   unlessZero(nonRoot),
			RunAsUser:      user,
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		ImagePullSecrets:              mapSlice(settings.ImagePullSecrets, func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} }),
		ServiceAccountName:            model.Spec.ServiceAccountName,
		AutomountServiceAccountToken:  new(false),
		PriorityClassName:             cmp.Or(settings.PriorityClassName, PausePriorityClass),
		TerminationGracePeriodSeconds: new(int64(0)),
		NodeSelector:                  model.Spec.NodeSelector,
		Tolerations:                   slices.Clone(model.Spec.Tolerations),
		RuntimeClassName:              model.Spec.RuntimeClassName,
		SchedulerName:                 model.Spec.SchedulerName,
	}
	if affinity := model.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil { // the other kinds are about job pods' labels
		spec.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	return &corev1.Pod{
		Spec: spec,
		ObjectMeta: metav1.ObjectMeta{
			Name:      manager + "-pause",
			Namespace: model.Namespace,
			Labels:    map[string]string{managedByLabel: "berth", upstreamDomain + "pause-pod": "true", ManagerLabel: manager},
		},
	}
}

// PauseDeployment returns a Deployment of such pods, which the cluster deletes with that Lease.
func PauseDeployment(pod *corev1.Pod, replicas int, lease string, leaseID types.UID) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{
			Name:            pod.Name,
			Namespace:       pod.Namespace,
			Labels:          pod.Labels,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Name: lease, UID: leaseID}},
		},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(replicas)),
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
		},
	}
}
