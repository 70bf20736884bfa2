package jobpod

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// valueKeys gives each distinct value of the containers' variables its key in the Secret.
// Even a public variable can hold a secret that GitLab has filled in.
func valueKeys(containers []job.Container) map[string]string {
	keys := map[string]string{}
	for _, container := range containers {
		for _, variable := range container.Variables {
			if keys[variable.Value] == "" {
				keys[variable.Value] = "v" + strconv.Itoa(len(keys))
			}
		}
	}
	return keys
}

// fromSecret returns a variable whose value is under that key of the job's Secret.
func (b *builder) fromSecret(variable, key string) corev1.EnvVar {
	return corev1.EnvVar{
		Name: variable,
		ValueFrom: &corev1.EnvVarSource{
			SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: b.id.Name}, Key: key},
		},
	}
}

// moveMaskedWordsToSecret returns a container whose entrypoint and command hold no masked value.
// Each word that did becomes a $(NAME), which the kubelet fills in from a new variable, and so from the Secret.
// Resolve gives what the kubelet would have made of such a word, and keep returns any other as the pod must have it.
func moveMaskedWordsToSecret(record job.Record, container job.Container, resolve, keep func(word string) string) job.Container {
	container.Variables = slices.Clone(container.Variables)
	hide := func(word string) string {
		if record.Mask(word) == word {
			return keep(word)
		}
		name := "BERTH_WORD_" + strconv.Itoa(len(container.Variables))
		container.Variables = append(container.Variables, job.Variable{Key: name, Value: resolve(word)})
		return "$(" + name + ")"
	}
	container.Entrypoint = mapSlice(container.Entrypoint, hide)
	container.Command = mapSlice(container.Command, hide)
	return container
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expandReferences reads $(NAME) and $$ as the kubelet does in a command.
func expandReferences(word string, variables []job.Variable) string {
	return reference.ReplaceAllStringFunc(word, func(found string) string {
		if found == "$$" {
			return "$"
		}
		for _, variable := range variables {
			if found == "$("+variable.Key+")" {
				return variable.Value
			}
		}
		return found
	})
}

// jobContainers returns the build container and then the services, with their commands as the pod has them.
func jobContainers(plan *job.Plan) []job.Container {
	asWritten := func(word string) string { return word }
	containers := []job.Container{moveMaskedWordsToSecret(plan.Record, plan.Build, asWritten, escapeDollars)}
	for _, service := range plan.Services {
		// Dollars are not escaped here: under gitlab-runner, $(NAME) is how a service's command reads a variable.
		resolve := func(word string) string { return expandReferences(word, service.Variables) }
		containers = append(containers, moveMaskedWordsToSecret(plan.Record, service, resolve, asWritten))
	}
	return containers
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
	for value, key := range valueKeys(jobContainers(plan)) {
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
