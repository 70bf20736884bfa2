package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/berth-ci/berth/internal/agent/guard"
	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

func runHost(ctx context.Context) error {
	// The manager locked this file. The lock is the agent's sign of life, so no script may inherit it.
	const outcomeDescriptor = 3
	syscall.CloseOnExec(outcomeDescriptor)
	file := os.NewFile(outcomeDescriptor, "outcome")
	outcome := run(ctx, os.Stdin, func(*job.Plan) (place, error) { return &host{}, nil })
	_, err := file.Write(outcome.Encode())
	return err
}

// host is a place where the agent and the scripts share a machine with other jobs.
type host struct {
	folder
	guard guard.Guard
}

func (*host) scratchDir() string { return os.TempDir() }

func (*host) scriptDir(plan *job.Plan) string { return plan.TempDir }

func (h *host) processGuard() *guard.Guard { return &h.guard }

func (h *host) prepare(ctx context.Context, plan *job.Plan, log *joblog.Log) error {
	err := h.claim(ctx, plan, log, 0o700)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; the runner's builds_dir must be writable by the user that runs jobs", err)
	}
	if err != nil {
		return err
	}
	return h.guard.Start(plan.TempDir, h.lock)
}

func (*host) scripts(_ context.Context, _ *job.Plan, _ *joblog.Log, local script.Runner) (script.Runner, error) {
	return local, nil
}

func (*host) explain(context.Context, *job.Plan, *joblog.Log, bool) {}

func (*host) mute() {}

func (h *host) close() {
	h.guard.Close()
	h.release()
}
