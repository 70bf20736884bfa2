package gitlabsim

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

const (
	stage      = "test"
	cloneDepth = 20
	gitUser    = "gitlab-ci-token"
)

// Spec describes a job, much as .gitlab-ci.yml does.
type Spec struct {
	// Name defaults to "job".
	Name string
	// Project is nil for "drill/app".
	Project             *Project
	Script, AfterScript []string
	// Run is the JSON of `run:` steps. A job that has them is sent no script.
	Run string
	// Variables follow the predefined ones.
	Variables []gitlab.Variable
	Inputs    []gitlab.Input
	// Timeout defaults to 5 minutes.
	Timeout  time.Duration
	Image    string
	Services []gitlab.Image
	// Artifacts without a type are the zip archive.
	Artifacts []gitlab.Artifact
	// Cache entries without a policy pull and push.
	Cache []gitlab.Cache
	// Needs must all end, in any state, before this job is handed out. It receives their archives.
	Needs []*Job
	// Edit changes the payload, and Corrupt its bytes. The server calls them as it hands out the job.
	Edit    func(*gitlab.Payload)
	Corrupt func(encoded []byte) []byte
}

// payloadLocked describes a job that has just been assigned.
func (j *Job) payloadLocked() *gitlab.Payload {
	spec := j.spec
	pipelineRef := j.pipeline.ref()
	payload := &gitlab.Payload{
		ID: j.id, Token: j.token, AllowGitFetch: true,
		JobInfo: gitlab.JobInfo{
			Name: spec.Name, Stage: stage,
			ProjectID: spec.Project.ID, ProjectName: path.Base(spec.Project.Path), ProjectFullPath: spec.Project.Path,
			TimeInQueueSeconds: j.record.Accepted.Sub(j.record.Queued).Truncate(time.Second).Seconds(),
		},
		GitInfo: gitlab.GitInfo{
			RepoURL: j.repositoryURL(), Ref: branch, SHA: j.pipeline.sha, Depth: cloneDepth, ObjectFormat: "sha1",
			Refspecs: []string{"+" + pipelineRef + ":" + pipelineRef, "+refs/heads/" + branch + ":refs/remotes/origin/" + branch},
		},
		RunnerInfo: gitlab.RunnerInfo{Timeout: wholeSeconds(spec.Timeout)},
		Variables:  append(j.predefinedVariables(), spec.Variables...),
		Inputs:     slices.Clone(spec.Inputs),
		Steps:      []gitlab.Step{{Name: "script", Script: slices.Clone(spec.Script)}},
		Image:      gitlab.Image{Name: spec.Image},
		Services:   slices.Clone(spec.Services),
		Features:   gitlab.JobFeatures{TraceSections: true, FailureReasons: slices.Clone(failureReasons)},
	}
	if len(spec.AfterScript) > 0 {
		payload.Steps = append(payload.Steps, gitlab.Step{Name: "after_script", Script: slices.Clone(spec.AfterScript)})
	}
	if spec.Run != "" {
		payload.Run, payload.Steps = spec.Run, nil
	}
	for _, artifact := range spec.Artifacts {
		artifact.Type = cmp.Or(artifact.Type, archiveType)
		artifact.Format = cmp.Or(artifact.Format, "zip")
		payload.Artifacts = append(payload.Artifacts, artifact)
	}
	for _, cache := range spec.Cache {
		cache.Policy = cmp.Or(cache.Policy, "pull-push")
		cache.When = cmp.Or(cache.When, gitlab.OnSuccess)
		payload.Cache = append(payload.Cache, cache)
	}
	for _, needed := range spec.Needs {
		// The token is this job's own: that of a job which has ended opens nothing.
		dependency := gitlab.Dependency{ID: needed.id, Name: needed.spec.Name, Token: j.token}
		if archive, found := needed.record.Artifacts[archiveType]; found {
			dependency.ArtifactsFile = gitlab.ArtifactsFile{Filename: needed.archiveName, Size: int64(len(archive))}
		}
		payload.Dependencies = append(payload.Dependencies, dependency)
	}
	return payload
}

func (j *Job) repositoryURL() string {
	address := j.server.advertised
	address.User = url.UserPassword(gitUser, j.token)
	address.Path = "/" + j.spec.Project.Path + ".git"
	return address.String()
}

