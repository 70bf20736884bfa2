package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/berth-ci/berth/internal/agent/debugshell"
	"github.com/berth-ci/berth/internal/agent/guard"
	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// runHost runs the job on this host. The plan is standard input, and the outcome goes to descriptor 3.
func runHost(ctx context.Context) error {
	// The manager locked this file. The lock shows that the agent is alive, so no script may inherit it.
	const outcomeDescriptor = 3
	syscall.CloseOnExec(outcomeDescriptor)
	file := os.NewFile(outcomeDescriptor, "outcome")
	outcome := run(ctx, os.Stdin, func(*job.Plan) (backend, error) { return &hostBackend{}, nil })
	_, err := file.Write(outcome.Encode())
	return err
}

// hostBackend runs a job's scripts beside the agent, on a machine that other jobs may share.
type hostBackend struct {
	jobDirs
	guard guard.Guard
	// debugLink is the path of the link that leads a debug shell to the job. It is empty if debugLinkErr says why there is none.
	debugLink    string
	debugLinkErr error
}

func (*hostBackend) scratchDir() string { return os.TempDir() }

func (*hostBackend) scriptDir(plan *job.Plan) string { return plan.TempDir }

func (h *hostBackend) processGuard() *guard.Guard { return &h.guard }

func (*hostBackend) startsBeforeBuild() bool { return false }

func (*hostBackend) awaitBuildStart(_ context.Context, plan *job.Plan) ([]byte, error) {
	return plan.Preamble, nil
}

func (*hostBackend) hasSharedModes() bool { return false }

func (h *hostBackend) prepare(ctx context.Context, plan *job.Plan, log *joblog.Log) error {
	err := h.acquire(ctx, plan, log, 0o700)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; the runner's builds_dir must be writable by the user that runs jobs", err)
	}
	if err != nil {
		return err
	}
	h.linkDebugShell(debugshell.LinkDir, plan) // before the guard's command line shows its name to other accounts
	return h.guard.Start(h.lock, h.debugLink, plan.TempDir)
}

func (*hostBackend) watchContainers(context.Context, *joblog.Log, func()) func() { return func() {} }

func (*hostBackend) scriptRunner(_ context.Context, _ *job.Plan, _ *joblog.Log, local script.Runner) (script.Runner, error) {
	return local, nil
}

func (*hostBackend) reportServices(context.Context, *job.Plan, *joblog.Log, bool) {}

func (*hostBackend) discardOutput() {}

func (h *hostBackend) close() {
	_ = os.Remove(h.debugLink) // there may be none
	h.guard.Close()
	h.release()
}
