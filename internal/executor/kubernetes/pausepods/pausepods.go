// Package pausepods keeps nodes ready for a runner entry's jobs, with pods of the same size that do nothing and that jobs preempt.
package pausepods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/adoption"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/executor/kubernetes/quota"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/logonce"
	"github.com/berth-ci/berth/internal/schedule"
)

// ReconcileInterval is how often the number of pause pods is compared with the policy.
const ReconcileInterval = 10 * time.Second

// Options are the parts of an executor that its pause pods depend on.
type Options struct {
	Pods   *podcache.Cache
	Quotas *quota.Cache
	// Lease owns the Deployment. It is nil without the right to Leases.
	Lease *adoption.ManagerLease
	// ManagerName is the name of that Lease.
	ManagerName string
}

// Controller keeps a Deployment of pods that do nothing, so that the cluster's autoscaler keeps nodes for them. Jobs preempt them.
type Controller struct {
	options Options
	client  *kubeapi.Client
	owner   job.Owner
	table   config.PausePods
	sizes   *quota.ReservationSizer
	target  *schedule.Target
	log     *slog.Logger
	// isEntryPaused is true while the entry or cell takes no jobs, so that no node need be kept for them.
	isEntryPaused func() bool

	stop context.CancelFunc
	loop sync.WaitGroup
	// intakeStopped is true once no more jobs will be asked for.
	intakeStopped atomic.Bool

	// template and its size, as admitted, are set once both dry runs have passed.
	template *corev1.Pod
	size     capacity.Size
	replicas int
	created  bool
}

// Start starts keeping the entry's pause pods. It returns nil for an entry with no policy.
func Start(ctx context.Context, settings executor.Settings, options Options) (_ *Controller, err error) {
	table := settings.Runner.Kubernetes.PausePods
	if len(table.Policies) == 0 || settings.Runner.Cell.Paused {
		return nil, nil
	}
	if options.Lease == nil {
		return nil, errors.New("missing RBAC: pause pods belong to their manager's Lease, so that they go with it, and the manager may not have one")
	}
	p := &Controller{
		options: options,
		client:  options.Pods.Client,
		owner:   settings.Owner,
		table:   table,
		log:     settings.Log,

		isEntryPaused: settings.IsPaused,
	}
	if p.sizes, err = quota.NewReservationSizer(p.client, settings.Runner, settings.AgentImage); err != nil {
		return nil, err
	}
	if p.target, err = schedule.NewTarget(table.ScheduledPolicies(), table.MaxPausePods); err != nil {
		return nil, err
	}
	if _, err := options.Quotas.StartWatch(ctx); err != nil {
		return nil, err
	}
	if err := p.reconcile(ctx); err != nil && !kubeapi.MayBeAcceptedLater(err) {
		return nil, err
	}
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	p.loop.Go(func() { p.reconcileLoop(ctx) })
	return p, nil
}

// reconcileLoop calls reconcile until ctx ends. It logs an error only when that changes.
func (p *Controller) reconcileLoop(ctx context.Context) {
	var problem logonce.Problem
	for backoff.Sleep(ctx, ReconcileInterval) {
		err := p.reconcile(ctx)
		if err == nil {
			problem.Ended()
		} else if ctx.Err() == nil && problem.Occurred(err.Error()) {
			p.log.Error("Pause pods are not as their policy asks", "error", err)
		}
	}
}

// reconcile scales the Deployment to what the policy asks for and the quotas allow. It makes a call only when that number changes.
func (p *Controller) reconcile(ctx context.Context) error {
	if p.template == nil {
		if err := p.buildTemplate(ctx); err != nil {
			return err
		}
	}
	pods := p.options.Pods.PodsOf(p.owner)
	running := slices.DeleteFunc(pods, func(pod *podcache.Pod) bool { return pod.Manager != p.options.ManagerName || pod.Ended() })
	wanted := p.target.At(time.Now(), len(running))
	quotas := p.options.Quotas.Snapshot().Quotas
	usual := p.sizes.UsualSize()
	wanted = min(wanted, quotas.RoomForPausePods(p.size, usual, p.replicas))
	conflict := CheckQuotas(p.table, quotas, p.size, usual)
	if conflict != nil || p.intakeStopped.Load() || p.isEntryPaused() {
		wanted = 0
	}
	return cmp.Or(p.scale(ctx, wanted), conflict)
}

// buildTemplate makes the pause pod from a dry run of a job's pod, so that it has the same size and nodes.
func (p *Controller) buildTemplate(ctx context.Context) error {
	model, err := p.sizes.DryRunUsualPod(ctx)
	if err != nil {
		return fmt.Errorf("a dry run of a job's pod, to size the pause pods: %w", err)
	}
	template := jobpod.PausePod(model, p.table, p.options.ManagerName)
	var admitted corev1.Pod
	try := kubeapi.Request{Call: kubeapi.CreatePod, Body: template, DryRun: true, Into: &admitted}
	err = p.client.Do(ctx, try)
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
func (p *Controller) createClass(ctx context.Context, try kubeapi.Request) error {
	err := p.client.Do(ctx, kubeapi.Request{
		Call: kubeapi.CreatePriorityClass,
		Body: &schedulingv1.PriorityClass{
			ObjectMeta:       metav1.ObjectMeta{Name: jobpod.PausePriorityClass},
			Value:            -1,
			PreemptionPolicy: new(corev1.PreemptNever),
			Description:      "Pause pods that keep nodes warm for GitLab CI jobs.",
		},
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("the PriorityClass %s is missing; create it with the value -1: %w", jobpod.PausePriorityClass, err)
	}
	ctx, cancel := context.WithTimeout(ctx, podcache.WatchLag)
	defer cancel()
	return backoff.Retry(ctx, apierrors.IsForbidden, func() error { return p.client.Do(ctx, try) })
}

// CheckQuotas fails if a quota is too small for the policies' idle counts, even when it is empty.
func CheckQuotas(table config.PausePods, quotas capacity.Quotas, pause, usual capacity.Size) error {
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
func (p *Controller) scale(ctx context.Context, wanted int) (err error) {
	if wanted == p.replicas {
		return nil
	}
	if p.created {
		err = p.client.Do(ctx, kubeapi.Request{
			Call:  kubeapi.PatchDeployment,
			Name:  p.template.Name,
			Patch: fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, wanted),
		})
	} else {
		err = p.client.Do(ctx, kubeapi.Request{Call: kubeapi.CreateDeployment, Body: jobpod.PauseDeployment(p.template, wanted, p.options.ManagerName, p.options.Lease.UID())})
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

// StopIntake has the next reconcile scale to zero, since no more jobs will be asked for.
func (p *Controller) StopIntake() { p.intakeStopped.Store(true) }

// Close stops the loop and deletes the Deployment.
func (p *Controller) Close() {
	p.stop()
	p.loop.Wait()
	if !p.created {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), podcache.WatchLag)
	defer cancel()
	if err := p.client.DeleteObject(ctx, kubeapi.DeleteDeployment, p.template.Name, "", 0); err != nil {
		p.log.Warn("The pause pods stay until this manager's Lease is gone", "error", err)
	}
}
