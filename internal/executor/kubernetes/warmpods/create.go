package warmpods

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/executor/kubernetes/quota"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// fullQuotaPause is how long no pod is created after a quota was found full. While jobs queue for it, a new pod would only be deleted again.
	fullQuotaPause = 3 * time.Second
	// createTimeout bounds one pod's requests, which go on when the manager stops, so that it knows of all its pods.
	createTimeout = 5 * time.Second
	// maxCreatesAtOnce keeps a large share from holding up the rest of the reconciler's work.
	maxCreatesAtOnce = 20
)

// createPods creates up to that many pods, as far as the quotas have room to spare.
func (r *reconciler) createPods(ctx context.Context, count int) error {
	for range min(count, maxCreatesAtOnce) {
		var reserved *quota.Reservation
		if r.Gate != nil {
			var err error
			if reserved, err = r.Gate.ReserveForWarmPod(ctx); err != nil {
				if shortage, ok := errors.AsType[*capacity.Shortage](err); ok && shortage.Reason == capacity.Full {
					r.backoffUntil = time.Now().Add(fullQuotaPause)
				}
				return nil // the gate reports what is wrong with it
			}
		}
		err := r.createPod(ctx, reserved)
		switch {
		case err == nil && ctx.Err() == nil:
		case kubeapi.IsQuotaExceeded(err), apierrors.IsConflict(err):
			r.backoffUntil = time.Now().Add(fullQuotaPause)
			return nil
		default:
			return err
		}
	}
	return nil
}

// createPod creates a pod and its pull secret, and waits until the cache shows it. The reservation may be nil.
func (r *reconciler) createPod(ctx context.Context, reserved *quota.Reservation) error {
	if reserved != nil {
		defer reserved.Release()
	}
	pullSecret := r.PullSecret(ctx, r.Template.UsualJob())
	r.mu.Lock()
	r.pullSecret = pullSecret
	r.mu.Unlock()
	pod := r.Template.Pod(
		jobpod.Identity{Name: newPodName(r.owner), Owner: r.owner, Manager: r.Lease.Name()},
		jobpod.WarmOptions{Logins: r.digestOf(pullSecret), AdmissionPullsAlways: r.admissionPullsAlways},
	)
	if err := r.ApplyDefaults(ctx, pod); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), createTimeout)
	defer cancel()
	client := r.Pods.Client
	var created corev1.Pod
	if err := client.Do(ctx, kubeapi.Request{Call: kubeapi.CreateWarmPod, Body: pod, Into: &created}); err != nil {
		return err
	}
	if reserved != nil {
		reserved.MarkPodWritten(&created)
	}
	var err error
	if pullSecret != nil {
		err = client.Do(ctx, kubeapi.Request{Call: kubeapi.CreateSecret, Body: jobpod.WarmPullSecret(&created, pullSecret)})
	}
	hasWrongImage := jobpod.PullsAlways(&created) && !jobpod.PullsAlways(pod) && !r.admissionPullsAlways
	if hasWrongImage {
		r.admissionPullsAlways = true
	}
	if err != nil || hasWrongImage { // it has only just been created, so no job has claimed it
		return errors.Join(err, client.DeleteObject(ctx, kubeapi.DeleteWarmPod, created.Name, created.UID, 0))
	}
	r.Pods.AwaitCreated(ctx, podcache.KeyOf(&created))
	return nil
}

// newPodName returns a name that ends in no number, which adoption would take for that of the job's pod.
func newPodName(owner job.Owner) string {
	return fmt.Sprintf("berth-%s-w%s", owner, strings.ToLower(rand.Text()[:10]))
}
