package podcache

import (
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
)

// cpuObserver adds up the CPU requests that it is told of.
type cpuObserver struct{ cores atomic.Int64 }

func (o *cpuObserver) ResizeJobPod(before, after QuotaUse) {
	was := before.Size.Amounts[corev1.ResourceRequestsCPU]
	is := after.Size.Amounts[corev1.ResourceRequestsCPU]
	o.cores.Add(is.Value() - was.Value())
}
func (*cpuObserver) SetPodsVersion(string)                   {}
func (*cpuObserver) ReplaceLeases([]*coordinationv1.Lease)   {}
func (*cpuObserver) UpdateLease(*coordinationv1.Lease, bool) {}

func startCache(t *testing.T, api *kubefake.Connection, scope kubeapi.WatchScope) (*Cache, *cpuObserver) {
	t.Helper()
	cache := New(kubetest.Dial(t, api), kubetest.Log)
	observer := &cpuObserver{}
	kubetest.Must(t, cache.Start(t.Context(), scope, observer))
	t.Cleanup(cache.Close)
	kubetest.Advance(time.Second)
	return cache, observer
}

var jobKey = Key{Namespace: kubetest.Namespace, Name: "job"}

func TestATrackerFollowsItsPodFromBeforeItsCreationUntilAfterItsDeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubefake.NewServer()
		cache, observer := startCache(t, server.Connect(), kubeapi.OwnNamespace)
		tracker := cache.Track(jobKey)
		kubetest.WantEqual(t, "a second tracker is refused", cache.Track(jobKey) == nil, true)

		kubetest.Must(t, server.Create(kubetest.JobPod("job", "manager")))
		synctest.Wait()
		<-tracker.Changed()
		kubetest.WantEqual(t, "the manager", cache.Latest(tracker).Manager, "manager")
		kubetest.WantEqual(t, "the cores", observer.cores.Load(), 1)

		kubetest.Must(t, server.Delete("pods", kubetest.Namespace, "job", 0))
		synctest.Wait()
		<-tracker.Changed()
		kubetest.WantEqual(t, "NeverRan", cache.Latest(tracker).NeverRan(), true)
		kubetest.WantEqual(t, "the cores", observer.cores.Load(), 0)
	})
}

func TestADeletionThatTheWatchMissedDoesNotProveThatThePodNeverRan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, kubetest.JobPod("job", "manager"))
		api := server.Connect()
		cache, _ := startCache(t, api, kubeapi.OwnNamespace)
		tracker := cache.Track(jobKey)
		api.Disconnect()
		kubetest.Must(t, server.Delete("pods", kubetest.Namespace, "job", 0))
		server.Compact()
		kubetest.Advance(time.Second)
		kubetest.WantError(t, cache.StaleError(), "is stale")
		kubetest.WantEqual(t, "FreshFor", cache.FreshFor(0), false)

		api.Reconnect()
		kubetest.Advance(time.Minute)
		kubetest.Must(t, cache.StaleError())
		kubetest.WantEqual(t, "Deleted", cache.Latest(tracker).Deleted, true)
		kubetest.WantEqual(t, "NeverRan", cache.Latest(tracker).NeverRan(), false)
	})
}

func TestAPodThatThisManagerHasDeletedIsNotUntrackedWhileTheWatchStillShowsIt(t *testing.T) {
	for deleted, want := range map[bool]int{true: 0, false: 1} {
		synctest.Test(t, func(t *testing.T) {
			server := kubetest.NewServer(t, kubetest.JobPod("job", "manager"))
			cache, _ := startCache(t, server.Connect(), kubeapi.OwnNamespace)
			cache.Track(jobKey)
			cache.Untrack(jobKey, deleted)
			untracked, tracked := cache.UntrackedPodsOf(kubetest.Owner)
			kubetest.WantEqual(t, "the tracked pods", tracked, 1-want)
			kubetest.WantEqual(t, "the untracked pods", len(untracked), want)
			kubetest.WantEqual(t, "IsRemoved", cache.IsRemoved(jobKey), deleted)
		})
	}
}

func TestOnlyUntrackedPodsAreAnnouncedWhenTheyBeginToTerminate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, kubetest.JobPod("job", "this"), kubetest.JobPod("theirs", "other"))
		cache, _ := startCache(t, server.Connect(), kubeapi.OwnNamespace)
		announced := make(chan string, 2)
		cache.OnPodTerminating("this", func(pod *Pod) { announced <- pod.Name })
		cache.Track(jobKey)
		kubetest.Must(t, server.Delete("pods", kubetest.Namespace, "job", 0))
		kubetest.Must(t, server.Delete("pods", kubetest.Namespace, "theirs", 0))
		kubetest.WantEqual(t, "the first pod that is announced", <-announced, "theirs")
	})
}

func TestALeaseExpiresOnlyWhenTheCacheHasBeenFreshForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, kubetest.Lease("listed"))
		api := server.Connect()
		cache, _ := startCache(t, api, kubeapi.OwnNamespace)
		kubetest.Must(t, server.Create(kubetest.Lease("watched")))
		kubetest.Advance(time.Second)
		kubetest.WantEqual(t, "the runner's Leases", slices.Sorted(maps.Keys(cache.LeasesOf(kubetest.Owner))), []string{"listed", "watched"})
		kubetest.WantEqual(t, "another runner's Leases", len(cache.LeasesOf("other")), 0)

		api.Disconnect()
		kubetest.Advance(2 * LeaseDuration)
		api.Reconnect()
		for cache.StaleError() != nil {
			kubetest.Advance(time.Second)
		}
		kubetest.WantEqual(t, "alive just after the outage", cache.IsAlive("watched"), true)
		kubetest.Advance(RenewInterval + WatchLag)
		kubetest.WantEqual(t, "alive later", cache.IsAlive("watched"), false)
	})
}

func TestOtherNamespacesAreCoveredOnlyWithClusterWideRights(t *testing.T) {
	for _, clusterWide := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			api := kubefake.NewServer().Connect()
			api.Deny(func(r kubefake.Request) bool { return !clusterWide && r.Resource == "pods" && r.Namespace == "" })
			cache, _ := startCache(t, api, kubeapi.AllNamespaces)
			kubetest.WantEqual(t, "Covers", cache.Covers("team"), clusterWide)
		})
	}
}
