package docker

import (
	"testing"

	"github.com/moby/moby/api/types/system"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/executor/executortest"
	"github.com/berth-ci/berth/internal/job"
)

func (d *fakeDaemon) platform() executortest.Platform {
	runner := runnerWith(d.t)
	return executortest.Platform{
		Runner: runner,
		Open: func(owner job.Owner) (executor.Executor, error) {
			settings := settingsOf(runner)
			settings.Owner = owner
			return OpenOn(d.t.Context(), settings, Machine{Dial: (&link{daemon: d}).dial})
		},
		Starts:  d.startsOf,
		Running: d.isRunning,
		Finish:  d.finish,
		Kill:    func(id int64) { d.exit(id, jobspec.HelperRole, 137, "") },
		Objects: d.objectsOf,
	}
}

func TestTheExecutorContractHolds(t *testing.T) {
	forEachEngine(t, func(t *testing.T, version system.VersionResponse) {
		for _, c := range executortest.Cases() {
			t.Run(c.Name, func(t *testing.T) {
				onDaemon(t, version, func(t *testing.T, d *fakeDaemon) { c.Run(t, d.platform()) })
			})
		}
	})
}
