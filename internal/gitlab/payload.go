package gitlab

import (
	"encoding/json"
	"fmt"
)

// Payload is a job as GitLab hands it out.
type Payload struct {
	ID            int64        `json:"id"`
	Token         string       `json:"token"`
	AllowGitFetch bool         `json:"allow_git_fetch"`
	JobInfo       JobInfo      `json:"job_info"`
	GitInfo       GitInfo      `json:"git_info"`
	RunnerInfo    RunnerInfo   `json:"runner_info"`
	Variables     []Variable   `json:"variables"`
	Steps         []Step       `json:"steps"`
	Hooks         []Step       `json:"hooks"`
	Image         Image        `json:"image"`
	Services      []Image      `json:"services"`
	Artifacts     []Artifact   `json:"artifacts"`
	Cache         []Cache      `json:"cache"`
	Credentials   []Credential `json:"credentials"`
	Dependencies  []Dependency `json:"dependencies"`
	Features      JobFeatures  `json:"features"`
	// Secrets is keyed by the variables' names.
	Secrets map[string]Secret `json:"secrets,omitempty"`
	// Run is the JSON of the job's `run:` steps, which take the place of its script.
	Run    string  `json:"run,omitempty"`
	Inputs []Input `json:"inputs,omitempty"`
	// RequestID is what GitLab's logs call the request that got the job. It comes from a header.
	RequestID string `json:"-"`
}

// Input is one of a job's `inputs:`.
type Input struct {
	Key   string     `json:"key"`
	Value InputValue `json:"value"`
}

// InputValue is what an input is set to.
type InputValue struct {
	Type      InputType       `json:"type"`
	Content   json.RawMessage `json:"content"`
	Sensitive bool            `json:"sensitive,omitempty"`
}

// InputType is the type that an input is declared with.
type InputType string

// The values of InputType.
const (
	StringInput  InputType = "string"
	NumberInput  InputType = "number"
	BooleanInput InputType = "boolean"
	ArrayInput   InputType = "array"
	StructInput  InputType = "struct"
)

// JobInfo names the job and its project.
type JobInfo struct {
	Name               string  `json:"name"`
	Stage              string  `json:"stage"`
	ProjectID          int64   `json:"project_id"`
	ProjectName        string  `json:"project_name"`
	ProjectFullPath    string  `json:"project_full_path"`
	TimeInQueueSeconds float64 `json:"time_in_queue_seconds"`
	// ProjectJobsRunning is a count up to "5+", on an instance runner.
	ProjectJobsRunning string `json:"project_jobs_running_on_instance_runners_count,omitempty"`
}

// GitInfo says what to check out.
type GitInfo struct {
	RepoURL      string   `json:"repo_url"` // holds the job token
	Ref          string   `json:"ref"`
	SHA          string   `json:"sha"`
	Depth        int      `json:"depth"` // 0 is the whole history
	ObjectFormat string   `json:"repo_object_format"`
	Refspecs     []string `json:"refspecs"`
	Protected    *bool    `json:"protected,omitempty"` // nil before GitLab 18.3
}

// RunnerInfo holds the job's timeout in seconds.
type RunnerInfo struct {
	Timeout int64 `json:"timeout"`
}

// Variable is a CI/CD variable.
type Variable struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Public bool   `json:"public,omitempty"`
	Masked bool   `json:"masked,omitempty"`
	File   bool   `json:"file,omitempty"`
	Raw    bool   `json:"raw,omitempty"`
}

// Step is a named list of shell commands: "script", "release", "after_script", or a hook.
type Step struct {
	Name   string `json:"name"`
	Script Script `json:"script"`
}

// Script is a list of shell commands.
type Script []string

// UnmarshalJSON refuses a null entry, which would otherwise pass for a command that does nothing.
func (s *Script) UnmarshalJSON(data []byte) error {
	var entries []*string
	if err := json.Unmarshal(data, &entries); err != nil {
		return err
	}
	*s = nil
	for i, entry := range entries {
		if entry == nil {
			return fmt.Errorf("entry %d of a script is null", i+1)
		}
		*s = append(*s, *entry)
	}
	return nil
}

// Image is the job's image or a service.
type Image struct {
	Name         string       `json:"name"`
	Alias        string       `json:"alias,omitempty"`
	Entrypoint   []string     `json:"entrypoint,omitempty"`
	Command      []string     `json:"command,omitempty"`
	PullPolicy   []string     `json:"pull_policy,omitempty"`
	Variables    []Variable   `json:"variables,omitempty"`
	ExecutorOpts ExecutorOpts `json:"executor_opts,omitzero"`
}

// User is "name", "uid" or "uid:gid". GitLab sends a string or a number.
type User string

// UnmarshalJSON accepts both forms.
func (u *User) UnmarshalJSON(data []byte) error {
	var number json.Number
	if json.Unmarshal(data, &number) == nil {
		*u = User(number)
		return nil
	}
	return json.Unmarshal(data, (*string)(u))
}

// When says after which results something is saved. Empty means OnSuccess.
type When string

// The values of When.
const (
	OnSuccess When = "on_success"
	OnFailure When = "on_failure"
	Always    When = "always"
)

// Applies reports whether a job with that result saves it.
func (w When) Applies(succeeded bool) bool { return w == Always || (w == OnFailure) != succeeded }

// Artifact is one upload: the archive, or a report.
type Artifact struct {
	Name      string   `json:"name"`
	Untracked bool     `json:"untracked"`
	Paths     []string `json:"paths"`
	Exclude   []string `json:"exclude"`
	When      When     `json:"when"`
	ExpireIn  string   `json:"expire_in"`
	Type      string   `json:"artifact_type"`
	Format    string   `json:"artifact_format"`
}

// Cache is one entry of a job's cache.
type Cache struct {
	Key          string   `json:"key"`
	Untracked    bool     `json:"untracked"`
	Paths        []string `json:"paths"`
	Policy       string   `json:"policy"`
	When         When     `json:"when"`
	FallbackKeys []string `json:"fallback_keys"`
}

// Credential is a login, such as that for the project's container registry.
type Credential struct {
	Type     string `json:"type"`
	URL      string `json:"url"`
	Username string `json:"username"`
	Password string `json:"password"`
}

// Dependency is an earlier job whose artifacts this one receives.
type Dependency struct {
	ID            int64         `json:"id"`
	Name          string        `json:"name"`
	Token         string        `json:"token"`
	ArtifactsFile ArtifactsFile `json:"artifacts_file"`
}

// ArtifactsFile is empty if the job left no archive.
type ArtifactsFile struct {
	Filename string `json:"filename"`
	Size     int64  `json:"size"`
}

// JobFeatures is what the server can do.
type JobFeatures struct {
	TraceSections     bool            `json:"trace_sections"`
	FailureReasons    []FailureReason `json:"failure_reasons"`
	TokenMaskPrefixes []string        `json:"token_mask_prefixes"`
}
