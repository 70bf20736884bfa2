package kubernetes

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// prepareNamespace creates the pod's namespace if need be, and finds a cache that watches it.
// It returns the client that creates the job's objects: a job that brings its own token gets only what that token may do.
func (p *placement) prepareNamespace(ctx context.Context, objects jobpod.Objects) (writer *kubeapi.Client, err error) {
	e := p.executor
	namespace := objects.Pod.Namespace
	target := kubeapi.AddressOf(e.settings).ForJobNamespace(namespace, objects.BearerToken)
	if p.cache != nil {
		p.releaseCache()
	}
	p.cache = e.cache
	p.client = e.cache.Client.InNamespace(namespace)
	p.releaseCache = func() {}
	if objects.PerJobNamespace && !p.perJobNamespace {
		if err := p.createWithRetry(ctx, func() error { return p.ensureNamespace(ctx) }); err != nil {
			return nil, err
		}
	}
	switch {
	case !e.cache.Covers(namespace):
		err = backoff.Retry(ctx, kubeapi.IsServerError, func() error {
			opened, release, err := e.clusters.acquireCache(ctx, target)
			if err == nil {
				p.cache = opened.pods
				p.client = opened.pods.Client
				p.releaseCache = release
			}
			return err
		})
		return p.client, err
	case objects.BearerToken != "":
		return e.clusters.dialer.Dial(target)
	}
	return p.client, nil
}

// ensureNamespace makes one try at creating the job's namespace. One that exists already must have this runner's label.
func (p *placement) ensureNamespace(ctx context.Context) error {
	name := p.client.Namespace
	owner := string(p.executor.owner)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{jobpod.OwnerLabel: owner}}}
	err := p.client.Do(ctx, kubeapi.Request{Call: kubeapi.CreateNamespace, Body: namespace})
	if apierrors.IsAlreadyExists(err) {
		var found corev1.Namespace
		err = p.client.Do(ctx, kubeapi.Request{Call: kubeapi.GetNamespace, Name: name, Into: &found})
		if err == nil && found.Labels[jobpod.OwnerLabel] != owner {
			return job.Failf(gitlab.SystemFailure, "the namespace %s exists already, and is not this runner's", name)
		}
	}
	p.perJobNamespace = err == nil
	return err
}
