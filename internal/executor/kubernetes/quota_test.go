package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	cpuOverride    = `cpu_request_overwrite_max_allowed = "4"`
	reserveDefault = `capacity.reserve = "default"`
)

func withCPU(cores string) jobOption { return withVariable("KUBERNETES_CPU_REQUEST", cores) }

// injectSidecar is a webhook that makes every pod one CPU larger.
func injectSidecar(pod *corev1.Pod) error {
	pod.Spec.Containers = append(pod.Spec.Containers, otherPod("", "1").Spec.Containers...)
	return nil
}

// runReserved reserves room, and runs a job in it.
func (m *fakeManager) runReserved(jobID int64) *fakeJob {
	m.t.Helper()
	order := m.order(jobID)
	order.Reservation = m.reserve()
	running := m.placeOrder(order)
	advance(time.Second)
	return running
}

// jobQueue is a GitLab that has a fixed number of jobs. It records the most that were ever asked for or running at once.
type jobQueue struct {
	mu          sync.Mutex
	orders      []executor.PlaceRequest
	inUse, peak int
}

// take counts a job request. It is false once the queue is empty.
func (q *jobQueue) take() (executor.PlaceRequest, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.orders) == 0 {
		return executor.PlaceRequest{}, false
	}
	order := q.orders[0]
	q.orders = q.orders[1:]
	q.inUse++
	q.peak = max(q.peak, q.inUse)
	return order, true
}

func (q *jobQueue) done() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.inUse--
}

// drain has a manager take jobs whenever it has room, until the queue is empty and they have ended.
func (c *fakeCluster) drain(ctx context.Context, m *fakeManager, queue *jobQueue) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	for {
		reservation, err := m.Reserve(ctx)
		if noRoom, ok := errors.AsType[*executor.NoRoomError](err); ok {
			if !noRoom.Wait(ctx) {
				c.t.Error("the queue was not drained in time")
				return
			}
			continue
		}
		order, found := queue.take()
		if !found {
			reservation.Unused()
			return
		}
		time.Sleep(50 * time.Millisecond) // GitLab's answer
		order.Reservation = reservation
		placement, err := m.Place(ctx, order)
		if err != nil {
			c.t.Error(err)
			return
		}
		jobs.Go(func() {
			time.Sleep(2 * time.Second)
			queue.done()
			if err := placement.Remove(ctx); err != nil {
				c.t.Error(err)
			}
		})
	}
}

func TestManagersWithLateWatchesFillAQuotaAndNeverOvershoot(t *testing.T) {
	const room, jobs = 3, 24
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourceRequestsCPU, fmt.Sprint(room))
		managers := []*fakeManager{c.startManager(), c.startManager(), c.startManager()}
		for i, late := range []string{"pods", "leases", "resourcequotas"} {
			managers[i].api.DelayWatches(late, 400*time.Millisecond)
			managers[(i+1)%3].api.DelayWatches(late, 700*time.Millisecond)
		}
		managers[0].api.Inject(kubefake.Fault{Request: "patch leases", Times: 3, LoseReply: true})
		var queue jobQueue
		for id := range int64(jobs) {
			queue.orders = append(queue.orders, managers[0].order(1+id))
		}

		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		var draining sync.WaitGroup
		for _, m := range managers {
			draining.Go(func() { c.drain(ctx, m, &queue) })
		}
		draining.Wait()

		wantEqual(t, "the most jobs at once", queue.peak, room)
		for _, m := range managers {
			wantEqual(t, "the quota's rejections", m.metric("berth_capacity_rejections_total"), 0)
			m.exit()
		}
		for id := range int64(jobs) {
			wantEqual(t, "a job's starts", c.startsOf(1+id), 1)
		}
	})
}

func TestOnlyOneOfManyManagersGetsTheLastSlot(t *testing.T) {
	for name, leaseExists := range map[string]bool{"they race to create the claims": false, "they race to change them": true} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				c.setQuota(corev1.ResourcePods, "1")
				managers := []*fakeManager{c.startManager(), c.startManager(), c.startManager()}
				if leaseExists {
					managers[0].reserve().Release()
					advance(time.Second)
				}
				var (
					racing  sync.WaitGroup
					winners atomic.Int64
				)
				for _, m := range managers {
					m.api.DelayWatches("leases", time.Second)
					racing.Go(func() {
						if m.tryReserve() != nil {
							winners.Add(1)
						}
					})
				}
				racing.Wait()
				wantEqual(t, "the reservations", winners.Load(), 1)
			})
		})
	}
}

