package quota

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
)

func TestAShareCountsExactlyWhileItsManagerHoldsItsLease(t *testing.T) {
	const manager = "berth-first"
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, kubetest.Lease(manager), firstReleaseClaims(t))
		cache := startCache(t, server.Connect())
		wantShares := func(when string, count int) {
			t.Helper()
			synctest.Wait()
			s := cache.Snapshot()
			kubetest.WantEqual(t, "the shares "+when, s.Shares.Len(), count)
			kubetest.WantEqual(t, "the sizes that are held "+when, len(s.Shares.Total().Held), count)
		}
		wantShares("at first", 1)
		kubetest.Must(t, server.Delete("leases", kubetest.Namespace, manager, 0))
		wantShares("as soon as the Lease is deleted", 0)
		kubetest.Must(t, server.Create(kubetest.Lease(manager)))
		wantShares("as soon as it is back", 1)
		time.Sleep(podcache.LeaseDuration)
		wantShares("at its last moment", 1)
		time.Sleep(expiryCheckInterval)
		wantShares("after it has expired", 0)
	})
}
