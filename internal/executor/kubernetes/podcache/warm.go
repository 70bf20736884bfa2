package podcache

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/job"
)

// NoPlanLag is how long after a claim a pod's status may take to show that its helper has got no Plan.
// A kubelet that misses the claim passes it on only at its next periodic sync, so the one sure limit is the helper's own wait.
const NoPlanLag = job.MaxWarmIdle + time.Minute

// WarmState is what only a warm pod has.
type WarmState struct {
	// Shape is its jobpod.WarmShapeLabel.
	Shape string
	// Image is the one that its build container began with, and PullsAlways that container's policy.
	Image       string
	PullsAlways bool
	// Logins is its jobpod.WarmLoginsAnnotation.
	Logins string
	// SeenAt is when this manager first saw it, and ChangedAt when it last saw it change.
	SeenAt, ChangedAt time.Time

	version string
	isReady bool
	// claim is empty while the pod is idle.
	claim     job.WarmClaim
	claimedAt time.Time
	// replacementFailed means that the first build container has been stopped, and no other has followed.
	replacementFailed bool
}

// newWarmState returns nil for a pod that was never warm.
func newWarmState(pod *corev1.Pod, before *WarmState, now time.Time) *WarmState {
	shape := pod.Labels[jobpod.WarmShapeLabel]
	if shape == "" {
		return nil
	}
	state := &WarmState{
		Shape:       shape,
		Image:       pod.Annotations[jobpod.WarmImageAnnotation],
		PullsAlways: jobpod.PullsAlways(pod),
		Logins:      pod.Annotations[jobpod.WarmLoginsAnnotation],
		SeenAt:      now,
		ChangedAt:   now,
		version:     pod.ResourceVersion,
		claim:       job.WarmClaim(pod.Annotations[jobpod.WarmClaimAnnotation]),
	}
	if before != nil {
		state.SeenAt = before.SeenAt
	}
	state.claimedAt, _ = time.Parse(time.RFC3339Nano, pod.Annotations[jobpod.ClaimedAtAnnotation])
	// A node that stops answering has its pods marked as not ready, though their containers still show as running.
	state.isReady = slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
	return state
}

// isToBeReplaced reports whether a status is that of a build container which is not the job's, since the job has another image.
func (w *WarmState) isToBeReplaced(build corev1.ContainerStatus) bool {
	return w != nil && w.claim == job.ReplaceBuild && build.RestartCount == 0
}

// IsIdle reports whether this is a warm pod that no job has claimed. It is false for nil.
func (p *Pod) IsIdle() bool { return p != nil && p.Warm != nil && p.Warm.claim == "" }

// IsClaimable reports whether an idle pod could run a job now.
func (p *Pod) IsClaimable() bool {
	return p.IsIdle() && p.Warm.isReady && !p.Ended() && !p.Terminating() && p.disruption == ""
}

// ClaimFor returns the claim with which a job of that image could take an idle pod.
// It is false if the policy asks for a pull, and the image is the one that is running, which the kubelet would not pull again.
func (p *Pod) ClaimFor(image string) (_ job.WarmClaim, ok bool) {
	if image != p.Warm.Image && image != p.Container(jobpod.BuildName).Image { // admission may have rewritten it
		return job.ReplaceBuild, true
	}
	return job.KeepBuild, !p.Warm.PullsAlways
}

// MayLackPlan reports whether a warm pod has been claimed so lately that it may yet prove never to have run.
func (p *Pod) MayLackPlan(now time.Time) bool {
	return p.Warm != nil && now.Sub(p.Warm.claimedAt).Abs() < NoPlanLag
}

// WasDeletedIdle reports whether a warm pod is known to have been deleted with no claim. It is false for nil.
func (p *Pod) WasDeletedIdle() bool { return p.IsIdle() && p.Deleted && !p.deletionMissed }

// GaveUpWhileWarm reports whether a warm pod's helper has ended before it ran anything, as it does if it gets no Plan.
func (p *Pod) GaveUpWhileWarm() bool { return p.Warm != nil && p.helperExitedUnstarted() }

// CouldNotChangeImage reports whether the kubelet has failed to start the job's image. It tries only once, and the status does not say why.
func (p *Pod) CouldNotChangeImage() bool { return p.Warm != nil && p.Warm.replacementFailed }

// LacksNodeResources reports whether the scheduler finds no node with enough of what idle pods take up too.
func (p *Pod) LacksNodeResources() bool {
	mentions := func(text string) bool { return strings.Contains(p.unschedulable, text) }
	return p.Node == "" && slices.ContainsFunc([]string{"Insufficient cpu", "Insufficient memory", "Insufficient ephemeral-storage", "Too many pods"}, mentions)
}

// indexIdleLocked keeps the idle pods of the cache's own namespace apart, since they are few and often looked at.
func (n *Cache) indexIdleLocked(before, pod *Pod) {
	if !before.IsIdle() && !pod.IsIdle() {
		return
	}
	if pod.IsIdle() && !pod.Terminating() {
		n.idle[pod.Key] = pod
	} else {
		delete(n.idle, pod.Key)
	}
	n.idleChanged.Notify()
}

// IdlePods returns the idle warm pods of all runners, newest first, and a channel that is closed when any of them changes.
func (n *Cache) IdlePods() ([]*Pod, <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	newestFirst := func(a, b *Pod) int { return cmp.Or(b.Warm.SeenAt.Compare(a.Warm.SeenAt), cmp.Compare(a.Name, b.Name)) }
	return slices.SortedFunc(maps.Values(n.idle), newestFirst), n.idleChanged.Next()
}

// DeleteIdle deletes an idle pod, and does nothing if that has changed since it was seen: it may have been claimed.
// It then waits briefly until the cache shows either.
func (n *Cache) DeleteIdle(ctx context.Context, pod *Pod) error {
	err := n.Client.Do(ctx, kubeapi.Request{
		Call: kubeapi.DeleteWarmPod,
		Name: pod.Name,
		Body: &metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{ResourceVersion: &pod.Warm.version}},
	})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return err
	}
	n.awaitIdle(ctx, func() bool { return n.idle[pod.Key] != pod })
	return nil
}

// AwaitCreated waits briefly until the cache shows a new warm pod.
func (n *Cache) AwaitCreated(ctx context.Context, key Key) {
	n.awaitIdle(ctx, func() bool { return n.pods[key] != nil })
}

// awaitIdle waits for at most WatchLag until a condition holds, which is checked under the lock after each change of an idle pod.
func (n *Cache) awaitIdle(ctx context.Context, condition func() bool) {
	ctx, cancel := context.WithTimeout(ctx, WatchLag)
	defer cancel()
	for {
		n.mu.Lock()
		holds := condition()
		changed := n.idleChanged.Next()
		n.mu.Unlock()
		if holds {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
