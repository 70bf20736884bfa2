package kubernetes

import (
	"context"
	"errors"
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

// A claim is two writes. The first creates the Secret that has the pod's name, which only one manager can do.
// The second makes the pod a job's, by a patch. It also makes the kubelet look at the pod's volumes, where it finds both.
// The helper runs nothing without the second, so until that is sent the job can go elsewhere.

// maxClaimTries is how many pods a job tries, where other managers get to them first.
const maxClaimTries = 3

var (
	errPodTaken     = errors.New("the warm pod is another job's, or has gone")
	errClaimRefused = errors.New("the claim was refused")
)

// takeWarmPod claims a warm pod for the job, or returns why it needs a new one. An error ends the job in this cell.
func (p *placement) takeWarmPod(ctx context.Context) (jobpod.WarmMiss, error) {
	e := p.executor
	if p.chosenSize.isLarger {
		return jobpod.MissResources, nil
	}
	if miss := e.warmPods.Miss(p.plan); miss != "" {
		return miss, nil
	}
	miss := jobpod.MissNoneReady
	tries := 0
	for _, pod := range e.warmPods.ClaimableWith(p.plan.PullSecret) {
		objects, err := e.template.Build(p.plan, jobpod.Identity{Name: pod.Name, Owner: e.owner, Manager: e.managerName}, time.Now())
		if err != nil {
			return "", err
		}
		if len(objects.SecretData) > 1 {
			return jobpod.MissLarge, nil
		}
		claim, ok := pod.ClaimFor(jobpod.BuildImage(objects.Pod))
		if !ok {
			miss = jobpod.MissPullPolicy
			continue
		}
		err = p.claim(ctx, pod, claim, objects)
		switch {
		case err == nil:
			e.warmPods.CountHit(claim)
			return "", nil
		case errors.Is(err, errClaimRefused):
			e.log.Warn("A warm pod could not be claimed", "job", p.record.ID, "pod", pod.Name, "error", p.record.Mask(err.Error()))
			return jobpod.MissRefused, nil
		case !errors.Is(err, errPodTaken):
			return "", err
		}
		if tries++; tries == maxClaimTries {
			break
		}
	}
	return miss, nil
}

// claim makes an idle pod the job's. After errPodTaken or errClaimRefused, the job has no pod, and nothing of it can run.
func (p *placement) claim(ctx context.Context, pod *podcache.Pod, claim job.WarmClaim, objects jobpod.Objects) error {
	e := p.executor
	tracker := e.cache.Track(pod.Key)
	if tracker == nil {
		return errPodTaken
	}
	// Other job requests may count on the pod as room, so the job needs its part of the quota as any other does.
	reserved := p.reservationIn(pod.Namespace)
	err := p.reserveForClaim(ctx, reserved, &objects)
	if err == nil {
		err = p.createSecretFor(ctx, pod, objects)
	}
	if err != nil {
		e.cache.Untrack(pod.Key, false)
		return err
	}

	p.cache = e.cache
	p.client = e.cache.Client
	p.releaseCache = func() {}
	p.Key = pod.Key
	p.uid = pod.UID
	p.tracker = tracker
	ctx, cancel := context.WithDeadline(ctx, p.startDeadline())
	defer cancel()
	claimed, err := p.patchClaim(ctx, pod, jobpod.ClaimPatch(objects.Pod, claim, time.Now()))
	if err != nil && !p.mayHavePlan {
		p.abandonWarmPod(ctx)
		return err
	}
	if err == nil {
		p.observer.Waiting(job.Delay{})
		p.requests = requestsOf(capacity.SizeOf(claimed))
		// Admission may have rewritten the job's image to the one that runs.
		p.imageUnchanged = claim == job.ReplaceBuild && jobpod.BuildImage(claimed) == pod.Container(jobpod.BuildName).Image
		if reserved != nil {
			reserved.MarkPodWritten(claimed)
		}
		err = p.createBudget(ctx, p.client, objects, claimed)
	}
	if err != nil {
		return refusalFailure(err, e.executorInfo.StartTimeout)
	}
	return nil
}

// reserveForClaim waits for the job's quota. It brings the Secret up to date with what the job's log has been told meanwhile.
func (p *placement) reserveForClaim(ctx context.Context, reserved *quota.Reservation, objects *jobpod.Objects) error {
	if reserved == nil {
		return nil
	}
	if err := p.awaitQuota(ctx, reserved, quota.WithSizeKey(objects.Pod)); err != nil {
		return err
	}
	return objects.UpdatePlan(p.plan)
}

// createSecretFor makes the first write of a claim. It tries once: a new pod's way knows better how to wait for the cluster.
func (p *placement) createSecretFor(ctx context.Context, pod *podcache.Pod, objects jobpod.Objects) error {
	e := p.executor
	ctx, cancel := context.WithTimeout(ctx, slowReplyThreshold)
	defer cancel()
	if err := e.lease.Check(); err != nil {
		return errors.Join(errClaimRefused, err)
	}
	e.warmPods.BeginClaim(pod)
	objects.Pod.UID = pod.UID
	err := e.cache.Client.Do(ctx, kubeapi.Request{Call: kubeapi.CreateSecret, Body: jobpod.Secrets(objects.Pod, objects.SecretData)[0]})
	switch {
	case err == nil:
		return nil
	case apierrors.IsAlreadyExists(err):
		return errPodTaken
	}
	return errors.Join(errClaimRefused, err)
}

// patchClaim makes the second write. It leaves mayHavePlan false only if that has failed for certain.
func (p *placement) patchClaim(ctx context.Context, pod *podcache.Pod, patch []byte) (*corev1.Pod, error) {
	var claimed corev1.Pod
	request := kubeapi.Request{Call: kubeapi.ClaimWarmPod, Name: pod.Name, StrategicPatch: patch, Into: &claimed}
	if err := p.executor.lease.Check(); err != nil {
		return nil, errors.Join(errClaimRefused, err)
	}
	err := p.client.Do(ctx, request)
	switch {
	case apierrors.IsNotFound(err):
		return nil, errPodTaken
	case err != nil && (!kubeapi.IsServerError(err) || apierrors.IsTooManyRequests(err)):
		return nil, errors.Join(errClaimRefused, err)
	}
	p.mayHavePlan = true
	if err == nil {
		return &claimed, nil
	}

	// It may have landed, or may yet. If the pod can be deleted as it was, it has not; otherwise the same patch again gets the answer.
	finalErr := p.createWithRetry(ctx, func() error {
		if p.deleteIfIdle(ctx, pod) {
			p.mayHavePlan = false
			return nil
		}
		return p.client.Do(ctx, request)
	})
	if !p.mayHavePlan || finalErr != nil && p.deleteIfIdle(ctx, pod) {
		p.mayHavePlan = false
		return nil, errors.Join(errClaimRefused, err)
	}
	return &claimed, finalErr
}

// deleteIfIdle reports whether the job's warm pod has been deleted with no claim, by this call or before.
func (p *placement) deleteIfIdle(ctx context.Context, pod *podcache.Pod) bool {
	if err := p.cache.DeleteIdle(ctx, pod); err != nil {
		return false
	}
	isSeen := func(*podcache.Pod) bool { return true } // a tracker shows no pod that is still idle
	return p.awaitState(podcache.WatchLag, isSeen).WasDeletedIdle()
}

// abandonWarmPod deletes a pod that has the job's Secret and was not claimed. If that fails, its helper gives up once it finds the Secret.
func (p *placement) abandonWarmPod(ctx context.Context) {
	p.removeAfterFailedCreate(ctx)
	p.isDone = false
	p.Key = podcache.Key{}
	p.uid = ""
	p.tracker = nil
}
