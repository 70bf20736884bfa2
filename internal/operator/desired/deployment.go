package desired

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/config"
)

const (
	// AnnotationSpec is a checksum of a Deployment's spec as it was asked for, before the API server's defaults.
	AnnotationSpec = "berth-ci.github.io/spec"
	// annotationStart is a checksum of what a manager reads only at its start, so that a change to that replaces the pods.
	annotationStart = "berth-ci.github.io/start"

	// maxGraceSeconds caps the pod's termination grace period. It is enough for a long poll to end and a last job to be placed.
	maxGraceSeconds = 90
	nonRootID       = 65532
)

// Installation is what all managers take from the operator and its cluster.
type Installation struct {
	// Image is for managers that name none. PullSecrets hold its logins, and are in the operator's namespace.
	Image       string
	PullSecrets []string
	// OpenShift gives each pod a user and groups from its namespace's range, and refuses a pod that names others.
	OpenShift bool
}

// DrainTime returns how long jobs may take once their owner is deleted.
func (o Owner) DrainTime() time.Duration {
	if o.GracePeriodSeconds == nil {
		return time.Hour
	}
	return time.Duration(min(*o.GracePeriodSeconds, 1<<31)) * time.Second
}

// Deployment returns the managers' Deployment. It holds nothing of the config, which is reloaded in place.
// environment is the values that runner_env takes from other objects.
func (o Owner) Deployment(installation Installation, environment []byte) (*appsv1.Deployment, error) {
	pod, err := o.pod(installation)
	if err != nil {
		return nil, err
	}
	// The UID keeps a short secret from being guessed by its checksum.
	start := fmt.Sprintf("%.10x", sha256.Sum256(slices.Concat([]byte(o.UID), []byte(o.LogFormat+o.sessionServer().AdvertiseAddress), environment)))
	deployment := &appsv1.Deployment{ObjectMeta: o.Meta(), Spec: appsv1.DeploymentSpec{
		Replicas: cmp.Or(o.Replicas, new(int32(1))),
		Selector: &metav1.LabelSelector{MatchLabels: o.Selector()},
		Strategy: appsv1.DeploymentStrategy{
			Type:          appsv1.RollingUpdateDeploymentStrategyType,
			RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromString("100%")), MaxUnavailable: new(intstr.FromInt32(0))},
		},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: o.Selector(), Annotations: map[string]string{annotationStart: start}}, Spec: pod},
	}}
	deployment.Annotations = map[string]string{AnnotationSpec: config.Checksum(jsonOf(deployment.Spec))}
	return deployment, nil
}

func (o Owner) pod(installation Installation) (pod corev1.PodSpec, err error) {
	pod = corev1.PodSpec{
		ServiceAccountName:            o.ChildName(),
		NodeSelector:                  o.NodeSelector,
		Affinity:                      sortedAffinity(o.Affinity),
		PriorityClassName:             o.PriorityClassName,
		TerminationGracePeriodSeconds: new(min(int64(o.DrainTime().Seconds()), maxGraceSeconds)),
		EnableServiceLinks:            new(false),
		Containers:                    []corev1.Container{o.container(installation)},
		Volumes: append([]corev1.Volume{
			{Name: "berth-config", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: o.ChildName()}}},
			{Name: "berth-scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		}, sorted(slices.Clone(o.Volumes))...),
	}
	addPullSecrets(&pod, o.pullSecrets(installation))
	if o.Tolerations != nil {
		if pod.Tolerations, err = readTolerations(o.Tolerations.Raw); err != nil {
			return pod, Problemf(v1beta2.ReasonInvalidSpec, "runner_tolerations: %v", err)
		}
	}
	return pod, nil
}

func (o Owner) container(installation Installation) corev1.Container {
	image := cmp.Or(o.Image, installation.Image)
	return corev1.Container{
		Name:            "runner",
		Image:           image,
		ImagePullPolicy: cmp.Or(o.ImagePullPolicy, corev1.PullIfNotPresent),
		Command:         []string{"/usr/bin/berth", "run", "--config", ConfigFolder + "/" + KeyConfig},
		Env: append([]corev1.EnvVar{
			{Name: config.AgentImageVariable, Value: image},
			{Name: "HOME", Value: "/tmp"},
			{Name: "CONFIG_FILE", Value: ConfigFolder + "/" + KeyConfig}, // for `berth check`, `explain` and `status` in the pod
		}, slices.Concat(o.sessionEnv(), o.Env)...),
		Ports: []corev1.ContainerPort{{Name: "metrics", ContainerPort: Port}},
		VolumeMounts: append([]corev1.VolumeMount{{Name: "berth-config", MountPath: ConfigFolder, ReadOnly: true}, {Name: "berth-scratch", MountPath: "/tmp"}},
			sorted(slices.Clone(o.VolumeMounts))...),
		ReadinessProbe: probe("/health/ready", 2),
		LivenessProbe:  probe("/health/live", 30),
		Resources: *cmp.Or(o.Resources, &corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")},
		}),
		SecurityContext:          cmp.Or(o.SecurityContext, restricted(installation)),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// restricted returns a security context for the restricted Pod Security level. It names a user, except on OpenShift,
// which assigns one. The image names none, since a job's agent may need root.
func restricted(installation Installation) *corev1.SecurityContext {
	security := &corev1.SecurityContext{
		RunAsNonRoot:             new(true),
		ReadOnlyRootFilesystem:   new(true),
		AllowPrivilegeEscalation: new(false),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	if !installation.OpenShift {
		security.RunAsUser = new(int64(nonRootID))
		security.RunAsGroup = new(int64(nonRootID))
	}
	return security
}

// probe returns an HTTP probe. It sets every number, since a zero would not compare equal to the API server's default.
func probe(path string, period int32) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:     corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("metrics")}},
		PeriodSeconds:    period,
		TimeoutSeconds:   5,
		SuccessThreshold: 1,
		FailureThreshold: 3,
	}
}
