package config

// DNSConfig holds settings for a pod's /etc/resolv.conf.
type DNSConfig struct {
	// Nameservers lists up to three IP addresses. Required with the dns_policy "none". Default: those of the policy.
	Nameservers []string `toml:"nameservers"`
	// Searches lists further search domains. Default: none.
	Searches []string `toml:"searches"`
	// Options are resolver options, such as ndots. Default: those of the policy.
	Options []DNSOption `toml:"options"`
}

// DNSOption is a resolver option.
type DNSOption struct {
	// Name is the option's name. Required.
	Name string `toml:"name"`
	// Value is its value. Default: none.
	Value *string `toml:"value"`
}

// HostAlias is a line of /etc/hosts.
type HostAlias struct {
	// IP is the address. Required.
	IP string `toml:"ip"`
	// Hostnames lists its names. Default: none.
	Hostnames []string `toml:"hostnames"`
}

// Lifecycle holds the hooks of a container.
type Lifecycle struct {
	// PostStart runs once a container has started. If it fails, the container is killed.
	PostStart Hook `toml:"post_start"`
	// PreStop runs before a container is stopped, within the pod's grace period.
	PreStop Hook `toml:"pre_stop"`
}

// Hook is one action: exec, http_get or tcp_socket.
type Hook struct {
	// Exec runs a command in the container.
	Exec ExecHook `toml:"exec"`
	// HTTPGet sends a request from the node.
	HTTPGet HTTPHook `toml:"http_get"`
	// TCPSocket is accepted by Kubernetes, but fails when it runs.
	TCPSocket TCPHook `toml:"tcp_socket"`
}

// ExecHook runs a command.
type ExecHook struct {
	// Command is the program and its arguments, run without a shell. Default: none.
	Command []string `toml:"command"`
}

// HTTPHook sends a GET request.
type HTTPHook struct {
	// Host is the address to connect to. Default: the pod's.
	Host string `toml:"host"`
	// Port is from 1 to 65535. Required.
	Port int32 `toml:"port"`
	// Path is the path to request. Default "/".
	Path string `toml:"path"`
	// Scheme is "HTTP" or "HTTPS". Default "HTTP".
	Scheme string `toml:"scheme"`
	// HTTPHeaders are sent with the request. Default: none.
	HTTPHeaders []HTTPHeader `toml:"http_headers"`
}

// HTTPHeader is a header of a request.
type HTTPHeader struct {
	// Name is the header's name. Required.
	Name string `toml:"name"`
	// Value is its value. Default: empty.
	Value string `toml:"value"`
}

// TCPHook opens a connection.
type TCPHook struct {
	// Host is the address to connect to. Default: the pod's.
	Host string `toml:"host"`
	// Port is from 1 to 65535. Required.
	Port int32 `toml:"port"`
}

// PodPatch changes the spec of every job pod.
type PodPatch struct {
	// Name identifies the patch in messages. Default: its position.
	Name string `toml:"name"`
	// Patch is the patch, in YAML or JSON. Required without patch_path.
	Patch string `toml:"patch"`
	// PatchPath is a file that holds the patch, read when the config is loaded. Default: none.
	PatchPath string `toml:"patch_path"`
	// PatchType is "strategic", "merge" (RFC 7386) or "json" (RFC 6902). Default "strategic".
	PatchType string `toml:"patch_type"`
}
