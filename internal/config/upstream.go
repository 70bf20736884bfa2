package config

import "reflect"

// keyGroup lists keys that gitlab-runner reads and that have no field here.
// Supporting a key means adding its field and deleting it from its group.
type keyGroup struct {
	// tables are the paths of the tables that hold these keys. The top level is ".".
	tables  string
	support Support
	// keys have the form "name:type=value". The type is one of upstreamTypes. The value is Setting.registered.
	keys   string
	reason string
}

// sameAsTable marks keys that get no finding of their own.
const sameAsTable Support = -1

// FreeForm is a table that a plugin reads, so that any key may be in it.
type FreeForm map[string]any

var upstreamTypes = map[string]reflect.Type{
	"":         reflect.TypeFor[string](),
	"bool":     reflect.TypeFor[bool](),
	"int":      reflect.TypeFor[int64](),
	"duration": reflect.TypeFor[Duration](),
	"list":     reflect.TypeFor[[]string](),
	"floats":   reflect.TypeFor[[]float64](),
	"map":      reflect.TypeFor[map[string]string](),
	"free":     reflect.TypeFor[FreeForm](),
	"table":    reflect.TypeFor[struct{}](),
	"tables":   reflect.TypeFor[[]struct{}](),
	"context":  reflect.TypeFor[ContainerSecurityContext](),
}

const (
	kubernetesTable = "runners.kubernetes"
	dockerTable     = "runners.docker"
	noNesting       = "Berth runs no nested VM for each job"
	noSuspension    = "Berth does not suspend a job's environment for a later job"
)

