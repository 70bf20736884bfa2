package jobpod

import (
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/job"
)

// fromSecret returns a variable whose value is in one of the job's Secrets. Even a public variable can hold a secret that GitLab has filled in.
func (b *builder) fromSecret(variable job.Variable) corev1.EnvVar {
	place := b.secrets.values[variable.Value]
	return corev1.EnvVar{
		Name: variable.Key,
		ValueFrom: &corev1.EnvVarSource{
			SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: SecretName(b.id.Name, place.secret)}, Key: place.key},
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
