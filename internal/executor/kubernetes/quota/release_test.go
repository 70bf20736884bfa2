package quota

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
)

func TestAManagerWhoseLeaseIsGoneDoesNotWriteItsShareWithoutPause(t *testing.T) {
	const manager, seconds = "berth-a-first", 5
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, cpuQuota("1"))
		g := openGate(t, server, manager)
		g.reserve()
		// Refusals end a loop that never waits, which would otherwise stop the fake clock.
		var writes atomic.Int64
		g.api.Deny(func(r kubefake.Request) bool { return r.Name == claimsLeaseName && writes.Add(1) > 100 })

		kubetest.Must(t, server.Delete("leases", kubetest.Namespace, manager, 0))
		kubetest.Advance(seconds * time.Second)
		if got := writes.Load(); got > 2*seconds {
			t.Errorf("the claims were written %d times in %d s", got, seconds)
		}

		kubetest.Must(t, server.Create(kubetest.Lease(manager)))
		openGate(t, server, "berth-a-second").wantNoRoom(capacity.Reserved)
	})
}
