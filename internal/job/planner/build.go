// Package planner turns GitLab's payload and a runner's config into a job.Plan: all that an agent needs to run the job.
// Nothing here does I/O.
package planner

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/version"
)

// ExecutorInfo is what an executor knows about where its jobs run.
type ExecutorInfo struct {
	// BuildsDir and CacheDir are absolute. CacheDir is empty where nothing on disk outlives a job.
	BuildsDir string
	CacheDir  string
	// KeepsBuilds means that BuildsDir is a volume which other jobs' containers have too.
	KeepsBuilds bool
	// ReusesClones means that a job whose strategy is fetch gets the BuildsDir of an earlier job of its project.
	ReusesClones bool
	// ProjectVolume is a folder that the host's jobs of one project share, with protected ones apart. It is empty if there is none.
	ProjectVolume string
	// OwnTempVolume means that each job's temporary folder is a volume of its own.
	OwnTempVolume bool
	// CommonFolder puts a project's checkouts in one folder even on a shared host, where its jobs then take turns.
	CommonFolder bool
	// HasDriver means that jobs run through the runner's [runners.custom], which names their folders later.
	HasDriver bool
	// Images is nil where jobs share a host rather than run in containers.
	Images       *ImagePolicy
	StartTimeout time.Duration
	MemoryAdvice string
}

// Input is all that a Plan depends on.
type Input struct {
	Payload *gitlab.Payload
	// RawJob is the JSON that Payload was read from. It may be nil.
	RawJob []byte
	// Record is the job's NewRecord, with its concurrent ids.
	Record job.Record
	// Secrets holds the values for the job's SecretRequests.
	Secrets []gitlab.Variable
	Runner  *config.Runner
	GitLab  gitlab.Endpoint
	// RootCA is the root certificate that verified GitLab when the manager last called it.
	RootCA         string
	ExecutorInfo   ExecutorInfo
	ContactTimeout time.Duration
}

// onHost reports whether jobs run directly on a host that they share, rather than in containers.
func (in *Input) onHost() bool { return in.ExecutorInfo.Images == nil }

// Build plans a job. Its error is a *Failure that tells the job's author what is wrong.
func Build(in Input) (_ *job.Plan, err error) {
	if in.Payload, err = in.withRunSteps(); err != nil {
		return nil, err
	}
	if failure := in.unsupported(); failure != nil {
		return nil, failure
	}
	if failure := checkCounts(in.Payload); failure != nil {
		return nil, failure
	}
	protected := isProtected(in.Payload) // before an input can add the suffix to a cache's key
	if in.Payload, err = in.withInputs(); err != nil {
		return nil, err
	}
	dirs, err := in.folders()
	if err != nil {
		return nil, err
	}
	vars := in.scope(dirs)
	plan, err := in.plan(dirs, vars)
	if err := vars.failure(err); err != nil {
		return nil, err
	}
	plan.Protected = protected
	return plan, nil
}

// plan makes the plan, once the folders and variables are known.
func (in *Input) plan(dirs folders, vars *scope) (_ *job.Plan, err error) {
	plan := &job.Plan{
		Record:             in.Record,
		GitLab:             in.endpoint(),
		ContactTimeout:     in.ContactTimeout,
		StartTimeout:       in.ExecutorInfo.StartTimeout,
		LogLimit:           int64(in.Runner.OutputLimit) << 10,
		Sections:           in.Payload.Features.TraceSections,
		ProjectDir:         dirs.project,
		SharesProjectDir:   dirs.shared,
		CleansUp:           in.featureFlag(vars, "FF_ENABLE_JOB_CLEANUP", false),
		OnlyOwnerWrites:    in.onlyOwnerWrites(vars),
		TempDir:            dirs.temp,
		Shell:              in.shell(vars),
		AfterScriptCounts:  !vars.boolean("AFTER_SCRIPT_IGNORE_ERRORS", true),
		ScriptTimeout:      vars.duration("RUNNER_SCRIPT_TIMEOUT", 0),
		AfterScriptTimeout: vars.duration("RUNNER_AFTER_SCRIPT_TIMEOUT", 5*time.Minute),
		MemoryAdvice:       in.ExecutorInfo.MemoryAdvice,
		CachePacking:       job.Packing{Format: vars.get("CACHE_COMPRESSION_FORMAT"), Level: vars.get("CACHE_COMPRESSION_LEVEL")},
		IncrementalCaches:  in.Runner.Cache.Incremental,
		MaxCacheSize:       in.Runner.Cache.MaxUploadedArchiveSize,
		Dependencies:       withArtifacts(in.Payload.Dependencies),
		Artifacts:          in.Payload.Artifacts,
		ArtifactPacking:    job.Packing{Level: vars.get("ARTIFACT_COMPRESSION_LEVEL")},
		Provenance:         vars.boolean("RUNNER_GENERATE_ARTIFACTS_METADATA", false),
	}
	variables, masks := vars.resolve()
	plan.Variables = variables
	plan.Record.Masks = slices.Concat(plan.Record.Masks, masks, in.trimmedSecrets())
	plan.Record.Timestamps = in.featureFlag(vars, "FF_TIMESTAMPS", true)
	plan.Record.DebugTrace = plan.Shell.Trace
	plan.Steps, plan.AfterScript = in.steps(vars)
	if len(in.Payload.Inputs) > 0 && !in.interpolatesInputs() {
		vars.warnf("The job's inputs are not filled in: %s is off", config.InputsFlag)
	}

	if plan.Source, err = in.source(vars); err != nil {
		return nil, err
	}
	plan.KeepsProjectDir = !dirs.shared && in.keepsFolders(plan.Source.Strategy)
	if plan.Caches, err = in.caches(vars); err != nil {
		return nil, err
	}
	plan.ArchivesDir = in.archivesDir(plan)
	if err = in.addContainers(plan, vars); err != nil {
		return nil, err
	}
	if plan.StepRunner, err = in.stepRunner(); err != nil {
		return nil, err
	}
	if plan.Driver, err = in.driver(vars); err != nil {
		return nil, err
	}
	slices.Sort(plan.Record.Masks)
	plan.Record.Masks = slices.Compact(plan.Record.Masks)
	if encodedSize(plan.Record.Masks...) > MaxMasked {
		return nil, tooLarge("the job's masked values", MaxMasked)
	}
	plan.Warnings = vars.warnings
	return plan, nil
}

