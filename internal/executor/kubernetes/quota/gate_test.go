package quota

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
)

func startCache(t *testing.T, api *kubefake.Connection) *Cache {
	t.Helper()
	pods := podcache.New(kubetest.Dial(t, api), kubetest.Log)
	cache := NewCache(pods, kubetest.Log)
	kubetest.Must(t, pods.Start(t.Context(), kubeapi.OwnNamespace, cache))
	t.Cleanup(pods.Close)
	return cache
}

// testGate is one manager's gate. Its Lease is never renewed, so its claims end after podcache.LeaseDuration.
type testGate struct {
	*Gate
	t        *testing.T
	api      *kubefake.Connection
	registry *prometheus.Registry
}

func openGate(t *testing.T, server *kubefake.Server, manager string, settings ...string) *testGate {
	t.Helper()
	kubetest.Must(t, server.Create(kubetest.Lease(manager)))
	api := server.Connect()
	registry := prometheus.NewRegistry()
	gate, err := OpenGate(t.Context(), startCache(t, api), NewMetrics(registry), manager, kubetest.Settings(t, settings...))
	kubetest.Must(t, err)
	t.Cleanup(gate.Close)
	kubetest.Advance(time.Second)
	return &testGate{Gate: gate, t: t, api: api, registry: registry}
}

// tryReserve returns nil if there is no room, once the gate no longer says that this is brief.
func (g *testGate) tryReserve() *Reservation {
	for {
		reservation, err := g.Reserve(g.t.Context())
		if err == nil {
			return reservation.(*Reservation)
		}
		noRoom, _ := errors.AsType[*executor.NoRoomError](err)
		if !noRoom.Brief {
			return nil
		}
		noRoom.Wait(g.t.Context())
	}
}

func (g *testGate) reserve() *Reservation {
	g.t.Helper()
	reservation := g.tryReserve()
	if reservation == nil {
		g.t.Fatal("there is no room")
	}
	return reservation
}

func (g *testGate) wantNoRoom(reason capacity.Reason) {
	g.t.Helper()
	if g.tryReserve() != nil {
		g.t.Fatal("room was reserved, and there should be none")
	}
	kubetest.WantEqual(g.t, "the reason", g.declines.current(), reason)
}

// metric returns the sum of all series of a gauge or a counter.
func (g *testGate) metric(name string) (sum float64) {
	g.t.Helper()
	families, err := g.registry.Gather()
	kubetest.Must(g.t, err)
	for _, family := range families {
		if family.GetName() == "berth_capacity_"+name {
			for _, series := range family.GetMetric() {
				sum += series.GetGauge().GetValue() + series.GetCounter().GetValue()
			}
		}
	}
	return sum
}

// podWithCPU returns the entry's usual pod with another request.
func (g *testGate) podWithCPU(cores string) PodWithSizeKey {
	pod := g.sizes.UsualPod().DeepCopy()
	pod.Labels = kubetest.JobPod("", g.managerName).Labels
	build := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == jobpod.BuildName })
	pod.Spec.Containers[build].Resources.Requests[corev1.ResourceCPU] = resource.MustParse(cores)
	return WithSizeKey(pod)
}

func cpuQuota(cores string) *corev1.ResourceQuota {
	return kubetest.Quota(corev1.ResourceRequestsCPU, cores)
}

func TestTheLastSlotGoesToAnotherManagerOnceItsHolderHasReleasedItOrDied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, cpuQuota("1"))
		first := openGate(t, server, "berth-a-first")
		kubetest.Advance(10 * time.Second)
		second := openGate(t, server, "berth-a-second")
		held := first.reserve()
		kubetest.WantEqual(t, "Scarce", held.Scarce(), true)
		second.wantNoRoom(capacity.Reserved)

		held.Unused()
		kubetest.Advance(time.Second)
		second.reserve().Release()
		kubetest.Advance(time.Second)

		first.reserve()
		second.wantNoRoom(capacity.Reserved)
		kubetest.Advance(podcache.LeaseDuration - 10*time.Second)
		second.reserve()
	})
}

