package kubernetes

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// create makes the job's next pod, and then its Secret, which needs the pod's id to name its owner.
// Nothing can run before both exist.
func (p *placement) create(ctx context.Context) error {
	e := p.executor
	p.attempt++
	p.name, p.uid = jobpod.Name(e.owner, p.record.ID, p.attempt), ""
	objects, err := e.template.Build(p.plan, jobpod.Identity{Name: p.name, Owner: e.owner, Manager: e.manager}, time.Now())
	if err != nil {
		return err
	}
	if p.tracker = e.view.track(p.name); p.tracker == nil {
		return job.Failf(gitlab.SystemFailure, "this manager already has a pod named %s", p.name)
	}

	starting, cancel := context.WithDeadline(ctx, p.startDeadline())
	defer cancel()
	var created corev1.Pod
	err = p.insist(starting, func() error {
		err := e.view.client.do(starting, request{call: createPod, body: objects.Pod, into: &created})
		if apierrors.IsAlreadyExists(err) { // an earlier try, whose reply was lost
			err = e.view.client.do(starting, request{call: getPod, name: p.name, into: &created})
		}
		return err
	})
	if err == nil {
		p.uid = created.UID
		err = p.insist(starting, func() error {
			err := e.view.client.do(starting, request{call: createSecret, body: jobpod.Secret(&created, objects.SecretData)})
			if apierrors.IsAlreadyExists(err) {
				return nil
			}
			return err
		})
	}
	if err != nil {
		p.abandon(ctx, err)
		return refusal(err, e.site.StartTimeout)
	}
	return nil
}

// insist repeats a write for as long as it may yet be accepted. Meanwhile the runner asks for no more jobs.
func (p *placement) insist(ctx context.Context, write func() error) error {
	defer p.executor.hold(p, nil)
	return backoff.Retry(ctx, func(err error) bool {
		if mayBeAcceptedLater(err) {
			p.executor.hold(p, errors.New(p.record.Mask(err.Error())))
		}
		return mayBeAcceptedLater(err)
	}, write)
}

func mayBeAcceptedLater(err error) bool {
	// A conflict is between writers of a quota's status.
	return transient(err) || apierrors.IsConflict(err) ||
		(apierrors.IsForbidden(err) && (strings.Contains(err.Error(), "exceeded quota") || strings.Contains(err.Error(), "status unknown for quota")))
}

// abandon removes what a failed create may have left. If that fails too, Adopt finds the pod later.
func (p *placement) abandon(ctx context.Context, cause error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), watchLag)
	defer cancel()
	mayExist := p.uid != "" || transient(cause)
	deleted := mayExist && p.executor.view.client.remove(ctx, deletePod, p.name, p.uid, 0) == nil
	p.executor.view.untrack(p.name, deleted)
}

func refusal(err error, timeout time.Duration) *job.Failure {
	if mayBeAcceptedLater(err) {
		return job.Failf(gitlab.SystemFailure, "the cluster did not accept the job's pod within %s (poll_timeout): %v", timeout, err)
	}
	return job.Failf(gitlab.SystemFailure, "the cluster refused the job's pod: %v. "+
		"The job's image and services, or the runner's [runners.kubernetes], must change to satisfy it", err)
}
