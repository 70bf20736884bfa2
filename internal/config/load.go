package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
)

// MaxSize is the largest file that is read, in bytes.
const MaxSize = 4 << 20

// AgentImageVariable gives agent_image its default.
const AgentImageVariable = "BERTH_AGENT_IMAGE"

// RunsInPod reports whether this process runs in a Kubernetes pod.
func RunsInPod() bool { return os.Getenv("KUBERNETES_SERVICE_HOST") != "" }

// DefaultPath returns where gitlab-runner keeps the current user's config.
func DefaultPath() string {
	if os.Getuid() == 0 {
		return "/etc/gitlab-runner/config.toml"
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".gitlab-runner", "config.toml")
	}
	return "config.toml"
}

// Read returns a file's bytes, or just enough of them for Parse to refuse it as too large.
func Read(path string) ([]byte, error) {
	data, err := ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w; name another with --config, or create it with `berth register`", path, fs.ErrNotExist)
	}
	return data, err
}

// ReadFile is Read without the advice for a file that is missing.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxSize+1))
}

// Parse checks a file's contents, fills in the defaults, and expands $NAME in url and token.
// It returns the lesser findings even when it fails. The error is an *InvalidError that holds the others.
func Parse(path string, data []byte) (*Config, Findings, error) {
	return Examine(path, data, ExamineOptions{Purpose: ForRun}).Result()
}

// ParseTemplate is Parse for a registration template. A url or token that names an unset variable comes back empty.
func ParseTemplate(path string, data []byte) (*Config, Findings, error) {
	return Examine(path, data, ExamineOptions{Purpose: ForTemplate}).Result()
}

// completeness says whether a file must hold all that running jobs takes.
type completeness bool

const (
	complete completeness = true
	partial  completeness = false
)

func (c *Config) fillDefaults() {
	c.Concurrent = cmp.Or(c.Concurrent, 1)
	c.CheckInterval = cmp.Or(c.CheckInterval, 3)
	c.ListenAddress = WithDefaultPort(c.ListenAddress)
	for i := range c.Runners {
		c.Runners[i].fillDefaults()
	}
	c.fillSessionDefaults()
}

func (r *Runner) fillDefaults() {
	r.RequestConcurrency = cmp.Or(r.RequestConcurrency, 1)
	r.OutputLimit = cmp.Or(r.OutputLimit, 4096)
	r.Docker.WaitForServicesTimeout = cmp.Or(r.Docker.WaitForServicesTimeout, 30)
	r.fillPoolDefaults()
	k := &r.Kubernetes
	k.APIQPS = cmp.Or(k.APIQPS, 200)
	k.APIBurst = cmp.Or(k.APIBurst, 2*k.APIQPS)
	k.Namespace = cmp.Or(k.Namespace, "default")
	k.PollTimeout = cmp.Or(k.PollTimeout, 180)
	for _, cell := range r.resolvedCells {
		cell.fillDefaults()
	}
}

// WithDefaultPort completes a listen_address that names only a host.
func WithDefaultPort(address string) string {
	if _, _, err := net.SplitHostPort(address); err == nil || address == "" {
		return address
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), "9252")
}
