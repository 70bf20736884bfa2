package check

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/version"
)

const kubernetesTable = "runners.kubernetes"

// agentImage returns agent_image, or an example for a file whose manager gets the image from its environment.
func (e entry) agentImage() string {
	return cmp.Or(e.Config.AgentImage, "registry.example.com/berth:"+version.Release)
}

// tryPod builds the pod of a job that overrides nothing, and checks its resources.
// It builds none from a table that already has an error, which would only be repeated.
func (e entry) tryPod() {
	var pod *corev1.Pod
	if e.IsUsable(&e.runner.Kubernetes) {
		pod = e.samplePod()
	}
	e.adviseOnResources(pod)
}

func (e entry) samplePod() *corev1.Pod {
	// Which images jobs will name is not known here, so any is allowed.
	runner := *e.runner
	runner.Kubernetes.AllowedImages = nil
	template, err := jobpod.NewTemplate(&runner, e.agentImage())
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			e.addKeyed(strings.TrimSpace(line), config.SeverityError, CodeInvalidPod, "no pod can be built: ")
		}
		return nil
	}
	for _, warning := range template.Warnings() {
		e.addKeyed(warning, config.SeverityWarning, config.CodeNoEffect, "")
	}
	e.tryWarmPod(&runner)
	_, objects, err := jobpod.Sample(&runner, e.agentImage(), "alpine:3", nil)
	if err != nil {
		// Real jobs may bring the variables or the pull policy that the sample lacks, so this must not stop `run`.
		e.addKeyed(err.Error(), config.SeverityWarning, CodeInvalidPod, "a job that sets nothing but its image fails: ")
		return nil
	}
	for _, problem := range requestsAboveLimits(objects.Pod) {
		e.Add(&e.runner.Kubernetes.PodSpec, config.SeverityError, CodeRequestAboveLimit, "%s; lower the request or raise the limit", problem)
	}
	return objects.Pod
}

// tryWarmPod warns if the entry wants warm pods that no job could take.
func (e entry) tryWarmPod(runner *config.Runner) {
	if !runner.Kubernetes.HasWarmPods() {
		return
	}
	if _, err := jobpod.NewWarmTemplate(runner, e.agentImage()); err != nil {
		e.AddAt(e.runner, kubernetesTable+".warm_pods", config.SeverityWarning, config.CodeNoEffect, "no warm pods are kept, since "+err.Error())
	}
}

// addKeyed reports a message at the key that it starts with, or else at the Kubernetes table.
func (e entry) addKeyed(message string, severity config.Severity, code, prefix string) {
	key, rest, _ := strings.Cut(message, ": ")
	if !strings.HasPrefix(key, kubernetesTable+".") || config.Catalog().Find(key) == nil {
		key = kubernetesTable
		rest = message
	}
	e.AddAt(e.runner, key, severity, code, prefix+rest)
}
