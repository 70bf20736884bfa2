package config

// PodSecurityContext holds the security settings of a whole pod.
type PodSecurityContext struct {
	// RunAsUser is the user id of processes. Default: the image's.
	RunAsUser *int64 `toml:"run_as_user"`
	// RunAsGroup is the group id of processes. Default: the image's.
	RunAsGroup *int64 `toml:"run_as_group"`
	// RunAsNonRoot refuses to start a container as root. Default: false.
	RunAsNonRoot *bool `toml:"run_as_non_root"`
	// SELinuxType is the SELinux type of processes. Default: the runtime's.
	SELinuxType string `toml:"selinux_type"`
	// SeccompProfile limits the system calls that processes may make. Default: the node's.
	SeccompProfile Profile `toml:"seccomp_profile"`
	// AppArmorProfile confines processes with AppArmor. Default: the node's.
	AppArmorProfile Profile `toml:"app_armor_profile"`
	// FSGroup is a group that owns the pod's volumes, and that every process joins. Default: none.
	FSGroup *int64 `toml:"fs_group"`
	// SupplementalGroups lists further group ids of every process. Default: none.
	SupplementalGroups []int64 `toml:"supplemental_groups"`
}

// ContainerSecurityContext holds the security settings of one kind of container.
type ContainerSecurityContext struct {
	// RunAsUser is the user id of processes. Default: the pod's.
	RunAsUser *int64 `toml:"run_as_user"`
	// RunAsGroup is the group id of processes. Default: the pod's.
	RunAsGroup *int64 `toml:"run_as_group"`
	// RunAsNonRoot refuses to start a container as root. Default: the pod's.
	RunAsNonRoot *bool `toml:"run_as_non_root"`
	// SELinuxType is the SELinux type of processes. Default: the pod's.
	SELinuxType string `toml:"selinux_type"`
	// SeccompProfile limits the system calls that processes may make. Default: the pod's.
	SeccompProfile Profile `toml:"seccomp_profile"`
	// AppArmorProfile confines processes with AppArmor. Default: the pod's.
	AppArmorProfile Profile `toml:"app_armor_profile"`
	// Privileged gives the container full access to its node. Default: the runner's privileged.
	Privileged *bool `toml:"privileged"`
	// AllowPrivilegeEscalation says whether a process may gain privileges. Default: the runner's allow_privilege_escalation.
	AllowPrivilegeEscalation *bool `toml:"allow_privilege_escalation"`
	// Capabilities changes the container's Linux capabilities.
	Capabilities Capabilities `toml:"capabilities"`
	// ReadOnlyRootFilesystem leaves only volumes writable. Default false.
	ReadOnlyRootFilesystem *bool `toml:"read_only_root_filesystem"`
	// ProcMount is "Default", or "Unmasked" to show all of /proc. Default "Default".
	ProcMount string `toml:"proc_mount"`
}

// Capabilities are Linux capabilities, named without "CAP_".
type Capabilities struct {
	// Add lists those that the container gains. Default: those of cap_add.
	Add []string `toml:"add"`
	// Drop lists those that it loses, or "ALL". Default: those of cap_drop, and NET_RAW.
	Drop []string `toml:"drop"`
}

// Profile is a seccomp or AppArmor profile.
type Profile struct {
	// Type is "RuntimeDefault", "Localhost" or "Unconfined". Default: no profile is set.
	Type string `toml:"type"`
	// LocalhostProfile names a profile on the node. Required with the type "Localhost".
	LocalhostProfile string `toml:"localhost_profile"`
}
