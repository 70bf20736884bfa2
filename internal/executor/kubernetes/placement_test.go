package kubernetes

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/job"
)

// rejectAtNode is what a kubelet says of a pod that it has no room for.
func rejectAtNode(pod *corev1.Pod) {
	schedulePod(pod)
	pod.Status.Phase = corev1.PodFailed
	pod.Status.Reason = "OutOfcpu"
}

func markDisrupted(reason string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason}}
	}
}

func holdBuildContainer(reason, message string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		schedulePod(pod)
		setState(pod, jobpod.BuildName, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}})
	}
}

func TestAJobReportsItsNodeAndItsSizeAsAdmitted(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.Admit(injectSidecar)
		running := c.startManager(`memory_request = "1Gi"`).run(1)
		c.complete(running)
		wantEqual(t, "the node", running.Node(), testNode)
		want := executor.Size{MilliCPU: 2000, MemoryBytes: 1 << 30, BuildRequests: executor.Requests{MilliCPU: 1000, MemoryBytes: 1 << 30}}
		wantEqual(t, "the size", executor.SizeOf(running.Placement), want)
	})
}

func TestAJobIsPlacedAgainOnProofThatItsPodNeverRan(t *testing.T) {
	for name, losePod := range map[string]func(*fakeCluster){
		"its kubelet rejects it":             func(c *fakeCluster) { c.editPod(1, rejectAtNode) },
		"it is deleted before it has a node": func(c *fakeCluster) { c.deletePod(1, 30) },
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				c.pauseKubelet()
				running := c.startManager().run(1)
				losePod(c)
				advance(time.Second)
				wantEqual(t, "the next pod", c.pod(1).Name, jobpod.Name(testOwner, 1, 2))

				c.resumeKubelet()
				c.complete(running)
			})
		})
	}
}

func TestAJobThatMayHaveRunIsNeverPlacedAgain(t *testing.T) {
	for _, test := range []struct {
		name    string
		losePod func(*fakeCluster, *fakeManager)
		cause   job.Cause
		want    string
	}{
		{"it is deleted while it runs", func(c *fakeCluster, _ *fakeManager) {
			c.resumeKubelet()
			c.deletePod(1, 30)
		}, job.CauseDeleted, "was deleted while the job needed it"},
		{"it is evicted while it runs", func(c *fakeCluster, _ *fakeManager) {
			c.resumeKubelet()
			c.editPod(1, markDisrupted("EvictionByEvictionAPI"))
			c.deletePod(1, 30)
		}, job.CauseEvicted, "was evicted from node node-1"},
		{"it is deleted by force from a node that has said nothing", func(c *fakeCluster, _ *fakeManager) {
			c.editPod(1, schedulePod)
			c.deletePod(1, 0)
		}, job.CauseDeleted, "was deleted while the job needed it"},
		{"its node is lost, and never confirms the deletion", func(c *fakeCluster, _ *fakeManager) {
			c.editPod(1, schedulePod)
			c.editPod(1, markDisrupted("DeletionByTaintManager"))
			c.deletePod(1, 30)
		}, job.CauseNodeLost, "lost its node node-1"},
		{"it starts and goes while the watch is broken", func(c *fakeCluster, m *fakeManager) {
			m.api.Disconnect()
			c.resumeKubelet()
			c.deletePod(1, 0)
			c.Compact()
			m.api.Reconnect()
		}, job.CauseDeleted, "was deleted while the job needed it"},
	} {
		t.Run(test.name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				c.pauseKubelet()
				m := c.startManager()
				running := m.run(1)
				m.requests()
				test.losePod(c, m)

				wantFailure(t, running.result(), test.cause, test.want)
				wantEqual(t, "NeverRan", running.NeverRan(), false)
				running.remove()
				wantEqual(t, "further creates", count(m.requests(), "create pods"), 0)
				c.wantNoObjects(1)
			})
		})
	}
}

func TestAJobWhosePodsAreAllRejectedFailsWithinPollTimeout(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager("poll_timeout = 20")
		c.Admit(func(pod *corev1.Pod) error {
			rejectAtNode(pod)
			return nil
		})
		began := time.Now()
		running := m.place(1)
		wantFailure(t, running.result(), job.CauseEvicted, "was ended by node node-1 (OutOfcpu)")
		if took, creates := time.Since(began), count(m.requests(), "create pods"); took > 20*time.Second || creates < 3 || creates > 15 {
			t.Errorf("%d pods were created in %s", creates, took)
		}
		wantEqual(t, "NeverRan", running.NeverRan(), true)
	})
}

func TestWaitOutlastsTheAgentOfAPodThatWasDeletedByForce(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		running := c.startManager().run(1)
		c.deletePod(1, 0)
		advance(2 * time.Second) // a kubelet always allows this long
		running.wantStillWaiting()
		wantFailure(t, running.result(), job.CauseDeleted, "was deleted")
	})
}

