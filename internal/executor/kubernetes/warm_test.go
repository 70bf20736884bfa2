package kubernetes

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// missingImage is one that the fake kubelet cannot start in a warm pod.
const missingImage = "missing:1"

// syncWarmPodLocked starts a warm pod, and runs its job once it has both its claim and its Secret.
func (c *fakeCluster) syncWarmPodLocked(pod *corev1.Pod, hasSecret bool) {
	claim := job.WarmClaim(pod.Annotations[jobpod.WarmClaimAnnotation])
	_, hasServed := c.servedJobs[pod.Name]
	switch {
	case pod.Status.Phase == corev1.PodPending:
		_ = c.UpdatePod(pod.Namespace, pod.Name, func(pod *corev1.Pod) {
			startContainers(pod)
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		})
		return
	case hasServed || claim == "" || !hasSecret:
		return
	case jobpod.BuildImage(pod) == missingImage:
		c.servedJobs[pod.Name] = 0
		_ = c.UpdatePod(pod.Namespace, pod.Name, exit(jobpod.BuildName, 0, ""))
		return
	case claim == job.ReplaceBuild:
		_ = c.UpdatePod(pod.Namespace, pod.Name, restartBuild)
	}
	c.servedJobs[pod.Name] = jobOf(pod)
	c.starts[jobOf(pod)]++
}

func restartBuild(pod *corev1.Pod) {
	at := slices.IndexFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return status.Name == jobpod.BuildName })
	pod.Status.ContainerStatuses[at].RestartCount = 1
}

func (c *fakeCluster) idlePods() []*corev1.Pod {
	return slices.DeleteFunc(kubefake.List[*corev1.Pod](c.Server), func(pod *corev1.Pod) bool {
		return !strings.HasPrefix(pod.Labels[jobpod.OwnerLabel], "warm-")
	})
}

func (c *fakeCluster) wantIdle(count int) {
	c.t.Helper()
	wantEqual(c.t, "the idle pods", len(c.idlePods()), count)
}

func (c *fakeCluster) wantWarm(jobID int64, want bool) {
	c.t.Helper()
	wantEqual(c.t, "whether the job's pod was warm", c.pod(jobID).Labels[jobpod.WarmShapeLabel] != "", want)
}

// startWarmManager starts a manager, and gives its pods time to start.
func (c *fakeCluster) startWarmManager(settings ...string) *fakeManager {
	c.t.Helper()
	m := c.startManager(settings...)
	advance(3 * time.Second)
	m.requests()
	return m
}

func withImage(image string) jobOption {
	return func(payload *gitlab.Payload) { payload.Image.Name = image }
}

func TestAWarmJobCostsFourRequestsWithItsPods(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startWarmManager("warm_pods = 2")
		c.wantIdle(2)
		j := m.run(1)
		c.wantWarm(1, true)
		c.complete(j)
		c.wantIdle(2)
		wantEqual(t, "the requests", m.requests(), []string{"create secrets", "patch pods", "create pods", "delete pods"})
		wantEqual(t, "the hits", m.metric("berth_warm_pod_hits_total", "keep"), 1)
		wantEqual(t, "the status", *m.Room().WarmPods, executor.WarmPods{Ready: 2, Wanted: 2, Hits: 1, Misses: map[string]int{}})
		m.exit()
		c.wantIdle(0)
	})
}

func TestAJobThatDoesNotFitIsToldWhyAndGetsANewPod(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startWarmManager("warm_pods = 1")
		j := m.run(1, withDatabase)
		c.wantWarm(1, false)
		c.complete(j)
		wantEqual(t, "the requests", m.requests(), []string{"create pods", "create secrets", "delete pods"})
		wantText(t, m.jobLog.String(), "Not using a warm pod, since the job has services")
		wantEqual(t, "the misses", m.metric("berth_warm_pod_misses_total", "services"), 1)
	})
}

