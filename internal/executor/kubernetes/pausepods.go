package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/schedule"
)

const pauseReconcileInterval = 10 * time.Second

// pausePods keeps a Deployment of pods that do nothing, so that the cluster's autoscaler keeps nodes for them. Jobs preempt them.
type pausePods struct {
	executor *Executor
	sizes    *reservationSize
	target   *schedule.Target
	log      *slog.Logger

	stop context.CancelFunc
	loop sync.WaitGroup

	// template and its size, as admitted, are set once both dry runs have passed.
	template *corev1.Pod
	size     capacity.Size
	replicas int
	created  bool
}

// openPausePods starts keeping the entry's pause pods. It returns nil for an entry with no policy.
func (e *Executor) openPausePods(ctx context.Context, settings executor.Settings) (_ *pausePods, err error) {
	table := e.settings.PausePods
	if len(table.Policies) == 0 || settings.Runner.Cell.Paused {
		return nil, nil
	}
	if e.lease == nil {
		return nil, errors.New("missing RBAC: pause pods belong to their manager's Lease, so that they go with it, and the manager may not have one")
	}
	p := &pausePods{executor: e, log: e.log}
	if p.sizes, err = newReservationSize(e.cache.client, settings.Runner, settings.AgentImage); err != nil {
		return nil, err
	}
	if p.target, err = schedule.NewTarget(table.ScheduledPolicies(), table.MaxPausePods); err != nil {
		return nil, err
	}
	if _, err := e.cache.startQuotaWatch(ctx); err != nil {
		return nil, err
	}
	if err := p.reconcile(ctx); err != nil && !mayBeAcceptedLater(err) {
		return nil, err
	}
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	p.loop.Go(func() { p.reconcileLoop(ctx) })
	return p, nil
}

// reconcileLoop calls reconcile until ctx ends. It logs an error only when that changes.
func (p *pausePods) reconcileLoop(ctx context.Context) {
	var last string
	for backoff.Sleep(ctx, pauseReconcileInterval) {
		err := p.reconcile(ctx)
		if err == nil {
			last = ""
		} else if err.Error() != last && ctx.Err() == nil {
			last = err.Error()
			p.log.Error("Pause pods are not as their policy asks", "error", err)
		}
	}
}

// reconcile scales the Deployment to what the policy asks for and the quotas allow. It makes a call only when that number changes.
func (p *pausePods) reconcile(ctx context.Context) error {
	e := p.executor
	if p.template == nil {
		if err := p.buildTemplate(ctx); err != nil {
			return err
		}
	}
	pods, _ := e.cache.podsOf(e.owner)
	running := slices.DeleteFunc(pods, func(pod *podState) bool { return pod.manager != e.managerName || pod.ended() })
	wanted := p.target.At(time.Now(), len(running))
	quotas := e.cache.quotaSnapshot().Quotas
	usual := p.sizes.estimate(p.sizes.usual).Size
	wanted = min(wanted, quotas.RoomForPausePods(p.size, usual, p.replicas))
	conflict := checkPauseQuotas(e.settings.PausePods, quotas, p.size, usual)
	if conflict != nil || e.intakeStopped.Load() {
		wanted = 0
	}
	return cmp.Or(p.scale(ctx, wanted), conflict)
}

// buildTemplate makes the pause pod from a dry run of a job's pod, so that it has the same size and nodes.
func (p *pausePods) buildTemplate(ctx context.Context) error {
	c := p.executor.cache.client
	var model, admitted corev1.Pod
	if err := c.do(ctx, request{call: createPod, body: p.sizes.usual.pod, dryRun: true, into: &model}); err != nil {
		return fmt.Errorf("a dry run of a job's pod, to size the pause pods: %w", err)
	}
	p.sizes.recordAdmitted(p.sizes.usual, &model)
	template := jobpod.PausePod(&model, p.executor.settings.PausePods, p.executor.managerName)
	try := request{call: createPod, body: template, dryRun: true, into: &admitted}
	err := c.do(ctx, try)
	if err != nil && strings.Contains(err.Error(), "no PriorityClass") && template.Spec.PriorityClassName == jobpod.PausePriorityClass {
		err = p.createClass(ctx, try)
	}
	if err != nil {
		return fmt.Errorf("a dry run of a pause pod: %w", err)
	}
	if admitted.Spec.Priority != nil && model.Spec.Priority != nil && *admitted.Spec.Priority >= *model.Spec.Priority {
		return job.Failf(gitlab.SystemFailure, "jobs could not preempt the pause pods: the PriorityClass %s must rank below theirs", template.Spec.PriorityClassName)
	}
	p.template = template
	p.size = capacity.SizeOf(&admitted)
	return nil
}

// createClass creates the default PriorityClass, and repeats the dry run until admission has seen it.
func (p *pausePods) createClass(ctx context.Context, try request) error {
	c := p.executor.cache.client
	err := c.do(ctx, request{
		call: createPriorityClass,
		body: &schedulingv1.PriorityClass{
			ObjectMeta:       metav1.ObjectMeta{Name: jobpod.PausePriorityClass},
			Value:            -1,
			PreemptionPolicy: new(corev1.PreemptNever),
			Description:      "Pause pods that keep nodes warm for GitLab CI jobs.",
		},
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("the PriorityClass %s is missing; create it with the value -1: %w", jobpod.PausePriorityClass, err)
	}
	ctx, cancel := context.WithTimeout(ctx, watchLag)
	defer cancel()
	return backoff.Retry(ctx, apierrors.IsForbidden, func() error { return c.do(ctx, try) })
}

// checkPauseQuotas fails if a quota is too small for the policies' idle counts, even when it is empty.
func checkPauseQuotas(table config.PausePods, quotas capacity.Quotas, pause, usual capacity.Size) error {
	most := 1
	for _, policy := range table.Policies {
		most = max(most, policy.IdleCount)
	}
	most = min(most, cmp.Or(table.MaxPausePods, most))
	for _, limit := range quotas.SharedLimits(pause, usual) {
		if limit.MaxPausePods(pause, usual) < most {
			hard := limit.Hard()
			return job.Failf(gitlab.SystemFailure, "pause pods would take %s of quota %s from jobs: its %s cannot hold %d of them and the jobs that replace them. "+
				"Raise it, or give it the scope Terminating, which only job pods have", limit.Resource, limit.Quota(), &hard, most)
		}
	}
	return nil
}

// scale sets the Deployment's replicas, and creates it if it does not exist.
func (p *pausePods) scale(ctx context.Context, wanted int) (err error) {
	e := p.executor
	if wanted == p.replicas {
		return nil
	}
	if p.created {
		err = e.cache.client.do(ctx, request{
			call:  patchDeployment,
			name:  p.template.Name,
			patch: fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, wanted),
		})
	} else {
		err = e.cache.client.do(ctx, request{call: createDeployment, body: jobpod.PauseDeployment(p.template, wanted, e.managerName, e.lease.currentUID())})
	}
	switch {
	case err == nil, apierrors.IsAlreadyExists(err):
		p.created = true
	case apierrors.IsNotFound(err):
		p.created = false
	}
	if err != nil {
		return err
	}
	p.replicas = wanted
	p.log.Info("Keeping pause pods", "count", wanted)
	return nil
}

// close stops the loop and deletes the Deployment.
func (p *pausePods) close() {
	p.stop()
	p.loop.Wait()
	if !p.created {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), watchLag)
	defer cancel()
	if err := p.executor.cache.client.deleteObject(ctx, deleteDeployment, p.template.Name, "", 0); err != nil {
		p.log.Warn("The pause pods stay until this manager's Lease is gone", "error", err)
	}
}
