// Package config reads and edits gitlab-runner's config.toml.
package config

import "time"

//go:generate go run ../../tools/configdoc ../../docs

// Config is a whole file. Parse fills in every default that a field's comment names.
// The comments of these types are also the docs' reference.
type Config struct {
	// Concurrent caps the jobs of all runners together. At least 1. Default 1.
	Concurrent int `toml:"concurrent"`
	// CheckInterval is the seconds between job requests where GitLab does not hold them open. Default 3.
	CheckInterval int `toml:"check_interval"`
	// ListenAddress is where the status, metrics and health are served, as "host:port". A host alone gets port 9252. Default: nowhere.
	ListenAddress string `toml:"listen_address"`
	// LogLevel is "debug", "info", "warn" or "error". Default "info".
	LogLevel string `toml:"log_level"`
	// LogFormat is "runner" (for people), "text" (logfmt) or "json". Default "runner".
	LogFormat string `toml:"log_format"`
	// User is the account that shell jobs run as. The --user flag overrides it. Default: the manager's.
	User string `toml:"user"`
	// AgentImage is Berth's image, which runs beside each job and holds /usr/bin/berth-agent, git and sh.
	// Required for Kubernetes. Default: $BERTH_AGENT_IMAGE.
	AgentImage string `toml:"agent_image"`
	// Labels describe every entry to GitLab, unless it has a label of the same name. Default: none.
	Labels map[string]string `toml:"labels"`
	// SessionServer gives jobs GitLab's web terminal.
	SessionServer SessionServer `toml:"session_server"`
	// Runners are the entries that the manager takes jobs for.
	Runners []Runner `toml:"runners"`
}

