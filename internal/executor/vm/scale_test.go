package vm

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/pool"
)

func TestAMachineIsMadeForAJobAndDeletedAfterItsLastUse(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		m := startManager(t, cloud, "max_use_count = 2", keepIdle)
		cloud.succeed(m.run(1))
		time.Sleep(settleTime)
		cloud.expectMachines(t, 1)
		cloud.succeed(m.run(2))
		time.Sleep(settleTime)
		cloud.expectMachines(t, 1, "m1")
		m.expectLogged("Deleting a machine, as it has served its jobs", 1)
		m.expectLogged("level=WARN", 0)
	})
}

func TestAMachineIsDeletedAfterItsIdleTimeUnlessAnotherManagerHasASlot(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		const policy = `policy = [{idle_time = "20s"}]`
		cloud.succeed(startManager(t, cloud, policy).run(1))
		time.Sleep(19 * time.Second)
		cloud.expectMachines(t, 1)

		held := startManager(t, cloud, keepIdle).reserve()
		time.Sleep(settleTime)
		cloud.expectMachines(t, 1)
		held.Release()
		time.Sleep(settleTime)
		cloud.expectMachines(t, 1, "m1")
	})
}

func TestAMachineThatNeverAnswersIsDeletedAfterTheBootTimeout(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		cloud.newMachines.connectErr = errors.New("permission denied")
		m := startManager(t, cloud, `connector_config.timeout = "2m"`, keepOneSlot)
		time.Sleep(119 * time.Second)
		cloud.expectMachines(t, 1)
		m.expectLogged(`msg="Machine does not answer yet" machine=m1 error="permission denied"`, 1)

		cloud.with(func() { cloud.newMachines = faults{} })
		time.Sleep(2 * settleTime)
		cloud.expectMachines(t, 2, "m1")
	})
}

func TestANewMachineWhoseReadyCommandFailsIsReplacedAtOnce(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		cloud.newMachines.connectErr = errNotReady
		startManager(t, cloud, keepOneSlot)
		time.Sleep(time.Second)
		cloud.with(func() { cloud.newMachines = faults{} })
		time.Sleep(2 * settleTime)
		cloud.expectMachines(t, 2, "m1")
	})
}

func TestAnIdleMachineIsDeletedOnlyIfItStaysSilent(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		returning := cloud.add(faults{})
		silent := cloud.add(faults{})
		m := startManager(t, cloud, keepIdle)
		cloud.disconnect(returning, errNoRoute)
		cloud.disconnect(silent, errNoRoute)
		time.Sleep(20 * time.Second)
		cloud.expectMachines(t, 2)

		cloud.disconnect(returning, nil)
		time.Sleep(20 * time.Second)
		cloud.expectMachines(t, 2, "m2")
		m.expectLogged("Machine has stopped answering", 2)
		m.expectLogged("Machine answers again", 1)
	})
}

func TestAnotherRunnersMachinesAreNeitherUsedNorDeleted(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		cloud.add(faults{})
		startManagerOf(t, executor.Settings{Runner: parseRunner(t, keepIdle), Owner: "another"}, cloud, cloud)
		cloud.add(faults{runsGitLabRunner: true})

		m := startManager(t, cloud)
		j := m.run(1)
		cloud.succeed(j)
		if node := j.placement.Node(); node != "m3" {
			t.Errorf("the job ran on %s", node)
		}
		time.Sleep(2 * settleTime)
		cloud.expectMachines(t, 3, "m3")
		m.expectLogged("Machine is left alone", 2)
	})
}

func TestAnIdleMachineIsNotDeletedOnceGitLabRunnerHasAJobOnIt(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		machine := cloud.add(faults{})
		m := startManager(t, cloud)
		cloud.with(func() { machine.runsGitLabRunner = true })
		time.Sleep(2 * settleTime)
		cloud.expectMachines(t, 1)
		m.expectLogged("Machine is left alone", 1)
	})
}

