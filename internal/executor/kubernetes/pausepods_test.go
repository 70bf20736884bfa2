package kubernetes

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/pausepods"
)

const idlePausePods = "[[runners.kubernetes.autoscaler.policy]]\nidle_count = 2"

// replicas returns the replicas of each Deployment.
func (c *fakeCluster) replicas() []int32 {
	var replicas []int32
	for _, deployment := range kubefake.List[*appsv1.Deployment](c.Server) {
		replicas = append(replicas, *deployment.Spec.Replicas)
	}
	return replicas
}

func TestPausePodsAreKeptUntilTheEntryRetires(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager(idlePausePods)
		m.requests()
		advance(time.Minute)
		wantEqual(t, "the replicas", c.replicas(), []int32{2})
		wantEqual(t, "the requests while nothing changes", m.requests(), nil)

		m.StopIntake()
		advance(pausepods.ReconcileInterval)
		wantEqual(t, "the replicas after Retire", c.replicas(), []int32{0})
		m.exit()
		wantEqual(t, "the replicas after Close", c.replicas(), nil)
	})
}

func TestPausePodsGoWithAKilledManagersLease(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.startManager(idlePausePods).kill()
		wantEqual(t, "the replicas", c.replicas(), []int32{2})
		adoptFor(time.Minute, c.startManager())
		wantEqual(t, "the replicas after the takeover", c.replicas(), nil)
	})
}

func TestPausePodsAreScaledThoughTheReplyToTheirCreateWasLost(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.newManager(idlePausePods)
		m.api.Inject(kubefake.Fault{Request: "create deployments", Times: 1, LoseReply: true})
		m.open().requests()
		advance(time.Minute)
		wantEqual(t, "the requests", m.requests(), []string{"create deployments", "patch deployments"})
	})
}

func TestPausePodsGiveWayAsAQuotaFills(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourceRequestsCPU, "4")
		c.startManager(idlePausePods)
		must(t, c.Create(otherPod("pause-pods", "2")))
		must(t, c.Create(otherPod("database", "1")))
		advance(pausepods.ReconcileInterval)
		wantEqual(t, "the replicas", c.replicas(), []int32{1})
	})
}

func TestAnEntryWhoseQuotaCannotHoldItsPausePodsDoesNotOpen(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourceRequestsCPU, "3")
		_, err := c.newManager(idlePausePods).openExecutor(testOwner)
		wantError(t, err, "its 3 cannot hold 2 of them and the jobs that replace them")
		wantEqual(t, "the replicas", c.replicas(), nil)
	})
}

func TestTheMissingPriorityClassOfPausePodsIsCreated(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		var tries atomic.Int64
		c.Admit(func(pod *corev1.Pod) error {
			if pod.Spec.PriorityClassName == jobpod.PausePriorityClass && tries.Add(1) <= 2 { // admission sees a new class a moment late
				return errors.New("no PriorityClass with name " + jobpod.PausePriorityClass + " was found")
			}
			return nil
		})
		c.startManager(idlePausePods)
		classes := kubefake.List[*schedulingv1.PriorityClass](c.Server)
		if len(classes) != 1 || classes[0].Value != -1 {
			t.Errorf("got the classes %v, want one with the value -1", classes)
		}
		wantEqual(t, "the replicas", c.replicas(), []int32{2})
	})
}

func TestPausePodsThatJobsCouldNotPreemptAreRefused(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.Admit(func(pod *corev1.Pod) error {
			pod.Spec.Priority = new(int32(0))
			return nil
		})
		_, err := c.newManager(idlePausePods).openExecutor(testOwner)
		wantError(t, err, "jobs could not preempt the pause pods")
	})
}
