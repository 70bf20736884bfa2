package pool

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/schedule"
	"github.com/berth-ci/berth/test/figure"
)

var seeds = flag.Uint64("seeds", 2, "weeks to simulate")

// vm is a machine as it really is.
type vm struct {
	Instance
	// boots is zero for one that never will.
	runs, boots, goes time.Time
	uses              int
	ends              []time.Time
	idleSince         time.Time
	silentUntil       time.Time
	diskFull          bool
}

func (v *vm) answers(now time.Time) bool {
	return v.State == StateRunning && !v.boots.IsZero() && !now.Before(v.boots) && !now.Before(v.silentUntil)
}

// simulation is a cloud that misbehaves, a queue of jobs, and one manager at a time.
type simulation struct {
	t      *testing.T
	random *rand.Rand
	now    time.Time
	limits Limits
	fleet  *Fleet

	cloud                 []*vm
	byID                  map[string]*vm
	queued, waiting       int
	served, made, largest int
}

func (w *simulation) chance(p float64) bool { return w.random.Float64() < p }

func (w *simulation) within(most time.Duration) time.Time {
	return w.now.Add(time.Duration(w.random.Int64N(int64(most))))
}

func (w *simulation) passTime() {
	w.cloud = slices.DeleteFunc(w.cloud, func(v *vm) bool {
		before := len(v.ends)
		v.ends = slices.DeleteFunc(v.ends, w.now.After)
		if len(v.ends) < before {
			v.idleSince, v.diskFull = w.now, v.diskFull || w.chance(0.01)
		}
		if v.State == StateCreating && !w.now.Before(v.runs) {
			v.State = StateRunning
		}
		if w.chance(0.0005) {
			v.silentUntil = w.within(10 * time.Minute)
		}
		gone := v.State == StateDeleting && !w.now.Before(v.goes) || w.chance(0.0002) // or taken back
		if gone {
			delete(w.byID, v.ID)
		}
		return gone
	})
}

func (w *simulation) list() {
	if !w.chance(0.02) {
		listing := Listing{Instances: make([]Instance, len(w.cloud))}
		for i, v := range w.cloud {
			listing.Instances[i] = v.Instance
		}
		w.fleet.Observe(listing, w.now)
	}
	for _, m := range w.fleet.Machines() {
		w.observeUsage(m)
	}
}

func (w *simulation) observeUsage(m *Machine) {
	v := w.byID[m.ID]
	if v == nil || !v.answers(w.now) {
		w.fleet.MarkUnreachable(m, w.now)
		return
	}
	usage := Usage{Uses: v.uses, Jobs: len(v.ends), IdleSince: v.idleSince}
	if len(v.ends) > 0 {
		usage.BusyUntil = slices.MaxFunc(v.ends, time.Time.Compare).Add(time.Minute)
	}
	if v.diskFull {
		usage.Unhealthy = "its disk is full"
	}
	w.fleet.ObserveUsage(m, usage)
}

// takeJobs trusts the fleet's word on room. A real machine's slot table would refuse what the test fails on.
func (w *simulation) takeJobs() {
	room, _ := w.fleet.Room(w.now)
	taken := min(w.queued, max(room-w.waiting, 0))
	w.queued, w.waiting = w.queued-taken, w.waiting+taken
	for _, m := range w.fleet.Available() {
		v := w.byID[m.ID]
		for range min(w.limits.freeSlots(m.Usage), w.waiting) {
			w.waiting, w.served = w.waiting-1, w.served+1
			v.uses, v.ends = v.uses+1, append(v.ends, w.within(40*time.Minute))
		}
		w.observeUsage(m)
		if len(v.ends) > w.limits.Capacity || v.uses > w.limits.MaxUses || v.State != StateRunning {
			w.t.Fatalf("%s: the machine is over its limits: %+v", w.now, v)
		}
	}
}

