package config

// Volumes is [runners.kubernetes.volumes].
type Volumes struct {
	// HostPath mounts folders and files of the node. Default: none.
	HostPath []HostPathVolume `toml:"host_path"`
	// PVC mounts PersistentVolumeClaims. Default: none.
	PVC []PVCVolume `toml:"pvc"`
	// ConfigMap mounts ConfigMaps. Default: none.
	ConfigMap []ObjectVolume `toml:"config_map"`
	// Secret mounts Secrets. Default: none.
	Secret []ObjectVolume `toml:"secret"`
	// EmptyDir mounts scratch space that lasts as long as the pod. Default: none.
	EmptyDir []EmptyDirVolume `toml:"empty_dir"`
	// CSI mounts volumes that a CSI driver makes for the pod. Default: none.
	CSI []CSIVolume `toml:"csi"`
	// NFS mounts NFS exports. Default: none.
	NFS []NFSVolume `toml:"nfs"`
}

// HostPathVolume is a folder or file of the node.
type HostPathVolume struct {
	// Name is the volume's name in the pod. Required.
	Name string `toml:"name"`
	// MountPath is where containers see the volume. It may name the job's variables. Required.
	MountPath string `toml:"mount_path"`
	// SubPath is the part of the volume to mount. It may name the job's variables. Default: all of it.
	SubPath string `toml:"sub_path"`
	// ReadOnly forbids writing. Default false.
	ReadOnly bool `toml:"read_only"`
	// HostPath is the path on the node. Variables are never filled in. Default: mount_path.
	HostPath string `toml:"host_path"`
	// MountPropagation is "None", "HostToContainer" or "Bidirectional". Default "None".
	MountPropagation string `toml:"mount_propagation"`
}

// PVCVolume is a PersistentVolumeClaim.
type PVCVolume struct {
	// Name is the claim's name. It may name the job's variables. Required.
	Name string `toml:"name"`
	// MountPath is where containers see the volume. It may name the job's variables. Required.
	MountPath string `toml:"mount_path"`
	// SubPath is the part of the volume to mount. It may name the job's variables. Default: all of it.
	SubPath string `toml:"sub_path"`
	// ReadOnly forbids writing. Default false.
	ReadOnly bool `toml:"read_only"`
	// MountPropagation is "None", "HostToContainer" or "Bidirectional". Default "None".
	MountPropagation string `toml:"mount_propagation"`
}

// ObjectVolume is a ConfigMap or a Secret.
type ObjectVolume struct {
	// Name is the object's name, in the job's namespace. Required.
	Name string `toml:"name"`
	// MountPath is where containers see the volume. It may name the job's variables. Required.
	MountPath string `toml:"mount_path"`
	// SubPath is the part of the volume to mount. It may name the job's variables. Default: all of it.
	SubPath string `toml:"sub_path"`
	// ReadOnly forbids writing. Default false.
	ReadOnly bool `toml:"read_only"`
	// Items maps the keys to mount to their paths in the volume. Default: every key, under its own name.
	Items map[string]string `toml:"items"`
}

// EmptyDirVolume is scratch space.
type EmptyDirVolume struct {
	// Name is the volume's name in the pod. Required.
	Name string `toml:"name"`
	// MountPath is where containers see the volume. It may name the job's variables. Required.
	MountPath string `toml:"mount_path"`
	// SubPath is the part of the volume to mount. It may name the job's variables. Default: all of it.
	SubPath string `toml:"sub_path"`
	// Medium is "Memory" for a tmpfs. Default: the node's disk.
	Medium string `toml:"medium"`
	// SizeLimit is the most that it may hold, such as "1Gi". Default: no limit.
	SizeLimit string `toml:"size_limit"`
	// MountPropagation is "None", "HostToContainer" or "Bidirectional". Default "None".
	MountPropagation string `toml:"mount_propagation"`
}

// CSIVolume is a volume that a CSI driver makes for the pod.
type CSIVolume struct {
	// Name is the volume's name in the pod. Required.
	Name string `toml:"name"`
	// MountPath is where containers see the volume. It may name the job's variables. Required.
	MountPath string `toml:"mount_path"`
	// SubPath is the part of the volume to mount. It may name the job's variables. Default: all of it.
	SubPath string `toml:"sub_path"`
	// ReadOnly forbids writing. Default false.
	ReadOnly bool `toml:"read_only"`
	// Driver is the CSI driver's name. Required.
	Driver string `toml:"driver"`
	// FSType is the file system, such as "ext4". Default: the driver's.
	FSType string `toml:"fs_type"`
	// VolumeAttributes are passed to the driver. Default: none.
	VolumeAttributes map[string]string `toml:"volume_attributes"`
}

// NFSVolume is an NFS export.
type NFSVolume struct {
	// Name is the volume's name in the pod. Required.
	Name string `toml:"name"`
	// MountPath is where containers see the volume. It may name the job's variables. Required.
	MountPath string `toml:"mount_path"`
	// SubPath is the part of the volume to mount. It may name the job's variables. Default: all of it.
	SubPath string `toml:"sub_path"`
	// ReadOnly forbids writing. Default false.
	ReadOnly bool `toml:"read_only"`
	// Server is the NFS server's name or address. Required.
	Server string `toml:"server"`
	// Path is the exported path. Required.
	Path string `toml:"path"`
}