func TestAManagerThatHasNotSeenTheLastPodTakesNoJob(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourcePods, "1")
		first, late := c.startManager(), c.startManager()
		late.api.DelayWatches("pods", 10*time.Second)
		late.api.DelayWatches("resourcequotas", 10*time.Second)
		first.runReserved(1)
		wantEqual(t, "the first manager's reservations", first.metric("berth_capacity_reservations"), 0)
		late.wantNoRoom()
	})
}

func TestWithPlentyOfQuotaAJobStillCostsThreeRequests(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourceRequestsCPU, "100")
		m := c.startManager()
		reservation := m.reserve()
		wantEqual(t, "Scarce", reservation.Scarce(), false)
		reservation.Release()
		m.requests()

		for id := range int64(3) {
			c.complete(m.runReserved(1 + id))
			wantEqual(t, "the requests", m.requests(), []string{"create pods", "create secrets", "delete pods"})
		}
	})
}

func TestAFullQuotaIsLoggedOnceAndAFreedSlotWakesTheManager(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourceRequestsCPU, "3")
		must(t, c.Create(otherPod("database", "2")))
		m := c.startManager()
		wantEqual(t, "the jobs that fit", m.Room().Jobs, new(1))
		running := m.runReserved(1)
		m.requests()

		for range 3 {
			m.wantNoRoom()
		}
		wantEqual(t, "the requests while the quota is full", m.requests(), nil)
		wantEqual(t, "the lines about it", strings.Count(m.managerLog.String(), "Declining jobs"), 1)
		wantEqual(t, "declining", m.metric("berth_capacity_declining", "quota_full"), 1)
		wantEqual(t, "limit_jobs", m.metric("berth_capacity_limit_jobs"), 3)
		wantEqual(t, "the quotas", m.Room().Quotas, []executor.Quota{
			{Name: "jobs", Resource: "requests.cpu", Hard: "3", Used: "3", Free: "0", Reservation: "1", Usual: "1"},
		})

		_, err := m.Reserve(t.Context())
		noRoom, _ := errors.AsType[*executor.NoRoomError](err)
		c.complete(running)
		began := time.Now()
		noRoom.Wait(t.Context())
		wantEqual(t, "Scarce", m.reserve().Scarce(), true)
		wantEqual(t, "the wait for the freed slot", time.Since(began), 0)
		advance(5 * time.Second)
		wantText(t, m.managerLog.String(), "There is room for jobs again")
	})
}

func TestAReservationIsWhatAdmissionCharges(t *testing.T) {
	for _, test := range []struct{ name, settings, want string }{
		{"with an injected sidecar", "", "2"},
		{"for the largest job", cpuOverride, "5"},
		{"for the configured job", cpuOverride + "\n" + reserveDefault, "2"},
		{"for the configured job, if the largest never fits", `cpu_request_overwrite_max_allowed = "50"`, "2"},
		{"unless the config replaces it", `capacity.reservation = {cpu = "3"}`, "3"},
	} {
		t.Run(test.name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				c.Admit(injectSidecar)
				c.setQuota(corev1.ResourceRequestsCPU, "6")
				m := c.startManager(test.settings)
				m.reserve()
				wantEqual(t, "the room that is held", m.Room().Quotas[0].Held, test.want)
			})
		})
	}
}

func TestAManagerThatStartsOnAFullQuotaMeasuresItsPodOnceThereIsRoom(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourcePods, "1")
		must(t, c.Create(otherPod("database", "1")))
		m := c.startManager()
		m.wantNoRoom()
		m.requests()

		must(t, c.Delete("pods", testNamespace, "database", 0))
		advance(time.Second)
		m.reserve()
		wantEqual(t, "the dry runs", count(m.requests(), "create pods (dry run)"), 1)
	})
}

