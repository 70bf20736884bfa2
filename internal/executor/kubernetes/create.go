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

// ownNamespaceLabel tells whichever manager clears up that the pod's namespace goes with it.
const ownNamespaceLabel = "berth-ci.github.io/own-namespace"

// create makes the job's next pod, and then its Secret, which needs the pod's id to name its owner.
// Nothing can run before both exist. After an error, the placement must still be removed.
func (p *placement) create(ctx context.Context) error {
	e := p.executor
	p.attempt = p.attempt + 1
	p.unarmed = true
	identity := jobpod.Identity{Name: jobpod.Name(e.owner, p.record.ID, p.attempt), Owner: e.owner, Manager: e.manager}
	objects, err := e.template.Build(p.plan, identity, time.Now())
	if err != nil {
		return err
	}
	p.saidWaiting = false
	room := p.takeRoom(objects.Pod.Namespace)
	pod := shaped(objects.Pod)
	if room != nil {
		defer room.Release()
		if err := p.awaitRoom(ctx, room, pod); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithDeadline(ctx, p.startDeadline())
	defer cancel()
	created, err := p.submit(ctx, objects)
	if err != nil {
		return refusal(err, e.site.StartTimeout)
	}
	p.size = capacity.SizeOf(created)
	if room != nil {
		room.placed(pod, created)
	}
	return nil
}

// findLogins runs any credential helpers here, since the kubelet takes only their results.
func (p *placement) findLogins(ctx context.Context) {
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
		p.say("WARNING: " + warning)
	}
}

// takeRoom returns the reservation for the next pod, which is empty for all but the first. It is nil outside the gate's namespace.
func (p *placement) takeRoom(namespace string) *reservation {
	gate := p.executor.gate
	room := p.room
	p.room = nil
	if gate != nil && namespace == p.executor.settings.Namespace {
		return cmp.Or(room, &reservation{gate: gate})
	}
	if room != nil {
		room.Release()
	}
	return nil
}

// awaitRoom may take all of poll_timeout. The pod then has as long again to start.
func (p *placement) awaitRoom(ctx context.Context, room *reservation, pod shapedPod) error {
	ctx, cancel := context.WithDeadline(ctx, p.startDeadline())
	defer cancel()
	err := room.fit(ctx, pod, p.executor.site.StartTimeout, func(short error) error {
		if p.moves() {
			return job.Failf(gitlab.SystemFailure, "%v", short).Because(job.CauseNoRoom)
		}
		p.sayWaiting(short)
		return nil
	})
	if p.saidWaiting && p.attempt%attemptsPerTry == 1 {
		p.since = time.Now()
	}
	return err
}

func (p *placement) sayWaiting(cause error) {
	if !p.saidWaiting && p.say != nil {
		p.saidWaiting = true
		p.executor.log.Info("Job is waiting for quota", "job", p.record.ID, "cause", cause)
		p.say(fmt.Sprintf("Waiting up to %s for quota: %v", time.Until(p.startDeadline()).Round(time.Second), cause))
	}
}

// noteQuota tells the job if that is what it waits for, and returns the error.
func (p *placement) noteQuota(err error) error {
	if quotaIsFull(err) {
		p.sayWaiting(err)
	}
	return err
}

// submit returns the pod as it was stored.
func (p *placement) submit(ctx context.Context, objects jobpod.Objects) (*corev1.Pod, error) {
	pod := objects.Pod
	delete(pod.Labels, ownNamespaceLabel)
	if objects.OwnNamespace {
		pod.Labels[ownNamespaceLabel] = "true"
	}
	writer, err := p.enter(ctx, objects)
	if err != nil {
		return nil, err
	}
	p.podKey = keyOf(pod)
	p.uid = ""
	p.tracker = p.view.track(p.podKey)
	if p.tracker == nil {
		return nil, job.Failf(gitlab.SystemFailure, "this manager already has a pod named %s", p.name)
	}

	if err := p.insist(ctx, func() error { return p.noteQuota(p.executor.applyDefaults(ctx, writer, pod)) }); err != nil {
		return nil, err
	}
	var created corev1.Pod
	podCreation := &creation{
		writer: writer,
		create: request{call: createPod, body: pod, into: &created},
		reader: p.client,
		get:    request{call: getPod, name: p.name, into: &created},
	}
	err = p.insist(ctx, func() error {
		err := podCreation.try(ctx)
		if apierrors.IsAlreadyExists(err) { // an earlier try, whose reply was lost
			err = p.client.do(ctx, podCreation.get)
		}
		return p.noteQuota(err)
	})
	if err != nil {
		return nil, err
	}
	p.uid = created.UID
	if p.saidWaiting { // the plan has the log's first lines, which have grown
		if objects.SecretData, err = jobpod.SecretData(p.plan); err != nil {
			return nil, err
		}
	}
	p.unarmed = false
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
		if err := p.insist(ctx, create); err != nil && !apierrors.IsAlreadyExists(err) {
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
	case transient(err):
		c.mayExist = true
	case c.mayExist && quotaIsFull(err):
		if c.reader.do(ctx, c.get) == nil {
			return nil
		}
	}
	return err
}

// enter gets a view of the pod's namespace, making that first if need be. It returns the client that creates the job's objects:
// a job that brings its own token gets only what that token may do.
func (p *placement) enter(ctx context.Context, objects jobpod.Objects) (writer *client, err error) {
	e := p.executor
	namespace := objects.Pod.Namespace
	where := addressOf(e.settings).visiting(namespace, objects.BearerToken)
	if p.view != nil {
		p.leave()
	}
	p.view = e.view
	p.client = e.view.client.in(namespace)
	p.leave = func() {}
	if objects.OwnNamespace && !p.ownNamespace {
		if err := p.insist(ctx, func() error { return p.makeNamespace(ctx) }); err != nil {
			return nil, err
		}
	}
	switch {
	case !e.view.covers(namespace):
		err = backoff.Retry(ctx, unwell, func() error {
			view, leave, err := e.clusters.view(ctx, where)
			if err == nil {
				p.view = view
				p.client = view.client
				p.leave = leave
			}
			return err
		})
		return p.client, err
	case objects.BearerToken != "":
		return e.clusters.dial(where)
	}
	return p.client, nil
}

func (p *placement) makeNamespace(ctx context.Context) error {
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
	p.ownNamespace = err == nil
	return err
}
