package vm

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/executor"
)

func TestAPausedPoolKeepsNoSpareMachinePastItsIdleTimeAndStillRunsAJob(t *testing.T) {
	inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
		var paused atomic.Bool
		runner := parseRunner(t, `policy = [{idle_count = 1, idle_time = "5m", preemptive_mode = false}]`)
		m := startManagerOf(t, executor.Settings{Runner: runner, Owner: "runner", Paused: paused.Load}, cloud, cloud)
		time.Sleep(time.Minute)
		paused.Store(true)
		time.Sleep(3 * time.Minute)
		cloud.expectMachines(t, 1)
		time.Sleep(6 * time.Minute)
		cloud.expectMachines(t, 1, "m1")

		cloud.succeed(m.run(1))
		time.Sleep(6 * time.Minute)
		cloud.expectMachines(t, 2, "m1", "m2")

		paused.Store(false)
		time.Sleep(6 * time.Minute)
		cloud.expectMachines(t, 3, "m1", "m2")
	})
}
