package jobpod

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/version"
)

// WarmTemplate makes pods that start before their job is known. They are those of a job that overrides nothing.
type WarmTemplate struct {
	template *Template
	// usualJob is the plan of such a job.
	usualJob *job.Plan
	// defaultImage is empty if the runner has none that is the same for all jobs.
	defaultImage string
	// shape is the spec that a job's pod must have to fit.
	shape *corev1.PodSpec
	hash  string
}

// NewWarmTemplate returns the template of a runner's warm pods. Its error says why no job could take one.
func NewWarmTemplate(runner *config.Runner, agentImage string) (*WarmTemplate, error) {
	t, permissive, image, err := templateForAnyImage(runner, agentImage)
	if err != nil {
		return nil, err
	}
	w := &WarmTemplate{template: t}
	if !strings.Contains(runner.Kubernetes.Image, "$") {
		w.defaultImage = runner.Kubernetes.Image
	}
	if w.defaultImage == "" {
		permissive.Kubernetes.AllowedImages = nil
		t.executorInfo.Images.AllowedImages = nil
		image = "image:tag" // most jobs name a tag, which sets the default pull policy
	}
	plan, objects, err := t.sample(permissive, samplePayload(image, nil))
	if err != nil {
		return nil, err
	}
	w.usualJob = plan
	if w.shape, _, err = t.shapeOf(plan); err != nil {
		return nil, err
	}
	if err := w.checkServesAnyJob(objects); err != nil {
		return nil, err
	}
	// The Plan is private to a build of Berth, and each cell has warm pods of its own.
	encoded, err := json.Marshal(corev1.Pod{ObjectMeta: w.metadata(Identity{}), Spec: *w.shape})
	sum := sha256.Sum256(fmt.Appendf(encoded, "%q %q %q", w.defaultImage, runner.Cell.Name, version.String()))
	w.hash = hex.EncodeToString(sum[:8])
	return w, err
}

// checkServesAnyJob fails if the config makes each job's pod differ in what cannot be changed once a pod runs.
func (w *WarmTemplate) checkServesAnyJob(usual Objects) error {
	spec := &usual.Pod.Spec
	build := findContainer(spec.Containers, BuildName)
	helper := findContainer(spec.Containers, HelperName)
	switch {
	case usual.PerJobNamespace:
		return errors.New("namespace_per_job gives each job a new namespace")
	case len(w.usualJob.Services) > 0:
		return errors.New("the runner gives each job services")
	case w.usualJob.Build.RunsEntrypoint:
		return errors.New("FF_KUBERNETES_HONOR_ENTRYPOINT starts the image's entrypoint with the job's variables")
	case slices.ContainsFunc(w.template.configVolumes, volume.dependsOnJob):
		return errors.New("a volume's name or path has a job's variable in it")
	case slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), readsMetadataAtStart):
		return errors.New("a pod_spec patch sets a variable from the pod's labels or annotations")
	case !slices.Equal(build.Command, buildCommand) || !slices.Equal(helper.Command[min(1, len(helper.Command)):], []string{"helper"}):
		return errors.New("a pod_spec patch changes the command of the build or helper container")
	case spec.RestartPolicy != corev1.RestartPolicyNever:
		return errors.New("a pod_spec patch changes the restartPolicy")
	}
	return nil
}

// dependsOnJob reports whether the volume or its mount differs from job to job.
func (v volume) dependsOnJob() (depends bool) {
	for _, text := range []string{v.mount.Name, v.mount.MountPath, v.mount.SubPath} {
		job.Expand(text, func(name string) string {
			depends = depends || name != "CI_BUILDS_DIR"
			return ""
		})
	}
	return depends
}

func readsMetadataAtStart(container corev1.Container) bool {
	return slices.ContainsFunc(container.Env, func(variable corev1.EnvVar) bool {
		from := variable.ValueFrom
		return from != nil && from.FieldRef != nil && strings.HasSuffix(from.FieldRef.FieldPath, "]")
	})
}

// Hash returns the pods' WarmShapeLabel.
func (w *WarmTemplate) Hash() string { return w.hash }

