package quota

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
)

// openGatesOn opens that many entries' gates, each on the cache that cacheFor returns.
func openGatesOn(t *testing.T, server *kubefake.Server, count int, cacheFor func() *Cache) (gates []*testGate) {
	t.Helper()
	settings := kubetest.Settings(t)
	for number := range count {
		name := fmt.Sprint("berth-a-", number)
		kubetest.Must(t, server.Create(kubetest.Lease(name)))
		gate, err := OpenGate(t.Context(), cacheFor(), NewMetrics(prometheus.NewRegistry()), name, settings)
		kubetest.Must(t, err)
		t.Cleanup(func() {
			gate.stop() // Close would make each of the others decode one more write
			gate.loop.Wait()
		})
		gates = append(gates, &testGate{Gate: gate, t: t})
	}
	kubetest.Advance(time.Second)
	return gates
}

// allocationsOfAPod counts what a job pod's coming and going allocates, in the cache and in all gates that it wakes.
func allocationsOfAPod(g *testGate) float64 {
	pod := podcache.QuotaUse{Size: g.sizes.UsualSize()}
	return testing.AllocsPerRun(20, func() {
		for _, change := range [][2]podcache.QuotaUse{{{}, pod}, {pod, {}}} {
			g.cache.ResizeJobPod(change[0], change[1])
			g.cache.SetPodsVersion("1000")
			synctest.Wait()
		}
	})
}

func wantNoGrowth(t *testing.T, few, many int, measure func(t *testing.T, count int) float64) {
	t.Helper()
	costs := map[int]float64{}
	for _, count := range []int{few, many} {
		synctest.Test(t, func(t *testing.T) { costs[count] = measure(t, count) })
	}
	if costs[many] > 1.5*costs[few] {
		t.Errorf("the cost is %.1f with %d, and %.1f with %d", costs[few], few, costs[many], many)
	}
}

func TestAPodCostsTheSameHoweverManyIdleEntriesShareItsQuota(t *testing.T) {
	wantNoGrowth(t, 2, 20, func(t *testing.T, count int) float64 {
		server := kubetest.NewServer(t, cpuQuota("1000"))
		gates := openGatesOn(t, server, count, sync.OnceValue(func() *Cache { return startCache(t, server.Connect()) }))
		for _, g := range gates {
			g.reserve().Release()
		}
		return allocationsOfAPod(gates[0])
	})
}

// With no quota, nothing limits how many accepted jobs wait for the API server to create their pods.
func TestAPodCostsTheSameHoweverManyJobsAreBeingPlaced(t *testing.T) {
	wantNoGrowth(t, 10, 1000, func(t *testing.T, count int) float64 {
		g := openGate(t, kubefake.NewServer(), "berth-a-first")
		for range count {
			g.reserve()
		}
		return allocationsOfAPod(g)
	})
}

func TestAnIdleEntryGivesUpItsStandingClaimAsSoonAsRoomIsScarce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, cpuQuota("10"))
		g := openGate(t, server, "berth-a-first")
		g.reserve().Release()
		for pods := 1; pods <= 7; pods++ {
			kubetest.Must(t, server.Create(kubetest.JobPod(fmt.Sprint("job-", pods), "berth-a-second")))
			synctest.Wait() // no time passes, so only the pod can have woken the gate
			want := "2"
			if 10-pods < 4 {
				want = ""
			}
			kubetest.WantEqual(t, fmt.Sprint("what is held beside ", pods, " pods"), g.Room().Quotas[0].Held, want)
		}
	})
}
