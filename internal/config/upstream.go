package config

import (
	"path"
	"slices"
	"strings"
)

var upstreamExecutors = []string{
	"custom", "docker", "docker+machine", "docker-autoscaler", "docker-windows", "instance", "parallels", "ssh", "virtualbox",
}

// treatment is what becomes of a key that gitlab-runner reads and Berth does not.
type treatment int

const (
	// needless keys tune something that Berth does not do.
	needless treatment = iota
	// ignored keys get a warning: jobs can run without them.
	ignored
	// restricting keys are an error: without them, jobs could do what their owner forbade.
	restricting
)

// upstreamKeys holds every key of gitlab-runner that has no field here. Names are lower-case patterns, and a table's
// name stands for all that is in it. Supporting a key means adding its field and deleting its name.
var upstreamKeys = []struct {
	table     string
	treatment treatment
	names     string
	reason    string
}{
	{"", needless, "connection_max_age shutdown_timeout", ""},
	{"", ignored, "experimental labels machine sentry_dsn", notSupported},
	{"session_server", needless, "session_timeout", ""},
	{"session_server", ignored, "advertise_address listen_address", "Berth has no interactive web terminal"},

	{"runners", needless, "job_status_final_update_retry_limit strict_check_interval unhealthy_interval unhealthy_requests_limit", ""},
	{"runners", ignored, "autoscaler custom docker instance machine parallels ssh virtualbox", "it is for an executor that Berth does not have"},
	{"runners", ignored, `artifact experimental labels monitoring proxy_exec referees safe_directory_checkout slot_cgroup_template
		step_runner_image`, notSupported},
	{"runners", restricting, "use_slot_cgroups", ""},

	{"runners.cache", ignored, "azure gcs", "S3 is the only shared cache"},
	{"runners.cache.s3", needless, "assumerolemaxconcurrency disableassumerolecredentialscaching", ""},
	{"runners.cache.s3", ignored, "rolearn uploadrolearn", "the manager signs a URL for each object with its own credentials"},

	{kubernetesTable, needless, `cleanup_grace_period_seconds cleanup_resources_timeout helper_image_autoset_arch_and_os helper_image_flavor
		logs_base_dir poll_interval resource_availability_check_max_attempts retry_backoff_max retry_limit retry_limits scripts_base_dir`, ""},
	{kubernetesTable, ignored, "init_permissions_container_security_context", "Berth's pods have no such container"},
	{kubernetesTable, ignored, "autoscaler suspend_pvc_size suspend_pvc_storage_class", notSupported},
	{kubernetesTable + ".services", ignored, "suspend_data_path", notSupported},
}

const (
	kubernetesTable = "runners.kubernetes"
	notSupported    = "Berth does not support it"
)

func (l *loader) classifyStrays() {
	for _, stray := range l.strays {
		l.classify(stray)
	}
}

func (l *loader) classify(s stray) {
	name := strings.ToLower(s.node.name)
	at := place{joinKey(s.table, s.node.name), s.node, true}
	for _, rule := range upstreamKeys {
		if rule.table == joinKey(s.table, name) && s.node.kind == kindTable {
			for _, child := range s.node.children {
				l.classify(stray{rule.table, child, s.runner})
			}
			return
		}
		if rule.table != s.table || !matchesAny(rule.names, name) {
			continue
		}
		switch {
		case strings.HasPrefix(s.table, kubernetesTable) && !s.runner.mayUse(ExecutorKubernetes):
			// The whole table has one warning.
		case rule.treatment == restricting && !s.node.isZero():
			l.report(at, SeverityError, CodeUnsupported,
				"this restricts jobs, and Berth cannot enforce it; remove it only if they may run without it")
		case rule.treatment == ignored && !s.node.isZero():
			l.report(at, SeverityWarning, CodeIgnored, "ignored: %s", rule.reason)
		}
		return
	}
	l.report(at, SeverityWarning, CodeUnknownKey, "unknown key, ignored")
}

func matchesAny(patterns, name string) bool {
	return slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}

// Feature flags of gitlab-runner, less their "FF_".
const (
	honouredFlags = "ENABLE_BASH_EXIT_CODE_CHECK KUBERNETES_HONOR_ENTRYPOINT SCRIPT_SECTIONS TIMESTAMPS USE_ADVANCED_POD_SPEC_CONFIGURATION"
	flagsOn       = `ENABLE_JOB_INPUTS_INTERPOLATION MASK_ALL_DEFAULT_TOKENS SECRET_RESOLVING_FAILS_IF_MISSING USE_ADAPTIVE_REQUEST_CONCURRENCY
		USE_DIRECT_DOWNLOAD USE_DOCKER_AUTOSCALER_DIAL_STDIO USE_EXPONENTIAL_BACKOFF_STAGE_RETRY USE_FASTZIP USE_GITALY_CORRELATION_ID
		USE_GIT_BUNDLE_URIS USE_POD_ACTIVE_DEADLINE_SECONDS`
	flagsOff = `CLEAN_UP_FAILED_CACHE_EXTRACT CONCRETE DISABLE_AUTOMATIC_TOKEN_ROTATION DISABLE_POWERSHELL_STDIN
		DISABLE_UMASK_FOR_DOCKER_EXECUTOR DISABLE_UMASK_FOR_KUBERNETES_EXECUTOR ENABLE_JOB_CLEANUP EXPORT_HIGH_CARDINALITY_METRICS
		GIT_URLS_WITHOUT_TOKENS HASH_CACHE_KEYS LOG_IMAGES_CONFIGURED_FOR_JOB NETWORK_PER_BUILD
		POSIXLY_CORRECT_ESCAPES PRINT_POD_EVENTS RESOLVE_FULL_TLS_CHAIN SCRIPT_TO_STEP_MIGRATION SUSPENDABLE_ENVIRONMENTS
		USE_DUMB_INIT_WITH_KUBERNETES_EXECUTOR USE_DYNAMIC_TRACE_FORCE_SEND_INTERVAL
		USE_FLEETING_ACQUIRE_HEARTBEATS USE_GIT_NATIVE_CLONE USE_GIT_PROACTIVE_AUTH USE_INIT_WITH_DOCKER_EXECUTOR USE_JOB_ROUTER
		USE_LEGACY_BASH_EVAL USE_LEGACY_GCS_CACHE_ADAPTER USE_LEGACY_KUBERNETES_EXECUTION_STRATEGY USE_LEGACY_S3_CACHE_ADAPTER
		USE_NATIVE_CONTAINER_STOP USE_PARALLEL_ARTIFACT_TRANSFER USE_PARALLEL_CACHE_TRANSFER USE_POWERSHELL_PATH_RESOLVER
		USE_WINDOWS_JOB_OBJECT USE_WINDOWS_LEGACY_PROCESS_STRATEGY WAIT_FOR_POD_TO_BE_REACHABLE`
)

// checkFeatureFlags warns of each flag that asks for a change from gitlab-runner's default and will not get it.
func (l *loader) checkFeatureFlags(r *Runner) {
	for _, at := range l.entries(&r.FeatureFlags) {
		name, prefixed := strings.CutPrefix(at.node.name, "FF_")
		on := matchesAny(flagsOn, name)
		switch {
		case prefixed && matchesAny(honouredFlags, name):
		case !prefixed || !on && !matchesAny(flagsOff, name):
			l.report(at, SeverityWarning, CodeUnknownKey, "unknown feature flag, ignored")
		case r.FeatureFlags[at.node.name] != on:
			l.report(at, SeverityWarning, CodeIgnored, "ignored: %s", notSupported)
		}
	}
}
