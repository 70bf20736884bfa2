// Package jobs holds the cases that every executor must pass: what a job's author can count on.
// Scripts may assume bash, git and busybox, and only the cases marked hostOnly see the test's files.
package jobs

import (
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// outputLimit is in KiB.
const outputLimit = 256

// Config returns the settings that the cases rely on. A caller may add to them.
func Config() rig.Config {
	return rig.Config{
		Concurrent: 6,
		Runner: `output_limit = ` + strconv.Itoa(outputLimit) + `
request_concurrency = 2
proxy_exec = true
environment = ["FROM_CONFIG=config", "OVERRIDDEN=config"]
pre_build_script = "export PRE_BUILD=ran"
post_build_script = "echo post-build"
pre_get_sources_script = "export HOOK_ORDER=config"`,
		Tail: "[runners.custom_build_dir]\nenabled = true\n",
	}
}

// reach lists the executors that a case is for.
type reach []string

var (
	onDocker     = reach{"docker", "docker-autoscaler", "docker+machine"}
	inContainers = slices.Concat(onDocker, reach{"kubernetes"})
	// withBackground cases need the output of a process that outlives its stage.
	withBackground = slices.Concat(inContainers, reach{"shell", "ssh", "instance", "custom"})
	everywhere     = slices.Concat(withBackground, reach{isolatedDriver})
	// withDisk cases need one disk that outlives a job.
	withDisk = reach{"shell", "ssh", "instance", "docker", "docker-autoscaler", "custom"}
	// hostOnly cases look at the job's files and processes.
	hostOnly = reach{"shell", "ssh", "custom"}
	// withoutDriver cases are hostOnly ones about what a driver decides for itself: the profile, and which processes end.
	withoutDriver = reach{"shell", "ssh"}
)

// isolatedDriver stands in a reach for the custom executor with a driver that has neither the test's disk nor one that outlives a job.
const isolatedDriver = "custom, isolated"

func (where reach) includes(r *rig.Rig) bool {
	if r.Driver.Isolated {
		return slices.Contains(where, isolatedDriver)
	}
	return slices.Contains(where, r.Executor)
}

type jobCase struct {
	name  string
	reach reach
	run   func(*testing.T, *rig.Rig)
}

// cases begin with the slowest.
var cases = slices.Concat(stoppingCases, checkoutCases, folderCases, scriptCases, fileCases, serviceCases, inputCases, runStepCases, flagCases, refusalCases)

// Run runs the cases as subtests, and returns when all have ended. The rig's manager must be running with Config.
func Run(t *testing.T, r *rig.Rig) { runCases(t, r, cases) }

func runCases(t *testing.T, r *rig.Rig, cases []jobCase) {
	// The cases only wait, so the manager's `concurrent` paces them rather than -parallel.
	var running sync.WaitGroup
	room := make(chan struct{}, Config().Concurrent)
	for _, c := range cases {
		if !c.reach.includes(r) {
			continue
		}
		room <- struct{}{}
		running.Go(func() {
			defer func() { <-room }()
			t.Run(c.name, func(t *testing.T) { c.run(t, r.With(t)) })
		})
	}
	running.Wait()
}

func onHost(r *rig.Rig) bool { return withoutDriver.includes(r) }

// vars makes variables of keys and values in turn.
func vars(pairs ...string) []gitlab.Variable {
	var variables []gitlab.Variable
	for i := 0; i < len(pairs); i += 2 {
		variables = append(variables, gitlab.Variable{Key: pairs[i], Value: pairs[i+1]})
	}
	return variables
}

func addProject(r *rig.Rig, path string, files map[string]string, submodules ...gitlabsim.Submodule) *gitlabsim.Project {
	r.T.Helper()
	project, err := r.GitLab.AddProject(path, files, submodules...)
	must(r.T, err)
	return project
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
