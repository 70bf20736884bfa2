package config

// Sizing is [runners.kubernetes.sizing].
type Sizing struct {
	// Enabled sets the build container's requests from the recent peaks of the same project's jobs of the same name. Default false.
	Enabled bool `toml:"enabled"`
	// MinMemoryRequest is the least memory that is requested. Default "64Mi".
	MinMemoryRequest string `toml:"min_memory_request"`
	// MaxMemoryRequest is the most memory that is requested. Default: memory_request, or else memory_limit. With neither, memory is not sized.
	MaxMemoryRequest string `toml:"max_memory_request"`
	// MinCPURequest is the least CPU that is requested. Default "100m".
	MinCPURequest string `toml:"min_cpu_request"`
	// MaxCPURequest is the most CPU that is requested. Default: cpu_request, or else cpu_limit. With neither, CPU is not sized.
	MaxCPURequest string `toml:"max_cpu_request"`
}

func (l *loader) checkSizing(k *Kubernetes) {
	s := &k.Sizing
	l.checkQuantities(&s.MinMemoryRequest, &s.MaxMemoryRequest, &s.MinCPURequest, &s.MaxCPURequest)
	if *s != (Sizing{}) && !l.isSet(&s.Enabled) {
		l.warn(s, CodeNoEffect, "has no effect without enabled = true")
	}
}
