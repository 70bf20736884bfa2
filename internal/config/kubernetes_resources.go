package config

// ResourceSetting is one request or limit, and how far a job may change it. Empty strings are not set.
type ResourceSetting struct {
	// Key is the setting's own, such as "helper_cpu_limit".
	Key     string
	Value   *string
	Ceiling *string
}

// CeilingKey returns the key that sets Ceiling.
func (s ResourceSetting) CeilingKey() string { return s.Key + "_overwrite_max_allowed" }

// ResourceSettings returns every request, each followed by its limit. They point into k.
func (k *Kubernetes) ResourceSettings() []ResourceSetting {
	return []ResourceSetting{
		{"cpu_request", &k.CPURequest, &k.CPURequestOverwriteMaxAllowed},
		{"cpu_limit", &k.CPULimit, &k.CPULimitOverwriteMaxAllowed},
		{"memory_request", &k.MemoryRequest, &k.MemoryRequestOverwriteMaxAllowed},
		{"memory_limit", &k.MemoryLimit, &k.MemoryLimitOverwriteMaxAllowed},
		{"ephemeral_storage_request", &k.EphemeralStorageRequest, &k.EphemeralStorageRequestOverwriteMaxAllowed},
		{"ephemeral_storage_limit", &k.EphemeralStorageLimit, &k.EphemeralStorageLimitOverwriteMaxAllowed},
		{"helper_cpu_request", &k.HelperCPURequest, &k.HelperCPURequestOverwriteMaxAllowed},
		{"helper_cpu_limit", &k.HelperCPULimit, &k.HelperCPULimitOverwriteMaxAllowed},
		{"helper_memory_request", &k.HelperMemoryRequest, &k.HelperMemoryRequestOverwriteMaxAllowed},
		{"helper_memory_limit", &k.HelperMemoryLimit, &k.HelperMemoryLimitOverwriteMaxAllowed},
		{"helper_ephemeral_storage_request", &k.HelperEphemeralStorageRequest, &k.HelperEphemeralStorageRequestOverwriteMaxAllowed},
		{"helper_ephemeral_storage_limit", &k.HelperEphemeralStorageLimit, &k.HelperEphemeralStorageLimitOverwriteMaxAllowed},
		{"service_cpu_request", &k.ServiceCPURequest, &k.ServiceCPURequestOverwriteMaxAllowed},
		{"service_cpu_limit", &k.ServiceCPULimit, &k.ServiceCPULimitOverwriteMaxAllowed},
		{"service_memory_request", &k.ServiceMemoryRequest, &k.ServiceMemoryRequestOverwriteMaxAllowed},
		{"service_memory_limit", &k.ServiceMemoryLimit, &k.ServiceMemoryLimitOverwriteMaxAllowed},
		{"service_ephemeral_storage_request", &k.ServiceEphemeralStorageRequest, &k.ServiceEphemeralStorageRequestOverwriteMaxAllowed},
		{"service_ephemeral_storage_limit", &k.ServiceEphemeralStorageLimit, &k.ServiceEphemeralStorageLimitOverwriteMaxAllowed},
		{"pod_cpu_request", &k.PodCPURequest, &k.PodCPURequestOverwriteMaxAllowed},
		{"pod_cpu_limit", &k.PodCPULimit, &k.PodCPULimitOverwriteMaxAllowed},
		{"pod_memory_request", &k.PodMemoryRequest, &k.PodMemoryRequestOverwriteMaxAllowed},
		{"pod_memory_limit", &k.PodMemoryLimit, &k.PodMemoryLimitOverwriteMaxAllowed},
	}
}
