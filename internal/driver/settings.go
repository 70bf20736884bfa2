package driver

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// MaxSettings is the most that config_exec may print.
const MaxSettings = 1 << 20

// Settings are what config_exec prints. What it leaves out is zero.
type Settings struct {
	Driver struct {
		Name    string `json:"name"`
		Version string `json:"version"`
	} `json:"driver"`
	Hostname          string `json:"hostname"`
	BuildsDir         string `json:"builds_dir"`
	CacheDir          string `json:"cache_dir"`
	BuildsDirIsShared bool   `json:"builds_dir_is_shared"`
	// JobEnv is for the driver's later programs, and not for the job.
	JobEnv map[string]string `json:"job_env"`
	Shell  string            `json:"shell"`
}

// ParseSettings reads the output of config_exec, which may be empty.
func ParseSettings(output []byte) (settings Settings, err error) {
	switch {
	case len(output) > MaxSettings:
		return Settings{}, fmt.Errorf("config_exec printed more than the limit of %d MiB", MaxSettings>>20)
	case len(bytes.TrimSpace(output)) == 0:
		return Settings{}, nil
	}
	if err := json.Unmarshal(output, &settings); err != nil {
		return Settings{}, fmt.Errorf("config_exec must print only JSON on its standard output: %w", err)
	}
	return settings, nil
}

// DriverTitle returns the driver's name and version, or "".
func (s Settings) DriverTitle() string {
	if s.Driver.Name == "" {
		return ""
	}
	return strings.TrimSpace(s.Driver.Name + " " + s.Driver.Version)
}

// Folders returns the job's folders, with the runner's for those that config_exec has not named.
func (s Settings) Folders(runners job.Folders) job.Folders {
	return job.Folders{
		Builds: cmp.Or(s.BuildsDir, runners.Builds),
		Cache:  cmp.Or(s.CacheDir, runners.Cache),
		Shared: s.BuildsDirIsShared,
	}
}

// ShellName returns the job's shell, which is the runner's unless config_exec has named one. Its error is a *job.Failure.
func (s Settings) ShellName(runners string) (string, error) {
	name := cmp.Or(s.Shell, runners)
	if !slices.Contains([]string{"", "bash", "sh", job.PowerShell}, name) {
		return "", job.Failf(gitlab.Unsupported, "config_exec asks for the shell %q, and Berth runs only bash, sh and pwsh", name)
	}
	return name, nil
}
