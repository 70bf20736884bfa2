package v1beta2

import "k8s.io/apimachinery/pkg/runtime"

// The CEL rules (XValidation) on Authentication, Credential and CreateOptions are kept for compatibility with the CRDs of
// the community's gitlab-runner-operator, group gitlab.k8s.alekc.dev, version v1beta2. They enforce the same constraints,
// so objects that were stored under either operator stay valid under the other. Do not tighten them.

// Entry is one [[runners]] entry. The CRDs take the schemas of its tables from the types of config.toml.
type Entry struct {
	// Where the runner's token comes from.
	Authentication Authentication `json:"authentication"`
	// [runners.kubernetes], spelt as in config.toml. The namespace defaults to the object's.
	ExecutorConfig *runtime.RawExtension `json:"executor_config,omitempty"`
	// "NAME=value" variables for jobs.
	Environment []string `json:"environment,omitempty"`
	// The most jobs of this entry in each manager. Default: only concurrent caps them.
	// +kubebuilder:validation:Minimum=0
	Limit int `json:"limit,omitempty"`
	// How many job requests may be open at once. Default 1.
	// +kubebuilder:validation:Minimum=0
	RequestConcurrency int `json:"request_concurrency,omitempty"`
	// The cap on a job's log, in KiB. Default 4096.
	// +kubebuilder:validation:Minimum=0
	OutputLimit int `json:"output_limit,omitempty"`
	// [runners.cache], spelt as in config.toml.
	Cache *runtime.RawExtension `json:"cache,omitempty"`
	// A Secret with the bucket's keys: accesskey and secretkey, gcs-access-id and gcs-private-key, or azure-account-name and azure-account-key.
	CacheSecretName string `json:"cache_secret_name,omitempty"`
	// Fill each cell before the next, or take the one with the fewest jobs. Default "ordered".
	// +kubebuilder:validation:Enum=ordered;spread
	CellPolicy string `json:"cell_policy,omitempty"`
	// [[runners.cells]], spelt as in config.toml. Each one's kubernetes overrides executor_config.
	// +kubebuilder:validation:MaxItems=100
	Cells []runtime.RawExtension `json:"cells,omitempty"`
	// Stops the managers from asking for this runner's jobs. Running jobs go on.
	Paused bool `json:"paused,omitempty"`
	// The names of cells that get no new jobs. Running jobs go on.
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=63
	// +listType=set
	PausedCells []string `json:"paused_cells,omitempty"`
	// Why the runner or those cells are paused, for the status and the log.
	// +kubebuilder:validation:MaxLength=500
	PauseReason string `json:"pause_reason,omitempty"`
}

// Authentication is a runner's token, or what it takes for the operator to create the runner.
//
// +kubebuilder:validation:XValidation:rule="has(self.token) ? !has(self.access_token) && !has(self.create_options) : has(self.access_token) && has(self.create_options)",message="give either token, or both access_token and create_options"
type Authentication struct {
	// The token of a runner that exists, which begins with glrt-.
	Token *Credential `json:"token,omitempty"`
	// An access token with the scope create_runner. With api too, runners are updated in place and none can be lost.
	AccessToken *Credential `json:"access_token,omitempty"`
	// The runner to create.
	CreateOptions *CreateOptions `json:"create_options,omitempty"`
}

// Credential is a token.
//
// +kubebuilder:validation:XValidation:rule="(has(self.value) && size(self.value) > 0) != has(self.secret_key_ref)",message="give either value or secret_key_ref"
type Credential struct {
	Value     string     `json:"value,omitempty"`
	SecretKey *SecretKey `json:"secret_key_ref,omitempty"`
}

// SecretKey is a key of a Secret in the same namespace.
type SecretKey struct {
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
	// Default "token".
	Key string `json:"key,omitempty"`
	// Accepted and ignored: no runner works without its token.
	Optional *bool `json:"optional,omitempty"`
}

// CreateOptions are those of GitLab's POST /user/runners.
// Their order is fixed, since registration_hash is a checksum of their JSON.
//
// +kubebuilder:validation:XValidation:rule="self.runner_type != 'group_type' || has(self.group_id)",message="group_type needs group_id"
// +kubebuilder:validation:XValidation:rule="self.runner_type != 'project_type' || has(self.project_id)",message="project_type needs project_id"
type CreateOptions struct {
	// +kubebuilder:validation:Enum=instance_type;group_type;project_type
	RunnerType      string   `json:"runner_type"`
	GroupID         *int64   `json:"group_id,omitempty"`
	ProjectID       *int64   `json:"project_id,omitempty"`
	Description     string   `json:"description,omitempty"`
	Paused          *bool    `json:"paused,omitempty"`
	Locked          *bool    `json:"locked,omitempty"`
	RunUntagged     *bool    `json:"run_untagged,omitempty"`
	TagList         []string `json:"tag_list,omitempty"`
	AccessLevel     string   `json:"access_level,omitempty"`
	MaximumTimeout  *int     `json:"maximum_timeout,omitempty"`
	MaintenanceNote string   `json:"maintenance_note,omitempty"`
}