// withArtifacts returns the dependencies that have an archive to download.
func withArtifacts(dependencies []gitlab.Dependency) []gitlab.Dependency {
	return slices.DeleteFunc(slices.Clone(dependencies), func(dependency gitlab.Dependency) bool {
		return dependency.ArtifactsFile.Filename == ""
	})
}

// unsupported returns the failure of a job that would otherwise run without something that it asked for, or nil.
func (in *Input) unsupported() *job.Failure {
	payload := in.Payload
	switch {
	case in.Runner.HasWindowsShell():
		return job.Failf(gitlab.Unsupported, "this runner is set to the shell %s, and Berth runs only bash, sh and pwsh", in.Runner.Shell)
	case !slices.ContainsFunc(payload.Steps, func(step gitlab.Step) bool { return step.Name != afterScript }):
		return job.Failf(gitlab.ConfigurationError, "the job has no script")
	}
	for i, step := range in.Payload.Steps {
		switch {
		case step.Name == "":
			return job.Failf(gitlab.ConfigurationError, "step %d of the job has no name", i+1)
		case step.Name != afterScript && len(step.Script) == 0:
			return job.Failf(gitlab.ConfigurationError, "the job's step %q has no commands", step.Name)
		}
	}
	return nil
}

// isProtected reports whether the job is of a protected ref, or shares a cache with those that are.
func isProtected(payload *gitlab.Payload) bool {
	// The key counts as GitLab sent it: a job's variables could add the suffix.
	if slices.ContainsFunc(payload.Cache, func(cache gitlab.Cache) bool { return strings.HasSuffix(cache.Key, protectedSuffix) }) {
		return true
	}
	if payload.GitInfo.Protected != nil {
		return *payload.GitInfo.Protected
	}
	for _, variable := range payload.Variables {
		if variable.Key == "CI_COMMIT_REF_PROTECTED" { // the first is GitLab's, and any other the user's
			protected, _ := strconv.ParseBool(variable.Value)
			return protected
		}
	}
	return false
}

