package pool

import (
	"errors"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/schedule"
)

func withPending(count int, stalled error, ids ...string) Listing {
	listing := running(ids...)
	listing.Pending, listing.Stalled = count, stalled
	return listing
}

func expectOverdue(t *testing.T, fleet *Fleet, after time.Duration, want int) {
	t.Helper()
	if got := fleet.Decide(start.Add(after), 0).Overdue; got != want {
		t.Errorf("after %s, %d are overdue, want %d", after, got, want)
	}
}

func TestAMachineThatNeverComesIsGivenUpAndAnotherIsTried(t *testing.T) {
	fleet := fleetOf(t, Limits{MaxMachines: 5}, schedule.Policy{})
	fleet.Observe(withPending(2, nil), start)
	expectOverdue(t, fleet, 10*time.Minute-1, 0)
	expectOverdue(t, fleet, 10*time.Minute, 2)
	now := start.Add(10 * time.Minute)
	fleet.MarkOverdue(now)
	expectOverdue(t, fleet, 20*time.Minute-1, 0)
	expectOverdue(t, fleet, 20*time.Minute, 2) // if they could not be canceled

	now = now.Add(time.Minute)
	fleet.Observe(Listing{}, now)
	if room, _ := fleet.Room(now); room != 0 {
		t.Errorf("there is room for %d jobs before any machine has come", room)
	}
	expect(t, fleet.DecideDraining(now, 0), 0)
	expect(t, fleet.Decide(now, 0), 1)
	fleet.EndCreating(fleet.BeginCreating(1, now), nil, now)
	expect(t, fleet.Decide(now, 0), 0)
	fleet.Observe(running("a"), now)
	if room, _ := fleet.Room(now); room != 5 {
		t.Errorf("there is room for %d once a machine has come", room)
	}
}

func TestAGroupThatKeepsDeliveringIsOverdueOnlyIfItKeepsFailingToo(t *testing.T) {
	for stalled, want := range map[error]int{nil: 0, errors.New("one zone has no stock"): 1} {
		fleet := fleetOf(t, Limits{}, schedule.Policy{})
		fleet.Observe(withPending(1, stalled), start)
		fleet.Observe(withPending(1, stalled, "a"), start.Add(9*time.Minute))
		expectOverdue(t, fleet, 11*time.Minute, want)
	}
}
