package config

// Docker is [runners.docker].
type Docker struct {
	// Host is the daemon's address, such as "tcp://10.0.0.7:2376". Default: $DOCKER_HOST, then "unix:///var/run/docker.sock".
	Host string `toml:"host"`
	// TLSCertPath is a folder with `ca.pem`, `cert.pem` and `key.pem`. Default: $DOCKER_CERT_PATH, or no TLS.
	TLSCertPath string `toml:"tls_cert_path"`
	// TLSVerify uses TLS even without tls_cert_path, with the files in ~/.docker. A daemon's certificate is always verified. Default false.
	TLSVerify bool `toml:"tls_verify"`

	// Image is for jobs that name none. Default: such jobs fail.
	Image string `toml:"image"`
	// HelperImage has git, and runs the agent. A value with variables is ignored, unless its tag is just `${CI_RUNNER_VERSION}`.
	// Default: agent_image, or else a pinned `alpine/git`.
	HelperImage string `toml:"helper_image"`
	// PullPolicy is "always", "if-not-present" or "never". A list is tried in order. Default "always".
	PullPolicy StringList `toml:"pull_policy"`
	// AllowedImages lists patterns for the images that jobs may name, such as "registry.example.com/**". Default: any.
	AllowedImages []string `toml:"allowed_images"`
	// AllowedServices lists patterns for the services that jobs may name. Default: any.
	AllowedServices []string `toml:"allowed_services"`
	// AllowedPullPolicies lists the pull policies that jobs may ask for. Default: those of pull_policy.
	AllowedPullPolicies []string `toml:"allowed_pull_policies"`
	// DisableEntrypointOverwrite ignores the entrypoint that a job gives its image or a service. Default false.
	DisableEntrypointOverwrite bool `toml:"disable_entrypoint_overwrite"`
	// KeepFailedJobs leaves a failed job's containers running for a while, for `berth debug`. It has no effect on a pool's machines.
	KeepFailedJobs KeepFailedJobs `toml:"keep_failed_jobs"`

	// Privileged gives the build container full access to its host, as Docker-in-Docker needs. Default false.
	Privileged bool `toml:"privileged"`
	// AllowedPrivilegedImages lists patterns for the images that get that. Others run without. Default: any.
	AllowedPrivilegedImages []string `toml:"allowed_privileged_images"`
	// User runs the build container, whatever the job asks for. Default: the job's choice, or the image's.
	User string `toml:"user"`
	// AllowedUsers lists the users that a job may ask for in docker:user. Default: any.
	AllowedUsers []string `toml:"allowed_users"`
	// GroupAdd lists further groups for the build container's user. Default: none.
	GroupAdd []string `toml:"group_add"`
	// CapAdd lists Linux capabilities that the job's containers gain. Default: none.
	CapAdd []string `toml:"cap_add"`
	// CapDrop lists Linux capabilities that the job's containers lose. Default: none.
	CapDrop []string `toml:"cap_drop"`
	// SecurityOpt holds options such as "no-new-privileges" or "seccomp=/etc/profile.json". Default: none.
	SecurityOpt []string `toml:"security_opt"`
	// Runtime is the daemon's name for a container runtime, such as "runsc". Default: the daemon's.
	Runtime string `toml:"runtime"`
	// UsernsMode is "host" to opt out of the daemon's user namespaces. Default: the daemon's.
	UsernsMode string `toml:"userns_mode"`
	// IPCMode is the build container's IPC namespace, such as "host". Default: its own.
	IPCMode string `toml:"ipcmode"`
	// PIDMode is the build container's PID namespace, such as "host". Default: its own.
	PIDMode string `toml:"pid_mode"`
	// Sysctls are set in the build container. Default: none.
	Sysctls map[string]string `toml:"sysctls"`
	// Ulimit maps a name such as "nofile" to "soft" or "soft:hard". Default: the daemon's.
	Ulimit map[string]string `toml:"ulimit"`

	// CPUs caps the CPU of the build container, and of the helper, such as "1.5". Default: no limit.
	CPUs string `toml:"cpus"`
	// CPUShares is their weight against other containers. Default 1024.
	CPUShares int64 `toml:"cpu_shares"`
	// CPUSetCPUs lists the CPUs that they may use, such as "0-3". Default: all.
	CPUSetCPUs string `toml:"cpuset_cpus"`
	// CPUSetMems lists the memory nodes that they may use. Default: all.
	CPUSetMems string `toml:"cpuset_mems"`
	// Memory caps the memory of each, such as "4g". Default: no limit.
	Memory string `toml:"memory"`
	// MemorySwap caps memory and swap together. "-1" is no limit. Default: twice `memory`.
	MemorySwap string `toml:"memory_swap"`
	// MemoryReservation is the soft limit. Default: none.
	MemoryReservation string `toml:"memory_reservation"`
	// OOMKillDisable makes a container that runs out of memory wait rather than die. Default false. Docker ignores it on cgroup v2.
	OOMKillDisable bool `toml:"oom_kill_disable"`
	// OOMScoreAdjust makes the kernel likelier to kill the job, from -1000 to 1000. Default 0.
	OOMScoreAdjust int `toml:"oom_score_adjust"`
	// CgroupParent holds the build container and the helper. Default: the daemon's.
	CgroupParent string `toml:"cgroup_parent"`
	// ShmSize is the size of /dev/shm, in bytes. Default: the daemon's.
	ShmSize int64 `toml:"shm_size"`
	// GPUs are given to the build container, written as for `docker run --gpus`. Default: none.
	GPUs string `toml:"gpus"`
	// Devices are given to the build container, as "host[:container][:permissions]". Default: none.
	Devices []string `toml:"devices"`
	// DeviceCgroupRules allow further devices, such as "c 189:* rmw". Default: none.
	DeviceCgroupRules []string `toml:"device_cgroup_rules"`

	// NetworkMode is a network that all jobs share, or "host". Default: a job with services gets its own, and others use the daemon's bridge.
	NetworkMode string `toml:"network_mode"`
	// NetworkMTU is that of a job's own network. Default: the daemon's for new networks, or that of its bridge if that is below 1500.
	NetworkMTU int `toml:"network_mtu"`
	// EnableIPv6 gives a job's own network IPv6. Default false.
	EnableIPv6 bool `toml:"enable_ipv6"`
	// DNS lists name servers. Default: the daemon's.
	DNS []string `toml:"dns"`
	// DNSSearch lists search domains. Default: the daemon's.
	DNSSearch []string `toml:"dns_search"`
	// ExtraHosts are added to /etc/hosts, as "name:address". Default: none.
	ExtraHosts []string `toml:"extra_hosts"`
	// Links are other containers that the build container is linked to, as "name:alias". Default: none.
	Links []string `toml:"links"`
	// Hostname is the build container's. Default: one that names the runner, the project and the job's slot.
	Hostname string `toml:"hostname"`
	// MACAddress is the build container's. It needs Docker 25. Default: the daemon's choice.
	MACAddress string `toml:"mac_address"`

	// Volumes are mounted in all of a job's containers: "source:path[:mode]", or a path alone for a volume that later jobs of the project reuse. Default: none.
	Volumes []string `toml:"volumes"`
	// VolumesFrom lists containers whose volumes are mounted too, as "name[:ro]". Default: none.
	VolumesFrom []string `toml:"volumes_from"`
	// DisableCache gives each job new volumes, in place of the reused ones. Default false.
	DisableCache bool `toml:"disable_cache"`
	// CacheDir is a folder of the daemon's host that holds the reused volumes. Default: they are Docker volumes.
	CacheDir string `toml:"cache_dir"`
	// VolumeDriver makes the volumes. Default: the daemon's.
	VolumeDriver string `toml:"volume_driver"`
	// VolumeDriverOps are options for the reused volumes. Default: none.
	VolumeDriverOps map[string]string `toml:"volume_driver_ops"`
	// Tmpfs maps a path in the build container to the options of a tmpfs there. Default: none.
	Tmpfs map[string]string `toml:"tmpfs"`
	// ContainerLabels are added to all of a job's containers. Values may name the job's variables. Default: none.
	ContainerLabels map[string]string `toml:"container_labels"`
	// LogOptions are options of the `json-file` log driver, such as `labels` and `env`. Default: the daemon's driver.
	LogOptions map[string]string `toml:"log_options"`

	// Services run beside every job. Default: none.
	Services []Service `toml:"services"`
	// ServicesLimit caps the services that a job may name. Default: no cap.
	ServicesLimit *int `toml:"services_limit"`
	// WaitForServicesTimeout is the seconds that a job waits for its services' ports. Negative is no wait. Default 30.
	WaitForServicesTimeout int `toml:"wait_for_services_timeout"`
	// ServicesPrivileged is `privileged` for services. Default: the same.
	ServicesPrivileged *bool `toml:"services_privileged"`
	// AllowedPrivilegedServices lists patterns for the services that get that. Default: any.
	AllowedPrivilegedServices []string `toml:"allowed_privileged_services"`
	// ServicesSecurityOpt is security_opt for services. Default: none.
	ServicesSecurityOpt []string `toml:"services_security_opt"`
	// ServicesTmpfs is `tmpfs` for services. Default: none.
	ServicesTmpfs map[string]string `toml:"services_tmpfs"`
	// ServicesDevices maps a pattern for services' images to their devices. Default: none.
	ServicesDevices map[string][]string `toml:"services_devices"`
	// ServiceCPUs is `cpus` for each service. Default: no limit.
	ServiceCPUs string `toml:"service_cpus"`
	// ServiceCPUShares is cpu_shares for each service. Default 1024.
	ServiceCPUShares int64 `toml:"service_cpu_shares"`
	// ServiceCPUSetCPUs is cpuset_cpus for each service. Default: all.
	ServiceCPUSetCPUs string `toml:"service_cpuset_cpus"`
	// ServiceMemory is `memory` for each service. Default: no limit.
	ServiceMemory string `toml:"service_memory"`
	// ServiceMemorySwap is memory_swap for each service. Default: twice service_memory.
	ServiceMemorySwap string `toml:"service_memory_swap"`
	// ServiceMemoryReservation is memory_reservation for each service. Default: none.
	ServiceMemoryReservation string `toml:"service_memory_reservation"`
	// ServiceCgroupParent is cgroup_parent for services. Default: the daemon's.
	ServiceCgroupParent string `toml:"service_cgroup_parent"`
	// ServiceGPUs is `gpus` for each service. Default: none.
	ServiceGPUs string `toml:"service_gpus"`
}

// checkDocker validates [runners.docker]. Sizes, devices and volumes are left to the executor, whose parsers `check` runs too.
func (l *loader) checkDocker(d *Docker) {
	d.PullPolicy = l.checkPullPolicies(d.PullPolicy)
	d.AllowedPullPolicies = l.checkPullPolicies(d.AllowedPullPolicies)
	notNegative(l, &d.CPUShares, &d.ServiceCPUShares, &d.ShmSize)
	notNegative(l, &d.NetworkMTU)
	if d.OOMScoreAdjust < -1000 || d.OOMScoreAdjust > 1000 {
		l.fail(&d.OOMScoreAdjust, CodeInvalidValue, "must be from -1000 to 1000")
	}
	for i := range d.DNS {
		l.checkIP(&d.DNS[i])
	}
	l.checkPatterns(d.AllowedImages, d.AllowedServices, d.AllowedPrivilegedImages, d.AllowedPrivilegedServices)
	l.checkServices(d.Services)
	l.checkKeepFailedJobs(&d.KeepFailedJobs)
	l.resolveHelperImage(&d.HelperImage)
}
