package kubernetes

import (
	"context"
	"errors"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/journal"
)

// Remove implements executor.Placement. It leaves the pod of a failed job that is kept, for Adopt to delete later.
func (p *placement) Remove(ctx context.Context) error {
	if p.cache == nil || p.isKept {
		return nil
	}
	p.isDone = true
	defer p.executor.adopted.remove(p.record.ID)
	defer p.releaseCache()
	if p.isKept = p.keep(ctx); p.isKept {
		return nil
	}
	err := backoff.Retry(ctx, kubeapi.IsServerError, func() error { return p.deleteObjects(ctx) })
	if p.tracker != nil {
		// Adopt must skip a pod that is deleted, or that the API server refuses to delete. It would fail that job again every second.
		skipAdoption := !mayBeDeletedLater(err)
		p.cache.Untrack(p.Key, skipAdoption)
	}
	return err
}

// mayBeDeletedLater reports whether a pod is still there after deleteObjects has returned err, and another try could do better.
func mayBeDeletedLater(err error) bool {
	return err != nil && (kubeapi.IsServerError(err) || errors.Is(err, journal.ErrTakenOver))
}

// removeAfterFailedCreate deletes what a failed create may have left. If that fails too, Adopt finds the pod later.
func (p *placement) removeAfterFailedCreate(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), podcache.WatchLag)
	defer cancel()
	if err := p.Remove(ctx); err != nil && p.uid != "" {
		p.executor.log.Warn("Job's pod could not be removed yet", "job", p.record.ID, "error", err)
	}
}

// deleteObjects makes one try at deleting the job's pod, and its namespace if it has its own. The pod owns the rest.
func (p *placement) deleteObjects(ctx context.Context) error {
	if err := p.executor.lease.Check(); err != nil { // another manager may have the job by now
		return err
	}
	if p.perJobNamespace { // first, since only the pod's label leads to it
		if err := p.executor.cache.Client.DeleteObject(ctx, kubeapi.DeleteNamespace, p.client.Namespace, "", 0); err != nil {
			return err
		}
	}
	return p.deletePod(ctx)
}

// deletePod deletes the pod with no grace period, which frees its quota at once. All that mattered in it has ended.
func (p *placement) deletePod(ctx context.Context) error {
	if p.tracker == nil && p.uid == "" {
		return nil
	}
	if p.tracker != nil {
		if pod := p.cache.Latest(p.tracker); pod != nil && pod.Deleted {
			return nil
		}
	}
	return p.client.DeleteObject(ctx, kubeapi.DeletePod, p.Name, p.uid, 0)
}