func TestAnEntryWhosePodIsAlwaysRefusedDoesNotOpen(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.Admit(func(*corev1.Pod) error { return errors.New("violates PodSecurity") })
		_, err := c.newManager().openExecutor(testOwner)
		wantError(t, err, "a dry run shows that no job's pod could be created")

		c.Admit(func(*corev1.Pod) error { return errors.New("the image is not signed") })
		c.startManager().reserve() // jobs choose their own images
	})
}

func TestANewQuotaAppliesAtOnceAndADeletedOneNoLonger(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		m.runReserved(1)
		c.setQuota(corev1.ResourcePods, "1")
		advance(time.Second)
		m.wantNoRoom()

		must(t, c.Delete("resourcequotas", testNamespace, "jobs", 0))
		advance(time.Second)
		m.reserve()
	})
}

func TestNoJobIsAskedForWithoutTheQuotaThatTheConfigNames(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager(`capacity.quota = "jobs"`)
		wantError(t, m.Ready(), "the quota jobs, which capacity.quota names, is missing")
		c.setQuota("requests.nvidia.com/gpu", "1")
		advance(time.Second)
		wantError(t, m.Ready(), "limits nothing that a job's pod uses")

		must(t, c.Delete("resourcequotas", testNamespace, "jobs", 0))
		c.setQuota(corev1.ResourcePods, "1")
		advance(time.Second)
		must(t, m.Ready())
	})
}

func TestNoJobIsAskedForWhileTheWatchOfQuotasIsBroken(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.newManager()
		m.api.Inject(kubefake.Fault{Request: "watch resourcequotas", Err: errUnavailable})
		wantError(t, m.open().Ready(), "the view of the namespace's quotas is stale")
		m.api.ClearFaults()
		advance(5 * time.Second)
		must(t, m.Ready())
	})
}

func TestAQuotaOnSecretsIsReadAfreshForEachScarceClaim(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourceSecrets, "1")
		m := c.startManager()
		m.reserve().Release()

		m.api.DelayWatches("resourcequotas", time.Minute)
		must(t, c.Create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "other", Namespace: testNamespace}}))
		m.wantNoRoom()
	})
}

func TestAJobLargerThanItsReservationWaitsAndIsNotOvertaken(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourceRequestsCPU, "3")
		m, other := c.startManager(cpuOverride, reserveDefault), c.startManager()
		small := m.runReserved(1)
		order := m.order(2, withCPU("3"))
		order.Reservation = m.reserve()
		placed := m.placeInBackground(order)
		advance(170 * time.Second)

		wantText(t, m.observer.Delay().LogLine(), "for quota: the pod needs 3 of requests.cpu, and quota jobs (3) is short by 1")
		wantEqual(t, "the job is in the journal", m.observer.Journaled(), true)
		wantEqual(t, "oversized_jobs_total", m.metric("berth_capacity_oversized_jobs_total"), 1)
		other.wantNoRoom()
		wantEqual(t, "declining", other.metric("berth_capacity_declining", "job_waiting"), 1)

		c.pauseKubelet()
		c.complete(small)
		placement, err := placed()
		must(t, err)
		large := m.wait(placement)
		advance(170 * time.Second) // the pod has all of poll_timeout to start
		c.resumeKubelet()
		c.complete(large)
	})
}

func TestAJobThatFindsNoRoomIsUnstartedAndHoldsNone(t *testing.T) {
	for _, test := range []struct {
		name, cpu string
		mayMove   bool
		after     time.Duration
		reason    gitlab.FailureReason
		want      string
	}{
		{"it can never fit", "4", false, 0, gitlab.ConfigurationError, "the job can never fit: the pod needs 4 of requests.cpu, and quota jobs allows 3 in all"},
		{"the quota stays full", "3", false, pollTimeout, gitlab.SystemFailure, "the job found no room within 3m0s (poll_timeout)"},
		{"another cell takes it", "3", true, 500 * time.Millisecond, gitlab.SystemFailure, "is short by 1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				c.setQuota(corev1.ResourceRequestsCPU, "3")
				must(t, c.Create(otherPod("database", "1")))
				m := c.startManager(cpuOverride, reserveDefault)
				order := m.order(1, withCPU(test.cpu))
				order.Reservation = m.reserve()
				order.Move = func() bool { return test.mayMove }

				began := time.Now()
				_, err := m.Place(t.Context(), order)
				wantError(t, err, test.want)
				wantEqual(t, "the wait", time.Since(began), test.after)
				wantEqual(t, "the reason", job.AsFailure(err).Reason, test.reason)
				m.reserve()
				m.reserve()
			})
		})
	}
}

