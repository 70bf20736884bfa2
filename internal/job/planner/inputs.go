package planner

import (
	"errors"
	"slices"
	"strings"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner/expression"
)

// withInputs returns a copy of the payload with the job's inputs filled into the fields that gitlab-runner fills them into.
// A job that has no inputs keeps any ${{ as it is. The error is a *Failure.
func (in *Input) withInputs() (*gitlab.Payload, error) {
	if len(in.Payload.Inputs) == 0 || !in.interpolatesInputs() {
		return in.Payload, nil
	}
	evaluator, err := expression.NewEvaluator(in.Payload.Inputs)
	if errors.Is(err, expression.ErrUnknownType) {
		return nil, job.Failf(gitlab.Unsupported, "%v", err)
	}
	if err != nil {
		return nil, job.Failf(gitlab.ConfigurationError, "%v", err)
	}
	f := &inputFiller{evaluator: evaluator}
	serviceName := escapeDollars
	if in.ExecutorInfo.HasDriver {
		serviceName = notExpanded // CI_JOB_SERVICES has it as it is written
	}
	serviceCommand := notExpanded
	if !in.onHost() && !in.ExecutorInfo.Images.Docker {
		serviceCommand = escapeDollars // the kubelet expands $(NAME) in it
	}

	payload := *in.Payload
	payload.Steps = mapSlice(payload.Steps, f.step)
	payload.Image = f.image("image", payload.Image, escapeDollars, notExpanded)
	payload.Services = mapSlice(payload.Services, func(service gitlab.Image) gitlab.Image {
		return f.image("services", service, serviceName, serviceCommand)
	})
	payload.Artifacts = mapSlice(payload.Artifacts, f.artifact)
	payload.Cache = mapSlice(payload.Cache, f.cache)
	if f.failure != nil {
		return nil, f.failure
	}
	return &payload, nil
}

// interpolatesInputs resolves config.InputsFlag. That comes before the job's folders, and so before the runner's own variables.
func (in *Input) interpolatesInputs() bool {
	return in.featureFlag(newScope("", parseAssignments(in.Runner.Environment), in.Payload.Variables), config.InputsFlag, true)
}

// An input's value stays text. So in a field whose variables are expanded later, it is escaped in the way that that expansion undoes.
var (
	// escapeDollars is for job.Expand, and for the kubelet.
	escapeDollars = strings.NewReplacer("$", "$$").Replace
	// escapeForPath is for the agent, which expands paths as a shell would between double quotes.
	escapeForPath = strings.NewReplacer("$", `\$`, "`", "\\`", `\`, `\\`).Replace
)

func notExpanded(text string) string { return text }

// inputFiller fills inputs into copies of a payload's parts. It keeps the first failure.
type inputFiller struct {
	evaluator *expression.Evaluator
	failure   *job.Failure
}

// step fills in script and after_script. A value becomes part of the command, as if the author had typed it.
func (f *inputFiller) step(step gitlab.Step) gitlab.Step {
	if step.Name == mainScript || step.Name == afterScript {
		step.Script = f.list(step.Name, step.Script, notExpanded)
	}
	return step
}

func (f *inputFiller) image(keyword string, image gitlab.Image, escapeName, escapeCommand func(string) string) gitlab.Image {
	image.Name = f.text(keyword+":name", image.Name, escapeName)
	image.Entrypoint = f.list(keyword+":entrypoint", image.Entrypoint, escapeCommand)
	image.Command = f.list(keyword+":command", image.Command, escapeCommand)
	image.PullPolicy = mapSlice(image.PullPolicy, func(policy string) string {
		return f.choice(keyword+":pull_policy", policy, "always", "if-not-present", "never")
	})
	docker, kubernetes := &image.ExecutorOpts.Docker, &image.ExecutorOpts.Kubernetes
	docker.Platform = f.text(keyword+":docker:platform", docker.Platform, escapeDollars)
	docker.User = gitlab.User(f.text(keyword+":docker:user", string(docker.User), escapeDollars))
	kubernetes.User = gitlab.User(f.text(keyword+":kubernetes:user", string(kubernetes.User), escapeDollars))
	return image
}

func (f *inputFiller) artifact(artifact gitlab.Artifact) gitlab.Artifact {
	artifact.Name = f.text("artifacts:name", artifact.Name, escapeForPath)
	artifact.Paths = f.list("artifacts:paths", artifact.Paths, escapeForPath)
	artifact.Exclude = f.list("artifacts:exclude", artifact.Exclude, escapeForPath)
	artifact.ExpireIn = f.text("artifacts:expire_in", artifact.ExpireIn, notExpanded)
	artifact.When = f.when("artifacts:when", artifact.When)
	return artifact
}

func (f *inputFiller) cache(cache gitlab.Cache) gitlab.Cache {
	cache.Key = f.text("cache:key", cache.Key, escapeDollars)
	cache.FallbackKeys = f.list("cache:fallback_keys", cache.FallbackKeys, escapeDollars)
	cache.Policy = f.text("cache:policy", cache.Policy, escapeDollars)
	cache.Paths = f.list("cache:paths", cache.Paths, escapeForPath)
	cache.When = f.when("cache:when", cache.When)
	return cache
}

func (f *inputFiller) when(keyword string, when gitlab.When) gitlab.When {
	return gitlab.When(f.choice(keyword, string(when), string(gitlab.OnSuccess), string(gitlab.OnFailure), string(gitlab.Always)))
}

// choice fills in a keyword that has a few values. GitLab cannot check one that comes from an input.
func (f *inputFiller) choice(keyword, written string, choices ...string) string {
	filled := f.text(keyword, written, notExpanded)
	if f.failure == nil && filled != written && !slices.Contains(choices, filled) {
		f.failure = job.Failf(gitlab.ConfigurationError, "in %s, %s comes to %q: expected one of %s", keyword, written, filled, strings.Join(choices, ", "))
	}
	return filled
}

func (f *inputFiller) list(keyword string, written []string, escape func(string) string) []string {
	return mapSlice(written, func(entry string) string { return f.text(keyword, entry, escape) })
}

func (f *inputFiller) text(keyword, written string, escape func(string) string) string {
	if f.failure != nil {
		return written
	}
	filled, err := f.evaluator.Interpolate(written, escape)
	if failed, ok := errors.AsType[*expression.Error](err); ok {
		f.failure = job.Failf(gitlab.ConfigurationError, "in %s, %s cannot be filled in: %v", keyword, failed.Expression, failed.Cause)
	}
	return filled
}

// mapSlice returns a new list of the converted items, or nil for nil.
func mapSlice[T any](list []T, convert func(T) T) []T {
	converted := slices.Clone(list)
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}
