package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/executor/kubernetes/warmpods"
	"github.com/berth-ci/berth/internal/job"
)

// startWarmPods starts keeping warm pods, if the entry wants any. If it cannot have them, its jobs still run, each in a new pod.
func (e *Executor) startWarmPods(ctx context.Context, settings executor.Settings) error {
	if !e.settings.HasWarmPods() || e.runner.Cell.Paused {
		return nil
	}
	template, err := jobpod.NewWarmTemplate(e.runner, e.agentImage)
	switch {
	case err != nil:
		e.log.Warn("No warm pods are kept, since no job could take one", "reason", err)
		return nil
	case e.denied[kubeapi.FeatureWarmPods] != nil:
		e.log.Warn("Missing RBAC: " + e.denied.Describe(kubeapi.FeatureWarmPods))
		return nil
	case e.lease == nil:
		e.log.Warn("Missing RBAC: no warm pods are kept, since the manager may not have a Lease")
		return nil
	}
	e.warmPods, err = warmpods.Start(ctx, settings, warmpods.Options{
		Template:  template,
		Pods:      e.cache,
		Lease:     e.lease,
		Gate:      e.gate,
		Metrics:   e.clusters.warmPodMetrics,
		IsHealthy: func() bool { return e.healthError() == nil },
		PullSecret: func(ctx context.Context, plan *job.Plan) []byte {
			dockerConfig, _ := e.pullSecretFor(ctx, plan, func() {}) // each job's log has the same warnings
			return dockerConfig
		},
		ApplyDefaults: func(ctx context.Context, pod *corev1.Pod) error { return e.applyDefaults(ctx, e.cache.Client, pod) },
	})
	return err
}

// removeOrphanedWarmPods deletes the idle pods of managers that have gone.
func (e *Executor) removeOrphanedWarmPods(ctx context.Context, leases podcache.Leases) {
	if e.lease == nil {
		return
	}
	if err := warmpods.RemoveOrphans(ctx, e.cache, e.owner, e.managerName, leases); err != nil {
		e.log.Debug("Another manager's warm pod could not be deleted yet", "error", err)
	}
}

// deleteWarmPodFor deletes an idle pod if a quota has refused a job's pod, and reports whether it has. Reservations normally prevent that,
// but there may be none, or a pod that is not Berth's may have taken the room.
func (e *Executor) deleteWarmPodFor(ctx context.Context, refusal error) bool {
	if _, tooLarge := capacity.ParseQuotaError(refusal.Error()); tooLarge != nil || !kubeapi.IsAbout(refusal, "pods") {
		return false
	}
	pods, _ := e.cache.IdlePods()
	for _, pod := range pods {
		if pod.Size.PriorityClass == e.settings.PriorityClassName || e.settings.PriorityClassName == "" { // a quota's scope may go by that
			return e.cache.DeleteIdle(ctx, pod) == nil
		}
	}
	return false
}

// undoHalfClaim deletes any idle pod that has the job's Secret, and returns an error until there is none.
// The job's last manager may only be suspended, and would then complete the claim.
func (e *Executor) undoHalfClaim(ctx context.Context, jobID int64) error {
	pods, _ := e.cache.IdlePods()
	for _, pod := range pods {
		if pod.Owner != jobpod.WarmOwner(e.owner) {
			continue
		}
		var secret corev1.Secret
		err := e.cache.Client.Do(ctx, kubeapi.Request{Call: kubeapi.GetSecret, Name: pod.Name, Into: &secret})
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return err
		case secret.Labels[jobpod.JobLabel] == strconv.FormatInt(jobID, 10):
			return errors.Join(fmt.Errorf("the warm pod %s was half claimed for the job", pod.Name), e.cache.DeleteIdle(ctx, pod))
		}
	}
	return nil
}
