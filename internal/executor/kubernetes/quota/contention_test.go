package quota

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
)

// keepAsking holds a reservation whenever it can, each for as long as a job request takes, and returns how many it had.
func (g *testGate) keepAsking(ctx context.Context) (reservations int64) {
	for ctx.Err() == nil {
		reservation, err := g.Reserve(ctx)
		if noRoom, ok := errors.AsType[*executor.NoRoomError](err); ok {
			noRoom.Wait(ctx)
			continue
		}
		reservations++
		backoff.Sleep(ctx, 100*time.Millisecond)
		reservation.Release()
	}
	return reservations
}

func TestManyManagersWithLateWatchesDoNotAllRaceForScarceRoom(t *testing.T) {
	const managers, writesWithoutBackoff = 40, 60
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, cpuQuota("10"))
		var writes, reservations atomic.Int64
		gates := openGatesOn(t, server, managers, func() *Cache {
			api := server.Connect()
			api.DelayWatches("leases", 100*time.Millisecond)
			api.Deny(func(r kubefake.Request) bool {
				if r.Name == claimsLeaseName {
					writes.Add(1)
				}
				return false
			})
			return startCache(t, api)
		})
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		var pollers sync.WaitGroup
		for _, g := range gates {
			pollers.Go(func() { reservations.Add(g.keepAsking(ctx)) })
		}
		pollers.Wait()
		t.Logf("%d writes for %d reservations", writes.Load(), reservations.Load())
		if writes.Load() > reservations.Load()*writesWithoutBackoff/2 {
			t.Error("that is too many")
		}
	})
}

func TestTheWindowGrowsWithConflictsAndShrinksWithTime(t *testing.T) {
	now := time.Now()
	for managers, want := range map[int]time.Duration{3: 0, 15: 0, 20: 500 * time.Millisecond, 50: 3500 * time.Millisecond, 500: 5 * time.Second} {
		var b conflictBackoff
		for range 10 {
			b.record(now, managers)
		}
		kubetest.WantEqual(t, "the window", b.windowAt(now), want)
		kubetest.WantEqual(t, "the window after 10 s", b.windowAt(now.Add(10*time.Second)), (want / 2).Truncate(jitterPerShare))
		kubetest.WantEqual(t, "the window after 2 min", b.windowAt(now.Add(2*time.Minute)), 0)
	}
}

func TestAnEntryWaitsForItsTurnOnlyWhileThereIsRoom(t *testing.T) {
	room, noRoom := func() bool { return true }, func() bool { return false }
	now := time.Now()
	var b conflictBackoff
	kubetest.WantEqual(t, "the wait before any conflict", b.untilTurn(now, room), 0)
	b.record(now, 50)
	kubetest.WantEqual(t, "the wait with no room", b.untilTurn(now, noRoom), 0)
	wait := b.untilTurn(now, room)
	kubetest.WantEqual(t, "the wait is within the window", wait > 0 && wait <= firstConflictWindow, true)
	kubetest.WantEqual(t, "the wait of its next request", b.untilTurn(now, room), wait)
	kubetest.WantEqual(t, "the wait at its turn", b.untilTurn(now.Add(wait), room), 0)
}
