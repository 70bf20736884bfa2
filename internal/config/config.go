// Package config reads and edits gitlab-runner's config.toml.
package config

import "time"

// Config is a whole file. Load fills in every default that a field's comment names.
type Config struct {
	// Concurrent caps the jobs of all runners together. Default 1.
	Concurrent int `toml:"concurrent"`
	// CheckInterval is the seconds between job requests where GitLab does not hold them. Default 3.
	CheckInterval int `toml:"check_interval"`
	// ListenAddress is where metrics are served, as "host:port". Empty serves none.
	ListenAddress string `toml:"listen_address"`
	// LogLevel is "debug", "info", "warn" or "error".
	LogLevel string `toml:"log_level"`
	// LogFormat is "runner", "text" or "json".
	LogFormat string `toml:"log_format"`
	// User is the account that shell jobs run as. The --user flag overrides it.
	User string `toml:"user"`
	// AgentImage holds /usr/bin/berth-agent, git and sh. Default: the variable BERTH_AGENT_IMAGE.
	AgentImage string   `toml:"agent_image"`
	Runners    []Runner `toml:"runners"`
}

// Runner is one [[runners]] entry.
type Runner struct {
	Name string `toml:"name"`
	// URL is GitLab's address. $NAME in it and in Token is read from the environment.
	URL             string    `toml:"url"`
	ID              int64     `toml:"id"`
	Token           string    `toml:"token"`
	TokenObtainedAt time.Time `toml:"token_obtained_at"`
	TokenExpiresAt  time.Time `toml:"token_expires_at"`
	// TLSCAFile, TLSCertFile and TLSKeyFile default to certs/<host>.crt, .auth.crt and .auth.key beside the config.
	TLSCAFile   string `toml:"tls-ca-file"`
	TLSCertFile string `toml:"tls-cert-file"`
	TLSKeyFile  string `toml:"tls-key-file"`
	Executor    string `toml:"executor"`
	// Limit caps this entry's jobs. 0 leaves only Concurrent.
	Limit int `toml:"limit"`
	// RequestConcurrency is how many job requests may be open at once. Default 1.
	RequestConcurrency int `toml:"request_concurrency"`
	// OutputLimit caps a job's log, in KiB. Default 4096.
	OutputLimit int `toml:"output_limit"`
	// Shell is "bash" or "sh". Empty picks bash where there is one.
	Shell string `toml:"shell"`
	// BuildsDir holds the checkouts. Empty means /builds in a container, and ./builds on the shell.
	BuildsDir string `toml:"builds_dir"`
	// CacheDir holds caches when there is no bucket. Empty means ./cache on the shell, and none in a container.
	CacheDir string `toml:"cache_dir"`
	// CloneURL replaces GitLab's address for git.
	CloneURL string `toml:"clone_url"`
	// Environment adds "KEY=value" variables, which a job's own override.
	Environment          []string `toml:"environment"`
	PreGetSourcesScript  string   `toml:"pre_get_sources_script"`
	PostGetSourcesScript string   `toml:"post_get_sources_script"`
	PreBuildScript       string   `toml:"pre_build_script"`
	PostBuildScript      string   `toml:"post_build_script"`
	// DebugTraceDisabled refuses CI_DEBUG_TRACE.
	DebugTraceDisabled bool `toml:"debug_trace_disabled"`
	// CleanGitConfig removes a reused repository's config and hooks. Unset means yes, except on the shell.
	CleanGitConfig *bool `toml:"clean_git_config"`
	// PrepareTimeout caps the time until a job's agent runs. 0 leaves only the job's timeout.
	PrepareTimeout Duration `toml:"prepare_timeout"`
	// GetSourcesTimeout caps the checkout. 0 leaves only the job's timeout.
	GetSourcesTimeout Duration        `toml:"get_sources_timeout"`
	FeatureFlags      map[string]bool `toml:"feature_flags"`
	CustomBuildDir    CustomBuildDir  `toml:"custom_build_dir"`
	Cache             Cache           `toml:"cache"`
	Kubernetes        Kubernetes      `toml:"kubernetes"`
}

// CustomBuildDir is [runners.custom_build_dir].
type CustomBuildDir struct {
	// Enabled lets a job set GIT_CLONE_PATH. Unset means yes, except on the shell.
	Enabled *bool `toml:"enabled"`
}

// Duration is written as "1h30m", or as an integer of nanoseconds.
type Duration time.Duration

// StringList is written as a list, or as one string.
type StringList []string
