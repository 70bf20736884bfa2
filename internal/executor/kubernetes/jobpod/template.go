// Package jobpod turns a runner's config and a job's Plan into the job's Kubernetes objects. Nothing here does I/O.
package jobpod

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/sizing"
)

// MemoryAdvice is the advice for a build container that ran out of memory, where the job cannot raise the limit itself.
const MemoryAdvice = "Use less, or raise memory_limit in the runner's [runners.kubernetes]"

// settingsPrefix begins the keys that errors and warnings name.
const settingsPrefix = "runners.kubernetes."

// Template is what a runner's pods have in common. It is safe for concurrent use.
type Template struct {
	settings     *config.Kubernetes
	runnerName   string
	agentImage   string
	executorInfo planner.ExecutorInfo

	amounts, ceilings amounts
	// sizingBounds is nil unless sizing is enabled.
	sizingBounds sizing.Bounds
	// sizedRequests replace the config's requests for one job. See WithRequests.
	sizedRequests corev1.ResourceList
	// pullFailures is one job's too. See AfterPullFailure.
	pullFailures  map[string]int
	configVolumes []volume
	patches       []patch
	// sidecars names the containers that patches add. A service of the same name would merge with one, and gain its rights.
	sidecars []string
	warnings []string
}

// NewTemplate parses a runner's settings. Each line of its error begins with a key and a colon.
func NewTemplate(runner *config.Runner, agentImage string) (*Template, error) {
	settings := &runner.Kubernetes
	t := &Template{
		settings:   settings,
		runnerName: runner.Name,
		agentImage: cmp.Or(agentImage, "agent-image"), // a template or Helm values may leave it open
		executorInfo: planner.ExecutorInfo{
			BuildsDir: path.Join("/", cmp.Or(runner.BuildsDir, "builds")),
			Images: &planner.ImagePolicy{
				Default:             settings.Image,
				Services:            settings.Services,
				PullPolicies:        settings.PullPolicy,
				AllowedImages:       settings.AllowedImages,
				AllowedServices:     settings.AllowedServices,
				AllowedPullPolicies: settings.AllowedPullPolicies,
			},
			StartTimeout: time.Duration(settings.PollTimeout) * time.Second,
			MemoryAdvice: MemoryAdvice,
		},
	}
	var amountsErr, volumesErr error
	t.amounts, t.ceilings, amountsErr = parseAmounts(settings)
	t.configVolumes, volumesErr = configuredVolumes(settings.Volumes)
	if err := errors.Join(amountsErr, volumesErr, t.parsePatches(runner)); err != nil {
		return nil, err
	}
	var err error
	if t.sizingBounds, err = parseSizingBounds(settings.Sizing, t.amounts); err != nil {
		return nil, err
	}
	t.assignDirVolumes(path.Join("/", cmp.Or(runner.CacheDir, "cache")))
	t.warnOfReservedKeys("pod_labels", settings.PodLabels)
	t.warnOfReservedKeys("pod_annotations", settings.PodAnnotations)
	if err := t.validateWithTrialPod(); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Template) warnf(key, format string, args ...any) {
	t.warnings = append(t.warnings, settingsPrefix+key+": "+fmt.Sprintf(format, args...))
}

// ExecutorInfo returns what planner.Build needs to know about these pods.
func (t *Template) ExecutorInfo() planner.ExecutorInfo { return t.executorInfo }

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
	// SecretData goes to Secrets, once the pod exists.
	SecretData SecretData
	secrets    *secretLayout
	// preambleSize is that of the plan which Build has encoded.
	preambleSize int
	// PerJobNamespace means that the pod's namespace is to be created before it, and deleted after it.
	PerJobNamespace bool
	// DisruptionBudget means that the pod is to have one.
	DisruptionBudget bool
	// BearerToken is the job's own credential for the API server, or empty.
	BearerToken string
}

// Validate tells the job, through its plan, which of its overrides apply. It is called once, before the log's preamble is written.
// Its error is a *job.Failure.
func (t *Template) Validate(plan *job.Plan) error {
	if err := checkOverrides(plan); err != nil {
		return err
	}
	overrides, err := t.applyOverrides(plan)
	if err != nil {
		return err
	}
	plan.Notes = append(plan.Notes, overrides.notes...)
	plan.Warnings = append(plan.Warnings, overrides.warnings...)
	plan.MemoryAdvice = overrides.memoryAdvice()
	plan.Requests = overrides.requests()
	if keep := t.settings.KeepFailedJobs; keep.IsOn() {
		plan.Keep = job.Keep{For: time.Duration(keep.Duration), Namespace: t.namespaceOf(plan.Record.ID, overrides)}
	}
	if overrides.bearerToken != "" {
		plan.Record.Masks = append(plan.Record.Masks, overrides.bearerToken)
	}
	settings := t.settings.BuildContainerSecurityContext
	for _, container := range append([]job.Container{plan.Build}, plan.Services...) {
		_, warnings := t.jobSecurity(settings, container)
		plan.Warnings = append(plan.Warnings, warnings...)
		settings = t.settings.ServiceContainerSecurityContext
	}
	return nil
}

// Build returns a job's objects, which share no memory with the template. Its error is a *job.Failure.
func (t *Template) Build(plan *job.Plan, id Identity, now time.Time) (Objects, error) {
	encoded, err := plan.Encode()
	if err != nil {
		return Objects{}, job.AsFailure(err)
	}
	objects, err := t.buildWithoutPlan(plan, len(encoded), id, now)
	if err != nil {
		return Objects{}, err
	}
	if objects.SecretData, err = objects.secrets.withPlan(encoded); err != nil {
		return Objects{}, job.AsFailure(err)
	}
	objects.preambleSize = len(plan.Preamble)
	return objects, nil
}

// UpdatePlan writes the job's plan to SecretData again, if the job's log has been told more since Build. The plan holds its first lines.
func (o *Objects) UpdatePlan(plan *job.Plan) error {
	if len(plan.Preamble) <= o.preambleSize {
		return nil
	}
	encoded, err := plan.Encode()
	if err == nil {
		o.SecretData, err = o.secrets.withPlan(encoded)
	}
	return err
}

// buildWithoutPlan returns all but SecretData, for a plan whose encoding has that size.
func (t *Template) buildWithoutPlan(plan *job.Plan, planSize int, id Identity, now time.Time) (Objects, error) {
	secrets, err := layOutSecrets(plan, planSize)
	if err != nil {
		return Objects{}, job.AsFailure(err)
	}
	overrides, err := t.applyOverrides(plan)
	if err != nil {
		return Objects{}, err
	}
	b := &builder{Template: t, plan: plan, id: id, overrides: overrides, secrets: secrets, variable: t.podVariables(plan)}
	spec, err := b.spec(now)
	if err != nil {
		return Objects{}, err
	}
	if spec, _, err = t.patched(spec); err != nil {
		return Objects{}, job.Failf(gitlab.ConfigurationError, "%v", err)
	}
	t.installStepRunner(spec, plan)
	t.installAgent(spec)
	addShellStdinProbe(spec, plan)
	startHelperFirst(spec)
	return Objects{
		Pod:              &corev1.Pod{ObjectMeta: b.metadata(), Spec: *spec.DeepCopy()},
		secrets:          secrets,
		PerJobNamespace:  t.settings.NamespacePerJob,
		DisruptionBudget: t.settings.PodDisruptionBudget,
		BearerToken:      overrides.bearerToken,
	}, nil
}
