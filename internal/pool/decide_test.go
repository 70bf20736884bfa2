package pool

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/schedule"
)

var start = time.Date(2026, time.January, 5, 12, 0, 0, 0, time.UTC)

func fleetOf(t *testing.T, limits Limits, policy schedule.Policy, ids ...string) *Fleet {
	t.Helper()
	policies, err := schedule.NewPolicies([]schedule.Policy{policy})
	if err != nil {
		t.Fatal(err)
	}
	limits.Capacity, limits.BootTimeout, limits.UnreachableTimeout = max(limits.Capacity, 1), 10*time.Minute, 30*time.Second
	fleet := NewFleet(limits, policies)
	fleet.Observe(running(ids...), start)
	return fleet
}

func running(ids ...string) (listing Listing) {
	for _, id := range ids {
		listing.Instances = append(listing.Instances, Instance{ID: id, State: StateRunning})
	}
	return listing
}

func expect(t *testing.T, d Decision, create int, removed ...string) {
	t.Helper()
	var got []string
	for _, removal := range slices.Concat(d.Retire, d.Delete) {
		got = append(got, removal.ID)
	}
	if d.Create != create || !slices.Equal(got, removed) {
		t.Errorf("it creates %d and removes %q, want %d and %q", d.Create, got, create, removed)
	}
}

func TestMachinesAreMadeForSlotsAndNotOrderedTwice(t *testing.T) {
	fleet := fleetOf(t, Limits{Capacity: 4, MaxUses: 3}, schedule.Policy{IdleCount: 5})
	expect(t, fleet.Decide(start, 2), 3)
	fleet.EndCreating(fleet.BeginCreating(3, start), nil, start)
	fleet.Observe(running("a"), start)
	expect(t, fleet.Decide(start, 2), 0)
	fleet.Observe(running("a"), start.Add(createRequestTimeout))
	expect(t, fleet.Decide(start.Add(createRequestTimeout), 2), 2)
}

func TestTheLongestIdleGoFirstAndTheIdleCountStays(t *testing.T) {
	fleet := fleetOf(t, Limits{}, schedule.Policy{IdleCount: 1, IdleTime: time.Hour}, "new", "old", "older", "busy")
	for i, m := range fleet.Machines() {
		fleet.ObserveUsage(m, Usage{Uses: 1, Jobs: i / 3, IdleSince: start.Add(-time.Duration(i) * 40 * time.Minute)})
	}
	expect(t, fleet.Decide(start, 0), 0, "older")
	expect(t, fleet.Decide(start.Add(5*time.Hour), 0), 0, "older", "old")
	expect(t, fleet.DecideDraining(start.Add(5*time.Hour), 0), 0)
}

func TestASilentMachineIsKeptForAsLongAsAJobMayBeOnIt(t *testing.T) {
	fleet := fleetOf(t, Limits{}, schedule.Policy{}, "idle", "busy", "shared", "unknown")
	for id, usage := range map[string]Usage{"idle": {}, "busy": {Jobs: 1, BusyUntil: start.Add(time.Hour)}, "shared": {Shared: true}} {
		fleet.ObserveUsage(fleet.Machine(id), usage)
		fleet.MarkUnreachable(fleet.Machine(id), start)
	}
	expect(t, fleet.Decide(start.Add(29*time.Second), 0), 0)
	expect(t, fleet.Decide(start.Add(59*time.Minute), 1), 1, "idle")
	expect(t, fleet.Decide(start.Add(2*time.Hour), 0), 0, "idle", "busy")
	expect(t, fleet.Decide(start.Add(4*time.Hour), 0), 0, "idle", "busy", "shared", "unknown")
}

func TestFailuresPauseCreationLongerEachTimeAndLeaveNoRoomOnDemand(t *testing.T) {
	fleet, now := fleetOf(t, Limits{MaxMachines: 5}, schedule.Policy{}), start
	for _, delay := range []time.Duration{firstCreateBackoff, 2 * firstCreateBackoff, 4 * firstCreateBackoff} {
		if room, _ := fleet.Room(now); room != 5 {
			t.Errorf("there is room for %d before the failure", room)
		}
		fleet.EndCreating(fleet.BeginCreating(1, now), errors.New("quota"), now)
		fleet.Observe(Listing{}, now)
		now = now.Add(delay)
		if room, _ := fleet.Room(now.Add(-1)); room != 0 {
			t.Errorf("there is room for %d during the pause", room)
		}
		expect(t, fleet.Decide(now.Add(-1), 1), 0)
		expect(t, fleet.Decide(now, 1), 1)
	}
}

func TestTheThrottleRefills(t *testing.T) {
	fleet := fleetOf(t, Limits{Rate: 2, Burst: 10}, schedule.Policy{IdleCount: 100})
	expect(t, fleet.Decide(start, 0), 10)
	fleet.BeginCreating(10, start)
	expect(t, fleet.Decide(start.Add(499*time.Millisecond), 0), 0)
	expect(t, fleet.Decide(start.Add(2*time.Second), 0), 4)
	expect(t, fleet.Decide(start.Add(time.Hour), 0), 10)
}

func TestOneListingDoesNotEndAMachineThatAnswers(t *testing.T) {
	fleet := fleetOf(t, Limits{}, schedule.Policy{}, "a")
	fleet.ObserveUsage(fleet.Machine("a"), Usage{Jobs: 1})
	if first, second := fleet.Observe(Listing{}, start), fleet.Observe(Listing{}, start); len(first) != 0 || len(second) != 1 {
		t.Errorf("%d went at the first listing, and %d at the second", len(first), len(second))
	}
}