func (j *Job) predefinedVariables() []gitlab.Variable {
	public := func(key, value string) gitlab.Variable { return gitlab.Variable{Key: key, Value: value, Public: true} }
	number := func(key string, value int64) gitlab.Variable { return public(key, strconv.FormatInt(value, 10)) }
	server, project := j.server.advertised, j.spec.Project
	projectURL := server.String() + "/" + project.Path
	return []gitlab.Variable{
		public("CI", "true"),
		public("GITLAB_CI", "true"),
		number("CI_JOB_ID", j.id),
		public("CI_JOB_NAME", j.spec.Name),
		public("CI_JOB_STAGE", stage),
		public("CI_JOB_URL", projectURL+"/-/jobs/"+strconv.FormatInt(j.id, 10)),
		public("CI_JOB_STARTED_AT", j.record.Accepted.UTC().Format(time.RFC3339)),
		{Key: "CI_JOB_TOKEN", Value: j.token, Masked: true},
		{Key: "CI_REPOSITORY_URL", Value: j.repositoryURL()},
		number("CI_PIPELINE_ID", j.pipeline.id),
		public("CI_PIPELINE_SOURCE", "push"),
		number("CI_RUNNER_ID", j.runner.ID),
		public("CI_SERVER_NAME", "GitLab"),
		public("CI_SERVER_URL", server.String()),
		public("CI_SERVER_PROTOCOL", server.Scheme),
		public("CI_SERVER_FQDN", server.Host),
		public("CI_SERVER_HOST", server.Hostname()),
		public("CI_SERVER_PORT", server.Port()),
		public("CI_SERVER_SHELL_SSH_HOST", server.Hostname()),
		public("CI_SERVER_SHELL_SSH_PORT", "22"),
		public("CI_API_V4_URL", server.String()+"/api/v4"),
		number("CI_PROJECT_ID", project.ID),
		public("CI_PROJECT_NAME", path.Base(project.Path)),
		public("CI_PROJECT_PATH", project.Path),
		public("CI_PROJECT_NAMESPACE", path.Dir(project.Path)),
		public("CI_PROJECT_URL", projectURL),
		public("CI_PROJECT_VISIBILITY", "private"),
		public("CI_DEFAULT_BRANCH", branch),
		public("CI_COMMIT_SHA", j.pipeline.sha),
		public("CI_COMMIT_SHORT_SHA", j.pipeline.sha[:8]),
		public("CI_COMMIT_BRANCH", branch),
		public("CI_COMMIT_REF_NAME", branch),
		public("CI_COMMIT_REF_SLUG", branch),
		public("CI_COMMIT_REF_PROTECTED", "false"),
	}
}

// wholeSeconds rounds up, because 0 means "not set" on the wire.
func wholeSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

// failureReasons are those of GitLab 19.
var failureReasons = []gitlab.FailureReason{
	"unknown_failure", "script_failure", "api_failure", "stuck_or_timeout_failure", "runner_system_failure",
	"missing_dependency_failure", "runner_unsupported", "stale_schedule", "job_execution_timeout", "archived_failure",
	"unmet_prerequisites", "scheduler_failure", "data_integrity_failure", "forward_deployment_failure", "user_blocked",
	"project_deleted", "ci_quota_exceeded", "pipeline_loop_detected", "no_matching_runner", "trace_size_exceeded",
	"builds_disabled", "environment_creation_failure", "deployment_rejected", "failed_outdated_deployment_job",
	"job_execution_server_timeout", "stuck_pending_with_matching_runners", "stuck_pending_no_matching_runners",
	"no_updates_running", "no_updates_canceling", "server_timeout_running", "server_timeout_canceling",
	"runner_configuration_error", "runner_external_dependency_failure", "runner_interrupted",
	"protected_environment_failure", "insufficient_bridge_permissions", "downstream_bridge_project_not_found",
	"invalid_bridge_trigger", "upstream_bridge_project_not_found", "insufficient_upstream_permissions",
	"bridge_pipeline_is_child_pipeline", "downstream_pipeline_creation_failed", "secrets_provider_not_found",
	"reached_max_descendant_pipelines_depth", "ip_restriction_failure", "reached_max_pipeline_hierarchy_size",
	"reached_downstream_pipeline_trigger_rate_limit", "duo_workflow_not_allowed", "job_router_failure", "job_token_expired",
	"id_token_burned_project_path", "downstream_project_trigger_resolved_to_empty", "secrets_manager_access_denied",
	"duo_workflow_connection_failure", "pipeline_variables_file_missing",
}