func TestAPausedManagerLeavesItsShareOfThePodsToTheOthers(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		first, second := c.startWarmManager("warm_pods = 2"), c.startWarmManager("warm_pods = 2")
		first.paused.Store(true)
		advance(3 * time.Second)
		c.wantIdle(2)
		second.paused.Store(true)
		advance(3 * time.Second)
		c.wantIdle(0)
		wantEqual(t, "the pods that are wanted", first.Room().WarmPods.Wanted, 0)
		c.complete(first.run(1))
		first.paused.Store(false)
		advance(3 * time.Second)
		c.wantIdle(2)
	})
}

func TestManagersDivideThePodsAndTakeEachOthers(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		var managers []*fakeManager
		for range 3 {
			managers = append(managers, c.startWarmManager("warm_pods = 2"))
		}
		c.wantIdle(2)
		for i, m := range managers {
			j := m.run(int64(i + 1))
			c.wantWarm(int64(i+1), true)
			c.complete(j)
		}
		managers[0].StopIntake()
		managers[1].exit()
		advance(3 * time.Second)
		c.wantIdle(2)
		for _, pod := range c.idlePods() {
			wantEqual(t, "the manager of an idle pod", pod.Labels[jobpod.ManagerLabel], managers[2].managerName)
		}
	})
}

func TestOfTwoManagersThatSeeOnePodOnlyOneGetsIt(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		first, second := c.startWarmManager("warm_pods = 1"), c.startWarmManager("warm_pods = 1")
		second.api.DelayWatches("pods", time.Second)
		winner, loser := first.place(1), second.place(2)
		advance(3 * time.Second)
		c.wantWarm(1, true)
		c.wantWarm(2, false)
		c.complete(winner)
		c.complete(loser)
	})
}

func TestAJobRunsOnceWhateverBecomesOfItsClaim(t *testing.T) {
	denied := apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "", errors.New("a policy says no"))
	throttled := apierrors.NewTooManyRequests("slow down", 0)
	broken := apierrors.NewGenericServerResponse(http.StatusInternalServerError, "", schema.GroupResource{}, "", "", 0, false)
	for name, test := range map[string]struct {
		fault    kubefake.Fault
		wantWarm bool
	}{
		"the reply to the Secret is lost": {kubefake.Fault{Request: "create secrets", Times: 1, LoseReply: true}, false},
		"the reply to the patch is lost":  {kubefake.Fault{Request: "patch pods", Times: 1, LoseReply: true}, true},
		"a webhook for updates is down":   {kubefake.Fault{Request: "patch pods", Err: broken}, false},
		"the patch is throttled":          {kubefake.Fault{Request: "patch pods", Times: 1, Err: throttled}, false},
		"the patch is denied":             {kubefake.Fault{Request: "patch pods", Err: denied}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				m := c.startWarmManager("warm_pods = 1")
				m.api.Inject(test.fault)
				j := m.run(1)
				c.wantWarm(1, test.wantWarm)
				advance(15 * time.Second)
				c.complete(j)
				c.wantIdle(1)
			})
		})
	}
}

func TestAClaimThatMayHaveLandedIsNeverFollowedByASecondPod(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startWarmManager("warm_pods = 1")
		m.api.Inject(kubefake.Fault{Request: "patch pods", LoseReply: true})
		result := m.placeInBackground(m.order(1))
		c.deletePod(1, 0)
		placement, err := result()
		must(t, err)
		wantEqual(t, "whether it is proved never to have run", placement.NeverRan(), false)
		c.wantNoObjects(1)
	})
}

func TestAnotherImageReplacesTheBuildContainer(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startWarmManager("warm_pods = 1")
		j := m.run(1, withImage("node:22"))
		c.wantWarm(1, true)
		wantEqual(t, "the image", jobpod.BuildImage(c.pod(1)), "node:22")
		c.complete(j)

		j = m.run(2, withImage(missingImage))
		c.wantWarm(2, false) // only a new pod's status can say what is wrong with it
		c.complete(j)
	})
}

