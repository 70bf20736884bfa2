package planner

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// An option changes the input of an ordinary job on a shell runner.
type option func(*Input)

func ordinaryInput(options ...option) Input {
	in := inputFor(config.Runner{Token: "glrt-abcdefghijklmnop"}, func(*gitlab.Payload) {})
	for _, apply := range options {
		apply(&in)
	}
	return in
}

// withVariables adds public "KEY=value" variables to the payload.
func withVariables(entries ...string) option {
	return func(in *Input) { in.Payload.Variables = append(in.Payload.Variables, parseAssignments(entries)...) }
}

func inContainers(policy ImagePolicy) option {
	return func(in *Input) { in.ExecutorInfo.Images = &policy }
}

func withImage(image gitlab.Image) option {
	return func(in *Input) { in.Payload.Image = image }
}

func withService(service gitlab.Image) option {
	return func(in *Input) { in.Payload.Services = append(in.Payload.Services, service) }
}

func withCache(cache gitlab.Cache) option {
	return func(in *Input) { in.Payload.Cache = append(in.Payload.Cache, cache) }
}

var inAlpine = inContainers(ImagePolicy{Default: "alpine"})

// A check compares one part of a plan.
type check func(*job.Plan) (diff string)

func expect[T any](part func(*job.Plan) T, want T) check {
	return func(plan *job.Plan) string { return cmp.Diff(want, part(plan), cmpopts.EquateEmpty()) }
}

func expectVariable(key, want string) check {
	return expect(func(plan *job.Plan) string {
		for _, variable := range plan.Variables {
			if variable.Key == key {
				return variable.Exported(plan.TempDir)
			}
		}
		return "not set"
	}, want)
}

func expectWarning(want string) check {
	return expect(func(plan *job.Plan) []string { return plan.Warnings }, []string{want})
}

func expectFolders(project, temp string) check {
	return expect(func(plan *job.Plan) []string { return []string{plan.ProjectDir, plan.TempDir} }, []string{project, temp})
}

