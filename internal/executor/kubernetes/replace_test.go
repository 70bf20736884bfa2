package kubernetes

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/job"
)

// failPull starts all of a pod's containers but one, whose registry is down.
func failPull(container string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		startContainers(pod)
		pod.Status.Phase = corev1.PodPending
		setState(pod, container, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "503 Service Unavailable"}})
	}
}

func pullPoliciesOf(pod *corev1.Pod) (policies []corev1.PullPolicy) {
	for _, container := range pod.Spec.Containers {
		policies = append(policies, container.ImagePullPolicy)
	}
	return policies
}

func TestAServiceFallsBackToItsNextPullPolicyOnlyOnProofThatNothingRan(t *testing.T) {
	unstarted := string(job.Outcome{Interrupted: true, Unstarted: true, Failure: job.AsFailure(job.ErrInterrupted)}.Encode())
	for name, exitCode := range map[string]int32{"the helper's exit code proves it": job.ExitUnstarted, "an outcome does not": 0} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				m := c.startManager(`pull_policy = ["always", "if-not-present"]`)
				c.pauseKubelet()
				j := m.place(1, withDatabase)
				c.editPod(1, failPull("db"))
				advance(time.Second)
				c.editPod(1, exit(jobpod.HelperName, exitCode, unstarted))
				advance(time.Second)
				if exitCode != job.ExitUnstarted {
					wantFailure(t, j.result(), job.CauseRegistry, "503 Service Unavailable")
					wantEqual(t, "whether it is proved never to have run", j.NeverRan(), false)
					j.remove()
					return
				}

				wantEqual(t, "the policies", pullPoliciesOf(c.pod(1)), []corev1.PullPolicy{corev1.PullAlways, corev1.PullAlways, corev1.PullIfNotPresent})
				wantText(t, m.jobLog.String(), `Trying the pull policy if-not-present, since the image "postgres:17" for the db container cannot be pulled`)
				c.editPod(1, failPull("db")) // with no policy left, the kubelet has until poll_timeout
				advance(10 * time.Second)
				j.wantStillWaiting()
				c.resumeKubelet()
				advance(time.Second)
				c.complete(j)
			})
		})
	}
}
