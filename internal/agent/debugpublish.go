package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-ci/berth/internal/agent/debugshell"
	"github.com/berth-ci/berth/internal/job"
)

// This file leaves what the role "debug" needs (debugrole.go) where that can read it.

const (
	// debugSpecFile holds the debugshell.Spec of a job in containers.
	debugSpecFile = job.SharedDir + "/debug-shell"
	// buildEnvFile holds the environment of the build container's agent, with all that the image's entrypoint has set.
	buildEnvFile = job.SharedDir + "/build-environment"
)

// debugSpec returns how to start a shell in the job as it stands now.
func (e *engine) debugSpec() debugshell.Spec {
	return debugshell.Spec{
		Shell:     e.plan.Shell.Name,
		Dir:       e.plan.ProjectDir,
		BaseEnv:   e.baseEnv,
		Variables: jobVariables(e.plan, e.status),
		EnvFile:   envFile(e.plan),
	}
}

// allowDebugShells lets a shell be opened in the job. The job can do without, and is told only if its runner has promised it one.
func (e *engine) allowDebugShells() {
	err := e.backend.publishDebugShell(e.plan, e.debugSpec())
	if isPromised := e.plan.SessionTimeout > 0 || e.plan.Keep.For > 0; err != nil && isPromised {
		e.log.Warnf("No shell can be opened in this job for debugging: %v", err)
	}
}

func (*containerBackend) publishDebugShell(_ *job.Plan, spec debugshell.Spec) error {
	spec.BaseEnv = nil                      // it is the helper's
	return spec.Write(debugSpecFile, 0o644) // the image may have any user
}

func (h *hostBackend) publishDebugShell(plan *job.Plan, spec debugshell.Spec) error {
	if h.debugLinkErr != nil {
		return h.debugLinkErr
	}
	return spec.Write(debugSpecOnHost(plan), 0o600)
}

// linkDebugShell makes the job's link in dir. It leads nowhere until the spec is published.
func (h *hostBackend) linkDebugShell(dir string, plan *job.Plan) {
	link := debugshell.NewLinkPath(dir, plan.Record.NameOnHost())
	if h.debugLinkErr = os.Symlink(debugSpecOnHost(plan), link); h.debugLinkErr == nil {
		h.debugLink = link
	}
}

// debugSpecOnHost returns the spec's file. With the id in its name, a link that a crash has left does not lead to the next job in this folder.
func debugSpecOnHost(plan *job.Plan) string {
	return filepath.Join(plan.TempDir, fmt.Sprintf(".berth.debug-shell-%d", plan.Record.ID))
}

// publishBuildEnv writes buildEnvFile. Without it, a shell has only the container's own environment.
func publishBuildEnv() {
	_ = os.WriteFile(buildEnvFile, []byte(strings.Join(os.Environ(), "\x00")), 0o600)
}
