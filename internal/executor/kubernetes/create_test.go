package kubernetes

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
)

var errUnavailable = apierrors.NewServiceUnavailable("etcd is away")

func TestAJobRunsOnceThoughAReplyIsLost(t *testing.T) {
	for request, want := range map[string][]string{
		"create pods":    {"create pods", "create pods", "get pods", "create secrets", "delete pods"},
		"create secrets": {"create pods", "create secrets", "create secrets", "delete pods"},
		"delete pods":    {"create pods", "create secrets", "delete pods"},
	} {
		t.Run(request, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				m := c.startManager()
				m.requests()
				m.api.Inject(kubefake.Fault{Request: request, Times: 1, LoseReply: true})
				c.complete(m.run(1))
				wantEqual(t, "the requests", m.requests(), want)
			})
		})
	}
}

// Admission comes before the check of the name, so the second create meets a quota that the first has filled.
func TestAJobRunsAndIsRemovedThoughItsRequestsMeetARotatedToken(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		for _, request := range []string{"create pods", "create secrets", "delete pods"} {
			m.api.Inject(kubefake.Fault{Request: request, Times: 1, Err: apierrors.NewUnauthorized("the token is void")})
		}
		c.complete(m.run(1))
	})
}

func TestAJobRunsThoughTheReplyIsLostForTheObjectThatFillsAQuota(t *testing.T) {
	for _, resource := range []corev1.ResourceName{corev1.ResourcePods, corev1.ResourceSecrets} {
		t.Run(resource.String(), func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				c.setQuota(resource, "1")
				m := c.startManager()
				m.api.Inject(kubefake.Fault{Request: "create " + resource.String(), Times: 1, LoseReply: true})
				c.complete(m.runReserved(1))
				wantEqual(t, "the job's log", m.jobLog.String(), "")
				wantEqual(t, "the job's delays", m.observer.Lines(), nil)
			})
		})
	}
}

func TestNoJobIsAskedForWhileTheServerTurnsAPodAway(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		m.api.Inject(kubefake.Fault{Request: "create pods", Err: apierrors.NewServiceUnavailable("no room for " + tokenOf(1))})
		placed := m.placeInBackground(m.order(1))
		advance(time.Minute)
		wantError(t, m.Ready(), "a job is waiting for the cluster to accept its pod: create pods: no room for [MASKED]")

		m.api.ClearFaults()
		_, err := placed()
		must(t, err)
		must(t, m.Ready())
	})
}

func TestNoJobIsAskedForWhileACreateIsUnanswered(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		m.api.Inject(kubefake.Fault{Request: "create pods", Times: 1, Hang: true})
		placed := m.placeInBackground(m.order(1))
		advance(4 * time.Second)
		must(t, m.Ready())
		advance(time.Second)
		wantError(t, m.Ready(), "no answer for 5s")

		_, err := placed()
		must(t, err)
		must(t, m.Ready())
	})
}

func TestAPodThatIsNotAcceptedLeavesItsJobUnstarted(t *testing.T) {
	forbidden := apierrors.NewForbidden(corev1.Resource("pods"), "pod", errors.New("violates PodSecurity"))
	for _, test := range []struct {
		name, settings string
		answer         error
		mayMove        bool
		want           string
		// creates is zero where the number depends on the back-off.
		creates int
	}{
		{name: "a policy refuses it", answer: forbidden, want: "the cluster refused the job's pod", creates: 1},
		{name: "the server stays away", answer: errUnavailable, want: "within 3m0s (poll_timeout): create pods: etcd is away"},
		{name: "retry_limit is reached", settings: "retry_limit = 3", answer: errUnavailable, want: "in 3 tries (retry_limit)", creates: 3},
		{name: "retry_limits names the error", settings: "retry_limits = {PodSecurity = 4}", answer: forbidden, want: "in 4 tries (retry_limits)", creates: 4},
		{name: "another cell takes the job", answer: errUnavailable, mayMove: true, want: "the cluster does not accept the job's pod", creates: 2},
	} {
		t.Run(test.name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				m := c.startManager(test.settings)
				m.api.Inject(kubefake.Fault{Request: "create pods", Err: test.answer})
				order := m.order(1)
				order.Move = func() bool { return test.mayMove }

				_, err := m.Place(t.Context(), order)
				wantError(t, err, test.want)
				if test.creates > 0 {
					wantEqual(t, "the creates", count(m.requests(), "create pods"), test.creates)
				}
				must(t, m.Ready())
			})
		})
	}
}

func TestAJobWhoseSecretMayExistIsNotOfferedToAnotherCell(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager("retry_limit = 5")
		m.api.Inject(kubefake.Fault{Request: "create secrets", LoseReply: true})
		order := m.order(1)
		order.Move = func() bool {
			t.Error("the job was offered to another cell")
			return true
		}

		failed := m.placeOrder(order)
		wantError(t, failed.result().Failure, "in 5 tries")
		wantEqual(t, "the job's starts", c.startsOf(1), 1)
		wantEqual(t, "NeverRan", failed.NeverRan(), false)
		c.wantNoObjects(1)
	})
}

func TestAJobGetsItsDisruptionBudgetWhichGoesWithItsPod(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		running := c.startManager("pod_disruption_budget = true").run(1)
		wantEqual(t, "the budgets", len(kubefake.List[*policyv1.PodDisruptionBudget](c.Server)), 1)
		c.complete(running)
		wantEqual(t, "the budgets that are left", len(kubefake.List[*policyv1.PodDisruptionBudget](c.Server)), 0)
	})
}

func TestAServiceAccountsPullSecretsAreLookedUpOnceAMinute(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.Admit(func(pod *corev1.Pod) error {
			if len(pod.Spec.ImagePullSecrets) == 0 {
				pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "of-account"}}
			}
			return nil
		})
		m := c.startManager(`image_pull_secrets = ["of-runner"]`)
		m.requests()
		m.run(1)
		m.run(2)
		wantEqual(t, "the dry runs", count(m.requests(), "create pods (dry run)"), 1)
		wantEqual(t, "the pull secrets", c.pod(2).Spec.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "of-runner"}, {Name: "of-account"}})

		advance(time.Minute)
		m.run(3)
		wantEqual(t, "the dry runs after a minute", count(m.requests(), "create pods (dry run)"), 1)
	})
}

func TestAJobsOwnNamespaceIsCreatedAndDeletedWithIt(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager("namespace_per_job = true")
		m.api.Inject(kubefake.Fault{Request: "create namespaces", Times: 1, LoseReply: true})
		running := m.run(1)
		wantEqual(t, "the pod's namespace", c.pod(1).Namespace, "ci-job-1")
		wantEqual(t, "the namespaces", len(kubefake.List[*corev1.Namespace](c.Server)), 1)
		c.complete(running)
		wantEqual(t, "the namespaces that are left", len(kubefake.List[*corev1.Namespace](c.Server)), 0)
	})
}

func TestANamespaceThatIsNotTheRunnersIsNeitherUsedNorDeleted(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		must(t, c.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ci-job-1"}}))
		m := c.startManager("namespace_per_job = true")
		_, err := m.Place(t.Context(), m.order(1))
		wantError(t, err, "the namespace ci-job-1 exists already, and is not this runner's")
		wantEqual(t, "the namespaces", len(kubefake.List[*corev1.Namespace](c.Server)), 1)
	})
}

func TestAJobInAnotherNamespaceGetsItsOwnWatchWithoutClusterWideRights(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.newManager(`namespace_overwrite_allowed = "team-.*"`)
		m.api.Deny(func(r kubefake.Request) bool { return r.Resource == "pods" && r.Namespace == "" })
		m.open().requests()
		wantText(t, m.managerLog.String(), "may not watch and run pods in all namespaces")

		running := m.run(1, withVariable("KUBERNETES_NAMESPACE_OVERWRITE", "team-a"))
		wantEqual(t, "the pod's namespace", c.pod(1).Namespace, "team-a")
		c.complete(running)
		wantEqual(t, "the watches", count(m.requests(), "watch pods"), 1)
		advance(11 * time.Minute)
		for _, r := range m.api.TakeRequests() {
			if r.Namespace == "team-a" {
				t.Errorf("the job has ended, and the manager still asks to %s", r)
			}
		}
	})
}

func TestAJobThatBringsATokenIsCreatedWithIt(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager(`bearer_token = "of-runner"`, "bearer_token_overwrite_allowed = true")
		m.requests()
		c.complete(m.run(1, withVariable("KUBERNETES_BEARER_TOKEN", "of-the-job")))

		tokens := map[string]string{}
		for _, r := range m.api.TakeRequests() {
			tokens[r.String()] = r.Token
		}
		wantEqual(t, "the tokens", tokens, map[string]string{"create pods": "of-the-job", "create secrets": "of-the-job", "delete pods": "of-runner"})
	})
}

func TestNoRoomIsReservedWhileManyCreatesAreUnanswered(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		m.reserve().Release()
		m.api.Inject(kubefake.Fault{Request: "create pods", Times: maxBacklog, Hang: true})
		var placing []func() (executor.Placement, error)
		for jobID := range int64(maxBacklog) {
			m.reserve().Release()
			placing = append(placing, m.placeInBackground(m.order(jobID+1)))
			advance(time.Millisecond)
		}
		_, err := m.Reserve(t.Context())
		noRoom, _ := errors.AsType[*executor.NoRoomError](err)
		if noRoom == nil || !noRoom.Brief {
			t.Fatalf("got %#v, want no room for a moment", err)
		}

		<-noRoom.Changed
		for _, placed := range placing {
			_, err := placed()
			must(t, err)
		}
		m.reserve().Release()
	})
}
