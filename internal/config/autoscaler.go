package config

import (
	"path"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/schedule"
)

// Autoscaler is [runners.autoscaler], for the docker-autoscaler and instance executors.
type Autoscaler struct {
	// Plugin is "aws", "azure", "googlecloud" or "command", also as in "aws:latest" or "fleeting-plugin-aws". All are built in. Required.
	Plugin string `toml:"plugin"`
	// CapacityPerInstance is how many jobs a machine runs at once. Default 1.
	CapacityPerInstance int `toml:"capacity_per_instance"`
	// MaxUseCount is how many jobs a machine runs before it is replaced. Default: no limit.
	MaxUseCount int `toml:"max_use_count"`
	// MaxInstances caps the machines, those that are being made or deleted included. Default: no cap.
	MaxInstances int `toml:"max_instances"`
	// InstanceReadyCommand runs once on each machine before its first job. If it fails, the machine is replaced. Default: none.
	InstanceReadyCommand string `toml:"instance_ready_command"`
	// InstanceAcquireTimeout is how long an accepted job waits for a machine. Default "15m".
	InstanceAcquireTimeout Duration `toml:"instance_acquire_timeout"`
	// UpdateInterval is how often the machines are listed. Default "1m".
	UpdateInterval Duration `toml:"update_interval"`
	// UpdateIntervalWhenExpecting is how often while one is coming, going or silent. Default "2s".
	UpdateIntervalWhenExpecting Duration `toml:"update_interval_when_expecting"`
	// DeletionRetryInterval is the wait before a machine that is still there is deleted again. Default "1m".
	DeletionRetryInterval Duration `toml:"deletion_retry_interval"`
	// DeleteInstancesOnShutdown makes a manager that exits delete the machines that have no job and no other manager. Default false.
	DeleteInstancesOnShutdown bool `toml:"delete_instances_on_shutdown"`
	// FailureThreshold is how many health checks in a row, of 10 s each, a machine may miss before it is replaced. Default 3.
	FailureThreshold int `toml:"failure_threshold"`
	// LogInternalIP shows the machine's internal address in the job's log. Default false.
	LogInternalIP bool `toml:"log_internal_ip"`
	// LogExternalIP shows its external address. Default false.
	LogExternalIP bool `toml:"log_external_ip"`
	// PluginConfig names the group of machines.
	PluginConfig PluginConfig `toml:"plugin_config"`
	// Connector says how to get into a machine.
	Connector Connector `toml:"connector_config"`
	// ScaleThrottle slows the making of machines.
	ScaleThrottle ScaleThrottle `toml:"scale_throttle"`
	// Policies say how many slots are kept free. The last that covers the present applies. Default: none are.
	Policies []PoolPolicy `toml:"policy"`
}

// PluginConfig is [runners.autoscaler.plugin_config]. In its values, ${NAME} is a variable of the manager's environment.
type PluginConfig struct {
	// Name is the Auto Scaling group, the scale set or the managed instance group. Required for "aws", "azure" and "googlecloud".
	Name string `toml:"name"`
	// Region is the group's. Default: for "aws", where Amazon's tools find it.
	Region string `toml:"region"`
	// Zone is that of a group in Google Cloud that has no region. Default: none.
	Zone string `toml:"zone"`
	// Project holds the group. Required for "googlecloud".
	Project string `toml:"project"`
	// Profile is one of Amazon's config. Default: where Amazon's tools find it.
	Profile string `toml:"profile"`
	// ConfigFile is Amazon's config. Default: where Amazon's tools find it.
	ConfigFile string `toml:"config_file"`
	// CredentialsFile has the keys for "aws" or "googlecloud". Default: where its own tools find them.
	CredentialsFile string `toml:"credentials_file"`
	// SubscriptionID is the scale set's subscription. Required for "azure".
	SubscriptionID string `toml:"subscription_id"`
	// ResourceGroupName is the scale set's resource group. Required for "azure".
	ResourceGroupName string `toml:"resource_group_name"`
	// Endpoint is the address of Azure Resource Manager, for a national cloud. Default "https://management.azure.com".
	Endpoint string `toml:"endpoint"`
	// Program lists, creates and deletes machines. Required for "command".
	Program string `toml:"program"`
}