// UsualJob returns a copy of the plan of a job that overrides nothing, for finding its registry logins.
func (w *WarmTemplate) UsualJob() *job.Plan { return new(*w.usualJob) }

// WarmOptions are what only the manager knows of a warm pod.
type WarmOptions struct {
	// Logins is the pod's WarmLoginsAnnotation. Unless it is empty, the pod has a pull secret of its own, which WarmPullSecret makes.
	Logins string
	// AdmissionPullsAlways means that admission sets the pull policy Always.
	AdmissionPullsAlways bool
}

// Pod returns a warm pod. Its Secret, which has the pod's name, need not exist until it has a job.
func (w *WarmTemplate) Pod(id Identity, options WarmOptions) *corev1.Pod {
	spec := w.shape.DeepCopy()
	// A deadline can only be lowered later, and a quota's scope may go by whether there is one.
	spec.ActiveDeadlineSeconds = new(int64(math.MaxInt32))
	if options.Logins != "" {
		spec.ImagePullSecrets = append(spec.ImagePullSecrets, corev1.LocalObjectReference{Name: warmPullSecretName(id.Name)})
	}
	claim := &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + WarmClaimAnnotation + "']"}
	for _, volume := range spec.Volumes {
		switch volume.Name {
		case PlanVolume:
			volume.Secret.SecretName = id.Name
			volume.Secret.Optional = new(true)
		case NoticeVolume:
			volume.DownwardAPI.Items = append(volume.DownwardAPI.Items, corev1.DownwardAPIVolumeFile{Path: path.Base(job.WarmClaimFile), FieldRef: claim})
		}
	}

	helper := findContainer(spec.Containers, HelperName)
	helper.Command[1] = "warm"
	build := findContainer(spec.Containers, BuildName)
	build.Command = []string{"sh", "-c", job.WarmBuildScript}
	build.Env = append(build.Env, corev1.EnvVar{Name: job.WarmClaimVariable, ValueFrom: &corev1.EnvVarSource{FieldRef: claim}})
	// Under Always, each job's image must be pulled when the job comes. Only a change of image makes the kubelet do that.
	build.Image = w.defaultImage
	if w.defaultImage == "" || build.ImagePullPolicy == corev1.PullAlways || options.AdmissionPullsAlways {
		build.Image = helper.Image
	}

	metadata := w.metadata(id)
	metadata.Annotations[WarmImageAnnotation] = build.Image
	metadata.Annotations[WarmLoginsAnnotation] = options.Logins
	return &corev1.Pod{ObjectMeta: metadata, Spec: *spec}
}

// metadata returns an idle pod's, which has those of the config's labels and annotations that hold no variable.
func (w *WarmTemplate) metadata(id Identity) metav1.ObjectMeta {
	settings := w.template.settings
	addFixed := func(to, configured map[string]string) {
		for key, value := range configured {
			if !strings.HasPrefix(key, keyPrefix) && !strings.Contains(value, "$") {
				to[key] = value
			}
		}
	}
	labels := w.template.labelsOfAnyPod(id.Name)
	addFixed(labels, settings.PodLabels)
	for key, value := range labels {
		labels[key] = labelValue(value)
	}
	labels[OwnerLabel] = string(WarmOwner(id.Owner))
	labels[ManagerLabel] = id.Manager
	labels[WarmShapeLabel] = w.hash

	annotations := map[string]string{}
	addFixed(annotations, settings.PodAnnotations)
	// Nothing is lost with an idle pod, so it keeps no node from being removed.
	delete(annotations, karpenterAnnotation)
	annotations[autoscalerAnnotation] = "true"
	return metav1.ObjectMeta{Name: id.Name, Namespace: settings.Namespace, Labels: labels, Annotations: annotations}
}

func warmPullSecretName(pod string) string { return pod + "-pull" }

// WarmPullSecret returns the pull secret of a warm pod, which the cluster deletes with it.
func WarmPullSecret(created *corev1.Pod, dockerConfig []byte) *corev1.Secret {
	return ownedSecret(created, warmPullSecretName(created.Name), map[string][]byte{corev1.DockerConfigJsonKey: dockerConfig})
}

// sameSpec reports whether two parts of a pod's spec mean the same, however their quantities are written.
func sameSpec[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }
