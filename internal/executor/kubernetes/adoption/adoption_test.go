package adoption

import (
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
)

// noObserver stands in for the quota cache, which adoption does not need.
type noObserver struct{}

func (noObserver) ResizeJobPod(_, _ podcache.QuotaUse)     {}
func (noObserver) SetPodsVersion(string)                   {}
func (noObserver) ReplaceLeases([]*coordinationv1.Lease)   {}
func (noObserver) UpdateLease(*coordinationv1.Lease, bool) {}

type testManager struct {
	*Takeover
	t     *testing.T
	api   *kubefake.Connection
	lease *ManagerLease
}

func startManager(t *testing.T, server *kubefake.Server, name string) *testManager {
	t.Helper()
	api := server.Connect()
	cache := podcache.New(kubetest.Dial(t, api), kubetest.Log)
	kubetest.Must(t, cache.Start(t.Context(), kubeapi.OwnNamespace, noObserver{}))
	t.Cleanup(cache.Close)
	lease, err := StartLease(t.Context(), cache, kubetest.Owner, name)
	kubetest.Must(t, err)
	t.Cleanup(lease.Stop)
	kubetest.Advance(time.Second)
	return &testManager{
		Takeover: NewTakeover(cache, kubetest.Owner, name, time.Hour, kubetest.Log),
		t:        t,
		api:      api,
		lease:    lease,
	}
}

// pick makes one round of adoption, and names the pods that it would adopt.
func (m *testManager) pick() []string {
	untracked, _ := m.cache.UntrackedPodsOf(kubetest.Owner)
	leases := m.TakeLeases(m.t.Context(), 0, time.Now())
	var names []string
	for _, pod := range m.PodsToAdopt(untracked, leases, time.Now()) {
		names = append(names, pod.Name)
	}
	return names
}

// holders returns the holder of each Lease.
func holders(server *kubefake.Server) map[string]string {
	byName := map[string]string{}
	for _, lease := range kubefake.List[*coordinationv1.Lease](server) {
		byName[lease.Name] = *lease.Spec.HolderIdentity
	}
	return byName
}

func TestOnlyTheFirstSurvivorGetsThePodsOfAnExpiredLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, kubetest.Lease("dead"), kubetest.JobPod("job", "dead"))
		first := startManager(t, server, "first")
		second := startManager(t, server, "second")
		kubetest.WantEqual(t, "the pods before the Lease expires", first.pick(), nil)

		kubetest.Advance(podcache.LeaseDuration)
		second.api.DelayWatches("leases", time.Second)
		kubetest.WantEqual(t, "the first manager's pods", first.pick(), []string{"job"})
		kubetest.WantEqual(t, "the second manager's pods", second.pick(), nil)
		kubetest.WantEqual(t, "the holders", holders(server), map[string]string{"dead": "first", "first": "first", "second": "second"})

		kubetest.Must(t, server.Delete("pods", kubetest.Namespace, "job", 0))
		kubetest.Advance(podcache.WatchLag + time.Second)
		first.pick()
		kubetest.WantEqual(t, "the holders after the last pod", holders(server), map[string]string{"first": "first", "second": "second"})
	})
}

func TestAPodWithNoLeaseIsAdoptedOnlyAWhileAfterItHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, kubetest.JobPod("ended", "unknown"), kubetest.JobPod("starting", "unknown"))
		kubetest.Must(t, server.UpdatePod(kubetest.Namespace, "ended", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }))
		m := startManager(t, server, "manager")
		kubetest.WantEqual(t, "the pods at first", m.pick(), nil)
		kubetest.Advance(adoptionDelayWithoutLease + time.Second)
		kubetest.WantEqual(t, "the pods later", m.pick(), []string{"ended"})
	})
}

func TestAManagerThatExitsLeavesItsLeaseOnlyIfAPodMayNameIt(t *testing.T) {
	for _, test := range []struct {
		name            string
		pods            []kubefake.Object
		jobsLeftRunning bool
		want            map[string]string
	}{
		{"it has no pod", nil, false, nil},
		{"it has a pod", []kubefake.Object{kubetest.JobPod("job", "manager")}, false, map[string]string{"manager": ""}},
		{"its pod may be too new to be seen", nil, true, map[string]string{"manager": ""}},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := kubetest.NewServer(t, test.pods...)
				m := startManager(t, server, "manager")
				m.ReleaseLeases(m.lease, test.jobsLeftRunning)
				kubetest.WantEqual(t, "the holders", holders(server), test.want)
			})
		})
	}
}

func TestALeaseThatWasDeletedDuringAnOutageComesBackWithANewUID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubefake.NewServer()
		m := startManager(t, server, "manager")
		m.api.Disconnect()
		kubetest.Must(t, server.Delete("leases", kubetest.Namespace, "manager", 0))
		before := m.lease.UID()
		kubetest.Advance(podcache.RenewInterval)
		kubetest.WantError(t, m.lease.RenewalError(), "cannot renew its Lease")

		m.api.Reconnect()
		kubetest.Advance(time.Minute)
		kubetest.Must(t, m.lease.RenewalError())
		kubetest.WantEqual(t, "the UID", m.lease.UID(), kubefake.List[*coordinationv1.Lease](server)[0].UID)
		kubetest.WantEqual(t, "it has changed", m.lease.UID() != before, true)
	})
}