// Connector is [runners.autoscaler.connector_config].
type Connector struct {
	// Protocol is "ssh". Default "ssh".
	Protocol string `toml:"protocol"`
	// Port is for an address that has none. Default 22.
	Port int `toml:"protocol_port"`
	// Username is the account on the machine. Default: "ec2-user" for "aws", "azureuser" for "azure", "fleeting" for "googlecloud", and else "root".
	Username string `toml:"username"`
	// Password is that account's. Default: none.
	Password string `toml:"password"`
	// KeyPath is a private key without a passphrase. Default: for "aws" and "googlecloud", one that the manager makes.
	KeyPath string `toml:"key_path"`
	// UseStaticCredentials says that the machines know the key or password already, so the cloud is given none. Default false.
	UseStaticCredentials bool `toml:"use_static_credentials"`
	// HostKey is the public key that every machine must show, as in "ssh-ed25519 AAAA...". Default: the provider's, or the first that is seen.
	HostKey string `toml:"host_key"`
	// UseExternalAddr prefers a machine's external address. Default false.
	UseExternalAddr bool `toml:"use_external_addr"`
	// Timeout is how long a new machine has to become ready. Default "10m".
	Timeout Duration `toml:"timeout"`
}

// ScaleThrottle is [runners.autoscaler.scale_throttle].
type ScaleThrottle struct {
	// Limit is machines a second. -1 is no limit. Default 100.
	Limit int `toml:"limit"`
	// Burst is how many may be made at once. Default: max_instances, or else `limit`.
	Burst int `toml:"burst"`
}

// PoolPolicy is [[runners.autoscaler.policy]].
type PoolPolicy struct {
	// Periods are spans in cron's five fields: "* 8-18 * * mon-fri" is 08:00 to 18:59. Default: always.
	Periods []string `toml:"periods"`
	// Timezone is the periods' zone, such as "Europe/Berlin". Default: the manager's.
	Timezone string `toml:"timezone"`
	// IdleCount is the least number of free slots. Default 0.
	IdleCount int `toml:"idle_count"`
	// IdleTime is how long a machine that is not needed stays after its last job. Default: no time.
	IdleTime Duration `toml:"idle_time"`
	// ScaleFactor raises the free slots to this many for each running job. Default 0.
	ScaleFactor float64 `toml:"scale_factor"`
	// ScaleFactorLimit caps what scale_factor asks for. Default: no cap.
	ScaleFactorLimit int `toml:"scale_factor_limit"`
	// PreemptiveMode asks for a job only while a slot is ready, rather than make a machine for it. Default: true if idle_count is above 0.
	PreemptiveMode *bool `toml:"preemptive_mode"`
}

// Instance is [runners.instance].
type Instance struct {
	// UseCommonBuildDir leaves the runner and the job's slot out of a checkout's path. Default false.
	UseCommonBuildDir bool `toml:"use_common_build_dir"`
}

// The providers.
const (
	ProviderAWS     = "aws"
	ProviderAzure   = "azure"
	ProviderGoogle  = "googlecloud"
	ProviderCommand = "command"
)

// Provider returns the one that the plugin's name stands for, or "" if Berth has none.
func (a *Autoscaler) Provider() string {
	name, _, _ := strings.Cut(path.Base(a.Plugin), ":")
	name, _, _ = strings.Cut(name, "@")
	name = strings.TrimPrefix(name, "fleeting-plugin-")
	switch name {
	case ProviderAWS, ProviderAzure, ProviderGoogle, ProviderCommand:
		return name
	case "googlecompute": // its first name
		return ProviderGoogle
	}
	return ""
}

// PoolPolicies returns the policies of an entry that has machines, whichever table they are in.
func (r *Runner) PoolPolicies() (policies []schedule.Policy) {
	if r.Cell.Paused {
		return nil
	}
	if r.Executor == ExecutorMachine {
		return r.Machine.policies()
	}
	for _, p := range r.Autoscaler.Policies {
		preemptive := p.IdleCount > 0
		if p.PreemptiveMode != nil {
			preemptive = *p.PreemptiveMode
		}
		policies = append(policies, schedule.Policy{
			Periods:          p.Periods,
			Timezone:         p.Timezone,
			IdleCount:        p.IdleCount,
			ScaleFactor:      p.ScaleFactor,
			ScaleFactorLimit: p.ScaleFactorLimit,
			IdleTime:         time.Duration(p.IdleTime),
			Preemptive:       preemptive,
		})
	}
	return policies
}