func TestAnOverdueMachineIsCanceledOnceAndShownAsTheReason(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		cloud.pending = 1
		cloud.outOfStock = true
		m := startManager(t, cloud, `connector_config.timeout = "1m"`)
		time.Sleep(time.Minute + settleTime)
		cloud.with(func() {
			if cloud.cancellations != 1 {
				t.Errorf("it was canceled %d times", cloud.cancellations)
			}
		})
		if room := m.Room(); !strings.Contains(room.Broken, "has not made 1 machines within 1m0s") {
			t.Errorf("got %+v", room)
		}
	})
}

func TestJobsRunWhileTheProviderIsDownAndItsErrorIsLoggedOnceAMinute(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		cloud.add(faults{})
		m := startManager(t, cloud, `update_interval = "5s"`, keepIdle)
		cloud.with(func() { cloud.listErr = errors.New("service unavailable") })
		time.Sleep(90 * time.Second)
		m.expectLogged("Machines could not be listed", 2)
		must(t, m.Ready())
		cloud.succeed(m.run(1))
	})
}

func TestAManagerDoesNotStartWithoutAListing(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		cloud.listErr = errors.New("access denied")
		_, err := NewPools(prometheus.NewRegistry()).openWith(t.Context(), executor.Settings{Runner: parseRunner(t)}, cloud, cloud)
		expectError(t, err, "listing the machines: access denied")
	})
}

func TestAManagerThatExitsDeletesIdleMachinesOnlyIfToldToAndItIsTheLast(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		const deleteOnShutdown = "delete_instances_on_shutdown = true"
		cloud.add(faults{})
		first := startManager(t, cloud, keepIdle)
		first.run(1)
		cloud.add(faults{})
		second := startManager(t, cloud, keepIdle)
		startManager(t, cloud, deleteOnShutdown, keepIdle).exit()
		first.exit()
		second.exit()
		cloud.expectMachines(t, 2)

		last := startManager(t, cloud, deleteOnShutdown, keepIdle)
		time.Sleep(time.Second)
		last.exit()
		cloud.expectMachines(t, 2, "m2")
	})
}

func TestAPoolThatLeavesTheConfigDeletesEvenItsBootingMachines(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		m := startManager(t, cloud, keepOneSlot)
		time.Sleep(time.Second)
		m.StopIntake()
		m.ReleaseIdle(t.Context())
		cloud.expectMachines(t, 1, "m1")
	})
}

func TestMetricsCountMachinesByState(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		cloud.add(faults{})
		cloud.add(faults{})
		cloud.add(faults{runsGitLabRunner: true})
		cloud.add(faults{connectErr: errNoRoute})
		m := startManager(t, cloud, keepIdle)
		m.run(1)

		families, err := m.registry.Gather()
		must(t, err)
		got := map[string]float64{}
		for _, family := range families {
			for _, metric := range family.GetMetric() {
				if family.GetName() == "berth_pool_machines" {
					got[metric.GetLabel()[2].GetValue()] = metric.GetGauge().GetValue()
				}
			}
		}
		want := map[string]float64{"busy": 1, "idle": 1, "foreign": 1, "booting": 1, "unreachable": 0, "deleting": 0}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestLimitsComeFromTheExecutorsOwnTable(t *testing.T) {
	runner := parseRunner(t, "capacity_per_instance = 4", "max_use_count = 9", "max_instances = 20")
	runner.Limit = 5
	runner.Machine.MaxBuilds = 2
	runner.Machine.MaxGrowthRate = 3
	for name, want := range map[string]pool.Limits{
		config.ExecutorInstance: {
			Capacity: 4, MaxUses: 9, MaxMachines: 20, Rate: 100, Burst: 20,
			BootTimeout: 10 * time.Minute, UnreachableTimeout: 30 * time.Second, DeletionRetry: time.Minute,
		},
		config.ExecutorMachine: {
			Capacity: 1, MaxUses: 2, MaxMachines: 5, MaxGrowth: 3, Burst: 20,
			BootTimeout: 30 * time.Minute, UnreachableTimeout: 30 * time.Second, DeletionRetry: 30 * time.Second,
		},
	} {
		runner.Executor = name
		if diff := cmp.Diff(want, LimitsOf(runner)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