func (w *simulation) scale() {
	decision := w.fleet.Decide(w.now, w.waiting)
	for _, removal := range slices.Concat(decision.Retire, decision.Delete) {
		w.fleet.BeginDeleting(removal.Machine, w.now)
		v := w.byID[removal.ID]
		if v == nil || v.State == StateDeleting || w.chance(0.05) {
			continue
		}
		if len(v.ends) > 0 {
			w.t.Fatalf("%s: a machine is deleted under its jobs, as %s", w.now, removal.Why)
		}
		v.State, v.goes = StateDeleting, w.within(3*time.Minute)
	}
	if decision.Create == 0 {
		return
	}
	request, count, err := w.fleet.BeginCreating(decision.Create, w.now), decision.Create, error(nil)
	if outOfStock := w.now.Weekday() == time.Wednesday && w.now.Hour() == 11; outOfStock || w.chance(0.05) {
		count, err = w.random.IntN(count/10+1), errors.New("no stock")
	}
	for range count {
		w.made++
		v := &vm{Instance: Instance{ID: fmt.Sprint(w.made), State: StateCreating}, runs: w.within(2 * time.Minute)}
		if !w.chance(0.01) {
			v.boots = v.runs.Add(time.Minute)
		}
		v.idleSince, w.cloud, w.byID[v.ID] = v.boots, append(w.cloud, v), v
	}
	w.fleet.EndCreating(request, err, w.now)
	booting := 0
	for _, v := range w.cloud {
		if v.State == StateCreating {
			booting++
		}
	}
	w.largest = max(w.largest, len(w.cloud))
	if len(w.cloud) > w.limits.MaxMachines || booting > w.limits.MaxGrowth || decision.Create > w.limits.Burst {
		w.t.Fatalf("%s: %d machines, of which %d are booting, after an order of %d", w.now, len(w.cloud), booting, decision.Create)
	}
}

func officeHours(t testing.TB) schedule.Policies {
	policies, err := schedule.NewPolicies([]schedule.Policy{
		{IdleTime: 5 * time.Minute},
		{Periods: []string{"* 8-18 * * mon-fri"}, Timezone: "Europe/Berlin", IdleCount: 40, ScaleFactor: 0.2, ScaleFactorLimit: 200, IdleTime: 20 * time.Minute, Preemptive: true},
	})
	if err != nil {
		t.Fatal(err)
	}
	return policies
}

func TestAWeekKeepsEveryCapAndLeaksNoMachine(t *testing.T) {
	if testing.Short() {
		t.Skip("it simulates two weeks of 1,000 machines")
	}
	for seed := range *seeds {
		capacity := 1 + int(seed%2)
		w := &simulation{
			t: t, random: rand.New(rand.NewPCG(seed, 0)), byID: map[string]*vm{},
			now: time.Date(2026, time.March, 23, 0, 0, 0, 0, time.UTC), // the clocks change on its Sunday
			limits: Limits{
				Capacity: capacity, MaxUses: 1 + 7*int(seed%2), MaxMachines: 1000, MaxGrowth: 200, Rate: 2, Burst: 150,
				BootTimeout: 10 * time.Minute, UnreachableTimeout: 30 * time.Second, DeletionRetry: time.Minute,
			},
		}
		asked := 0
		for minute := range 7 * 24 * 60 {
			if w.fleet == nil || w.chance(0.002) { // a manager with an empty disk
				w.fleet = NewFleet(w.limits, officeHours(t))
			}
			if day := minute / (24 * 60); day < 6 {
				arriving := int(60 * float64(capacity) * w.random.Float64() * 2 * math.Pow(math.Sin(math.Pi*float64(minute)/(24*60)), 4))
				w.queued, asked = w.queued+arriving, asked+arriving
			}
			w.passTime()
			w.list()
			w.takeJobs()
			w.scale()
			w.now = w.now.Add(time.Minute)
		}
		figure.Record(t, "A simulated week of a pool", fmt.Sprint("Seed ", seed), "Result", "%d jobs on %d machines, at most %d at once", w.served, w.made, w.largest)
		if len(w.cloud) > 0 || w.served != asked || w.largest != w.limits.MaxMachines {
			t.Errorf("seed %d: %d machines are left, %d of %d jobs ran, and the pool peaked at %d", seed, len(w.cloud), w.served, asked, w.largest)
		}
	}
}

func BenchmarkADecisionForAThousandMachines(b *testing.B) {
	now, random := time.Date(2026, time.March, 23, 12, 0, 0, 0, time.UTC), rand.New(rand.NewPCG(1, 0))
	fleet := NewFleet(Limits{Capacity: 2, MaxUses: 10, MaxMachines: 1000}, officeHours(b))
	var listing Listing
	for i := range 1000 {
		listing.Instances = append(listing.Instances, Instance{ID: fmt.Sprint(i), State: StateRunning})
	}
	fleet.Observe(listing, now)
	for _, m := range fleet.Machines() { // all idle, which is the most work
		fleet.ObserveUsage(m, Usage{Uses: 1, IdleSince: now.Add(-time.Duration(random.IntN(3600)) * time.Second)})
	}
	for b.Loop() {
		if len(fleet.Decide(now, 0).Retire) == 0 {
			b.Fatal("nothing is retired")
		}
	}
}
