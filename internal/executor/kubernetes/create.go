package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// ownNamespaceLabel tells whichever manager clears up that the pod's namespace goes with it.
const ownNamespaceLabel = "berth-ci.github.io/own-namespace"

// create makes the job's next pod, and then its Secret, which needs the pod's id to name its owner.
// Nothing can run before both exist. After an error, the placement must still be removed.
func (p *placement) create(ctx context.Context) error {
	e := p.executor
	p.attempt++
	identity := jobpod.Identity{Name: jobpod.Name(e.owner, p.record.ID, p.attempt), Owner: e.owner, Manager: e.manager}
	objects, err := e.template.Build(p.plan, identity, time.Now())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithDeadline(ctx, p.startDeadline())
	defer cancel()
	if err := p.submit(ctx, objects); err != nil {
		return refusal(err, e.site.StartTimeout)
	}
	return nil
}

func (p *placement) submit(ctx context.Context, objects jobpod.Objects) error {
	pod := objects.Pod
	delete(pod.Labels, ownNamespaceLabel)
	if objects.OwnNamespace {
		pod.Labels[ownNamespaceLabel] = "true"
	}
	writer, err := p.enter(ctx, objects)
	if err != nil {
		return err
	}
	p.podKey, p.uid = keyOf(pod), ""
	if p.tracker = p.view.track(p.podKey); p.tracker == nil {
		return job.Failf(gitlab.SystemFailure, "this manager already has a pod named %s", p.name)
	}

	var created corev1.Pod
	err = p.insist(ctx, func() error {
		err := writer.do(ctx, request{call: createPod, body: pod, into: &created})
		if apierrors.IsAlreadyExists(err) { // an earlier try, whose reply was lost
			err = p.client.do(ctx, request{call: getPod, name: p.name, into: &created})
		}
		return err
	})
	if err != nil {
		return err
	}
	p.uid = created.UID
	owned := []request{{call: createSecret, body: jobpod.Secret(&created, objects.SecretData)}}
	if objects.DisruptionBudget {
		owned = append(owned, request{call: createBudget, body: jobpod.DisruptionBudget(&created)})
	}
	for _, creation := range owned {
		if err := p.insist(ctx, func() error { return writer.do(ctx, creation) }); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}

// enter gets a view of the pod's namespace, making that first if need be. It returns the client that creates the job's objects:
// a job that brings its own token gets only what that token may do.
func (p *placement) enter(ctx context.Context, objects jobpod.Objects) (writer *client, err error) {
	e, namespace := p.executor, objects.Pod.Namespace
	where := addressOf(e.settings).visiting(namespace, objects.BearerToken)
	if p.view != nil {
		p.leave()
	}
	p.view, p.client, p.leave = e.view, e.view.client.in(namespace), func() {}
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
				p.view, p.client, p.leave = view, view.client, leave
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
	name, owner := p.client.namespace, string(p.executor.owner)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{jobpod.OwnerLabel: owner}}}
	err := p.client.do(ctx, request{call: createNamespace, body: namespace})
	if apierrors.IsAlreadyExists(err) {
		var found corev1.Namespace
		if err = p.client.do(ctx, request{call: getNamespace, name: name, into: &found}); err == nil && found.Labels[jobpod.OwnerLabel] != owner {
			return job.Failf(gitlab.SystemFailure, "the namespace %s exists already, and is not this runner's", name)
		}
	}
	p.ownNamespace = err == nil
	return err
}

// insist repeats a write for as long as it may yet be accepted. Meanwhile the runner asks for no more jobs,
// unless the trouble is in a namespace that other jobs do not use.
func (p *placement) insist(ctx context.Context, write func() error) error {
	defer p.executor.hold(p, nil)
	return backoff.Retry(ctx, func(err error) bool {
		// A new namespace gets its default account a moment later.
		later := mayBeAcceptedLater(err) || (p.ownNamespace && strings.Contains(err.Error(), `serviceaccount "default" not found`))
		if later && (unwell(err) || p.client.namespace == p.executor.settings.Namespace) {
			p.executor.hold(p, errors.New(p.record.Mask(err.Error())))
		}
		return later
	}, write)
}

// unwell is transient, less a 401: a job's own token does not get better.
func unwell(err error) bool {
	_, final := errors.AsType[*job.Failure](err)
	return transient(err) && !final && !apierrors.IsUnauthorized(err)
}

func mayBeAcceptedLater(err error) bool {
	// A conflict is between writers of a quota's status.
	return unwell(err) || apierrors.IsConflict(err) || quotaIsFull(err)
}

func quotaIsFull(err error) bool {
	return apierrors.IsForbidden(err) && (strings.Contains(err.Error(), "exceeded quota") || strings.Contains(err.Error(), "status unknown for quota"))
}

func refusal(err error, timeout time.Duration) *job.Failure {
	failure, _ := errors.AsType[*job.Failure](err)
	message := fmt.Sprintf("the cluster refused the job's pod: %v. "+
		"The job's image, services and variables, or the runner's [runners.kubernetes], must change to satisfy it", err)
	if mayBeAcceptedLater(err) {
		message = fmt.Sprintf("the cluster did not accept the job's pod within %s (poll_timeout): %v", timeout, err)
	}
	return cmp.Or(failure, job.Failf(gitlab.SystemFailure, "%s", message))
}