var upstreamKeys = []keyGroup{
	{".", Unnecessary, "connection_max_age:duration=15m", "Berth probes its connections to GitLab and replaces those that are dead"},
	{".", Unnecessary, "shutdown_timeout:int", "jobs outlive the manager, so a shutdown has none to wait for"},
	{".", Unsupported, "sentry_dsn", "errors go to the log only, not to Sentry"},
	{".", Unsupported, "experimental:table", "Berth writes no usage log for billing"},
	{"experimental", sameAsTable, "usage_logger:table", ""},
	{"experimental.usage_logger", sameAsTable, "enabled:bool logrotate:table snowplow_billing:table writers:list", ""},
	{"experimental.usage_logger experimental.usage_logger.logrotate", sameAsTable,
		"labels:map log_dir max_backup_files:int max_rotation_age:duration", ""},
	{"experimental.usage_logger.snowplow_billing", sameAsTable, `app_id batch_delivery_duration_buckets:floats category collector_uri
		deployment_type enable_oidc:bool metadata:map realm skip_oidc_if_unsupported_cloud:bool skip_runner_system_failure:bool`, ""},
	{".", Unsupported, "machine:table", "a manager that exits leaves docker+machine's machines to the next"},
	{"machine", sameAsTable, "shutdown_drain:table", ""},
	{"machine.shutdown_drain", sameAsTable, "concurrency:int enabled:bool max_retries:int retry_backoff:duration", ""},

	{"runners", Unnecessary, "job_status_final_update_retry_limit:int", "a job's result is sent again for as long as its token is valid"},
	{"runners", Unnecessary, "unhealthy_interval:duration unhealthy_requests_limit:int",
		"a runner whose requests fail backs off and keeps trying; it is never switched off"},
	{"runners", Unnecessary, "safe_directory_checkout:bool", "the checkout works whoever owns the folder"},
	{"runners", Unnecessary, "artifact:table", "a transfer may take any time, and is given up only when it stalls"},
	{"runners.artifact", sameAsTable, "response_header_timeout:duration upload_timeout:duration", ""},
	{"runners", Unsupported, "strict_check_interval:bool", "after taking a job, a runner with room asks for the next at once"},
	{"runners", Restricting, "use_slot_cgroups:bool", "Berth does not put jobs in a cgroup for each slot"},
	{"runners", Unsupported, "slot_cgroup_template", "Berth does not put jobs in a cgroup for each slot"},
	{"runners", Unsupported, "experimental:table", "Berth runs no trial job when it starts"},
	{"runners.experimental", sameAsTable, "boot_verify:table", ""},
	{"runners.experimental.boot_verify", sameAsTable, "acquire_max_backoff:duration acquire_min_backoff:duration enabled:bool timeout:duration", ""},
	{"runners", Unsupported, "referees:table", "Berth does not attach Prometheus queries to a job as an artifact"},
	{"runners.referees", sameAsTable, "metrics:table", ""},
	{"runners.referees.metrics", sameAsTable, "prometheus_address queries:list query_interval:int", ""},

	{"runners.cache.s3", Unnecessary, "AssumeRoleMaxConcurrency:int DisableAssumeRoleCredentialsCaching:bool",
		"downloads share one session of the role, and each upload gets its own"},

	{dockerTable, Unnecessary, "helper_image_flavor", "the agent needs nothing of its image but git"},
	{dockerTable, Unnecessary, "isolation", "it is for Windows, which Berth does not run"},
	{dockerTable, Unsupported, "volume_keep:bool", "a job's own volumes are always removed with it"},
	{dockerTable, Unsupported, "service_slot_cgroup_template", "Berth does not put jobs in a cgroup for each slot"},
	{dockerTable + ".services", Unsupported, "suspend_data_path", noSuspension},

	{kubernetesTable, Unnecessary, "poll_interval:int resource_availability_check_max_attempts:int", "Berth watches the cluster and never polls it"},
	{kubernetesTable, Unnecessary, "retry_backoff_max:int", "calls to the cluster are tried again at most 4 s apart"},
	{kubernetesTable, Unnecessary, "cleanup_grace_period_seconds:int cleanup_resources_timeout:duration",
		"a finished job's pod is deleted at once, by another manager if need be"},
	{kubernetesTable, Unnecessary, "helper_image_autoset_arch_and_os:bool helper_image_flavor", "one agent_image serves amd64 and arm64 nodes"},
	{kubernetesTable, Unnecessary, "logs_base_dir scripts_base_dir", "the agent passes scripts and their output over a socket, not through folders"},
	{kubernetesTable, Unnecessary, "init_permissions_container_security_context:context", "Berth's pods have no init-permissions container"},
	{kubernetesTable, Unsupported, "suspend_pvc_size suspend_pvc_storage_class", noSuspension},
	{kubernetesTable + ".services", Unsupported, "suspend_data_path", noSuspension},
	{kubernetesTable + ".autoscaler.policy", Obsolete, "preemptive_mode:bool", "it is for VMs, and pause pods never hold a job request back"},

	{"runners.autoscaler", Unnecessary, "state_storage:table", "each machine holds its own state"},
	{"runners.autoscaler.state_storage", sameAsTable, "dir enabled:bool keep_instance_with_acquisitions:bool", ""},
	{"runners.autoscaler", Unnecessary, "reservation_throttling:bool", "a job is asked for only with room for it"},
	{"runners.autoscaler", Unnecessary, "shutdown_deletion_interval:duration shutdown_deletion_retries:int", "the next manager finishes what one that exits has begun"},
	{"runners.autoscaler", Unsupported, `instance_creation_time_buckets:floats instance_deletion_time_buckets:floats instance_is_running_time_buckets:floats
		instance_life_duration_buckets:floats instance_operation_time_buckets:floats instance_readiness_time_buckets:floats`, "the one histogram of boot times has fixed buckets"},
	{"runners.autoscaler", Unnecessary, "vm_isolation:table", ""},
	{"runners.autoscaler.vm_isolation", Restricting, "enabled:bool", noNesting},
	{"runners.autoscaler.vm_isolation", Unsupported, "connector_config:table image nesting_config:free nesting_host", noNesting},
	{"runners.autoscaler.vm_isolation.connector_config", sameAsTable, `arch keepalive:duration key_path
		os password protocol protocol_port:int timeout:duration use_external_addr:bool use_static_credentials:bool username`, ""},
	{"runners.instance", Unsupported, "allowed_images:list", noNesting},
	{"runners.autoscaler.connector_config", Unnecessary, "arch os", "each machine is asked what it is"},
	{"runners.autoscaler.connector_config", Unnecessary, "keepalive:duration", "the manager speaks to each machine every few seconds"},
	{"runners.machine", Obsolete, "OffPeakIdleCount:int OffPeakIdleTime:int OffPeakPeriods:list OffPeakTimezone",
		"gitlab-runner dropped off-peak mode; write the periods as [[runners.machine.autoscaling]]"},

	{"runners", OtherExecutor, "parallels:table virtualbox:table", "Berth does not have these executors"},
	{"runners.parallels runners.virtualbox", sameAsTable, "allowed_images:list base_name disable_snapshots:bool", ""},
	{"runners.parallels", sameAsTable, "template_name time_server", ""},
	{"runners.virtualbox", sameAsTable, "base_folder base_snapshot start_type", ""},
}
