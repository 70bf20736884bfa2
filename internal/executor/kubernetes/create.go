package kubernetes

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/executor/kubernetes/quota"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// start gives the job its first pod in this cell, which is a warm one if it can.
// After an error, the placement must still be removed.
func (p *placement) start(ctx context.Context) error {
	var err error
	if p.chosenSize, err = p.chooseSize(); err != nil {
		return err
	}
	if pool := p.executor.warmPods; pool != nil {
		miss, err := p.takeWarmPod(ctx)
		if miss == "" || err != nil {
			return err
		}
		pool.CountMiss(miss)
		p.logToJob("Not using a warm pod, since " + miss.Describe())
	}
	return p.create(ctx)
}

// create makes the job's next pod and its Secret, once the quotas have room for them.
// After an error, the placement must still be removed.
func (p *placement) create(ctx context.Context) error {
	e := p.executor
	p.applySize()
	p.podNumber++
	p.mayHavePlan = false
	identity := jobpod.Identity{Name: jobpod.Name(e.owner, p.record.ID, p.podNumber), Owner: e.owner, Manager: e.managerName}
	objects, err := p.template.Build(p.plan, identity, time.Now())
	if err != nil {
		return err
	}

	p.waitedForQuota = false
	p.progress = startProgress{}
	p.replacement = nil
	p.imageUnchanged = false
	reserved := p.reservationIn(objects.Pod.Namespace)
	pod := quota.WithSizeKey(objects.Pod)
	if reserved != nil {
		defer p.releaseReservation()
		if err := p.awaitQuota(ctx, reserved, pod); err != nil {
			return err
		}
		reserved.EvictWarmPods(ctx, pod, p.observer.SaveToJournal)
	}

	ctx, cancel := context.WithDeadline(ctx, p.startDeadline())
	defer cancel()
	created, err := p.createObjects(ctx, objects)
	if err != nil {
		return refusalFailure(err, e.executorInfo.StartTimeout)
	}
	p.observer.Waiting(job.Delay{})
	p.requests = requestsOf(capacity.SizeOf(created))
	if reserved != nil {
		reserved.MarkPodCreated(pod, created)
	}
	return nil
}

// createObjects creates the pod and then what it owns, which needs the pod's UID. It returns the pod as it was stored.
// Nothing can run until the Secret exists too.
func (p *placement) createObjects(ctx context.Context, objects jobpod.Objects) (*corev1.Pod, error) {
	delete(objects.Pod.Labels, podcache.PerJobNamespaceLabel)
	if objects.PerJobNamespace {
		objects.Pod.Labels[podcache.PerJobNamespaceLabel] = "true"
	}
	writer, err := p.prepareNamespace(ctx, objects)
	if err != nil {
		return nil, err
	}
	created, err := p.createPod(ctx, writer, objects.Pod)
	if err != nil {
		return nil, err
	}
	if err := objects.UpdatePlan(p.plan); err != nil {
		return nil, err
	}
	for _, secret := range slices.Backward(jobpod.Secrets(created, objects.SecretData)) {
		if err := p.createSecret(ctx, writer, secret); err != nil {
			return nil, err
		}
	}
	return created, p.createBudget(ctx, writer, objects, created)
}

// createBudget creates the pod's PodDisruptionBudget, if it is to have one.
func (p *placement) createBudget(ctx context.Context, writer *kubeapi.Client, objects jobpod.Objects, pod *corev1.Pod) error {
	if !objects.DisruptionBudget {
		return nil
	}
	budget := kubeapi.Request{Call: kubeapi.CreateBudget, Body: jobpod.DisruptionBudget(pod)}
	err := p.createWithRetry(ctx, func() error { return writer.Do(ctx, budget) })
	if apierrors.IsAlreadyExists(err) { // an earlier try, whose reply was lost
		return nil
	}
	return err
}

// createPod tracks a pod and then creates it, so that Adopt never finds it untracked.
func (p *placement) createPod(ctx context.Context, writer *kubeapi.Client, pod *corev1.Pod) (*corev1.Pod, error) {
	p.Key = podcache.KeyOf(pod)
	p.uid = ""
	p.tracker = p.cache.Track(p.Key)
	if p.tracker == nil {
		return nil, job.Failf(gitlab.SystemFailure, "this manager already has a pod named %s", p.Name)
	}

	err := p.createWithRetry(ctx, func() error { return p.executor.applyDefaults(ctx, writer, pod) })
	if err != nil {
		return nil, err
	}

	var created corev1.Pod
	creator := &objectCreator{
		writer: writer,
		create: kubeapi.Request{Call: kubeapi.CreatePod, Body: pod, Into: &created},
		reader: p.client,
		get:    kubeapi.Request{Call: kubeapi.GetPod, Name: p.Name, Into: &created},
	}
	err = p.createWithRetry(ctx, func() error {
		err := creator.try(ctx)
		if apierrors.IsAlreadyExists(err) { // an earlier try, whose reply was lost
			err = p.client.Do(ctx, creator.get)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	p.uid = created.UID
	return &created, nil
}

// createSecret creates one of the pod's Secrets. From the first try at the one with the pod's name, the job may have run, whatever the reply.
func (p *placement) createSecret(ctx context.Context, writer *kubeapi.Client, secret *corev1.Secret) error {
	creator := &objectCreator{
		writer: writer,
		create: kubeapi.Request{Call: kubeapi.CreateSecret, Body: secret},
		reader: p.client,
		get:    kubeapi.Request{Call: kubeapi.GetSecret, Name: secret.Name},
	}
	err := p.createWithRetry(ctx, func() error {
		p.mayHavePlan = secret.Name == p.Name
		return creator.try(ctx)
	})
	if apierrors.IsAlreadyExists(err) { // an earlier try, whose reply was lost
		return nil
	}
	return err
}