// scope returns all of the job's variables, from the weakest to the strongest.
func (in *Input) scope(dirs folders) *scope {
	environment := "CI_DISPOSABLE_ENVIRONMENT"
	if in.onHost() {
		environment = "CI_SHARED_ENVIRONMENT"
	}
	timeout := in.Record.Deadline.Sub(in.Record.Accepted)
	vars := newScope(dirs.temp,
		[]gitlab.Variable{{Key: "CI_JOB_IMAGE", Value: in.imageName(), Public: true}},
		[]gitlab.Variable{runnerVariable("CI_RUNNER_SHORT_TOKEN", gitlab.ShortToken(in.Runner.Token))},
		parseAssignments(in.Runner.Environment),
		[]gitlab.Variable{
			runnerVariable("CI_BUILDS_DIR", in.ExecutorInfo.BuildsDir),
			runnerVariable("CI_PROJECT_DIR", dirs.project),
			runnerVariable("CI_CONCURRENT_ID", strconv.Itoa(in.Record.ConcurrentIDs.Number)),
			runnerVariable("CI_CONCURRENT_PROJECT_ID", strconv.Itoa(in.Record.ConcurrentIDs.InProject)),
			runnerVariable("CI_SERVER", "yes"),
			runnerVariable("CI_JOB_STATUS", "running"),
			runnerVariable("CI_JOB_TIMEOUT", strconv.Itoa(int(timeout.Seconds()))),
		},
		in.tlsVariables(),
		in.Payload.Variables,
		[]gitlab.Variable{
			runnerVariable(environment, "true"),
			runnerVariable("CI_RUNNER_VERSION", version.Release),
			runnerVariable("CI_RUNNER_REVISION", version.Revision()),
			runnerVariable("CI_RUNNER_EXECUTABLE_ARCH", version.Platform),
		},
		in.Secrets,
		[]gitlab.Variable{runnerVariable("RUNNER_TEMP_PROJECT_DIR", dirs.temp)},
	)
	in.addFlagVariables(vars)
	return vars
}

// tlsVariables returns a file variable for each TLS setting that the runner has.
func (in *Input) tlsVariables() []gitlab.Variable {
	files := []gitlab.Variable{
		{Key: job.CAFile, Value: in.caBundle(), File: true, Raw: true},
		{Key: job.CertFile, Value: in.GitLab.Cert, File: true, Raw: true},
		{Key: job.KeyFile, Value: in.GitLab.Key, File: true, Raw: true},
	}
	return slices.DeleteFunc(files, func(file gitlab.Variable) bool { return file.Value == "" })
}

// caBundle returns certificates that suffice to verify GitLab, even in an image that knows no others.
func (in *Input) caBundle() string { return gitlab.JoinPEM(in.GitLab.CA, in.RootCA) }

// endpoint returns how the agent reaches GitLab. The runner's `environment` may name other proxies than the manager's.
func (in *Input) endpoint() gitlab.Endpoint {
	endpoint := in.GitLab
	endpoint.CA = in.caBundle()
	for _, variable := range parseAssignments(in.Runner.Environment) {
		switch strings.ToUpper(variable.Key) {
		case "HTTP_PROXY":
			endpoint.Proxy.HTTP = variable.Value
		case "HTTPS_PROXY":
			endpoint.Proxy.HTTPS = variable.Value
		case "NO_PROXY":
			endpoint.Proxy.Except = variable.Value
		}
	}
	return endpoint
}

// shell returns how the job's scripts are run.
func (in *Input) shell(vars *scope) job.Shell {
	shell := job.Shell{
		Login:        in.onHost(),
		Trace:        vars.boolean("CI_DEBUG_TRACE", false),
		FoldEntries:  in.featureFlag(vars, "FF_SCRIPT_SECTIONS", false) && in.Payload.Features.TraceSections,
		CheckEntries: in.featureFlag(vars, "FF_ENABLE_BASH_EXIT_CODE_CHECK", false),
		AddsMasks:    in.Runner.ProxyExec,
	}
	switch {
	case in.Runner.Shell == job.PowerShell: // gitlab-runner reads no profile for it
		shell.Name = job.PowerShell
		shell.Login = false
	case in.onHost(): // in a container the image decides between bash and sh
		shell.Name = in.Runner.Shell
	}
	if shell.Trace && in.Runner.DebugTraceDisabled {
		vars.warnf("Ignoring CI_DEBUG_TRACE: this runner has debug_trace_disabled")
		shell.Trace = false
	}
	return shell
}

// The names of steps.
const (
	mainScript  = "script"
	afterScript = "after_script"
)

// steps returns the job's steps, each between the config's pre_build_script and post_build_script, and its after_script.
func (in *Input) steps(vars *scope) (steps []gitlab.Step, after []string) {
	for _, step := range in.Payload.Steps {
		if step.Name == afterScript {
			after = step.Script
			continue
		}
		entries := slices.Clone(step.Script)
		if step.Name == "release" {
			for i := range entries {
				entries[i] = vars.expand(entries[i])
			}
		}
		entries = slices.Concat(scriptEntries(in.Runner.PreBuildScript), entries, scriptEntries(in.Runner.PostBuildScript))
		steps = append(steps, gitlab.Step{Name: step.Name, Script: entries})
	}
	return steps, after
}

// scriptEntries makes a script from the config into a list of entries.
func scriptEntries(script string) []string {
	if strings.TrimSpace(script) == "" {
		return nil
	}
	return []string{script}
}

// boolOr returns an optional setting, or the fallback if it is not set.
func boolOr(setting *bool, fallback bool) bool {
	if setting == nil {
		return fallback
	}
	return *setting
}