func TestPodsThatAreNoJobsCountAgainstTheRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, cpuQuota("2"), kubetest.Pod("database"))
		g := openGate(t, server, "berth-a-first")
		kubetest.WantEqual(t, "room_jobs", g.metric("room_jobs"), 1)

		kubetest.Must(t, server.Create(kubetest.Pod("cache")))
		kubetest.Advance(time.Second)
		g.wantNoRoom(capacity.Full)
		kubetest.WantEqual(t, "declining", g.metric("declining"), 1)
		kubetest.WantEqual(t, "limit_jobs", g.metric("limit_jobs"), 2)
		kubetest.WantEqual(t, "the quotas", g.Room().Quotas, []executor.Quota{
			{Name: "jobs", Resource: "requests.cpu", Hard: "2", Used: "2", Free: "0", Reservation: "1", Usual: "1"},
		})
	})
}

func TestALargerJobWaitsForRoomAndItsPodThenTakesTheReservationsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, cpuQuota("2"), kubetest.Pod("database"))
		g := openGate(t, server, "berth-a-first")
		held := g.reserve()
		pod := g.podWithCPU("2")
		makeRoom := sync.OnceValue(func() error { return server.Delete("pods", kubetest.Namespace, "database", 0) })
		kubetest.Must(t, held.Resize(t.Context(), pod, Wait{Before: func() {}, During: func(shortage error) error {
			kubetest.WantError(t, shortage, "is short by 1")
			return makeRoom()
		}}))
		kubetest.WantEqual(t, "oversized_jobs_total", g.metric("oversized_jobs_total"), 1)
		kubetest.WantEqual(t, "the room that is held", g.Room().Quotas[0].Held, "2")

		kubetest.Must(t, server.Create(pod.pod))
		held.MarkPodCreated(pod, kubefake.List[*corev1.Pod](server)[0])
		held.Release()
		kubetest.Advance(time.Second)
		kubetest.WantEqual(t, "the reservations", g.metric("reservations"), 0)
		g.wantNoRoom(capacity.Full)
	})
}

func TestAJobLargerThanTheQuotaFailsWithoutWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := openGate(t, kubetest.NewServer(t, cpuQuota("2")), "berth-a-first")
		err := g.EmptyReservation().Resize(t.Context(), g.podWithCPU("3"), Wait{Before: func() {}, During: func(error) error { return errors.New("it waited") }})
		kubetest.WantError(t, err, "the job can never fit")
	})
}

func TestTheGateIsReadyOnlyOnceTheNamedQuotaExists(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubefake.NewServer()
		g := openGate(t, server, "berth-a-first", `capacity.quota = "jobs"`)
		kubetest.WantError(t, g.Ready(nil), "the quota jobs, which capacity.quota names, is missing")
		kubetest.Must(t, server.Create(cpuQuota("1")))
		kubetest.Advance(time.Second)
		kubetest.Must(t, g.Ready(nil))
		kubetest.WantError(t, g.Ready(errors.New("unhealthy")), "unhealthy")
	})
}

func TestALateStatusIsTimedOnceEvenWhileTheEntryIsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, cpuQuota("100"))
		g := openGate(t, server, "berth-a-first")
		g.reserve().Release()
		g.api.DelayWatches("resourcequotas", 250*time.Millisecond)
		kubetest.Must(t, server.Create(kubetest.JobPod("job", "berth-a-second")))
		kubetest.Advance(2 * time.Second)

		families, err := g.registry.Gather()
		kubetest.Must(t, err)
		var countAndSum []float64
		for _, family := range families {
			if family.GetName() == "berth_capacity_quota_lag_seconds" {
				lag := family.GetMetric()[0].GetHistogram()
				countAndSum = []float64{float64(lag.GetSampleCount()), lag.GetSampleSum()}
			}
		}
		kubetest.WantEqual(t, "the count and the sum of the lags", countAndSum, []float64{1, 0.25})
	})
}
