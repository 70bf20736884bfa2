package kubernetes

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

func TestAPodSaysWhatItWaitsForAtEachStepWithoutARequest(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.pauseKubelet()
		m := c.startManager()
		waiting := m.run(1)
		m.requests()
		wantDelay := func(after time.Duration, want string) {
			t.Helper()
			advance(after)
			wantText(t, m.observer.Delay().LogLine(), want)
		}

		c.editPod(1, func(pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "0/1 nodes match."}}
		})
		wantDelay(0, "Waiting for a node: 0/1 nodes match. Check")
		c.editPod(1, schedulePod)
		advance(time.Second)
		wantEqual(t, "the delay of a pod that has just got its node", m.observer.Delay(), job.Delay{})
		wantDelay(usualStartTime, "Waiting for its pod: node node-1 is setting it up, or pulling berth:1, alpine:3")
		wantEqual(t, "the requests", m.requests(), nil)

		c.resumeKubelet()
		advance(time.Second)
		wantEqual(t, "the delay of a pod that runs", m.observer.Delay(), job.Delay{})
		c.complete(waiting)
	})
}

func TestTheManagerKeepsTheLogWhileTheBuildImageIsNotPulled(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.pauseKubelet()
		m := c.startManager()
		m.run(1)
		m.requests()
		c.editPod(1, func(pod *corev1.Pod) {
			startContainers(pod)
			setState(pod, jobpod.BuildName, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "i/o timeout"}})
		})
		advance(20 * time.Second)
		wantText(t, m.observer.Delay().LogLine(), `Waiting for the registry: the image "alpine:3"`)
		wantEqual(t, "the requests", m.requests(), nil)
	})
}

func TestAnAgentThatHasTheLogIsToldOnceWhyAnImageIsNotPulled(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.pauseKubelet()
		m := c.startManager(`pod_spec = [{patch = "containers: [{name: proxy, image: 'proxy:1'}]"}]`)
		m.run(1)
		m.requests()
		for _, port := range []string{"40001", "40002"} {
			c.editPod(1, func(pod *corev1.Pod) {
				startContainers(pod)
				failing := &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "read tcp 10.0.0.1:" + port + ": i/o timeout"}
				setState(pod, "proxy", corev1.ContainerState{Waiting: failing})
			})
			advance(20 * time.Second)
		}
		delay := m.observer.Delay()
		wantEqual(t, "the reason", delay.Reason, gitlab.ImagePullFailure)
		wantEqual(t, "the cause", delay.Cause, job.CauseRegistry)
		wantText(t, c.pod(1).Annotations[jobpod.DelayAnnotation], `Waiting for the registry: the image "proxy:1"`)
		wantEqual(t, "the requests", m.requests(), []string{"patch pods"})
	})
}

func TestPodsThatWaitForAVolumeReadEventsWithinTheBudget(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.pauseKubelet()
		m := c.startManager("volumes.secret = [{name = 'keys', mount_path = '/keys'}]")
		const jobs = 10
		for jobID := range int64(jobs) {
			m.place(jobID + 1)
			c.editPod(jobID+1, schedulePod)
			must(t, c.Create(&corev1.Event{
				ObjectMeta:     metav1.ObjectMeta{Name: c.pod(jobID + 1).Name, Namespace: testNamespace},
				InvolvedObject: corev1.ObjectReference{UID: c.pod(jobID + 1).UID},
				Type:           corev1.EventTypeWarning,
				Reason:         "FailedMount",
				Message:        `secret "keys" not found`,
			}))
			if jobID == 0 {
				advance(usualStartTime + time.Second)
				wantText(t, m.observer.Delay().LogLine(), `Waiting for a volume: node node-1 reports FailedMount: secret "keys" not found`)
			}
		}
		m.requests()
		advance(30 * time.Second)
		wantEqual(t, "the requests", m.requests(), []string{"list events", "list events"})
	})
}
