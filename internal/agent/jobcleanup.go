package agent

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-ci/berth/internal/agent/checkout"
	"github.com/berth-ci/berth/internal/job"
)

const jobCleanupTimeout = 5 * time.Minute

// cleanUpProjectDir removes what the job has left in its folder, if FF_ENABLE_JOB_CLEANUP is on. It cannot fail the job.
// It runs after a cancel or a timeout too, so ctx is to end only when the agent must exit.
func (e *engine) cleanUpProjectDir(ctx context.Context) {
	if !e.cleansUpProjectDir() {
		return
	}
	ctx, cancel := withTimeout(ctx, jobCleanupTimeout, "it", "FF_ENABLE_JOB_CLEANUP")
	defer cancel()
	if err := e.runStage(ctx, cleanupSection, e.revertProjectDir); err != nil {
		e.log.Warnf("The project folder could not be cleaned up: %v", err)
	}
}

func (e *engine) cleansUpProjectDir() bool {
	return e.plan.CleansUp && e.plan.Source.Strategy != job.None
}

// revertProjectDir leaves a clone that later jobs fetch into as it was checked out, and removes any other folder.
func (e *engine) revertProjectDir(ctx context.Context) error {
	if err := cmp.Or(e.projectDir.checkNoLink(), e.tempDir.checkNoLink()); err != nil {
		return err
	}
	if e.plan.Source.Strategy != job.Fetch {
		return removeOrEmpty(e.plan.ProjectDir)
	}
	work := checkout.Checkout{Plan: e.plan, Git: e.git(), Log: e.log}
	return work.Revert(ctx)
}
