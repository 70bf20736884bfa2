package vm

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

func TestAJobsLogShowsTheMachinesAddressesIfAskedTo(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		cloud.add(faults{})
		j := startManager(t, cloud, "log_internal_ip = true", "log_external_ip = true", keepIdle).run(1)
		if j.output.String() != "Using machine m1 internal-m1 external-m1\n" {
			t.Errorf("the job's log is %q", &j.output)
		}
	})
}

func TestAJobThatRanIsNotPlacedAgainWhenItsMachineGoes(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		j := startManager(t, cloud).run(1)
		time.Sleep(time.Second)
		cloud.terminate("m1")
		j.expectFailure(job.CauseNodeLost, "the machine m1 has gone")
		if j.placement.NeverRan() || cloud.startsOf(1) != 1 {
			t.Errorf("it started %d times, and NeverRan is %t", cloud.startsOf(1), j.placement.NeverRan())
		}
		must(t, j.placement.Remove(t.Context()))
	})
}

func TestAJobThatNeverStartedIsPlacedAgainWhenItsMachineGoes(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		cloud.add(faults{holdsJobs: true})
		j := startManager(t, cloud, keepIdle).run(1)
		cloud.terminate("m1")
		time.Sleep(2 * settleTime)
		cloud.succeed(j)
		if j.placement.Node() != "m2" || !strings.Contains(j.output.String(), "The machine was lost before the job started") {
			t.Errorf("it ran on %s, and its log is %q", j.placement.Node(), &j.output)
		}
	})
}

func TestAJobIsTriedOnAtMostThreeMachines(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		cloud.newMachines.holdsJobs = true
		j := startManager(t, cloud).run(1)
		for i := range 3 {
			cloud.terminate(fmt.Sprintf("m%d", i+1))
			time.Sleep(2 * settleTime)
		}
		j.expectFailure(job.CauseNodeLost, "the machine m3 has gone")
		if !j.placement.NeverRan() {
			t.Error("it may not be tried in another cell")
		}
		cloud.expectMachines(t, 3)
	})
}

func TestAJobIsNotPlacedAgainIfAnotherManagerMayHaveStartedIt(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		cloud.add(faults{holdsJobs: true})
		startManager(t, cloud, keepIdle)
		j := startManager(t, cloud, keepIdle).run(1)
		cloud.terminate("m1")
		j.expectFailure(job.CauseNodeLost, "the machine m1 has gone")
		if j.placement.NeverRan() {
			t.Error("it may be tried in another cell")
		}
		cloud.expectMachines(t, 1)
	})
}

func TestAJobIsNotPlacedAgainWhileItsSilentMachineStillExists(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		machine := cloud.add(faults{holdsJobs: true})
		j := startManager(t, cloud, keepIdle).run(1)
		cloud.disconnect(machine, errNoRoute)
		j.expectFailure(job.CauseNodeLost, "the machine m1 stopped answering: no route to host")
		if j.placement.NeverRan() {
			t.Error("it may be tried in another cell")
		}
		expectError(t, j.placement.Remove(t.Context()), "machine m1: context deadline exceeded")
		cloud.expectMachines(t, 1)
	})
}

func TestAJobThatItsMachineRefusesHasNeverRunOnlyIfNothingOfItIsLeft(t *testing.T) {
	refusal := errors.New("no space left")
	for _, neverRan := range []bool{false, true} {
		inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
			cloud.add(faults{placeErr: refusal, placeLeavesJob: !neverRan})
			m := startManager(t, cloud, keepIdle)
			j := m.run(1)
			j.expectFailure("", "no space left")
			if j.placement.NeverRan() != neverRan {
				t.Errorf("NeverRan is %t, want %t", !neverRan, neverRan)
			}
			must(t, j.placement.Remove(t.Context()))
			if usedIDs := m.UsedConcurrentIDs(); usedIDs.Len() != 0 {
				t.Errorf("it still holds %v", usedIDs)
			}
		})
	}
}

func TestAUnconfirmedStartIsRepeatedAfterALostConnectionOnlyIfNothingOfItIsLeft(t *testing.T) {
	reset := errors.New("connection reset")
	for leavesJob, placedAgain := range map[bool]int{true: 0, false: 1} {
		inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
			machine := cloud.add(faults{placeErr: reset, placeLeavesJob: leavesJob})
			m := startManager(t, cloud, keepIdle)
			m.run(1)
			cloud.with(func() { machine.placeErr = nil })
			cloud.disconnect(machine, nil)
			time.Sleep(2 * settleTime)
			m.expectLogged("Job is placed again", placedAgain)
			if starts := cloud.startsOf(1); starts != placedAgain {
				t.Errorf("it started %d times, want %d", starts, placedAgain)
			}
		})
	}
}

func TestTheSlotOfAJobThatLeftNothingIsFreedByTheNextManager(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		cloud.add(faults{placeErr: errors.New("no space left")})
		first := startManager(t, cloud, keepIdle)
		first.run(1).await()
		first.exit()

		second := startManager(t, cloud, keepIdle)
		time.Sleep(time.Second)
		if usedIDs := second.UsedConcurrentIDs(); usedIDs.Len() != 1 {
			t.Fatalf("the machine's jobs hold %v", usedIDs)
		}
		if adopted := second.Adopt(t.Context()); len(adopted) != 0 || second.UsedConcurrentIDs().Len() != 0 {
			t.Errorf("%d jobs were adopted, and the machine's jobs hold %v", len(adopted), second.UsedConcurrentIDs())
		}
	})
}

func TestAJobIsWarnedThatItsCacheEndsWithItsMachine(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		m := startManager(t, cloud)
		uncached := &job.Plan{}
		cached := &job.Plan{Caches: []job.Cache{{Save: &job.CacheObject{File: "/cache/key"}}}}
		must(t, errors.Join(m.Validate(uncached), m.Validate(cached)))
		if len(uncached.Warnings) != 0 || len(cached.Warnings) != 1 {
			t.Errorf("got %q without a cache, and %q with one", uncached.Warnings, cached.Warnings)
		}
	})
}

func TestAJobThatAnotherManagerMayHaveIsNotStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := startManager(t, newFakeCloud(t))
		j := newJob(t, 1, m.reserve())
		j.order.Confirm = func(context.Context) error { return journal.ErrTakenOver }
		outcome := m.start(j).await()
		expectError(t, outcome.Failure, "taken over")
		if j.placement.IsRecorded() || !j.placement.NeverRan() {
			t.Error("the job has reached its machine")
		}
	})
}
