package config

import (
	"path/filepath"
	"strings"
)

// Custom is [runners.custom]: the programs of a driver. They run on the manager's host, as its user.
type Custom struct {
	// ConfigExec prints the job's folders and other settings as JSON. Default: none.
	ConfigExec string `toml:"config_exec"`
	// ConfigArgs are its arguments.
	ConfigArgs []string `toml:"config_args"`
	// ConfigExecTimeout is in seconds. Default 3600.
	ConfigExecTimeout int `toml:"config_exec_timeout"`
	// PrepareExec makes the job's environment. Default: none.
	PrepareExec string `toml:"prepare_exec"`
	// PrepareArgs are its arguments.
	PrepareArgs []string `toml:"prepare_args"`
	// PrepareExecTimeout is in seconds. Default 3600.
	PrepareExecTimeout int `toml:"prepare_exec_timeout"`
	// RunExec runs a script in that environment, once for each stage. Required.
	RunExec string `toml:"run_exec"`
	// RunArgs come before the script's path and the stage's name.
	RunArgs []string `toml:"run_args"`
	// CleanupExec removes the environment, however the job has ended. Default: none.
	CleanupExec string `toml:"cleanup_exec"`
	// CleanupArgs are its arguments.
	CleanupArgs []string `toml:"cleanup_args"`
	// CleanupExecTimeout is in seconds. Default 3600.
	CleanupExecTimeout int `toml:"cleanup_exec_timeout"`
	// GracefulKillTimeout is how many seconds a program has between SIGTERM and SIGKILL. Default 600.
	GracefulKillTimeout int `toml:"graceful_kill_timeout"`
	// ForceKillTimeout is how many seconds a program is waited for after SIGKILL. Default 10.
	ForceKillTimeout int `toml:"force_kill_timeout"`
}

// Programs returns the settings that name a program, whether or not they are set.
func (c *Custom) Programs() []*string {
	return []*string{&c.ConfigExec, &c.PrepareExec, &c.RunExec, &c.CleanupExec}
}

// HasDriver reports whether the entry's jobs run through a driver.
func (r *Runner) HasDriver() bool { return r.Executor == ExecutorCustom }

// checkCustom reports what would fail each job of the entry. They are warnings, since gitlab-runner starts with such a file too.
func (l *loader) checkCustom(r *Runner, want completeness) {
	if !r.HasDriver() || want != complete {
		return
	}
	custom := &r.Custom
	if custom.RunExec == "" {
		l.warn(&custom.RunExec, CodeMissing, "is required by the custom executor, which takes no jobs without it")
	}
	for _, program := range custom.Programs() {
		if strings.Contains(*program, "/") && !filepath.IsAbs(*program) {
			l.warn(program, CodeInvalidValue, "is a relative path, and a driver starts in a new temporary folder; give the whole path")
		}
	}
	for _, dir := range []*string{&r.BuildsDir, &r.CacheDir} {
		if *dir == "" && custom.ConfigExec == "" {
			l.warn(dir, CodeMissing, "is required by the custom executor, unless config_exec prints it")
		}
	}
}
