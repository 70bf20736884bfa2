package config

// Kubernetes is [runners.kubernetes].
type Kubernetes struct {
	// Host is the API server's URL. Default: that of kubeconfig, then of $KUBECONFIG or ~/.kube/config, then the manager's own cluster.
	Host string `toml:"host"`
	// CertFile is the client certificate for host. Default: none.
	CertFile string `toml:"cert_file"`
	// KeyFile is the private key of cert_file. Default: none.
	KeyFile string `toml:"key_file"`
	// CAFile holds the certificates that vouch for host. Default: the system's.
	CAFile string `toml:"ca_file"`
	// BearerToken authenticates the manager to the API server. Default: the credentials of the kubeconfig or of the manager's pod.
	BearerToken string `toml:"bearer_token"`
	// BearerTokenOverwriteAllowed lets a job have its pod created with the token in KUBERNETES_BEARER_TOKEN. Default false.
	BearerTokenOverwriteAllowed bool `toml:"bearer_token_overwrite_allowed"`
	// Kubeconfig is the path of a kubeconfig file, used when there is no host. Default: $KUBECONFIG, then ~/.kube/config.
	Kubeconfig string `toml:"kubeconfig"`
	// Context is the kubeconfig's context to use. Default: its current one.
	Context string `toml:"context"`
	// APIQPS caps the requests a second that a manager sends to this cluster. Default 200.
	APIQPS int `toml:"api_qps"`
	// APIBurst is how many requests may be sent at once above that rate. Default: twice api_qps.
	APIBurst int `toml:"api_burst"`
	// Namespace is where job pods run. Default "default".
	Namespace string `toml:"namespace"`
	// NamespaceOverwriteAllowed is a regular expression for the namespace that a job may set in
	// KUBERNETES_NAMESPACE_OVERWRITE. Default: the variable is ignored.
	NamespaceOverwriteAllowed string `toml:"namespace_overwrite_allowed"`
	// NamespacePerJob runs each job in a namespace of its own, "ci-job-<id>", which is deleted afterwards. Default false.
	NamespacePerJob bool `toml:"namespace_per_job"`
	// PollTimeout is the seconds that a pod may take to start. Default 180.
	PollTimeout int `toml:"poll_timeout"`
	// RetryLimit caps the tries at creating a job's objects while the API server returns errors. Default: they go on until poll_timeout.
	RetryLimit int `toml:"retry_limit"`
	// RetryLimits gives errors that hold some text their own number of tries, even those that would fail a job at once. Default: none.
	RetryLimits map[string]int `toml:"retry_limits"`
	// Capacity says how the namespace's quotas decide when a job is asked for.
	Capacity Capacity `toml:"capacity"`
	// PausePods keeps nodes warm with pods that jobs preempt.
	PausePods PausePods `toml:"autoscaler"`
	// WarmPods is how many running pods wait for a job, among all the entry's managers. Each serves one job. Default 0.
	WarmPods int `toml:"warm_pods"`
	// WarmPodPolicies vary that number. The last that covers the present applies, and warm_pods if none does. Default: there are none.
	WarmPodPolicies []ScalingPolicy `toml:"warm_pods_policy"`
	// Sizing sets the build container's requests from what each job has recently used.
	Sizing Sizing `toml:"sizing"`
	// KeepFailedJobs leaves a failed job's pod running for a while, for `berth debug`.
	KeepFailedJobs KeepFailedJobs `toml:"keep_failed_jobs"`
	// PrintPodWarningEvents lets the manager read a stuck pod's events. Default true.
	PrintPodWarningEvents *bool `toml:"print_pod_warning_events"`

	// Image is for jobs that name none. Default: such jobs fail.
	Image string `toml:"image"`
	// HelperImage runs the agent in place of agent_image, at the price of an init container.
	// A value with variables is ignored, unless its tag is just `${CI_RUNNER_VERSION}`, which is Berth's release. Default: none.
	HelperImage string `toml:"helper_image"`
	// PullPolicy is "always", "if-not-present" or "never". A list is tried in order, each with a new pod. Default: the cluster's.
	PullPolicy StringList `toml:"pull_policy"`
	// ImagePullSecrets names Secrets that hold registry logins. Default: none.
	ImagePullSecrets []string `toml:"image_pull_secrets"`
	// UseServiceAccountImagePullSecrets pulls with the service account's Secrets alone, in place of
	// image_pull_secrets and the job's own logins. Default false.
	UseServiceAccountImagePullSecrets bool `toml:"use_service_account_image_pull_secrets"`
	// AllowedImages lists patterns for the images that jobs may name, such as "registry.example.com/**". Default: any.
	AllowedImages []string `toml:"allowed_images"`
	// AllowedServices lists patterns for the services that jobs may name. Default: any.
	AllowedServices []string `toml:"allowed_services"`
	// AllowedPullPolicies lists the pull policies that jobs may ask for. Default: those of pull_policy.
	AllowedPullPolicies []string `toml:"allowed_pull_policies"`
	// Services run beside every job. Default: none.
	Services []Service `toml:"services"`

	// CPURequest is the CPU reserved for the build container, such as "500m". Default: none.
	CPURequest string `toml:"cpu_request"`
	// CPURequestOverwriteMaxAllowed is the most that a job may set in KUBERNETES_CPU_REQUEST.
	// Default: the variable is ignored.
	CPURequestOverwriteMaxAllowed string `toml:"cpu_request_overwrite_max_allowed"`
	// CPULimit is the most CPU that the build container may use, such as "500m". Default: no limit.
	CPULimit string `toml:"cpu_limit"`
	// CPULimitOverwriteMaxAllowed is the most that a job may set in KUBERNETES_CPU_LIMIT.
	// Default: the variable is ignored.
	CPULimitOverwriteMaxAllowed string `toml:"cpu_limit_overwrite_max_allowed"`
	// MemoryRequest is the memory reserved for the build container, such as "2Gi". Default: none.
	MemoryRequest string `toml:"memory_request"`
	// MemoryRequestOverwriteMaxAllowed is the most that a job may set in KUBERNETES_MEMORY_REQUEST.
	// Default: the variable is ignored.
	MemoryRequestOverwriteMaxAllowed string `toml:"memory_request_overwrite_max_allowed"`
	// MemoryLimit is the most memory that the build container may use, such as "2Gi". Default: no limit.
	MemoryLimit string `toml:"memory_limit"`
	// MemoryLimitOverwriteMaxAllowed is the most that a job may set in KUBERNETES_MEMORY_LIMIT.
	// Default: the variable is ignored.
	MemoryLimitOverwriteMaxAllowed string `toml:"memory_limit_overwrite_max_allowed"`
	// EphemeralStorageRequest is the local disk reserved for the build container, such as "10Gi". Default: none.
	EphemeralStorageRequest string `toml:"ephemeral_storage_request"`
	// EphemeralStorageRequestOverwriteMaxAllowed is the most that a job may set in KUBERNETES_EPHEMERAL_STORAGE_REQUEST.
	// Default: the variable is ignored.
	EphemeralStorageRequestOverwriteMaxAllowed string `toml:"ephemeral_storage_request_overwrite_max_allowed"`
	// EphemeralStorageLimit is the most local disk that the build container may use, such as "10Gi". Default: no limit.
	EphemeralStorageLimit string `toml:"ephemeral_storage_limit"`
	// EphemeralStorageLimitOverwriteMaxAllowed is the most that a job may set in KUBERNETES_EPHEMERAL_STORAGE_LIMIT.
	// Default: the variable is ignored.
	EphemeralStorageLimitOverwriteMaxAllowed string `toml:"ephemeral_storage_limit_overwrite_max_allowed"`

	// HelperCPURequest is the CPU reserved for the helper container, such as "500m". Default: none.
	HelperCPURequest string `toml:"helper_cpu_request"`
	// HelperCPURequestOverwriteMaxAllowed is the most that a job may set in KUBERNETES_HELPER_CPU_REQUEST.
	// Default: the variable is ignored.
	HelperCPURequestOverwriteMaxAllowed string `toml:"helper_cpu_request_overwrite_max_allowed"`
	// HelperCPULimit is the most CPU that the helper container may use, such as "500m". Default: no limit.
	HelperCPULimit string `toml:"helper_cpu_limit"`
	// HelperCPULimitOverwriteMaxAllowed is the most that a job may set in KUBERNETES_HELPER_CPU_LIMIT.
	// Default: the variable is ignored.
	HelperCPULimitOverwriteMaxAllowed string `toml:"helper_cpu_limit_overwrite_max_allowed"`
	// HelperMemoryRequest is the memory reserved for the helper container, such as "2Gi". Default: none.
	HelperMemoryRequest string `toml:"helper_memory_request"`
	// HelperMemoryRequestOverwriteMaxAllowed is the most that a job may set in KUBERNETES_HELPER_MEMORY_REQUEST.
	// Default: the variable is ignored.
	HelperMemoryRequestOverwriteMaxAllowed string `toml:"helper_memory_request_overwrite_max_allowed"`
	// HelperMemoryLimit is the most memory that the helper container may use, such as "2Gi". Default: no limit.
	HelperMemoryLimit string `toml:"helper_memory_limit"`
	// HelperMemoryLimitOverwriteMaxAllowed is the most that a job may set in KUBERNETES_HELPER_MEMORY_LIMIT.
	// Default: the variable is ignored.
	HelperMemoryLimitOverwriteMaxAllowed string `toml:"helper_memory_limit_overwrite_max_allowed"`
	// HelperEphemeralStorageRequest is the local disk reserved for the helper container, such as "10Gi". Default: none.
	HelperEphemeralStorageRequest string `toml:"helper_ephemeral_storage_request"`
	// HelperEphemeralStorageRequestOverwriteMaxAllowed is the most that a job may set in KUBERNETES_HELPER_EPHEMERAL_STORAGE_REQUEST.
	// Default: the variable is ignored.
	HelperEphemeralStorageRequestOverwriteMaxAllowed string `toml:"helper_ephemeral_storage_request_overwrite_max_allowed"`
	// HelperEphemeralStorageLimit is the most local disk that the helper container may use, such as "10Gi". Default: no limit.
	HelperEphemeralStorageLimit string `toml:"helper_ephemeral_storage_limit"`
	// HelperEphemeralStorageLimitOverwriteMaxAllowed is the most that a job may set in KUBERNETES_HELPER_EPHEMERAL_STORAGE_LIMIT.
	// Default: the variable is ignored.
	HelperEphemeralStorageLimitOverwriteMaxAllowed string `toml:"helper_ephemeral_storage_limit_overwrite_max_allowed"`

	// ServiceCPURequest is the CPU reserved for each service, such as "500m". Default: none.
	ServiceCPURequest string `toml:"service_cpu_request"`
	// ServiceCPURequestOverwriteMaxAllowed is the most that a job may set in KUBERNETES_SERVICE_CPU_REQUEST.
	// Default: the variable is ignored.
	ServiceCPURequestOverwriteMaxAllowed string `toml:"service_cpu_request_overwrite_max_allowed"`
	// ServiceCPULimit is the most CPU that each service may use, such as "500m". Default: no limit.
	ServiceCPULimit string `toml:"service_cpu_limit"`
	// ServiceCPULimitOverwriteMaxAllowed is the most that a job may set in KUBERNETES_SERVICE_CPU_LIMIT.
	// Default: the variable is ignored.
	ServiceCPULimitOverwriteMaxAllowed string `toml:"service_cpu_limit_overwrite_max_allowed"`
	// ServiceMemoryRequest is the memory reserved for each service, such as "2Gi". Default: none.
	ServiceMemoryRequest string `toml:"service_memory_request"`
	// ServiceMemoryRequestOverwriteMaxAllowed is the most that a job may set in KUBERNETES_SERVICE_MEMORY_REQUEST.
	// Default: the variable is ignored.
	ServiceMemoryRequestOverwriteMaxAllowed string `toml:"service_memory_request_overwrite_max_allowed"`
	// ServiceMemoryLimit is the most memory that each service may use, such as "2Gi". Default: no limit.
	ServiceMemoryLimit string `toml:"service_memory_limit"`
	// ServiceMemoryLimitOverwriteMaxAllowed is the most that a job may set in KUBERNETES_SERVICE_MEMORY_LIMIT.
	// Default: the variable is ignored.
	ServiceMemoryLimitOverwriteMaxAllowed string `toml:"service_memory_limit_overwrite_max_allowed"`
	// ServiceEphemeralStorageRequest is the local disk reserved for each service, such as "10Gi". Default: none.
	ServiceEphemeralStorageRequest string `toml:"service_ephemeral_storage_request"`
	// ServiceEphemeralStorageRequestOverwriteMaxAllowed is the most that a job may set in KUBERNETES_SERVICE_EPHEMERAL_STORAGE_REQUEST.
	// Default: the variable is ignored.
	ServiceEphemeralStorageRequestOverwriteMaxAllowed string `toml:"service_ephemeral_storage_request_overwrite_max_allowed"`
	// ServiceEphemeralStorageLimit is the most local disk that each service may use, such as "10Gi". Default: no limit.
	ServiceEphemeralStorageLimit string `toml:"service_ephemeral_storage_limit"`
	// ServiceEphemeralStorageLimitOverwriteMaxAllowed is the most that a job may set in KUBERNETES_SERVICE_EPHEMERAL_STORAGE_LIMIT.
	// Default: the variable is ignored.
	ServiceEphemeralStorageLimitOverwriteMaxAllowed string `toml:"service_ephemeral_storage_limit_overwrite_max_allowed"`

	// PodCPURequest is the CPU reserved for the pod as a whole, such as "500m". Default: none.
	PodCPURequest string `toml:"pod_cpu_request"`
	// PodCPURequestOverwriteMaxAllowed is the most that a job may set in KUBERNETES_POD_CPU_REQUEST.
	// Default: the variable is ignored.
	PodCPURequestOverwriteMaxAllowed string `toml:"pod_cpu_request_overwrite_max_allowed"`
	// PodCPULimit is the most CPU that the pod as a whole may use, such as "500m". Default: no limit.
	PodCPULimit string `toml:"pod_cpu_limit"`
	// PodCPULimitOverwriteMaxAllowed is the most that a job may set in KUBERNETES_POD_CPU_LIMIT.
	// Default: the variable is ignored.
	PodCPULimitOverwriteMaxAllowed string `toml:"pod_cpu_limit_overwrite_max_allowed"`
	// PodMemoryRequest is the memory reserved for the pod as a whole, such as "2Gi". Default: none.
	PodMemoryRequest string `toml:"pod_memory_request"`
	// PodMemoryRequestOverwriteMaxAllowed is the most that a job may set in KUBERNETES_POD_MEMORY_REQUEST.
	// Default: the variable is ignored.
	PodMemoryRequestOverwriteMaxAllowed string `toml:"pod_memory_request_overwrite_max_allowed"`
	// PodMemoryLimit is the most memory that the pod as a whole may use, such as "2Gi". Default: no limit.
	PodMemoryLimit string `toml:"pod_memory_limit"`
	// PodMemoryLimitOverwriteMaxAllowed is the most that a job may set in KUBERNETES_POD_MEMORY_LIMIT.
	// Default: the variable is ignored.
	PodMemoryLimitOverwriteMaxAllowed string `toml:"pod_memory_limit_overwrite_max_allowed"`

	// Privileged gives every container full access to its node. Default false.
	Privileged bool `toml:"privileged"`
	// AllowPrivilegeEscalation says whether a process may gain privileges, as with sudo. Default: the cluster's, which allows it.
	AllowPrivilegeEscalation *bool `toml:"allow_privilege_escalation"`
	// CapAdd lists Linux capabilities that every container gains. Default: none.
	CapAdd []string `toml:"cap_add"`
	// CapDrop lists Linux capabilities that every container loses, and wins over cap_add.
	// NET_RAW is dropped too, unless cap_add names it. Default: no others.
	CapDrop []string `toml:"cap_drop"`
	// AllowedUsers lists the user ids that a job may ask for in kubernetes:user. Default: any but 0.
	AllowedUsers []string `toml:"allowed_users"`
	// AllowedGroups lists the group ids that a job may ask for in kubernetes:user. Default: any but 0.
	AllowedGroups []string `toml:"allowed_groups"`
	// PodSecurityContext applies to all containers, unless their own says otherwise.
	PodSecurityContext PodSecurityContext `toml:"pod_security_context"`
	// BuildContainerSecurityContext applies to the container that runs the job's script.
	BuildContainerSecurityContext ContainerSecurityContext `toml:"build_container_security_context"`
	// HelperContainerSecurityContext applies to the agent's container, and to the init container that helper_image needs.
	HelperContainerSecurityContext ContainerSecurityContext `toml:"helper_container_security_context"`
	// ServiceContainerSecurityContext applies to each service.
	ServiceContainerSecurityContext ContainerSecurityContext `toml:"service_container_security_context"`
	// ServiceAccount is the account that job pods run as. Default: the namespace's default account.
	ServiceAccount string `toml:"service_account"`
	// ServiceAccountOverwriteAllowed is a regular expression for the account that a job may set in
	// KUBERNETES_SERVICE_ACCOUNT_OVERWRITE. Default: the variable is ignored.
	ServiceAccountOverwriteAllowed string `toml:"service_account_overwrite_allowed"`
	// AutomountServiceAccountToken says whether job pods get that account's token. Default: as the account says.
	AutomountServiceAccountToken *bool `toml:"automount_service_account_token"`

	// NodeSelector holds the labels that a node must have. Default: any node.
	NodeSelector map[string]string `toml:"node_selector"`
	// NodeSelectorOverwriteAllowed is a regular expression for the "key=value" pairs that a job may set in
	// KUBERNETES_NODE_SELECTOR_*. Default: the variables are ignored.
	NodeSelectorOverwriteAllowed string `toml:"node_selector_overwrite_allowed"`
	// NodeTolerations maps a taint, as "key=value", "key=" or "key", to the effect that is tolerated, or to "" for any.
	// Default: none.
	NodeTolerations map[string]string `toml:"node_tolerations"`
	// NodeTolerationsOverwriteAllowed is a regular expression for the "key=value:effect" tolerations that a job may set in
	// KUBERNETES_NODE_TOLERATIONS_*. Default: the variables are ignored.
	NodeTolerationsOverwriteAllowed string `toml:"node_tolerations_overwrite_allowed"`
	// Affinity draws job pods to some nodes and pods, and keeps them from others.
	Affinity Affinity `toml:"affinity"`
	// PriorityClassName is the PriorityClass of job pods. Default: the cluster's.
	PriorityClassName string `toml:"priority_class_name"`
	// RuntimeClassName is the RuntimeClass of job pods, such as "gvisor". Default: the node's usual runtime.
	RuntimeClassName string `toml:"runtime_class_name"`
	// SchedulerName is the scheduler that places job pods. Default: the cluster's.
	SchedulerName string `toml:"scheduler_name"`
	// PodDisruptionBudget gives each job pod a PodDisruptionBudget, so that draining a node waits for the job. Default false.
	PodDisruptionBudget bool `toml:"pod_disruption_budget"`

	// PodLabels are added to job pods. Values may name the job's variables. Default: none.
	PodLabels map[string]string `toml:"pod_labels"`
	// PodLabelsOverwriteAllowed is a regular expression for the "key=value" pairs that a job may set in
	// KUBERNETES_POD_LABELS_*. Default: the variables are ignored.
	PodLabelsOverwriteAllowed string `toml:"pod_labels_overwrite_allowed"`
	// PodAnnotations are added to job pods. Values may name the job's variables. Default: none.
	PodAnnotations map[string]string `toml:"pod_annotations"`
	// PodAnnotationsOverwriteAllowed is a regular expression for the "key=value" pairs that a job may set in
	// KUBERNETES_POD_ANNOTATIONS_*. Default: the variables are ignored.
	PodAnnotationsOverwriteAllowed string `toml:"pod_annotations_overwrite_allowed"`
	// Volumes are mounted in the build container, the helper and every service.
	Volumes Volumes `toml:"volumes"`
	// DNSPolicy is "cluster-first", "cluster-first-with-host-net", "default" (the node's) or "none". Default "cluster-first".
	DNSPolicy string `toml:"dns_policy"`
	// DNSConfig adds to the resolver settings that dns_policy gives.
	DNSConfig DNSConfig `toml:"dns_config"`
	// HostAliases are added to the pod's /etc/hosts. Default: none.
	HostAliases []HostAlias `toml:"host_aliases"`
	// ContainerLifecycle holds hooks for the build container, the helper and every service.
	ContainerLifecycle Lifecycle `toml:"container_lifecycle"`
	// PodTerminationGracePeriodSeconds is how long an evicted or deleted pod has to stop. Default: the cluster's, 30.
	PodTerminationGracePeriodSeconds *int64 `toml:"pod_termination_grace_period_seconds"`
	// PodSpec holds patches to the finished pod's spec, which apply in order. Default: none.
	PodSpec []PodPatch `toml:"pod_spec"`

	// WebTerminal is no key. It is true if [session_server] gives the entry's jobs one.
	WebTerminal bool
}

// Service is a container that runs beside every job.
type Service struct {
	// Name is the service's image. Required.
	Name string `toml:"name"`
	// Alias holds further host names, separated by commas or spaces. Default: only those that follow from the image's name.
	Alias string `toml:"alias"`
	// Entrypoint replaces the image's ENTRYPOINT. Default: the image's.
	Entrypoint []string `toml:"entrypoint"`
	// Command replaces the image's CMD. Default: the image's.
	Command []string `toml:"command"`
	// Environment adds "KEY=value" variables to the job's public ones. Default: none.
	Environment []string `toml:"environment"`
}
