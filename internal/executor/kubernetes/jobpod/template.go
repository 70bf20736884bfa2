// Package jobpod turns a runner's config and a job's Plan into the job's Kubernetes objects. Nothing here does I/O.
package jobpod

import (
	"cmp"
	"path"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/job"
)

// MemoryAdvice is for a build container that ran out of memory, where the job cannot raise the limit itself.
const MemoryAdvice = "Use less, or raise memory_limit in the runner's [runners.kubernetes]"

// Template is what a runner's pods have in common. It is safe for concurrent use.
type Template struct {
	settings   *config.Kubernetes
	site       job.Site
	agentImage string
	warnings   []string

	buildResources, helperResources, serviceResources corev1.ResourceRequirements
}

// NewTemplate parses a runner's settings. Its errors name the key.
func NewTemplate(runner *config.Runner, agentImage string) (*Template, error) {
	table := &runner.Kubernetes
	t := &Template{
		settings: table, agentImage: agentImage,
		site: job.Site{
			BuildsDir: path.Join("/", cmp.Or(runner.BuildsDir, "builds")),
			Images: &job.ImagePolicy{
				Default: table.Image, Services: table.Services, PullPolicies: table.PullPolicy,
				AllowedImages: table.AllowedImages, AllowedServices: table.AllowedServices, AllowedPullPolicies: table.AllowedPullPolicies,
			},
			StartTimeout: time.Duration(table.PollTimeout) * time.Second,
			MemoryAdvice: MemoryAdvice,
		},
	}
	if err := t.parseResources(); err != nil {
		return nil, err
	}
	return t, nil
}

// Site returns what job.Build needs to know about these pods.
func (t *Template) Site() job.Site { return t.site }

// Warnings returns what the pods leave out of the config. Each line begins with its key and a colon.
func (t *Template) Warnings() []string { return t.warnings }

// Identity is what a pod is called, and whose it is.
type Identity struct {
	Name    string
	Owner   job.Owner
	Manager string
}

// Objects is what the executor creates for a job.
type Objects struct {
	// Pod has its namespace set. It holds no secret.
	Pod *corev1.Pod
	// SecretData goes to Secret, once the pod exists.
	SecretData map[string][]byte
	// OwnNamespace means that the pod's namespace is to be created before it, and deleted after it.
	OwnNamespace bool
	// DisruptionBudget means that the pod is to have one.
	DisruptionBudget bool
	// BearerToken is the job's own credential for the API server, or empty.
	BearerToken string
}

// Review tells the job, through its plan, which of its overrides apply. It is called once, before the log's preamble is written.
// Its error is a *job.Failure.
func (t *Template) Review(*job.Plan) error { return nil }

// Build returns a job's objects. Its error is a *job.Failure.
func (t *Template) Build(plan *job.Plan, id Identity, now time.Time) (Objects, error) {
	pod, err := t.pod(plan, id, now)
	if err != nil {
		return Objects{}, err
	}
	data, err := secretData(plan)
	if err != nil {
		return Objects{}, job.AsFailure(err)
	}
	if t.settings.NamespacePerJob {
		pod.Namespace = "ci-job-" + strconv.FormatInt(plan.Record.ID, 10)
	}
	return Objects{Pod: pod, SecretData: data, OwnNamespace: t.settings.NamespacePerJob, DisruptionBudget: t.settings.PodDisruptionBudget}, nil
}