func TestAJobWaitsWhenAnotherWorkloadTakesItsReservedRoom(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourcePods, "1")
		m := c.startManager()
		order := m.order(1)
		order.Reservation = m.reserve()
		must(t, c.Create(otherPod("intruder", "1")))
		placed := m.placeInBackground(order)
		wantText(t, strings.Join(m.observer.Lines(), "\n"), "exceeded quota: jobs")
		wantEqual(t, "rejections_total", m.metric("berth_capacity_rejections_total"), 1)

		must(t, c.Delete("pods", testNamespace, "intruder", 0))
		_, err := placed()
		must(t, err)
	})
}

func TestAManagersClaimEndsWithIt(t *testing.T) {
	for _, test := range []struct {
		name  string
		end   func(*fakeManager)
		after time.Duration
	}{
		{"when it exits", func(m *fakeManager) { m.exit() }, time.Second},
		{"when it is killed", func(m *fakeManager) { m.kill() }, podcache.LeaseDuration + time.Second},
	} {
		t.Run(test.name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				c.setQuota(corev1.ResourcePods, "1")
				holder, other := c.startManager(), c.startManager()
				holder.reserve()
				advance(time.Minute)
				other.wantNoRoom()

				test.end(holder)
				advance(test.after)
				other.reserve()
				other.exit()
				wantEqual(t, "the claims that the last manager leaves", c.leases()["berth-claims"], nil)
			})
		})
	}
}

func TestARetiredEntryGivesUpItsStandingClaim(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourcePods, "100")
		m := c.startManager()
		m.reserve().Release()
		advance(time.Second)
		wantEqual(t, "the room that is held", m.Room().Quotas[0].Held, "2")
		m.StopIntake()
		advance(time.Second)
		wantEqual(t, "the room that is held after Retire", m.Room().Quotas[0].Held, "")
	})
}

func TestOneEmptyAnswerOnAScarceQuotaServesAllOfARunnersManagers(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourcePods, "2")
		first, second := c.startManager(), c.startManager()
		second.reserve().Release()
		first.reserve().Unused()
		advance(time.Second)
		second.requests()

		_, err := second.Reserve(t.Context())
		noRoom, ok := errors.AsType[*executor.NoRoomError](err)
		if !ok || !noRoom.Brief || noRoom.Retry < time.Second {
			t.Fatalf("got %+v, want a wait for the rest of check_interval", noRoom)
		}
		wantEqual(t, "the requests", second.requests(), nil)
		noRoom.Wait(t.Context())
		_, err = second.Reserve(t.Context())
		must(t, err)
	})
}

func TestAClaimThatCannotBeWrittenHoldsNoRoom(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourcePods, "1")
		m := c.startManager()
		m.api.Inject(kubefake.Fault{Request: "create leases", Err: errUnavailable})
		m.wantNoRoom()
		wantText(t, m.Room().Broken, "refused")

		m.api.ClearFaults()
		m.reserve()
		wantEqual(t, "what is broken", m.Room().Broken, "")
	})
}

func TestWithoutLeasesAManagerStillCountsItsOwnReservations(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourcePods, "1")
		m := c.newManager().deny("leases").open()
		second, err := m.openExecutor("abcdefabcd")
		must(t, err)
		defer second.Close()
		reservation, err := second.Reserve(t.Context())
		must(t, err)
		m.wantNoRoom()

		reservation.Release()
		advance(time.Second)
		m.reserve()
	})
}

func TestJobsLeaveRoomForARolloutOfTheManagers(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourceRequestsCPU, "3")
		m := c.startManager()
		pod := otherPod("manager-abc-1", "1")
		pod.Labels = map[string]string{"pod-template-hash": "abc"}
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "manager-abc", Controller: new(true)}}
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: config.AgentImageVariable}}
		must(t, c.Create(pod))

		m.runReserved(1)
		m.wantNoRoom()
		wantEqual(t, "rollout_headroom", m.metric("berth_capacity_rollout_headroom"), 1)
	})
}
