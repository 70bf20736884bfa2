package kubernetes

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	testNamespace = "ci"
	testNode      = "node-1"
	// kubeletDelay is how long the fake kubelet takes to act on a change.
	kubeletDelay = 100 * time.Millisecond
)

// fakeCluster is an API server with a scheduler and a kubelet, which plays the jobs' agents too.
type fakeCluster struct {
	*kubefake.Server
	t *testing.T

	mu sync.Mutex
	// kubeletPaused leaves all pods to the test.
	kubeletPaused bool
	// starts counts the agents that have started, by job.
	starts map[int64]int
	// servedJobs has the job that each warm pod has run.
	servedJobs map[string]int64
}

// inCluster runs a test on a fake clock. It fails if a goroutine outlives the test.
func inCluster(t *testing.T, test func(t *testing.T, c *fakeCluster)) {
	t.Helper()
	t.Setenv("HOME", t.TempDir()) // so that no Docker config is found
	t.Setenv("DOCKER_CONFIG", "")
	synctest.Test(t, func(t *testing.T) {
		c := &fakeCluster{Server: kubefake.NewServer(), t: t, starts: map[int64]int{}, servedJobs: map[string]int64{}}
		go c.runKubelet(t.Context())
		test(t, c)
	})
}

// advance moves the fake clock on, and lets everything that is then due happen.
func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (c *fakeCluster) runKubelet(ctx context.Context) {
	for backoff.Sleep(ctx, kubeletDelay) {
		changed := c.Changed()
		c.syncPods()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// syncPods starts the pods whose Secret exists, and ends those that are terminating. A pod may go at any moment, so errors are ignored.
func (c *fakeCluster) syncPods() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kubeletPaused {
		return
	}
	secrets := kubefake.List[*corev1.Secret](c.Server)
	for _, pod := range kubefake.List[*corev1.Pod](c.Server) {
		hasSecret := slices.ContainsFunc(secrets, func(secret *corev1.Secret) bool { return secret.Name == pod.Name })
		switch {
		case pod.DeletionTimestamp == nil && pod.Labels[jobpod.WarmShapeLabel] != "":
			c.syncWarmPodLocked(pod, hasSecret)
		case pod.DeletionTimestamp != nil:
			interrupted := job.Outcome{Interrupted: true, Failure: job.Failf(gitlab.SystemFailure, "%v", job.ErrInterrupted)}
			code := int32(1)
			if pod.Labels[jobpod.WarmShapeLabel] != "" && c.servedJobs[pod.Name] == 0 {
				code = job.ExitUnstarted
			}
			_ = c.UpdatePod(pod.Namespace, pod.Name, exit(jobpod.HelperName, code, string(interrupted.Encode())))
			_ = c.Delete("pods", pod.Namespace, pod.Name, 0)
		case pod.Status.Phase == corev1.PodPending && hasSecret:
			if c.UpdatePod(pod.Namespace, pod.Name, startContainers) == nil {
				c.starts[jobOf(pod)]++
			}
		}
	}
}

func (c *fakeCluster) pauseKubelet() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kubeletPaused = true
}

func (c *fakeCluster) resumeKubelet() {
	c.mu.Lock()
	c.kubeletPaused = false
	c.mu.Unlock()
	c.syncPods()
}

func (c *fakeCluster) startsOf(jobID int64) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.starts[jobID]
}

func jobOf(object metav1.Object) int64 {
	id, _ := strconv.ParseInt(object.GetLabels()[jobpod.JobLabel], 10, 64)
	return id
}

func schedulePod(pod *corev1.Pod) { pod.Spec.NodeName = testNode }

