package jobpod

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/job"
)

// WarmMiss is why a job takes no warm pod. Metrics have it as a label.
type WarmMiss string

// The reasons.
const (
	MissServices   WarmMiss = "services"
	MissEntrypoint WarmMiss = "entrypoint"
	MissSteps      WarmMiss = "steps"
	MissNamespace  WarmMiss = "namespace"
	MissAccount    WarmMiss = "account"
	MissResources  WarmMiss = "resources"
	MissPullSecret WarmMiss = "pull_secret"
	MissPullPolicy WarmMiss = "pull_policy"
	MissMetadata   WarmMiss = "metadata"
	MissSpec       WarmMiss = "spec"
	MissLarge      WarmMiss = "large"
	// With the rest, the job would have fitted.
	MissNoneReady WarmMiss = "none_ready"
	MissRefused   WarmMiss = "refused"
)

var missDescriptions = map[WarmMiss]string{
	MissServices:   "the job has services",
	MissEntrypoint: "the job runs its image's entrypoint",
	MissSteps:      "the job's `run:` steps need an init container",
	MissNamespace:  "the job runs in another namespace",
	MissAccount:    "the job has its own service account or bearer token",
	MissResources:  "the job needs other requests or limits",
	MissPullSecret: "the job's image needs other registry logins",
	MissPullPolicy: "the job's image has another pull policy",
	MissMetadata:   "the job sets labels or annotations, which admission must see when it creates the pod",
	MissSpec:       "the job needs another user, node selector or toleration",
	MissLarge:      "the job's scripts and variables need more than one Secret",
	MissNoneReady:  "none is ready",
	MissRefused:    "the cluster did not let the runner claim it",
}

// WarmMisses lists all reasons.
func WarmMisses() []WarmMiss { return slices.Sorted(maps.Keys(missDescriptions)) }

// Describe returns the reason as a phrase.
func (m WarmMiss) Describe() string { return missDescriptions[m] }

// shapeOf returns the spec of a job's pod, less what a claim can change or a warm pod has of its own.
func (t *Template) shapeOf(plan *job.Plan) (*corev1.PodSpec, Objects, error) {
	withoutLogins := *plan
	withoutLogins.PullSecret = nil
	objects, err := t.buildWithoutPlan(&withoutLogins, 0, Identity{}, sampleTime)
	if err != nil {
		return nil, Objects{}, err
	}
	spec := &objects.Pod.Spec
	spec.ActiveDeadlineSeconds = nil
	build := findContainer(spec.Containers, BuildName)
	if build.ImagePullPolicy == "" {
		build.ImagePullPolicy = defaultPullPolicy(build.Image)
	}
	build.Image = ""
	return spec, objects, nil
}

// defaultPullPolicy returns the policy that the API server gives a container that names none.
func defaultPullPolicy(image string) corev1.PullPolicy {
	name, _, hasDigest := strings.Cut(image, "@")
	_, tag, hasTag := strings.Cut(name[strings.LastIndexByte(name, '/')+1:], ":")
	if tag == "latest" || !hasTag && !hasDigest {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

// Miss returns why a job does not fit a warm pod that has that pull secret, or "" if it does.
// A job that fits has the same pull policy and logins as the pod, so it can get no image that it could not have pulled.
func (w *WarmTemplate) Miss(plan *job.Plan, pullSecret []byte) WarmMiss {
	switch {
	case len(plan.Services) > 0:
		return MissServices
	case plan.Build.RunsEntrypoint:
		return MissEntrypoint
	case plan.StepRunner.IsCopied():
		return MissSteps
	}
	settings, err := w.template.applyOverrides(plan)
	if err != nil {
		return MissSpec
	}
	shape, objects, err := w.template.shapeOf(plan)
	if err != nil {
		return MissSpec
	}
	pullPolicyOf := func(spec *corev1.PodSpec) corev1.PullPolicy {
		return findContainer(spec.Containers, BuildName).ImagePullPolicy
	}
	switch {
	case objects.Pod.Namespace != w.template.settings.Namespace:
		return MissNamespace
	case objects.BearerToken != "" || shape.ServiceAccountName != w.shape.ServiceAccountName:
		return MissAccount
	case !sameSpec(resourcesOf(shape), resourcesOf(w.shape)):
		return MissResources
	case !bytes.Equal(plan.PullSecret, pullSecret):
		return MissPullSecret
	case pullPolicyOf(shape) != pullPolicyOf(w.shape):
		return MissPullPolicy
	case len(settings.labels)+len(settings.annotations) > 0:
		return MissMetadata
	case len(objects.secrets.withoutPlan) > 1:
		return MissLarge
	case !sameSpec(shape, w.shape):
		return MissSpec
	}
	return ""
}

func resourcesOf(spec *corev1.PodSpec) []*corev1.ResourceRequirements {
	all := []*corev1.ResourceRequirements{spec.Resources}
	for i := range spec.Containers {
		all = append(all, &spec.Containers[i].Resources)
	}
	return all
}
