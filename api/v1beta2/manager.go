package v1beta2

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Manager is what all entries of an object share.
type Manager struct {
	// GitLab's address.
	// +kubebuilder:default="https://gitlab.com/"
	URL string `json:"gitlab_instance_url,omitempty"`
	// Authorities to trust for GitLab, besides the system's.
	CA *CASource `json:"caCertificate,omitempty"`
	// How many managers run.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	Replicas *int32 `json:"replicas,omitempty"`
	// The most jobs of each manager. Default 1.
	// +kubebuilder:validation:Minimum=1
	Concurrent int `json:"concurrent,omitempty"`
	// The seconds between job requests where GitLab does not hold them open. Default 3.
	// +kubebuilder:validation:Minimum=3
	CheckInterval int `json:"check_interval,omitempty"`
	// Default "info".
	// +kubebuilder:validation:Enum=panic;fatal;error;warning;info;debug
	LogLevel string `json:"log_level,omitempty"`
	// Default "runner". A change replaces the managers.
	// +kubebuilder:validation:Enum=runner;text;json
	LogFormat string `json:"log_format,omitempty"`
	// Turns on GitLab's web terminal. The operator's release must have sessionServer.enabled.
	SessionServer *SessionServer `json:"session_server,omitempty"`

	// Berth's image, for the managers and for the agents of their jobs. Default: the operator's.
	Image string `json:"runner_image,omitempty"`
	// Default "IfNotPresent".
	// +kubebuilder:validation:Enum=Always;Never;IfNotPresent
	ImagePullPolicy corev1.PullPolicy `json:"runner_image_pull_policy,omitempty"`
	// Secrets that hold the login for the managers' image.
	ImagePullSecrets []corev1.LocalObjectReference `json:"runner_image_pull_secrets,omitempty"`
	// Replaces the default: requests of 100m and 128Mi, and a limit of 256Mi.
	Resources *corev1.ResourceRequirements `json:"runner_resources,omitempty"`
	// Replaces the default, which passes the restricted Pod Security level and has a read-only root.
	SecurityContext *corev1.SecurityContext `json:"runner_security_context,omitempty"`
	// The labels that the managers' nodes must have.
	NodeSelector map[string]string `json:"runner_node_selector,omitempty"`
	// The managers' tolerations: a list as in a pod, or a map as in executor_config.node_tolerations.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Tolerations *runtime.RawExtension `json:"runner_tolerations,omitempty"`
	// The managers' affinity, as in a pod.
	Affinity *corev1.Affinity `json:"runner_affinity,omitempty"`
	// The managers' PriorityClass.
	PriorityClassName string `json:"runner_priority_class_name,omitempty"`
	// The managers' environment, as in a container. Jobs do not get it.
	Env []corev1.EnvVar `json:"runner_env,omitempty"`
	// Volumes for the managers, such as a Secret with a cell's kubeconfig.
	Volumes []corev1.Volume `json:"runner_volumes,omitempty"`
	// Where the managers see those volumes.
	VolumeMounts []corev1.VolumeMount `json:"runner_volume_mounts,omitempty"`
	// Annotations for the managers' ServiceAccount, as for a cloud's workload identity.
	ServiceAccountAnnotations map[string]string `json:"runner_service_account_annotations,omitempty"`
	// How long running jobs may take to finish once the object is deleted. Default 3600.
	// +kubebuilder:validation:Minimum=0
	GracePeriodSeconds *int64 `json:"runner_termination_grace_period_seconds,omitempty"`
}

// CASource is a bundle of PEM certificates.
//
// +kubebuilder:validation:XValidation:rule="(has(self.value) && size(self.value) > 0 ? 1 : 0) + (has(self.secretKeyRef) ? 1 : 0) + (has(self.configMapKeyRef) ? 1 : 0) <= 1",message="give at most one of value, secretKeyRef and configMapKeyRef"
type CASource struct {
	Value        string     `json:"value,omitempty"`
	SecretKey    *CAKeyName `json:"secretKeyRef,omitempty"`
	ConfigMapKey *CAKeyName `json:"configMapKeyRef,omitempty"`
}

// CAKeyName is a key of a Secret or a ConfigMap in the same namespace.
type CAKeyName struct {
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
	// Default "ca.crt".
	Key string `json:"key,omitempty"`
}