func startContainers(pod *corev1.Pod) {
	schedulePod(pod)
	pod.Status.Phase = corev1.PodRunning
	for _, container := range pod.Spec.Containers {
		setState(pod, container.Name, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
	}
}

// exit returns the edit that ends one container.
func exit(container string, code int32, message string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		terminated := &corev1.ContainerStateTerminated{ExitCode: code, Reason: "Error", Message: message}
		if code == 0 {
			terminated.Reason = "Completed"
		}
		setState(pod, container, corev1.ContainerState{Terminated: terminated})
	}
}

func setState(pod *corev1.Pod, container string, state corev1.ContainerState) {
	status := corev1.ContainerStatus{Name: container, State: state}
	if state.Waiting == nil {
		status.ContainerID = "containerd://" + container
	}
	others := slices.DeleteFunc(pod.Status.ContainerStatuses, func(other corev1.ContainerStatus) bool { return other.Name == container })
	pod.Status.ContainerStatuses = append(slices.Clone(others), status)
}

func (c *fakeCluster) podsOf(jobID int64) []*corev1.Pod {
	return slices.DeleteFunc(kubefake.List[*corev1.Pod](c.Server), func(pod *corev1.Pod) bool { return jobOf(pod) != jobID })
}

// pod returns the job's only pod.
func (c *fakeCluster) pod(jobID int64) *corev1.Pod {
	c.t.Helper()
	pods := c.podsOf(jobID)
	if len(pods) != 1 {
		c.t.Fatalf("job %d has %d pods, want 1", jobID, len(pods))
	}
	return pods[0]
}

// editPod changes the job's only pod.
func (c *fakeCluster) editPod(jobID int64, edit func(*corev1.Pod)) {
	c.t.Helper()
	pod := c.pod(jobID)
	must(c.t, c.UpdatePod(pod.Namespace, pod.Name, edit))
}

func (c *fakeCluster) deletePod(jobID, graceSeconds int64) {
	c.t.Helper()
	pod := c.pod(jobID)
	must(c.t, c.Delete("pods", pod.Namespace, pod.Name, graceSeconds))
}

// finish has the job's agent write its outcome and exit.
func (c *fakeCluster) finish(jobID int64, outcome job.Outcome) {
	c.t.Helper()
	c.editPod(jobID, exit(jobpod.HelperName, 0, string(outcome.Encode())))
}

func (c *fakeCluster) isRunning(jobID int64) bool {
	return slices.ContainsFunc(c.podsOf(jobID), func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
			return status.Name == jobpod.HelperName && status.State.Running != nil
		})
	})
}

// objectsOf names the job's pods and Secrets.
func (c *fakeCluster) objectsOf(jobID int64) []string {
	var names []string
	for _, pod := range c.podsOf(jobID) {
		names = append(names, "pod "+pod.Name)
	}
	for _, secret := range kubefake.List[*corev1.Secret](c.Server) {
		if jobOf(secret) == jobID {
			names = append(names, "secret "+secret.Name)
		}
	}
	return names
}

func (c *fakeCluster) wantNoObjects(jobID int64) {
	c.t.Helper()
	if left := c.objectsOf(jobID); len(left) > 0 {
		c.t.Errorf("job %d has left %q", jobID, left)
	}
}

// leases returns all Leases by name.
func (c *fakeCluster) leases() map[string]*coordinationv1.Lease {
	byName := map[string]*coordinationv1.Lease{}
	for _, lease := range kubefake.List[*coordinationv1.Lease](c.Server) {
		byName[lease.Name] = lease
	}
	return byName
}

func (c *fakeCluster) leaseNames() []string { return slices.Sorted(maps.Keys(c.leases())) }

// setQuota creates the quota "jobs", which limits one resource.
func (c *fakeCluster) setQuota(name corev1.ResourceName, hard string) {
	c.t.Helper()
	must(c.t, c.Create(&corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "jobs", Namespace: testNamespace},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{name: resource.MustParse(hard)}},
	}))
}

// otherPod returns a pod that is no job's, and requests that much CPU.
func otherPod(name, cpu string) *corev1.Pod {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: testNamespace},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: requests}}}},
	}
}
