package kubernetes

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/job"
)

// keepDeadlineLag is how long after its time the kubelet ends a kept pod. A manager usually comes first.
const keepDeadlineLag = 5 * time.Second

// mayKeepIn reports whether the manager can mark a pod in that namespace as kept, and would find it again.
func (e *Executor) mayKeepIn(namespace string) bool {
	return e.settings.KeepFailedJobs.IsOn() && e.cache.Allows(kubeapi.FeatureServiceNotices) && e.cache.Covers(namespace)
}

// validateKeep keeps the job's log from promising a pod that would be removed at once.
func (e *Executor) validateKeep(plan *job.Plan) {
	if plan.Keep.For > 0 && !e.mayKeepIn(plan.Keep.Namespace) {
		plan.Keep = job.Keep{}
		plan.Warnings = append(plan.Warnings, "Ignoring keep_failed_jobs: the runner may not patch pods, or may not watch them in all namespaces")
	}
}

// keep marks the pod of a failed job as kept, if its agent has asked for that, and reports whether it did. The job is then no longer this manager's.
func (p *placement) keep(ctx context.Context) bool {
	e := p.executor
	pod := p.lastState()
	if pod == nil || !pod.AsksToBeKept() || !e.mayKeepIn(pod.Namespace) {
		return false
	}
	until := time.Now().Add(time.Duration(e.settings.KeepFailedJobs.Duration))
	patch := jobpod.KeepPatch(until, pod.DeadlineSecondsAt(until.Add(keepDeadlineLag)))
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	err := backoff.Retry(ctx, kubeapi.IsTransient, func() error {
		return p.client.Do(ctx, kubeapi.Request{Call: kubeapi.PatchPod, Name: p.Name, Patch: patch})
	})
	if err != nil {
		e.log.Warn("Failed job's pod could not be kept", "job", p.record.ID, "error", err)
		return false
	}
	e.log.Info("Failed job's pod is kept", "job", p.record.ID, "pod", p.Name, "until", until.UTC().Format(time.RFC3339))
	e.keptNamespaces.add(pod)
	p.cache.UntrackKept(p.Key)
	return true
}

// removeKeptPods deletes the kept ones among these pods whose time is up, or that are too many. It returns the pods that are not kept.
func (e *Executor) removeKeptPods(ctx context.Context, untracked []*podcache.Pod, now time.Time) (others []*podcache.Pod) {
	var kept []executor.KeptJob[*podcache.Pod]
	for _, pod := range untracked {
		if !pod.IsKept() {
			others = append(others, pod)
			continue
		}
		e.keptNamespaces.add(pod)
		id, _ := strconv.ParseInt(pod.JobID, 10, 64) // it only breaks ties
		hasExited := !pod.Container(jobpod.BuildName).Running || pod.Terminating()
		kept = append(kept, executor.KeptJob[*podcache.Pod]{ID: id, Handle: pod, Until: pod.KeptUntil, HasExited: hasExited})
	}
	for _, each := range executor.KeptJobsToRemove(kept, e.settings.KeepFailedJobs, now) {
		e.removeKeptPod(ctx, each.Handle)
	}
	e.removeNamespacesOfDeletedPods(ctx)
	return others
}

// removeKeptPod makes one try at deleting a kept pod. Adopt makes the next, unless the API server has refused.
func (e *Executor) removeKeptPod(ctx context.Context, pod *podcache.Pod) {
	if e.cache.Track(pod.Key) == nil {
		return
	}
	err := e.placementOf(pod).deleteObjects(ctx)
	e.cache.Untrack(pod.Key, !mayBeDeletedLater(err))
	switch {
	case err == nil:
		e.keptNamespaces.remove(pod)
		e.log.Info("Failed job's pod is no longer kept", "job", pod.JobID, "pod", pod.Name)
	case ctx.Err() == nil:
		e.log.Warn("Failed job's kept pod could not be removed", "job", pod.JobID, "pod", pod.Name, "error", err)
	}
}

// keptNamespaces remembers the kept pods that have a namespace of their own. Once a person or a drain has deleted such a pod, nothing else leads to that.
type keptNamespaces struct {
	mu   sync.Mutex
	pods map[podcache.Key]*podcache.Pod
}

func (k *keptNamespaces) add(pod *podcache.Pod) {
	if !pod.PerJobNamespace {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.pods == nil {
		k.pods = map[podcache.Key]*podcache.Pod{}
	}
	k.pods[pod.Key] = pod
}

func (k *keptNamespaces) remove(pod *podcache.Pod) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.pods, pod.Key)
}

func (k *keptNamespaces) all() []*podcache.Pod {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Values(k.pods))
}

// removeNamespacesOfDeletedPods deletes the namespaces of the kept pods that something else has deleted.
func (e *Executor) removeNamespacesOfDeletedPods(ctx context.Context) {
	for _, pod := range e.keptNamespaces.all() {
		if !e.cache.IsRemoved(pod.Key) {
			continue
		}
		err := e.cache.Client.DeleteObject(ctx, kubeapi.DeleteNamespace, pod.Namespace, "", 0)
		if err != nil && ctx.Err() == nil {
			e.log.Warn("Failed job's namespace could not be removed", "job", pod.JobID, "namespace", pod.Namespace, "error", err)
		}
		if !mayBeDeletedLater(err) {
			e.keptNamespaces.remove(pod)
		}
	}
}