// Runner is one [[runners]] entry.
type Runner struct {
	// Name names the entry in logs.
	Name string `toml:"name"`
	// URL is GitLab's address. Required.
	URL string `toml:"url"`
	// ID is the runner's id in GitLab. `berth register` writes it.
	ID int64 `toml:"id"`
	// Token is the runner's authentication token. Required.
	Token string `toml:"token"`
	// TokenObtainedAt is when the token was registered or rotated. Berth writes it.
	TokenObtainedAt time.Time `toml:"token_obtained_at"`
	// TokenExpiresAt is when GitLab stops accepting the token. Berth writes it, and the manager rotates the token before then.
	TokenExpiresAt time.Time `toml:"token_expires_at"`
	// TLSCAFile holds authorities to trust besides the system's. Default: `certs/<host>.crt` beside the config, if it is there.
	// Those in `certs/ca.crt` beside the config, or in the file that $CA_CERTIFICATES_PATH names, are trusted as well.
	TLSCAFile string `toml:"tls-ca-file"`
	// TLSCertFile is a client certificate for GitLab. Default: `certs/<host>.auth.crt` beside the config, if it is there.
	TLSCertFile string `toml:"tls-cert-file"`
	// TLSKeyFile is that certificate's private key. Default: `certs/<host>.auth.key` beside the config, if it is there.
	TLSKeyFile string `toml:"tls-key-file"`
	// Labels describe the entry to GitLab, and play no part in matching jobs. Those at the top of the file are added, for 32 at most.
	Labels map[string]string `toml:"labels"`
	// Executor is "kubernetes", "custom", "docker", "docker-autoscaler", "docker+machine", "instance", "ssh" or "shell". Required.
	Executor string `toml:"executor"`
	// Limit caps this entry's jobs in each manager, in all of its cells together. Default: only `concurrent` does.
	Limit int `toml:"limit"`
	// RequestConcurrency is how many job requests may be open at once. Default 1.
	RequestConcurrency int `toml:"request_concurrency"`
	// OutputLimit caps a job's log, in KiB. Default 4096.
	OutputLimit int `toml:"output_limit"`
	// Shell is "bash", "sh" or "pwsh". Default: bash where there is one.
	Shell string `toml:"shell"`
	// BuildsDir holds the checkouts. Default: /builds in a container, `./builds` on the shell, `~/builds` over SSH, and none for a custom driver.
	BuildsDir string `toml:"builds_dir"`
	// CacheDir holds caches when there is no bucket. Default: `./cache` on the shell, `~/cache` over SSH, and /cache in a container.
	// In a pod, a volume that outlives the job must hold it.
	CacheDir string `toml:"cache_dir"`
	// CloneURL replaces GitLab's address for git. Default: the address that GitLab gives.
	CloneURL string `toml:"clone_url"`
	// Environment adds "NAME=value" variables, which a job's own override. Default: none.
	Environment []string `toml:"environment"`
	// PreGetSourcesScript runs before the checkout, beside the agent.
	PreGetSourcesScript string `toml:"pre_get_sources_script"`
	// PostGetSourcesScript runs after the checkout, beside the agent.
	PostGetSourcesScript string `toml:"post_get_sources_script"`
	// PreBuildScript runs before the job's script, in the same shell.
	PreBuildScript string `toml:"pre_build_script"`
	// PostBuildScript runs after the job's script, in the same shell.
	PostBuildScript string `toml:"post_build_script"`
	// StepRunnerImage holds GitLab's program for `run:` steps at /step-runner, from where it is copied to a job's container.
	// Default: the job's own image must have `step-runner` on its PATH.
	StepRunnerImage string `toml:"step_runner_image"`
	// DebugTraceDisabled refuses CI_DEBUG_TRACE. Default false.
	DebugTraceDisabled bool `toml:"debug_trace_disabled"`
	// ProxyExec lets a script mask a value, by printing `::add-mask::` before it. Default false.
	ProxyExec bool `toml:"proxy_exec"`
	// CleanGitConfig removes a reused repository's config and hooks. Default true, except on the shell, `ssh` and `instance`.
	CleanGitConfig *bool `toml:"clean_git_config"`
	// PrepareTimeout caps the time until a job's agent runs. Default: only the job's timeout does.
	PrepareTimeout Duration `toml:"prepare_timeout"`
	// GetSourcesTimeout caps the checkout. Default: only the job's timeout does.
	GetSourcesTimeout Duration `toml:"get_sources_timeout"`
	// FeatureFlags sets gitlab-runner's FF_* flags, and wins over a job's variables.
	FeatureFlags map[string]bool `toml:"feature_flags"`
	// CustomBuildDir says whether jobs may choose their folder.
	CustomBuildDir CustomBuildDir `toml:"custom_build_dir"`
	// Cache says where caches are kept.
	Cache Cache `toml:"cache"`
	// Custom names the driver of the executor of that name.
	Custom Custom `toml:"custom"`
	// Docker sets up the containers of every executor whose name begins with it.
	Docker Docker `toml:"docker"`
	// Autoscaler sets up the machines of docker-autoscaler and `instance`.
	Autoscaler Autoscaler `toml:"autoscaler"`
	// Instance sets up the executor of that name.
	Instance Instance `toml:"instance"`
	// Machine sets up the machines of docker+machine.
	Machine Machine `toml:"machine"`
	// SSH sets up the executor of that name.
	SSH SSH `toml:"ssh"`
	// Kubernetes sets up the executor of that name.
	Kubernetes Kubernetes `toml:"kubernetes"`
	// Monitoring says how long jobs may wait in the queue.
	Monitoring Monitoring `toml:"monitoring"`
	// CellPolicy is "ordered", which fills each cell before the next, or "spread", which takes the cell with the fewest jobs. Default "ordered".
	CellPolicy string `toml:"cell_policy"`
	// Cells are the clusters and pools that the entry's jobs run in. Default: the entry itself is the only one.
	Cells []Cell `toml:"cells"`

	// Cell is set in what ResolvedCells returns. From here on, no field is a key.
	Cell          CellID
	resolvedCells []*Runner
	// sharedCA holds the authorities that every entry trusts, in PEM.
	sharedCA string
}

// CustomBuildDir is [runners.custom_build_dir].
type CustomBuildDir struct {
	// Enabled lets a job set GIT_CLONE_PATH. Default true in containers, and false on the shell, `ssh`, `instance` and `custom`.
	Enabled *bool `toml:"enabled"`
}

// Duration is written as "1h30m", or as an integer of nanoseconds.
type Duration time.Duration

// StringList is written as a list, or as one string.
type StringList []string
