package simulation

import (
	"bytes"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// kubeletInterval is the least time between two looks at the cluster.
	kubeletInterval = 100 * time.Millisecond
	// maxKubeletLag bounds how long a pod waits for its node, and how long a status is behind what has happened.
	maxKubeletLag = 1500 * time.Millisecond
)

// startKubelet plays the scheduler, the kubelet and the garbage collector, until the function that it returns is called.
func (s *simulation) startKubelet() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		random := rand.New(rand.NewPCG(s.seed, 1))
		terminators := map[types.UID]context.CancelFunc{}
		for backoff.Sleep(ctx, kubeletInterval) {
			changed := s.cluster.Changed()
			secrets := kubefake.List[*corev1.Secret](s.cluster) // first, so that each one's owner is in the next list unless it has gone
			alive := map[types.UID]bool{}
			for _, pod := range kubefake.List[*corev1.Pod](s.cluster) {
				alive[pod.UID] = pod.DeletionTimestamp == nil
				if terminators[pod.UID] != nil {
					continue
				}
				var untilDeleted context.Context
				untilDeleted, terminators[pod.UID] = context.WithCancel(ctx)
				worker := &podWorker{simulation: s, pod: pod, lag: upTo(random, maxKubeletLag)}
				running.Go(func() { worker.run(untilDeleted) })
			}
			for uid, terminate := range terminators {
				if !alive[uid] {
					terminate()
				}
			}
			s.collectGarbage(secrets, alive)
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// collectGarbage deletes the Secrets that were created after their pods had gone.
func (s *simulation) collectGarbage(secrets []*corev1.Secret, pods map[types.UID]bool) {
	for _, secret := range secrets {
		for _, owner := range secret.OwnerReferences {
			if _, exists := pods[owner.UID]; owner.Kind == "Pod" && !exists {
				_ = s.cluster.Delete("secrets", secret.Namespace, secret.Name, 0) // it may just have gone
			}
		}
	}
}

// podWorker runs one pod. Its context ends soon after the pod is deleted, with or without a grace period.
type podWorker struct {
	*simulation
	pod *corev1.Pod
	lag time.Duration
}

func (w *podWorker) run(ctx context.Context) {
	if backoff.Sleep(ctx, w.lag) {
		w.update(func(pod *corev1.Pod) { pod.Spec.NodeName = "node-1" })
		if w.pod.Labels[jobpod.WarmShapeLabel] != "" {
			w.runWarm(ctx)
		} else {
			w.runCold(ctx)
		}
	}
	<-ctx.Done()
	w.update(func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
	if w.latest() != nil {
		_ = w.cluster.Delete("pods", w.pod.Namespace, w.pod.Name, 0) // it may just have gone
	}
}

// runCold starts the containers once the Secret exists. The job is under way before the pod's status says so.
func (w *podWorker) runCold(ctx context.Context) {
	var plan *job.Plan
	for plan = w.plan(); plan == nil; plan = w.plan() {
		if !backoff.Sleep(ctx, time.Second) {
			return
		}
	}
	var reporting sync.WaitGroup
	reporting.Go(func() {
		time.Sleep(w.lag)
		w.update(setRunning)
	})
	outcome := w.runAgent(ctx, plan)
	reporting.Wait()
	w.exitHelper(0, string(outcome.Encode()))
}

// runWarm waits for both the claim and the Secret, as the helper of a warm pod does.
func (w *podWorker) runWarm(ctx context.Context) {
	w.update(setRunning)
	deadline := time.Now().Add(job.MaxWarmIdle)
	var changed <-chan struct{}
	for time.Now().Before(deadline) && backoff.Sleep(ctx, kubeletInterval) {
		if isUnchanged(changed) {
			continue
		}
		changed = w.cluster.Changed()
		pod := w.latest()
		isClaimed := pod != nil && pod.Annotations[jobpod.WarmClaimAnnotation] != ""
		plan := w.plan()
		if isClaimed && plan != nil {
			w.exitHelper(0, string(w.runAgent(ctx, plan).Encode()))
			return
		}
		if (isClaimed || plan != nil) && time.Until(deadline) > job.WarmPlanTimeout {
			deadline = time.Now().Add(job.WarmPlanTimeout)
		}
	}
	w.exitHelper(job.ExitUnstarted, "nothing of a job has run in this warm pod")
}

// isUnchanged reports whether nothing was written since the cluster gave out that channel, which may be nil. It saves copying what is known.
func isUnchanged(changed <-chan struct{}) bool {
	select {
	case <-changed:
		return false
	default:
		return changed != nil
	}
}

// plan returns nil while the pod has no Secret.
func (w *podWorker) plan() *job.Plan {
	secret, found := kubefake.Get[*corev1.Secret](w.cluster, "secrets", w.pod.Namespace, w.pod.Name)
	if !found {
		return nil
	}
	plan, err := job.DecodePlan(bytes.NewReader(secret.Data[jobpod.PlanKey]))
	if err != nil {
		w.t.Errorf("the Secret %s: %v", secret.Name, err)
	}
	return plan
}

// latest returns nil once the pod has gone.
func (w *podWorker) latest() *corev1.Pod {
	pod, found := kubefake.Get[*corev1.Pod](w.cluster, "pods", w.pod.Namespace, w.pod.Name)
	if !found || pod.UID != w.pod.UID {
		return nil
	}
	return pod
}

func (w *podWorker) update(edit func(*corev1.Pod)) {
	_ = w.cluster.UpdatePod(w.pod.Namespace, w.pod.Name, func(pod *corev1.Pod) { // it may have gone
		if pod.UID == w.pod.UID {
			edit(pod)
		}
	})
}

func (w *podWorker) exitHelper(code int32, message string) {
	time.Sleep(w.lag)
	w.update(func(pod *corev1.Pod) {
		for i, container := range pod.Status.ContainerStatuses {
			if container.Name == jobpod.HelperName {
				pod.Status.ContainerStatuses[i].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Message: message}}
			}
		}
		pod.Status.Conditions = nil
	})
}

func setRunning(pod *corev1.Pod) {
	pod.Status.Phase = corev1.PodRunning
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name:        container.Name,
			ContainerID: "containerd://" + container.Name,
			State:       corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		})
	}
}
