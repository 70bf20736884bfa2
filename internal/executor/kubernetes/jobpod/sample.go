package jobpod

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
)

const sampleURL = "https://gitlab.example.com"

// sampleTime is fixed, so that one config always gives the same pod.
var sampleTime = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// Sample returns what the runner would make of a made-up job with that image, which may be empty, and those variables.
// An error that is a *job.Failure is what the job would meet, and any other is the config's.
// The plan is returned even with an error, if the job got that far.
func Sample(runner *config.Runner, agentImage, image string, variables []gitlab.Variable) (*job.Plan, Objects, error) {
	t, err := NewTemplate(runner, agentImage)
	if err != nil {
		return nil, Objects{}, err
	}
	return t.sample(runner, samplePayload(image, variables))
}

// UsualAndLargest returns the pods of a job that overrides nothing, and of one that has all that the ceilings and sizing allow.
func UsualAndLargest(runner *config.Runner, agentImage string) (usual, largest *corev1.Pod, err error) {
	t, permissive, image, err := templateForAnyImage(runner, agentImage)
	if err != nil {
		return nil, nil, err
	}
	_, first, err := t.sample(permissive, samplePayload(image, nil))
	if err != nil {
		return nil, nil, err
	}
	t.amounts = t.amounts.raisedTo(t.ceilings).raisedForSizing(t.sizingBounds)
	_, second, err := t.sample(permissive, samplePayload(image, nil))
	return first.Pod, second.Pod, err
}

// templateForAnyImage returns a template, a runner and an image with which a job can be built even if the runner has no default image.
func templateForAnyImage(runner *config.Runner, agentImage string) (_ *Template, _ *config.Runner, image string, _ error) {
	permissive := *runner
	if permissive.Kubernetes.Image == "" {
		permissive.Kubernetes.AllowedImages = nil
		image = "busybox"
	}
	t, err := NewTemplate(&permissive, agentImage)
	return t, &permissive, image, err
}

func (t *Template) sample(runner *config.Runner, payload *gitlab.Payload) (*job.Plan, Objects, error) {
	plan, err := planner.Build(planner.Input{
		Payload:      payload,
		Record:       sampleRecord(payload),
		Runner:       runner,
		GitLab:       gitlab.Endpoint{URL: sampleURL},
		ExecutorInfo: t.executorInfo,
	})
	if err != nil {
		return nil, Objects{}, err
	}
	if err := t.Validate(plan); err != nil {
		return plan, Objects{}, err
	}
	owner := job.NewOwner(sampleURL, runner.ID)
	objects, err := t.Build(plan, Identity{Name: Name(owner, payload.ID, 1), Owner: owner, Manager: "sample"}, sampleTime)
	return plan, objects, err
}

func sampleRecord(payload *gitlab.Payload) job.Record {
	record := job.NewRecord(payload, sampleURL, sampleTime)
	record.ConcurrentIDs = job.ConcurrentIDs{ProjectID: payload.JobInfo.ProjectID}
	return record
}

func samplePayload(image string, variables []gitlab.Variable) *gitlab.Payload {
	const commit = "0123456789abcdef0123456789abcdef01234567"
	payload := &gitlab.Payload{ID: 1, Token: "sample-job-token", Steps: []gitlab.Step{{Name: "script", Script: []string{"true"}}}}
	payload.Image.Name = image
	payload.RunnerInfo.Timeout = 3600
	payload.JobInfo.ProjectID = 1
	payload.GitInfo.RepoURL = sampleURL + "/group/project.git"
	payload.GitInfo.Ref = "main"
	payload.GitInfo.SHA = commit
	// These are the ones that configs use in labels, annotations and volumes.
	for pair := range slices.Chunk([]string{
		"CI_JOB_ID", "1", "CI_JOB_NAME", "sample", "CI_JOB_NAME_SLUG", "sample", "CI_JOB_STAGE", "test", "CI_JOB_URL", sampleURL + "/group/project/-/jobs/1",
		"CI_PIPELINE_ID", "1", "CI_PIPELINE_IID", "1", "CI_RUNNER_ID", "1",
		"CI_PROJECT_ID", "1", "CI_PROJECT_NAME", "project", "CI_PROJECT_PATH", "group/project", "CI_PROJECT_PATH_SLUG", "group-project",
		"CI_PROJECT_NAMESPACE", "group", "CI_PROJECT_NAMESPACE_ID", "1", "CI_PROJECT_ROOT_NAMESPACE", "group",
		"CI_COMMIT_REF_NAME", "main", "CI_COMMIT_REF_SLUG", "main", "CI_COMMIT_SHA", commit, "CI_COMMIT_SHORT_SHA", commit[:8],
	}, 2) {
		payload.Variables = append(payload.Variables, gitlab.Variable{Key: pair[0], Value: pair[1], Public: true})
	}
	payload.Variables = append(payload.Variables, variables...)
	return payload
}