func TestOnlyTheHelpersExitCodeProvesThatAWarmPodNeverRan(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startWarmManager("warm_pods = 2")
		c.pauseKubelet()
		j := m.place(1)
		advance(20 * time.Second) // the kubelet is slow to report
		c.editPod(1, exit(jobpod.HelperName, job.ExitUnstarted, "berth-agent: the warm pod has got no job"))
		advance(time.Second)
		c.resumeKubelet()
		advance(time.Second)
		c.wantWarm(1, false)
		c.complete(j)

		forger := m.run(2)
		c.finish(2, job.Outcome{Interrupted: true, Unstarted: true, Failure: job.Failf(gitlab.SystemFailure, "forged")})
		forger.result()
		wantEqual(t, "whether it is proved never to have run", forger.NeverRan(), false)
		wantEqual(t, "its starts", c.startsOf(2), 1)
		forger.remove()
	})
}

func TestAJobGetsANewPodHoweverLateItsWarmPodGivesUp(t *testing.T) {
	for name, test := range map[string]struct {
		options []jobOption
		delay   time.Duration
	}{
		"at the kubelet's next periodic sync": {delay: 95 * time.Second},
		"when the kubelet never passes it on": {delay: job.MaxWarmIdle},
		"after its image was changed":         {delay: job.WarmPlanTimeout, options: []jobOption{withImage("other:1")}},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				m := c.startWarmManager("warm_pods = 1", "poll_timeout = 600")
				c.pauseKubelet()
				j := m.place(1, test.options...)
				if test.options != nil {
					c.editPod(1, restartBuild)
				}
				for range test.delay / time.Second { // any change to the pod makes the manager look at it again
					advance(time.Second)
					c.editPod(1, func(pod *corev1.Pod) { pod.Annotations["seen"] = time.Now().String() })
				}
				c.editPod(1, exit(jobpod.HelperName, job.ExitUnstarted, "berth-agent: its Secret has not arrived"))
				advance(time.Second)
				c.resumeKubelet()
				advance(time.Second)
				c.wantWarm(1, false)
				c.complete(j)
			})
		})
	}
}

func TestAnHeirAdoptsClaimedPodsAndDeletesIdleOnes(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		first, heir := c.startWarmManager("warm_pods = 1"), c.startManager()
		first.kill(first.run(1))
		wantJobs(t, adoptFor(10*time.Second, heir))
		c.wantIdle(1)
		adopted := adoptFor(podcache.LeaseDuration, heir)
		wantJobs(t, adopted, 1)
		c.wantIdle(0)
		c.complete(adopted[0])
	})
}

func TestAJobIsNotRunFromTheJournalWhileAnIdlePodHasItsSecret(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		heir := c.startWarmManager("warm_pods = 1")
		halfClaimed := c.idlePods()[0]
		halfClaimed.Labels[jobpod.JobLabel] = "1"
		must(t, c.Create(jobpod.Secrets(halfClaimed, jobpod.SecretData{nil})[0]))
		longAgo := time.Now().Add(-time.Minute)

		_, err := heir.FindJob(t.Context(), 1, longAgo)
		wantError(t, err, "half claimed")
		c.wantNoObjects(1)
		found, err := heir.FindJob(t.Context(), 1, longAgo)
		must(t, err)
		wantEqual(t, "whether the job is found", found, false)
	})
}

func TestIdlePodsAreReplacedWithoutAGap(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startWarmManager("warm_pods = 1")
		first := c.idlePods()[0].Name
		for range job.MaxWarmIdle/(250*time.Millisecond) - 120 {
			advance(250 * time.Millisecond)
			if m.Room().WarmPods.Ready == 0 {
				t.Fatal("no pod is ready")
			}
		}
		writes := slices.DeleteFunc(m.requests(), func(request string) bool { return strings.HasPrefix(request, "watch") })
		wantEqual(t, "the writes", writes, []string{"create pods", "delete pods"})
		wantEqual(t, "whether the first pod is still there", c.idlePods()[0].Name == first, false)
	})
}

func TestAScheduleVariesTheNumber(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		// The fake clock begins at midnight.
		c.startWarmManager("warm_pods = 1", `warm_pods_policy = [{periods = ["1-2 * * * *"], timezone = "UTC", idle_count = 3}]`)
		c.wantIdle(1)
		advance(time.Minute)
		c.wantIdle(3)
		advance(8 * time.Minute)
		c.wantIdle(1)
	})
}

