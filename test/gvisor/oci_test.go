//go:build e2e && linux

package gvisor

// spec is the part of the OCI runtime's config.json that a job's containers use.
type spec struct {
	Version string `json:"ociVersion"`
	Root    struct {
		Path string `json:"path"`
	} `json:"root"`
	Process struct {
		Args []string `json:"args"`
		Env  []string `json:"env"`
		Cwd  string   `json:"cwd"`
		User struct {
			UID int64 `json:"uid"`
			GID int64 `json:"gid"`
		} `json:"user"`
		Capabilities map[string][]string `json:"capabilities"`
	} `json:"process"`
	Mounts []mount `json:"mounts"`
	Linux  struct {
		Namespaces []namespace `json:"namespaces"`
	} `json:"linux"`
	Annotations map[string]string `json:"annotations"`
}

type mount struct {
	Type        string   `json:"type"`
	Source      string   `json:"source"`
	Destination string   `json:"destination"`
	Options     []string `json:"options,omitempty"`
}

type namespace struct {
	Type string `json:"type"`
}

// newSpec returns a container that runs as root, with a PID namespace of its own as in a pod.
func newSpec(args ...string) *spec {
	s := &spec{Version: "1.0.2"}
	s.Root.Path = "rootfs"
	s.Process.Args, s.Process.Env, s.Process.Cwd = args, []string{"PATH=/usr/bin:/bin"}, "/"
	// These are among containerd's defaults.
	granted := []string{"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_KILL"}
	s.Process.Capabilities = map[string][]string{"bounding": granted, "effective": granted, "permitted": granted}
	s.Mounts = []mount{{Type: "proc", Source: "proc", Destination: "/proc"}, {Type: "tmpfs", Source: "tmpfs", Destination: "/dev"}}
	s.Linux.Namespaces = []namespace{{"pid"}, {"mount"}}
	return s
}

func (s *spec) bind(source, destination string, readOnly bool) {
	access := "rw"
	if readOnly {
		access = "ro"
	}
	s.Mounts = append(s.Mounts, mount{Type: "bind", Source: source, Destination: destination, Options: []string{"rbind", access}})
}
