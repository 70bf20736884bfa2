package docker

import (
	"context"
	"errors"
	"time"

	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/executor"
)

// keep marks a failed job as kept, if its agent has asked for that, and reports whether it did. The job is then no longer this manager's.
func (p *placement) keep(ctx context.Context) bool {
	e := p.executor
	if !p.asksToBeKept || !e.keepFailed.IsOn() {
		return false
	}
	until := time.Now().Add(time.Duration(e.keepFailed.Duration))
	if _, err := p.daemon.ContainerRename(ctx, p.helperID, client.ContainerRenameOptions{NewName: p.KeptHelperName(until)}); err != nil {
		e.log.Warn("Failed job's containers could not be kept", "job", p.JobID, "error", err)
		return false
	}
	e.log.Info("Failed job's containers are kept", "job", p.JobID, "until", until.UTC().Format(time.RFC3339))
	e.mu.Lock()
	defer e.mu.Unlock()
	e.newlyKept = append(e.newlyKept, p)
	return true
}

// removeKeptJobs removes those whose time is up, or that are too many. Each has its helper's id.
func (e *Executor) removeKeptJobs(ctx context.Context, kept []executor.KeptJob[string]) (failures error) {
	for _, each := range executor.KeptJobsToRemove(kept, e.keepFailed, time.Now()) {
		p := e.newPlacement(each.ID)
		p.helperID = each.Handle
		if err := p.tryRemove(ctx); err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		e.log.Info("Failed job's containers are no longer kept", "job", each.ID)
	}
	return failures
}