func TestWhatBuildMakesOfAJob(t *testing.T) {
	shell := func(plan *job.Plan) job.Shell { return plan.Shell }
	strategy := func(plan *job.Plan) job.Strategy { return plan.Source.Strategy }
	pullPolicies := func(plan *job.Plan) []string { return plan.Build.PullPolicies }
	for name, c := range map[string]struct {
		options []option
		check   check
	}{
		"on a host, jobs of one project get a folder each": {
			[]option{func(in *Input) { in.Record.ConcurrentIDs = job.ConcurrentIDs{Number: 5, InProject: 2} }},
			expectFolders("/builds/abcdefghi/2/group/app", "/builds/abcdefghi/2/group/app.tmp"),
		},
		"in a container, the folder is the project's path": {
			[]option{inAlpine},
			expectFolders("/builds/group/app", "/builds/group/app.tmp"),
		},
		"the empty strategy leaves the clone alone": {
			[]option{inAlpine, withVariables("GIT_STRATEGY=empty")},
			expectFolders("/builds/group/app-empty", "/builds/group/app-empty.tmp"),
		},
		"GIT_CLONE_PATH chooses the folder": {
			[]option{inAlpine, withVariables("GIT_CLONE_PATH=$CI_BUILDS_DIR/go/app")},
			expectFolders("/builds/go/app", "/builds/go/app.tmp"),
		},
		"jobs that share a folder keep their file variables apart": {
			[]option{inAlpine, withVariables("GIT_CLONE_PATH=/builds/shared", "GIT_STRATEGY=none")},
			expectFolders("/builds/shared", "/builds/shared.tmp/1"),
		},

		"a job's variable wins over the config's": {
			[]option{withVariables("A=job"), func(in *Input) { in.Runner.Environment = []string{"A=config"} }},
			expectVariable("A", "job"),
		},
		"a secret wins over a job's variable": {
			[]option{withVariables("A=job"), func(in *Input) { in.Secrets = []gitlab.Variable{{Key: "A", Value: "vault"}} }},
			expectVariable("A", "vault"),
		},
		"a variable can refer to the runner's": {
			[]option{inAlpine, withVariables("GOPATH=$CI_PROJECT_DIR/.go")},
			expectVariable("GOPATH", "/builds/group/app/.go"),
		},
		"the runner's CA is a file variable": {
			[]option{inAlpine, func(in *Input) { in.GitLab.CA = "PEM" }},
			expectVariable(job.CAFile, "/builds/group/app.tmp/"+job.CAFile),
		},
		"a name that no shell takes is left out": {
			[]option{withVariables("a.b=1")},
			expectWarning(`The variable "a.b" is not set: a shell does not allow that name`),
		},
		"an overridden variable is masked too": {
			[]option{func(in *Input) {
				in.Payload.Variables = []gitlab.Variable{{Key: "A", Value: "first", Masked: true}, {Key: "A", Value: "second", Masked: true}}
			}},
			expect(func(plan *job.Plan) []string { return plan.Record.Masks }, []string{"first", "job-token", "second"}),
		},
		"only the config can set the agent's proxy": {
			[]option{withVariables("HTTP_PROXY=job"), func(in *Input) { in.Runner.Environment = []string{"https_proxy=config", "NO_PROXY=lan"} }},
			expect(func(plan *job.Plan) gitlab.Proxy { return plan.GitLab.Proxy }, gitlab.Proxy{HTTPS: "config", Except: "lan"}),
		},

		"a host runs the config's shell as a login shell": {
			[]option{func(in *Input) { in.Runner.Shell = "sh" }},
			expect(shell, job.Shell{Name: "sh", Login: true}),
		},
		"in a container, the image decides on the shell": {
			[]option{inAlpine, withVariables("CI_DEBUG_TRACE=true"), func(in *Input) { in.Runner.Shell = "sh" }},
			expect(shell, job.Shell{Trace: true}),
		},
		"the config can forbid CI_DEBUG_TRACE": {
			[]option{inAlpine, withVariables("CI_DEBUG_TRACE=true"), func(in *Input) { in.Runner.DebugTraceDisabled = true }},
			expect(shell, job.Shell{}),
		},
		"the config's feature flag wins over a variable": {
			[]option{withVariables("FF_TIMESTAMPS=true"), func(in *Input) { in.Runner.FeatureFlags = map[string]bool{"FF_TIMESTAMPS": false} }},
			expect(func(plan *job.Plan) bool { return plan.Record.Timestamps }, false),
		},
		"the config's scripts go around each step, and only a release is expanded": {
			[]option{withVariables("TAG=v1"), func(in *Input) {
				in.Runner.PreBuildScript = "pre"
				in.Runner.PostBuildScript = "post"
				in.Payload.Steps = []gitlab.Step{
					{Name: "script", Script: []string{"make $TAG"}},
					{Name: "release", Script: []string{"release $TAG"}},
					{Name: "after_script", Script: []string{"clean"}},
				}
			}},
			expect(func(plan *job.Plan) string { return fmt.Sprint(plan.Steps, plan.AfterScript) },
				"[{script [pre make $TAG post]} {release [pre release v1 post]}] [clean]"),
		},
		"variables set the scripts' timeouts": {
			[]option{withVariables("RUNNER_SCRIPT_TIMEOUT=90s")},
			expect(func(plan *job.Plan) []time.Duration {
				return []time.Duration{plan.ScriptTimeout, plan.AfterScriptTimeout}
			},
				[]time.Duration{90 * time.Second, 5 * time.Minute}),
		},
		"a malformed setting only warns": {
			[]option{withVariables("RUNNER_SCRIPT_TIMEOUT=-1m")},
			expectWarning(`Ignoring RUNNER_SCRIPT_TIMEOUT="-1m": expected a duration such as 90s or 1h30m`),
		},

		"the project's setting chooses fetch": {
			[]option{func(in *Input) { in.Payload.AllowGitFetch = true }},
			expect(strategy, job.Fetch),
		},
		"an unknown strategy means the project's": {
			[]option{withVariables("GIT_STRATEGY=rsync")},
			expect(strategy, job.Clone),
		},
		"the clean flags can be turned off": {
			[]option{withVariables("GIT_CLEAN_FLAGS=none")},
			expect(func(plan *job.Plan) []string { return plan.Source.CleanFlags }, nil),
		},
		"a checkout has ten attempts at most": {
			[]option{withVariables("GET_SOURCES_ATTEMPTS=99")},
			expect(func(plan *job.Plan) int { return plan.Source.Attempts }, 10),
		},
		"the config's hooks go around the job's": {
			[]option{func(in *Input) {
				in.Runner.PreGetSourcesScript = "config"
				in.Runner.PostGetSourcesScript = "config"
				in.Payload.Hooks = []gitlab.Step{
					{Name: "pre_get_sources_script", Script: []string{"job"}},
					{Name: "post_get_sources_script", Script: []string{"job"}},
				}
			}},
			expect(func(plan *job.Plan) string { return fmt.Sprint(plan.Source.Before, plan.Source.After) }, "[config job] [job config]"),
		},
		"submodules take the project's depth": {
			[]option{withVariables("GIT_SUBMODULE_STRATEGY=recursive"), func(in *Input) { in.Payload.GitInfo.Depth = 20 }},
			expect(func(plan *job.Plan) job.Submodules { return plan.Source.Submodules }, job.Submodules{Enabled: true, Recursive: true, Depth: 20}),
		},
		"a dependency without an archive is left out": {
			[]option{func(in *Input) {
				in.Payload.Dependencies = []gitlab.Dependency{{ID: 1}, {ID: 2, ArtifactsFile: gitlab.ArtifactsFile{Filename: "a.zip"}}}
			}},
			expect(func(plan *job.Plan) []gitlab.Dependency { return plan.Dependencies },
				[]gitlab.Dependency{{ID: 2, ArtifactsFile: gitlab.ArtifactsFile{Filename: "a.zip"}}}),
		},
		"a cache's policy can come from a variable": {
			[]option{withVariables("POLICY=pull"), withCache(gitlab.Cache{Key: "k", Paths: []string{"deps"}, Policy: "$POLICY"})},
			expect(func(plan *job.Plan) []job.Cache { return plan.Caches },
				[]job.Cache{{Paths: []string{"deps"}, Restore: []job.CacheObject{{Key: "k", File: "/cache/group/app/k/cache.zip"}}}}),
		},
		"a cache with nowhere to go warns": {
			[]option{withCache(gitlab.Cache{Key: "k", Paths: []string{"deps"}}), func(in *Input) { in.ExecutorInfo.CacheDir = "" }},
			expectWarning("The job's cache is skipped: this runner has no [runners.cache] bucket to keep it in"),
		},

		"services on a host warn": {
			[]option{withService(gitlab.Image{Name: "redis"})},
			expectWarning("The job's services are not started: this runner runs jobs on its host, not in containers"),
		},
		"the default image needs no place in allowed_images": {
			[]option{inContainers(ImagePolicy{Default: "alpine", AllowedImages: []string{"golang:*"}})},
			expect(func(plan *job.Plan) job.Container { return plan.Build }, job.Container{Image: "alpine"}),
		},
		"a job keeps only the pull policies that are allowed": {
			[]option{
				inContainers(ImagePolicy{AllowedPullPolicies: []string{"always"}}),
				withImage(gitlab.Image{Name: "alpine", PullPolicy: []string{"never", "always"}}),
			},
			expect(pullPolicies, []string{"always"}),
		},
		"with no pull policy, the first that is allowed applies": {
			[]option{inContainers(ImagePolicy{Default: "alpine", AllowedPullPolicies: []string{"never", "always"}})},
			expect(pullPolicies, []string{"never"}),
		},
		"the config's services come first, and each has its host names": {
			[]option{
				inContainers(ImagePolicy{Default: "alpine", Services: []config.Service{{Name: "redis"}}, AllowedServices: []string{"reg.io:5000/**"}}),
				withService(gitlab.Image{Name: "reg.io:5000/db/pg:16", Alias: "db, pg", Variables: []gitlab.Variable{{Key: job.HealthPortVariable, Value: "5432"}}}),
			},
			expect(func(plan *job.Plan) []job.Container {
				for i := range plan.Services {
					plan.Services[i].Variables = nil
				}
				return plan.Services
			}, []job.Container{
				{Image: "redis", Hostnames: []string{"redis"}},
				{Image: "reg.io:5000/db/pg:16", Aliases: []string{"db", "pg"}, Hostnames: []string{"reg.io__db__pg", "reg.io-db-pg"}, HealthPort: 5432},
			}),
		},
		"a service gets its own variables and only the public ones of the job": {
			[]option{inAlpine, withService(gitlab.Image{Name: "redis", Variables: []gitlab.Variable{{Key: "X_OWN", Value: "$X_PUBLIC"}}}), func(in *Input) {
				in.Payload.Variables = []gitlab.Variable{{Key: "X_PUBLIC", Value: "1", Public: true}, {Key: "X_PRIVATE", Value: "2"}}
			}},
			expect(func(plan *job.Plan) (variables []job.Variable) {
				for _, variable := range plan.Services[0].Variables {
					if strings.HasPrefix(variable.Key, "X_") {
						variables = append(variables, variable)
					}
				}
				return variables
			}, []job.Variable{{Key: "X_OWN", Value: "1"}, {Key: "X_PUBLIC", Value: "1"}}),
		},
	} {
		t.Run(name, func(t *testing.T) {
			plan, err := Build(ordinaryInput(c.options...))
			if err != nil {
				t.Fatal(err)
			}
			if diff := c.check(plan); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestBuildRefusesAJobWithTheCause(t *testing.T) {
	for want, options := range map[string][]option{
		"GIT_CLONE_PATH needs enabled = true": {withVariables("GIT_CLONE_PATH=/builds/app")},
		"is not inside the builds folder":     {inAlpine, withVariables("GIT_CLONE_PATH=/builds/../etc")},
		`GIT_SUBMODULE_STRATEGY="all"`:        {withVariables("GIT_SUBMODULE_STRATEGY=all")},
		`cache:policy is "both"`:              {withCache(gitlab.Cache{Paths: []string{"deps"}, Policy: "both"})},
		"the job names no image":              {inContainers(ImagePolicy{})},
		"a service's image name is empty":     {inAlpine, withService(gitlab.Image{Name: "$UNSET"})},
		`the image "ubuntu" is not in this runner's allowed_images`: {
			inContainers(ImagePolicy{AllowedImages: []string{"alpine"}}), withImage(gitlab.Image{Name: "$IMAGE"}), withVariables("IMAGE=ubuntu"),
		},
		`the service "redis" is not in this runner's allowed_services`: {
			inContainers(ImagePolicy{Default: "alpine", AllowedServices: []string{"postgres"}}), withService(gitlab.Image{Name: "redis"}),
		},
		`the pull policy "never" is not in this runner's pull_policy (always)`: {
			inContainers(ImagePolicy{PullPolicies: []string{"always"}}), withImage(gitlab.Image{Name: "alpine", PullPolicy: []string{"never"}}),
		},
		`HEALTHCHECK_TCP_PORT="http" of service redis is not a port`: {
			inAlpine, withService(gitlab.Image{Name: "redis", Variables: []gitlab.Variable{{Key: job.HealthPortVariable, Value: "http"}}}),
		},
	} {
		_, err := Build(ordinaryInput(options...))
		failure, ok := errors.AsType[*job.Failure](err)
		if !ok || failure.Reason != gitlab.ConfigurationError || !strings.Contains(failure.Message, want) {
			t.Errorf("got %v, want a configuration error with %s", err, want)
		}
	}
}

func TestAPlanReachesTheAgentWholeAndWithoutTheRunnersToken(t *testing.T) {
	in := ordinaryInput(inAlpine, withService(gitlab.Image{Name: "redis"}), withCache(gitlab.Cache{Key: "k", Paths: []string{"deps"}}))
	plan, err := Build(in)
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := plan.Encode()
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := job.DecodePlan(bytes.NewReader(encoded))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(plan, decoded, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-sent +received):\n%s", diff)
	}
	if strings.Contains(fmt.Sprintf("%+v", *decoded), in.Runner.Token) {
		t.Error("the plan holds the runner's token")
	}
}
