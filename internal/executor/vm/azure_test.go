package vm

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/executortest"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/pool/azure"
	"github.com/berth-ci/berth/internal/pool/azure/azuretest"
)

// azureCloud is a fake scale set whose machines are those of a fakeCloud. Only the Azure provider lists, creates and deletes them.
type azureCloud struct {
	*fakeCloud
	scaleSet *azuretest.ScaleSet
}

func onAzure(t *testing.T, test func(*testing.T, azureCloud)) {
	t.Helper()
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		scaleSet := azuretest.New()
		scaleSet.OperationTime = fakeBootTime
		scaleSet.OnCreate = func(m *azuretest.Machine) {
			cloud.with(func() { cloud.addLocked(cloud.newMachines, time.Now()).id = m.PoolID() })
		}
		scaleSet.OnStop = func(m *azuretest.Machine) { cloud.terminate(m.PoolID()) }
		t.Cleanup(func() {
			time.Sleep(time.Hour) // a creation outlasts its manager
			if scaleSet.ScaledIn > 0 {
				t.Errorf("Azure chose %d machines to delete", scaleSet.ScaledIn)
			}
		})
		test(t, azureCloud{cloud, scaleSet})
	})
}

func (c azureCloud) provider() *azure.ScaleSet {
	return azure.New(azuretest.Settings("https://127.0.0.1"), azuretest.Credential{}, c.scaleSet, slog.New(slog.DiscardHandler))
}

func (c azureCloud) startManager(t *testing.T, autoscalerLines ...string) *testManager {
	t.Helper()
	return startManagerOf(t, executor.Settings{Runner: parseRunner(t, autoscalerLines...), Owner: "runner"}, c.provider(), c.fakeCloud)
}

// evict applies an eviction policy to the machine of a job.
func (c azureCloud) evict(id int64, policy func(*azuretest.ScaleSet, *azuretest.Machine)) {
	poolID := c.jobOf(id).machine.id
	c.scaleSet.With(func() {
		for _, m := range c.scaleSet.Machines {
			if m.PoolID() == poolID {
				policy(c.scaleSet, m)
				return
			}
		}
	})
}

func (c azureCloud) expectEmpty(t *testing.T) {
	t.Helper()
	time.Sleep(5 * time.Minute)
	c.scaleSet.With(func() {
		if left := len(c.scaleSet.Machines); left > 0 {
			t.Errorf("the scale set still has %d machines", left)
		}
	})
}

func TestAScaleSetKeepsTheExecutorContract(t *testing.T) {
	for _, c := range executortest.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			onAzure(t, func(t *testing.T, cloud azureCloud) {
				evict := func(id int64) { cloud.evict(id, (*azuretest.ScaleSet).Remove) }
				c.Run(t, platformOf(t, cloud.fakeCloud, cloud.provider(), evict))
			})
		})
	}
}

func TestASpotEvictionFailsItsJobAndLeavesNoMachine(t *testing.T) {
	for name, policy := range map[string]func(*azuretest.ScaleSet, *azuretest.Machine){
		"Delete":     (*azuretest.ScaleSet).Remove,
		"Deallocate": (*azuretest.ScaleSet).Deallocate,
	} {
		t.Run(name, func(t *testing.T) {
			onAzure(t, func(t *testing.T, cloud azureCloud) {
				j := cloud.startManager(t).run(1)
				time.Sleep(settleTime)
				cloud.evict(1, policy)
				if failure := j.await().Failure; failure == nil || failure.Reason != gitlab.SystemFailure || !strings.Contains(failure.Message, "spot") {
					t.Errorf("got the failure %#v", failure)
				}
				must(t, j.placement.Remove(t.Context()))
				cloud.expectEmpty(t)
			})
		})
	}
}

func TestAJobWaitsOutALackOfHardwareOnAzure(t *testing.T) {
	onAzure(t, func(t *testing.T, cloud azureCloud) {
		cloud.scaleSet.CreateFailure = "AllocationFailed"
		manager := cloud.startManager(t, "max_instances = 3")
		j := newJob(t, 1, manager.reserve())
		placed := make(chan struct{})
		go func() {
			defer close(placed)
			manager.start(j)
		}()
		time.Sleep(30 * time.Second)
		manager.expectNoRoom()
		if !strings.Contains(manager.output.String(), "AllocationFailed") {
			t.Error("the log does not give the cause")
		}
		cloud.scaleSet.With(func() { cloud.scaleSet.CreateFailure = "" })
		<-placed
		time.Sleep(5 * time.Minute)
		cloud.succeed(j)
		cloud.expectEmpty(t)
	})
}

func TestAMachineWhoseDeletionFailsLateIsDeletedAgainOnAzure(t *testing.T) {
	onAzure(t, func(t *testing.T, cloud azureCloud) {
		cloud.scaleSet.DeleteFailure = "InternalExecutionError"
		j := cloud.startManager(t, "max_use_count = 1").run(1)
		time.Sleep(settleTime)
		cloud.succeed(j)
		time.Sleep(settleTime)
		cloud.scaleSet.With(func() {
			if len(cloud.scaleSet.Machines) != 1 || cloud.scaleSet.Requests[azuretest.Delete] != 1 {
				t.Errorf("%d machines are left after %d deletions", len(cloud.scaleSet.Machines), cloud.scaleSet.Requests[azuretest.Delete])
			}
			cloud.scaleSet.DeleteFailure = ""
		})
		cloud.expectEmpty(t)
	})
}
