package kubernetes

import (
	"encoding/json"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	planKey   = "plan"
	recordKey = "record"
)

// valueKeys gives each distinct value of the services' variables its key in the Secret.
// Even a public variable can hold a secret that GitLab has filled in.
func valueKeys(plan *job.Plan) map[string]string {
	keys := map[string]string{}
	for _, service := range plan.Services {
		for _, variable := range service.Variables {
			if keys[variable.Value] == "" {
				keys[variable.Value] = "v" + strconv.Itoa(len(keys))
			}
		}
	}
	return keys
}

// secretData returns all that is secret about a job. One Secret serves as the plan, the record and the pull secret.
func secretData(plan *job.Plan) (map[string][]byte, error) {
	encoded, err := plan.Encode()
	if err != nil {
		return nil, err
	}
	record, err := json.Marshal(plan.Record)
	if err != nil {
		return nil, err
	}
	data := map[string][]byte{planKey: encoded, recordKey: record}
	if len(plan.DockerConfig) > 0 {
		data[corev1.DockerConfigJsonKey] = plan.DockerConfig
	}
	for value, key := range valueKeys(plan) {
		data[key] = []byte(value)
	}
	size := 0
	for _, value := range data {
		size += len(value)
	}
	if size > corev1.MaxSecretSize {
		return nil, job.Failf(gitlab.ConfigurationError, "the job's scripts and variables come to %d KiB, and a Kubernetes Secret holds %d KiB",
			size>>10, corev1.MaxSecretSize>>10)
	}
	return data, nil
}

// secretOf returns a Secret that the cluster deletes with its pod.
func secretOf(pod *corev1.Pod, data map[string][]byte) *corev1.Secret {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: pod.Name, Namespace: pod.Namespace,
			Labels:          map[string]string{ownerLabel: pod.Labels[ownerLabel], jobLabel: pod.Labels[jobLabel]},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}},
		},
		Immutable: new(true), // so the kubelet keeps no watch on it
		Data:      data,
	}
	if data[corev1.DockerConfigJsonKey] != nil {
		secret.Type = corev1.SecretTypeDockerConfigJson
	}
	return secret
}
