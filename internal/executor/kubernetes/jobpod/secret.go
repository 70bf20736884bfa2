package jobpod

import (
	"encoding/json"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// valueKeys gives each distinct value of the containers' variables its key in the Secret.
// Even a public variable can hold a secret that GitLab has filled in.
func valueKeys(plan *job.Plan) map[string]string {
	keys := map[string]string{}
	for _, container := range append([]job.Container{plan.Build}, plan.Services...) {
		for _, variable := range container.Variables {
			if keys[variable.Value] == "" {
				keys[variable.Value] = "v" + strconv.Itoa(len(keys))
			}
		}
	}
	return keys
}

// SecretData returns all that is secret about a job. One Secret serves as the plan, the record and the pull secret.
func SecretData(plan *job.Plan) (map[string][]byte, error) {
	encoded, err := plan.Encode()
	if err != nil {
		return nil, err
	}
	record, err := json.Marshal(plan.Record)
	if err != nil {
		return nil, err
	}
	data := map[string][]byte{PlanKey: encoded, RecordKey: record}
	if len(plan.PullSecret) > 0 {
		data[corev1.DockerConfigJsonKey] = plan.PullSecret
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
