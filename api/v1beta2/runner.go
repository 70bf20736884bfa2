package v1beta2

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Runner is one GitLab runner, and the managers that take its jobs.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas
// +kubebuilder:printcolumn:name=Ready,type=boolean,JSONPath=`.status.ready`
// +kubebuilder:printcolumn:name=Replicas,type=integer,JSONPath=`.status.replicas`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Paused,type=string,JSONPath=`.status.conditions[?(@.type=="Paused")].message`,priority=1
type Runner struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec RunnerSpec `json:"spec"`
	// +optional
	Status RunnerStatus `json:"status,omitzero"`
}

// RunnerSpec is a manager with one [[runners]] entry, which has the object's name.
type RunnerSpec struct {
	Manager `json:",inline"`
	Entry   `json:",inline"`
}

// RunnerStatus adds the record of a managed runner.
type RunnerStatus struct {
	Status `json:",inline"`
	// The id in GitLab of a runner that the operator created.
	RunnerID int64 `json:"runner_id,omitempty"`
	// A checksum of the create_options that GitLab has.
	RegistrationHash string `json:"registration_hash,omitempty"`
	// When that runner's token expires. The operator renews it before then.
	TokenExpiresAt *metav1.Time `json:"token_expires_at,omitempty"`
}

// RunnerList is a list of Runners.
//
// +kubebuilder:object:root=true
type RunnerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Runner `json:"items"`
}

// MultiRunner is several GitLab runners that share their managers.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas
// +kubebuilder:printcolumn:name=Ready,type=boolean,JSONPath=`.status.ready`
// +kubebuilder:printcolumn:name=Replicas,type=integer,JSONPath=`.status.replicas`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Paused,type=string,JSONPath=`.status.conditions[?(@.type=="Paused")].message`,priority=1
type MultiRunner struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec MultiRunnerSpec `json:"spec"`
	// +optional
	Status MultiRunnerStatus `json:"status,omitzero"`
}

// MultiRunnerSpec is a manager with several [[runners]] entries.
type MultiRunnerSpec struct {
	Manager `json:",inline"`
	// One for each runner.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	Entries []NamedEntry `json:"entries"`
	// Accepted and ignored: errors go to the manager's log.
	SentryDSN string `json:"sentry_dsn,omitempty"`
}

// NamedEntry is one runner of a MultiRunner.
type NamedEntry struct {
	// Names the entry in logs, metrics and the status.
	// +kubebuilder:validation:MinLength=1
	Name  string `json:"name"`
	Entry `json:",inline"`
}

// MultiRunnerStatus adds the records of managed runners, by their entries' names.
type MultiRunnerStatus struct {
	Status `json:",inline"`
	// The ids in GitLab of the runners that the operator created.
	RunnerIDs map[string]int64 `json:"runner_ids,omitempty"`
	// Checksums of the create_options that GitLab has.
	RegistrationHashes map[string]string `json:"registration_hashes,omitempty"`
	// When those runners' tokens expire. The operator renews them before then.
	TokenExpiresAt map[string]metav1.Time `json:"token_expires_at,omitempty"`
}

// MultiRunnerList is a list of MultiRunners.
//
// +kubebuilder:object:root=true
type MultiRunnerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []MultiRunner `json:"items"`
}
