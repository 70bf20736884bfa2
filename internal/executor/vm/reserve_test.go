package vm

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

const keepOneSlot = `policy = [{idle_count = 1, idle_time = "1h"}]`

func TestNoMoreJobsAreAskedForThanMachinesCouldBeMadeFor(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		m := startManager(t, cloud, "max_instances = 2")
		if room := m.Room(); *room.Jobs != 2 {
			t.Errorf("there is room for %d jobs", *room.Jobs)
		}
		first := m.reserve()
		m.reserve()
		m.expectNoRoom()

		first.Unused()
		first.Release()
		m.reserve()
		m.expectNoRoom()
		time.Sleep(settleTime)
		cloud.expectMachines(t, 0)
	})
}

func TestAPoolWithoutACapShowsNoFigureForItsRoom(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		if room := startManager(t, cloud).Room(); room.Jobs != nil {
			t.Errorf("there is room for %d jobs", *room.Jobs)
		}
	})
}

func TestPreemptiveModeAsksForAJobOnlyOnceASlotIsReady(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		m := startManager(t, cloud, keepOneSlot)
		changed := m.expectNoRoom()
		time.Sleep(settleTime)
		select {
		case <-changed:
		default:
			t.Error("the caller was not woken when the machine became ready")
		}
		if j := m.run(1); j.output.String() != "Using machine m1\n" {
			t.Errorf("the job's log is %q", &j.output)
		}
	})
}

func TestTwoManagersCannotReserveOneSlot(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		cloud.add(faults{})
		first := startManager(t, cloud, "max_instances = 1", keepOneSlot)
		second := startManager(t, cloud, "max_instances = 1", keepOneSlot)
		held := first.reserve()
		second.expectNoRoom() // it has not heard of the reservation yet, so the machine refuses it
		time.Sleep(time.Second)
		second.expectNoRoom()

		held.Release()
		time.Sleep(time.Second)
		second.reserve()

		second.exit()
		time.Sleep(time.Second)
		first.reserve()
	})
}

func TestAJobWhoseReservationEndedWithItsConnectionGetsAnotherSlot(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		machine := cloud.add(faults{})
		m := startManager(t, cloud, "max_instances = 1", keepOneSlot)
		held := m.reserve()
		cloud.disconnect(machine, nil)
		cloud.succeed(m.start(newJob(t, 1, held)))
	})
}

func TestAFullPoolIsLoggedOnlyIfItStaysFull(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		m := startManager(t, cloud, "max_instances = 1")
		for _, c := range []struct{ seconds, lines int }{{5, 0}, {30, 1}} {
			held := m.reserve()
			for range c.seconds {
				m.expectNoRoom()
				time.Sleep(time.Second)
			}
			held.Release()
			m.reserve().Release()
			m.expectLogged("Not asking for jobs", c.lines)
			m.expectLogged("Asking for jobs again", c.lines)
		}
	})
}

func TestAJobThatGetsNoMachineInTimeIsToldWhy(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		cloud.createErr = errors.New("quota exceeded")
		m := startManager(t, cloud, `instance_acquire_timeout = "1m"`)
		j := newJob(t, 1, m.reserve())
		began := time.Now()
		_, err := m.Place(t.Context(), j.order)
		expectError(t, err, "within 1m0s (instance_acquire_timeout)")
		expectError(t, err, "quota exceeded")
		if err == nil || job.AsFailure(err).Cause != job.CauseNoCapacity || time.Since(began) != time.Minute {
			t.Errorf("got %#v after %s", err, time.Since(began))
		}
		if line := j.observer.Delay().LogLine(); !strings.HasPrefix(line, "Waiting up to 1m0s for a machine: ") || !strings.Contains(line, "quota exceeded") {
			t.Errorf("the job was told %q", line)
		}
		if !j.observer.Journaled() {
			t.Error("the job has waited outside the journal")
		}
		if room := m.Room(); !strings.Contains(room.Broken, "quota exceeded") {
			t.Errorf("got %+v", room)
		}
	})
}

func TestAWaitingJobMovesToAnotherCellOnlyAfterAnError(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		m := startManager(t, cloud)
		movable := func(id int64) *testJob {
			j := newJob(t, id, m.reserve())
			j.order.Move = func() bool { return true }
			return j
		}
		m.start(movable(1))

		cloud.with(func() { cloud.createErr = errors.New("quota exceeded") })
		_, err := m.Place(t.Context(), movable(2).order)
		expectError(t, err, "no machine is available: quota exceeded")
		if err == nil {
			t.Error("the job may not be tried elsewhere")
		}
	})
}
