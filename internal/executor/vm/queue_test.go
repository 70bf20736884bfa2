package vm

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/hostagent"
)

func TestAMachineThatRefusesAFreeSlotIsAskedOnlyOnceASecond(t *testing.T) {
	const jobs, seconds = 5, 10
	synctest.Test(t, func(t *testing.T) {
		cloud := &largeCloud{fakeCloud: newFakeCloud(t), refuses: hostagent.OpAssign}
		cloud.add(faults{})
		m := startManagerOf(t, executor.Settings{Runner: parseRunner(t, keepIdle, "max_instances = 1"), Owner: "runner"}, cloud, cloud)
		cloud.requests.Store(0)
		ctx, cancel := context.WithTimeout(t.Context(), seconds*time.Second)
		defer cancel()
		for id := range int64(jobs) {
			m.jobs.Go(func() {
				if _, err := m.Place(ctx, newJob(t, id+1, nil).order); err == nil {
					t.Error("a job was placed")
				}
			})
		}
		<-ctx.Done()
		synctest.Wait()
		if asked := cloud.requests.Load(); asked < seconds/2 || asked > seconds+1 {
			t.Errorf("the machine was asked %d times in %d s", asked, seconds)
		}
		m.update(func() {
			if len(m.queue) > 0 || m.waiting > 0 {
				t.Errorf("%d jobs are left in the queue, and %d count as waiting", len(m.queue), m.waiting)
			}
		})
	})
}