func TestAStoppedJobKeepsTheResultThatItsAgentHasReported(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		running := c.startManager().run(1)
		c.pauseKubelet()
		running.cancel(job.Canceled())
		advance(time.Second)
		wantEqual(t, "the grace period", c.pod(1).DeletionGracePeriodSeconds, new(int64(5)))
		c.complete(running)
	})
}

func TestAPodThatDoesNotStartFailsItsJobWithTheCause(t *testing.T) {
	unschedulable := func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "0/3 nodes are available."}}
	}
	for _, test := range []struct {
		name  string
		state func(*corev1.Pod)
		after time.Duration
		cause job.Cause
		want  string
	}{
		{"no node fits", unschedulable, pollTimeout, job.CauseUnschedulable, "no node was found for it: 0/3 nodes are available."},
		{"the registry limits its pulls", holdBuildContainer("ErrImagePull", "toomanyrequests"), pollTimeout, job.CauseRegistry, "toomanyrequests"},
		{"its image does not exist", holdBuildContainer("ErrImagePull", "alpine:3: not found"), 0, job.CauseImage, `the image "alpine:3" for the build container cannot be pulled`},
		{"a container cannot be created", holdBuildContainer("CreateContainerConfigError", "image will run as root"), 20 * time.Second, "", "cannot be created: image will run as root"},
		{"its node gives no reason", schedulePod, pollTimeout, job.CauseStartTimeout, "node node-1 was still setting it up. There is no warning"},
	} {
		t.Run(test.name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				c.pauseKubelet()
				running := c.startManager().place(1)
				c.editPod(1, test.state)
				if test.after > 0 {
					advance(test.after - time.Second)
					wantEqual(t, "the deletion before its time", c.pod(1).DeletionTimestamp, nil)
				}
				advance(3 * time.Second)
				if pods := c.podsOf(1); len(pods) > 0 && pods[0].DeletionTimestamp == nil {
					t.Error("the pod was not stopped in time")
				}
				wantFailure(t, running.result(), test.cause, test.want)
			})
		})
	}
}

func TestEventsAreReadForOnlyTheFirstFiveStuckPods(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.pauseKubelet()
		m := c.startManager("poll_timeout = 10")
		var jobs []*fakeJob
		for id := int64(1); id <= 6; id++ {
			jobs = append(jobs, m.run(id))
			c.editPod(id, schedulePod)
			must(t, c.Create(&corev1.Event{
				ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprint("event-", id), Namespace: testNamespace},
				InvolvedObject: corev1.ObjectReference{UID: c.pod(id).UID},
				Type:           corev1.EventTypeWarning,
				Reason:         "FailedMount",
				Message:        fmt.Sprintf("volume %d is missing", id),
			}))
		}
		wantFailure(t, jobs[4].result(), job.CauseStartTimeout, "FailedMount: volume 5 is missing")
		wantFailure(t, jobs[5].result(), job.CauseStartTimeout, "Its events were not read")
		wantEqual(t, "the lists of events", count(m.requests(), "list events"), 5)
	})
}

func TestABuildContainerThatEndsEarlyFailsItsJobWithItsLastLines(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		running := c.startManager().run(1)
		c.SetLog(testNamespace, c.pod(1).Name, jobpod.BuildName, "usage: tool "+tokenOf(1)+"\nhalf a line")
		c.editPod(1, exit(jobpod.BuildName, 0, ""))
		outcome := running.result()
		wantFailure(t, outcome, "", "ended with exit code 0 before the job did")
		wantEqual(t, "the message's end", outcome.Failure.Message[len(outcome.Failure.Message)-21:], "\nusage: tool [MASKED]")
	})
}

func TestAServicesDeathIsPassedToTheAgentOnce(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		running := m.run(1, withDatabase)
		m.requests()
		m.api.Inject(kubefake.Fault{Request: "patch pods", Times: 1, Err: errUnavailable})
		c.editPod(1, exit("db", 1, "no password for "+tokenOf(1)))
		advance(time.Minute)

		annotations := c.pod(1).Annotations
		wantText(t, annotations[jobpod.NoticeAnnotation], "no password for [MASKED]")
		wantText(t, job.DecodeEndedServices(annotations[jobpod.EndedServicesAnnotation])[0], "no password for [MASKED]")
		wantEqual(t, "the requests", m.requests(), []string{"patch pods", "patch pods"})

		c.editPod(1, exit(jobpod.HelperName, 2, "panic"))
		wantFailure(t, running.result(), "", "postgres:17")
	})
}

func TestServicesLogsArePassedOnOnlyWhenTheyGrow(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		m.run(1, withDatabase, withVariable("CI_DEBUG_SERVICES", "true"))
		c.SetLog(testNamespace, c.pod(1).Name, "db", "ready\n")
		advance(time.Minute)
		wantEqual(t, "the relayed log", c.pod(1).Annotations[jobpod.ServiceLogsAnnotation], "db ready\n")
		wantEqual(t, "the patches", count(m.requests(), "patch pods"), 1)
	})
}
