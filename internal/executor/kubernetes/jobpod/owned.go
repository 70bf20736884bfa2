package jobpod

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Secrets returns the job's Secrets, which the cluster deletes with the pod.
func Secrets(created *corev1.Pod, all SecretData) (secrets []*corev1.Secret) {
	for position, data := range all {
		secrets = append(secrets, ownedSecret(created, SecretName(created.Name, position), data))
	}
	return secrets
}

func ownedSecret(created *corev1.Pod, name string, data map[string][]byte) *corev1.Secret {
	secret := &corev1.Secret{
		ObjectMeta: ownedBy(created),
		Immutable:  new(true), // so the kubelet keeps no watch on it
		Data:       data,
	}
	secret.Name = name
	if data[corev1.DockerConfigJsonKey] != nil {
		secret.Type = corev1.SecretTypeDockerConfigJson
	}
	return secret
}

// DisruptionBudget returns a budget that forbids evicting the pod unless it is only kept, and that the cluster deletes with it.
func DisruptionBudget(created *corev1.Pod) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: ownedBy(created),
		Spec: policyv1.PodDisruptionBudgetSpec{
			// A pod with no controller can only be given a minimum, as a number.
			MinAvailable: new(intstr.FromInt32(1)),
			Selector: &metav1.LabelSelector{
				MatchLabels:      jobLabels(created),
				MatchExpressions: []metav1.LabelSelectorRequirement{{Key: KeptUntilLabel, Operator: metav1.LabelSelectorOpDoesNotExist}},
			},
		},
	}
}

// ownedBy returns the metadata of an object that has the pod's name, and is deleted with it.
func ownedBy(pod *corev1.Pod) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:            pod.Name,
		Namespace:       pod.Namespace,
		Labels:          jobLabels(pod),
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}},
	}
}

// jobLabels returns the labels that identify a pod's job. They leave out the manager, which changes when the job is adopted.
func jobLabels(pod *corev1.Pod) map[string]string {
	return map[string]string{OwnerLabel: pod.Labels[OwnerLabel], JobLabel: pod.Labels[JobLabel]}
}
