package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/registry"
)

// perJobNamespaceLabel tells whichever manager clears up that the pod's namespace goes with it.
const perJobNamespaceLabel = "berth-ci.github.io/own-namespace"

// create makes the job's next pod, and then its Secret, which needs the pod's id to name its owner.
// Nothing can run before both exist. After an error, the placement must still be removed.
func (p *placement) create(ctx context.Context) error {
	e := p.executor
	p.attempt = p.attempt + 1
	p.secretMayExist = false
	identity := jobpod.Identity{Name: jobpod.Name(e.owner, p.record.ID, p.attempt), Owner: e.owner, Manager: e.managerName}
	objects, err := e.template.Build(p.plan, identity, time.Now())
	if err != nil {
		return err
	}
	p.loggedQuotaWait = false
	room := p.takeReservation(objects.Pod.Namespace)
	pod := withSizeKey(objects.Pod)
	if room != nil {
		defer room.Release()
		if err := p.awaitQuota(ctx, room, pod); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithDeadline(ctx, p.startDeadline())
	defer cancel()
	created, err := p.createObjects(ctx, objects)
	if err != nil {
		return refusalFailure(err, e.site.StartTimeout)
	}
	p.size = capacity.SizeOf(created)
	if room != nil {
		room.markPodCreated(pod, created)
	}
	return nil
}

// resolvePullSecret runs any credential helpers here, since the kubelet takes only their results.
func (p *placement) resolvePullSecret(ctx context.Context) {
	e := p.executor
	var jobs, agents registry.Keychain
	secret := registry.PullSecret{}
	if !e.settings.UseServiceAccountImagePullSecrets {
		jobs = *registry.NewKeychain(p.plan.Logins)
	}
	secret.Add(ctx, &jobs, p.plan.Build.Image)
	for _, service := range p.plan.Services {
		secret.Add(ctx, &jobs, service.Image)
	}
	// A copy of the login works in any namespace and cluster, which the name of the manager's own Secret would not.
	agents.AddAgentPullSecrets()
	secret.Add(ctx, &agents, e.agentImage)
	if e.settings.HelperImage != "" {
		secret.Add(ctx, &agents, e.settings.HelperImage)
	}
	p.plan.PullSecret = secret.Encode()
	for _, warning := range slices.Concat(jobs.Warnings, agents.Warnings) {
		p.logToJob("WARNING: " + warning)
	}
}

// takeReservation returns the reservation for the next pod, which is empty for all but the first. It is nil outside the gate's namespace.
func (p *placement) takeReservation(namespace string) *reservation {
	gate := p.executor.gate
	room := p.reservation
	p.reservation = nil
	if gate != nil && namespace == p.executor.settings.Namespace {
		return cmp.Or(room, &reservation{gate: gate})
	}
	if room != nil {
		room.Release()
	}
	return nil
}

// awaitQuota may take all of poll_timeout. The pod then has as long again to start.
func (p *placement) awaitQuota(ctx context.Context, room *reservation, pod keyedPod) error {
	ctx, cancel := context.WithDeadline(ctx, p.startDeadline())
	defer cancel()
	err := room.resize(ctx, pod, p.executor.site.StartTimeout, func(shortage error) error {
		if p.moveToOtherCell() {
			return job.Failf(gitlab.SystemFailure, "%v", shortage).Because(job.CauseNoRoom)
		}
		p.logQuotaWait(shortage)
		return nil
	})
	if p.loggedQuotaWait && p.attempt%attemptsPerTry == 1 {
		p.waitingSince = time.Now()
	}
	return err
}

func (p *placement) logQuotaWait(cause error) {
	if !p.loggedQuotaWait && p.logToJob != nil {
		p.loggedQuotaWait = true
		p.executor.log.Info("Job is waiting for quota", "job", p.record.ID, "cause", cause)
		p.logToJob(fmt.Sprintf("Waiting up to %s for quota: %v", time.Until(p.startDeadline()).Round(time.Second), cause))
	}
}

// logIfQuotaExceeded tells the job if that is what it waits for, and returns the error.
func (p *placement) logIfQuotaExceeded(err error) error {
	if isQuotaExceeded(err) {
		p.logQuotaWait(err)
	}
	return err
}

// createObjects returns the pod as it was stored.
func (p *placement) createObjects(ctx context.Context, objects jobpod.Objects) (*corev1.Pod, error) {
	pod := objects.Pod
	delete(pod.Labels, perJobNamespaceLabel)
	if objects.OwnNamespace {
		pod.Labels[perJobNamespaceLabel] = "true"
	}
	writer, err := p.prepareNamespace(ctx, objects)
	if err != nil {
		return nil, err
	}
	p.podKey = keyOf(pod)
	p.uid = ""
	p.tracker = p.cache.track(p.podKey)
	if p.tracker == nil {
		return nil, job.Failf(gitlab.SystemFailure, "this manager already has a pod named %s", p.name)
	}

	if err := p.createWithRetry(ctx, func() error { return p.logIfQuotaExceeded(p.executor.applyDefaults(ctx, writer, pod)) }); err != nil {
		return nil, err
	}
	var created corev1.Pod
	podCreation := &creation{
		writer: writer,
		create: request{call: createPod, body: pod, into: &created},
		reader: p.client,
		get:    request{call: getPod, name: p.name, into: &created},
	}
	err = p.createWithRetry(ctx, func() error {
		err := podCreation.try(ctx)
		if apierrors.IsAlreadyExists(err) { // an earlier try, whose reply was lost
			err = p.client.do(ctx, podCreation.get)
		}
		return p.logIfQuotaExceeded(err)
	})
	if err != nil {
		return nil, err
	}
	p.uid = created.UID
	if p.loggedQuotaWait { // the plan has the log's first lines, which have grown
		if objects.SecretData, err = jobpod.SecretData(p.plan); err != nil {
			return nil, err
		}
	}
	p.secretMayExist = true
	secretCreation := &creation{
		writer: writer,
		create: request{call: createSecret, body: jobpod.Secret(&created, objects.SecretData)},
		reader: p.client,
		get:    request{call: getSecret, name: p.name},
	}
	owned := []func() error{func() error { return secretCreation.try(ctx) }}
	if objects.DisruptionBudget {
		owned = append(owned, func() error {
			return writer.do(ctx, request{call: createBudget, body: jobpod.DisruptionBudget(&created)})
		})
	}
	for _, create := range owned {
		if err := p.createWithRetry(ctx, create); err != nil && !apierrors.IsAlreadyExists(err) {
			return nil, err
		}
	}
	return &created, nil
}

// creation is the tries at creating one object.
type creation struct {
	writer, reader *client
	create, get    request
	// mayExist is true once a try has ended without a clear refusal.
	mayExist bool
}

// try sends the create once. If a quota refuses it, and an earlier try may have worked, it looks for the object:
// admission comes before the check of the name, so the object itself may be what has filled the quota.
func (c *creation) try(ctx context.Context) error {
	err := c.writer.do(ctx, c.create)
	switch {
	case err == nil:
	case isTransient(err):
		c.mayExist = true
	case c.mayExist && isQuotaExceeded(err):
		if c.reader.do(ctx, c.get) == nil {
			return nil
		}
	}
	return err
}

// prepareNamespace gets a view of the pod's namespace, making that first if need be. It returns the client that creates the job's objects:
// a job that brings its own token gets only what that token may do.
func (p *placement) prepareNamespace(ctx context.Context, objects jobpod.Objects) (writer *client, err error) {
	e := p.executor
	namespace := objects.Pod.Namespace
	target := addressOf(e.settings).forJobNamespace(namespace, objects.BearerToken)
	if p.cache != nil {
		p.releaseCache()
	}
	p.cache = e.cache
	p.client = e.cache.client.inNamespace(namespace)
	p.releaseCache = func() {}
	if objects.OwnNamespace && !p.perJobNamespace {
		if err := p.createWithRetry(ctx, func() error { return p.ensureNamespace(ctx) }); err != nil {
			return nil, err
		}
	}
	switch {
	case !e.cache.covers(namespace):
		err = backoff.Retry(ctx, isServerError, func() error {
			cache, release, err := e.clusters.acquireCache(ctx, target)
			if err == nil {
				p.cache = cache
				p.client = cache.client
				p.releaseCache = release
			}
			return err
		})
		return p.client, err
	case objects.BearerToken != "":
		return e.clusters.dial(target)
	}
	return p.client, nil
}

func (p *placement) ensureNamespace(ctx context.Context) error {
	name := p.client.namespace
	owner := string(p.executor.owner)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{jobpod.OwnerLabel: owner}}}
	err := p.client.do(ctx, request{call: createNamespace, body: namespace})
	if apierrors.IsAlreadyExists(err) {
		var found corev1.Namespace
		err = p.client.do(ctx, request{call: getNamespace, name: name, into: &found})
		if err == nil && found.Labels[jobpod.OwnerLabel] != owner {
			return job.Failf(gitlab.SystemFailure, "the namespace %s exists already, and is not this runner's", name)
		}
	}
	p.perJobNamespace = err == nil
	return err
}
