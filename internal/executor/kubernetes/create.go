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
	"github.com/berth-ci/berth/internal/registry"
)

// create makes the job's next pod and its Secret, once the quotas have room for them.
// After an error, the placement must still be removed.
func (p *placement) create(ctx context.Context) error {
	e := p.executor
	p.podNumber++
	p.secretMayExist = false
	identity := jobpod.Identity{Name: jobpod.Name(e.owner, p.record.ID, p.podNumber), Owner: e.owner, Manager: e.managerName}
	objects, err := e.template.Build(p.plan, identity, time.Now())
	if err != nil {
		return err
	}

	p.waitedForQuota = false
	p.progress = startProgress{}
	preambleSize := len(p.plan.Preamble)
	reserved := p.takeReservation(objects.Pod.Namespace)
	pod := quota.WithSizeKey(objects.Pod)
	if reserved != nil {
		defer reserved.Release()
		if err := p.awaitQuota(ctx, reserved, pod); err != nil {
			return err
		}
	}

	ctx, cancel := context.WithDeadline(ctx, p.startDeadline())
	defer cancel()
	created, err := p.createObjects(ctx, objects, preambleSize)
	if err != nil {
		return refusalFailure(err, e.executorInfo.StartTimeout)
	}
	p.observer.Waiting(job.Delay{})
	p.size = capacity.SizeOf(created)
	if reserved != nil {
		reserved.MarkPodCreated(pod, created)
	}
	return nil
}

// createObjects creates the pod and then what it owns, which needs the pod's UID. It returns the pod as it was stored.
// Nothing can run until the Secret exists too. The objects were built with a preamble of that size.
func (p *placement) createObjects(ctx context.Context, objects jobpod.Objects, preambleSize int) (*corev1.Pod, error) {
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
	if len(p.plan.Preamble) > preambleSize { // the plan holds the first lines of the job's log, which have grown
		if objects.SecretData, err = jobpod.SecretData(p.plan); err != nil {
			return nil, err
		}
	}
	if err := p.createSecret(ctx, writer, jobpod.Secret(created, objects.SecretData)); err != nil {
		return nil, err
	}
	if objects.DisruptionBudget {
		budget := kubeapi.Request{Call: kubeapi.CreateBudget, Body: jobpod.DisruptionBudget(created)}
		err := p.createWithRetry(ctx, func() error { return writer.Do(ctx, budget) })
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return nil, err
		}
	}
	return created, nil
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

// createSecret creates the pod's Secret. From its first try on, the job may have run, whatever the reply.
func (p *placement) createSecret(ctx context.Context, writer *kubeapi.Client, secret *corev1.Secret) error {
	creator := &objectCreator{
		writer: writer,
		create: kubeapi.Request{Call: kubeapi.CreateSecret, Body: secret},
		reader: p.client,
		get:    kubeapi.Request{Call: kubeapi.GetSecret, Name: p.Name},
	}
	err := p.createWithRetry(ctx, func() error {
		p.secretMayExist = true
		return creator.try(ctx)
	})
	if apierrors.IsAlreadyExists(err) { // an earlier try, whose reply was lost
		return nil
	}
	return err
}

// resolvePullSecret puts the logins for the job's images in its plan. Credential helpers run here, since the kubelet takes only their results.
func (p *placement) resolvePullSecret(ctx context.Context, logToJob func(string)) {
	e := p.executor
	var jobLogins, agentLogins registry.Keychain
	secret := registry.PullSecret{}
	if !e.settings.UseServiceAccountImagePullSecrets {
		jobLogins = *registry.NewKeychain(p.plan.Logins)
	}
	jobLogins.BeforeHelper = p.observer.SaveToJournal
	agentLogins.BeforeHelper = p.observer.SaveToJournal
	secret.Add(ctx, &jobLogins, p.plan.Build.Image)
	for _, service := range p.plan.Services {
		secret.Add(ctx, &jobLogins, service.Image)
	}
	// A copy of the login works in any namespace and cluster, which the name of the manager's own Secret would not.
	agentLogins.AddAgentPullSecrets()
	secret.Add(ctx, &agentLogins, e.agentImage)
	if e.settings.HelperImage != "" {
		secret.Add(ctx, &agentLogins, e.settings.HelperImage)
	}
	p.plan.PullSecret = secret.Encode()
	for _, warning := range slices.Concat(jobLogins.Warnings, agentLogins.Warnings) {
		logToJob("WARNING: " + warning)
	}
}