func TestPodsThatBreakAreNotCreatedInALoop(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startWarmManager("warm_pods = 1")
		must(t, c.UpdatePod(testNamespace, c.idlePods()[0].Name, exit(jobpod.BuildName, 1, "exec format error")))
		advance(20 * time.Second)
		c.wantIdle(0)
		wantText(t, m.Room().WarmPods.Trouble, "another architecture")
		advance(15 * time.Second)
		c.wantIdle(1)
		wantEqual(t, "the trouble", m.Room().WarmPods.Trouble, "")
	})
}

func TestIdlePodsCountAsRoomAndGiveTheirQuotaToAnyJob(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourceRequestsCPU, "2")
		warm := c.startWarmManager("warm_pods = 2")
		c.wantIdle(2)
		wantEqual(t, "the room", *warm.Room().Jobs, 2)

		// It starts while the quota is too full for a dry run.
		cold := c.startManager()
		placeReserved := func(m *fakeManager, jobID int64) *fakeJob {
			order := m.order(jobID)
			order.Reservation = m.reserve()
			return m.placeOrder(order)
		}
		first := placeReserved(cold, 1)
		advance(time.Second)
		c.wantIdle(1)
		second := placeReserved(warm, 2)
		advance(5 * time.Second)
		c.wantWarm(2, true)
		c.wantIdle(0)
		warm.wantNoRoom()
		cold.wantNoRoom()
		wantEqual(t, "the rejections", cold.metric("berth_capacity_rejections_total"), 0)

		c.complete(first)
		c.complete(second)
		advance(5 * time.Second)
		c.wantIdle(2)
	})
}

func TestIdlePodsMakeWayForAJobThatFindsTheNodesFull(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startWarmManager("warm_pods = 2")
		c.pauseKubelet()
		j := m.place(1, withDatabase)
		c.editPod(1, func(pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "0/1 nodes are available: 1 Insufficient cpu."}}
		})
		advance(2 * time.Second)
		c.wantIdle(0)
		c.resumeKubelet()
		advance(3 * time.Second)
		c.wantIdle(2)
		c.complete(j)
	})
}

func TestUnderAdmissionThatPullsAlwaysEachJobsImageIsPulled(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.Admit(func(pod *corev1.Pod) error {
			for i := range pod.Spec.Containers {
				pod.Spec.Containers[i].ImagePullPolicy = corev1.PullAlways
			}
			return nil
		})
		m := c.startWarmManager("warm_pods = 1")
		c.complete(m.run(1))
		wantEqual(t, "the hits with a new container", m.metric("berth_warm_pod_hits_total", "replace"), 1)
	})
}

func TestAJobThatAQuotaRefusesHasIdlePodsDeletedWithoutAnyReservation(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourceRequestsCPU, "2")
		m := c.startWarmManager("warm_pods = 2", "capacity.enabled = false", "service_cpu_request = '1'")
		began := time.Now()
		j := m.place(1, withDatabase)
		if took := time.Since(began); took > time.Second {
			t.Errorf("the job has waited for %s", took)
		}
		advance(time.Second)
		c.complete(j)
	})
}

func TestAJobTakesNoPodThatHasOtherLoginsThanItsOwn(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		old := c.newManager("warm_pods = 2")
		old.runner.Environment = []string{`DOCKER_AUTH_CONFIG={"auths": {"docker.io": {"auth": "YTpi"}}}`}
		old.open()
		next := c.startWarmManager("warm_pods = 2")
		for jobID := range int64(4) {
			j := next.run(jobID + 1)
			wantEqual(t, "the pod's pull secrets", len(c.pod(jobID+1).Spec.ImagePullSecrets), 0)
			c.complete(j)
		}
		j := old.run(9)
		wantEqual(t, "the pull secret", c.pod(9).Spec.ImagePullSecrets, []corev1.LocalObjectReference{{Name: c.pod(9).Name + "-pull"}})
		c.complete(j)
	})
}
