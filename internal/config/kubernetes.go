package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Kubernetes is [runners.kubernetes].
type Kubernetes struct {
	// Host is the API server. Empty uses Kubeconfig, then $KUBECONFIG or ~/.kube/config, then the pod's own account.
	Host        string `toml:"host"`
	CertFile    string `toml:"cert_file"`
	KeyFile     string `toml:"key_file"`
	CAFile      string `toml:"ca_file"`
	BearerToken string `toml:"bearer_token"`
	Kubeconfig  string `toml:"kubeconfig"`
	Context     string `toml:"context"`
	// APIQPS caps the requests a second that a manager sends to this cluster. Default 200.
	APIQPS int `toml:"api_qps"`
	// APIBurst is how many requests may be sent at once above that rate. Default: twice APIQPS.
	APIBurst int `toml:"api_burst"`
	// Namespace is where job pods run. Default "default".
	Namespace string `toml:"namespace"`
	// PollTimeout is the seconds that a pod may take to start. Default 180.
	PollTimeout int `toml:"poll_timeout"`
	// PrintPodWarningEvents lets the manager read a stuck pod's events. Unset means yes.
	PrintPodWarningEvents *bool `toml:"print_pod_warning_events"`

	// Image is for jobs that name none.
	Image string `toml:"image"`
	// HelperImage runs the agent in place of agent_image, at the price of an init container.
	HelperImage         string     `toml:"helper_image"`
	PullPolicy          StringList `toml:"pull_policy"`
	ImagePullSecrets    []string   `toml:"image_pull_secrets"`
	AllowedImages       []string   `toml:"allowed_images"`
	AllowedServices     []string   `toml:"allowed_services"`
	AllowedPullPolicies []string   `toml:"allowed_pull_policies"`
	Services            []Service  `toml:"services"`

	CPURequest                     string `toml:"cpu_request"`
	CPULimit                       string `toml:"cpu_limit"`
	MemoryRequest                  string `toml:"memory_request"`
	MemoryLimit                    string `toml:"memory_limit"`
	EphemeralStorageRequest        string `toml:"ephemeral_storage_request"`
	EphemeralStorageLimit          string `toml:"ephemeral_storage_limit"`
	HelperCPURequest               string `toml:"helper_cpu_request"`
	HelperCPULimit                 string `toml:"helper_cpu_limit"`
	HelperMemoryRequest            string `toml:"helper_memory_request"`
	HelperMemoryLimit              string `toml:"helper_memory_limit"`
	HelperEphemeralStorageRequest  string `toml:"helper_ephemeral_storage_request"`
	HelperEphemeralStorageLimit    string `toml:"helper_ephemeral_storage_limit"`
	ServiceCPURequest              string `toml:"service_cpu_request"`
	ServiceCPULimit                string `toml:"service_cpu_limit"`
	ServiceMemoryRequest           string `toml:"service_memory_request"`
	ServiceMemoryLimit             string `toml:"service_memory_limit"`
	ServiceEphemeralStorageRequest string `toml:"service_ephemeral_storage_request"`
	ServiceEphemeralStorageLimit   string `toml:"service_ephemeral_storage_limit"`

	Privileged                       bool              `toml:"privileged"`
	ServiceAccount                   string            `toml:"service_account"`
	AutomountServiceAccountToken     *bool             `toml:"automount_service_account_token"`
	NodeSelector                     map[string]string `toml:"node_selector"`
	NodeTolerations                  map[string]string `toml:"node_tolerations"`
	PriorityClassName                string            `toml:"priority_class_name"`
	RuntimeClassName                 string            `toml:"runtime_class_name"`
	SchedulerName                    string            `toml:"scheduler_name"`
	PodLabels                        map[string]string `toml:"pod_labels"`
	PodAnnotations                   map[string]string `toml:"pod_annotations"`
	PodTerminationGracePeriodSeconds *int64            `toml:"pod_termination_grace_period_seconds"`
}

// Service is a container that runs beside every job.
type Service struct {
	Name        string   `toml:"name"`
	Alias       string   `toml:"alias"`
	Entrypoint  []string `toml:"entrypoint"`
	Command     []string `toml:"command"`
	Environment []string `toml:"environment"`
}

var (
	// quantity is Kubernetes's grammar, less the negative numbers. Its own parser would make the agent heavy.
	quantity      = regexp.MustCompile(`^\+?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$`)
	namespaceName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	toleration    = regexp.MustCompile(`^([\w./-]+(=[\w.-]*)?)?$`)
	taintEffects  = []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}
)

func (l *loader) checkKubernetes(k *Kubernetes) {
	notNegative(l, &k.APIQPS, &k.APIBurst, &k.PollTimeout)
	if seconds := k.PodTerminationGracePeriodSeconds; seconds != nil && *seconds < 0 {
		l.fail(&k.PodTerminationGracePeriodSeconds, CodeInvalidValue, "must not be negative")
	}
	if k.Namespace != "" && !namespaceName.MatchString(k.Namespace) {
		l.fail(&k.Namespace, CodeInvalidValue, "%.70q is not a namespace's name: at most 63 lower-case letters, digits and hyphens", k.Namespace)
	}
	for _, amount := range []*string{
		&k.CPURequest, &k.CPULimit, &k.MemoryRequest, &k.MemoryLimit, &k.EphemeralStorageRequest, &k.EphemeralStorageLimit,
		&k.HelperCPURequest, &k.HelperCPULimit, &k.HelperMemoryRequest, &k.HelperMemoryLimit,
		&k.HelperEphemeralStorageRequest, &k.HelperEphemeralStorageLimit,
		&k.ServiceCPURequest, &k.ServiceCPULimit, &k.ServiceMemoryRequest, &k.ServiceMemoryLimit,
		&k.ServiceEphemeralStorageRequest, &k.ServiceEphemeralStorageLimit,
	} {
		if *amount != "" && !quantity.MatchString(*amount) {
			l.fail(amount, CodeInvalidValue, `%.40q is not a quantity such as "500m", "2" or "4Gi"`, *amount)
		}
	}
	k.PullPolicy = l.checkPullPolicies(k.PullPolicy)
	k.AllowedPullPolicies = l.checkPullPolicies(k.AllowedPullPolicies)
	for _, patterns := range [][]string{k.AllowedImages, k.AllowedServices} {
		for i, pattern := range patterns {
			if !doublestar.ValidatePattern(pattern) {
				l.fail(&patterns[i], CodeInvalidValue, "%q is not a valid pattern", pattern)
			}
		}
	}
	for _, at := range l.entries(&k.NodeTolerations) {
		if !toleration.MatchString(at.node.name) {
			l.report(at, SeverityError, CodeInvalidValue, `a toleration must have the form "key=value", "key=" or "key"`)
		} else if effect := k.NodeTolerations[at.node.name]; effect != "" && !slices.Contains(taintEffects, effect) {
			l.report(at, SeverityError, CodeInvalidValue, "the effect must be %s, or empty for any, not %.40q", either(taintEffects), effect)
		}
	}
	for i := range k.Services {
		service := &k.Services[i]
		if strings.TrimSpace(service.Name) == "" {
			l.fail(&service.Name, CodeMissing, "is required: it is the service's image")
		}
		l.checkEnvironment(&service.Environment)
	}
}

// checkPullPolicies returns the policies without the empty ones, which mean the cluster's default.
func (l *loader) checkPullPolicies(policies []string) []string {
	for i := range policies {
		l.oneOf(&policies[i], "always", "if-not-present", "never")
	}
	return slices.DeleteFunc(policies, isEmpty)
}
