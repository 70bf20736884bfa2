package vm

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/schedule"
)

// stuckGroup owes one machine for ever.
type stuckGroup struct {
	pool.Provider
	canceled chan struct{}
}

func (stuckGroup) List(context.Context) (pool.Listing, error) { return pool.Listing{Pending: 1}, nil }

func (g stuckGroup) CancelPending(context.Context) error {
	close(g.canceled)
	return nil
}

func TestAnOverdueMachineIsCanceledOnceAndShownAsTheReason(t *testing.T) {
	policies, err := schedule.NewPolicies(nil)
	if err != nil {
		t.Fatal(err)
	}
	group, limits := stuckGroup{canceled: make(chan struct{})}, pool.Limits{Capacity: 1, BootTimeout: time.Minute}
	e := &Executor{
		provider: group, limits: limits, fleet: pool.NewFleet(limits, policies), changed: make(chan struct{}),
		log: slog.New(slog.DiscardHandler), metrics: NewPools(prometheus.NewRegistry()).forEntry(entry{}),
	}
	if err := e.list(t.Context()); err != nil {
		t.Fatal(err)
	}
	later := time.Now().Add(limits.BootTimeout)
	for range 2 {
		e.edit(func() { e.carryOut(e.decide(later), later) })
	}
	select {
	case <-group.canceled:
	case <-time.After(10 * time.Second):
		t.Fatal("the machine was not canceled")
	}
	if room := e.Room(); !strings.Contains(room.Broken, "has not made 1 machines within 1m0s") {
		t.Errorf("got %+v", room)
	}
}
