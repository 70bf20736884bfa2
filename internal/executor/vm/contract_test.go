package vm

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/executortest"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/sshlink/sshtest"
)

func opener(t *testing.T, runner *config.Runner, provider pool.Provider, backend backend) func(job.Owner) (executor.Executor, error) {
	return func(owner job.Owner) (executor.Executor, error) {
		settings := executor.Settings{Runner: runner, Owner: owner, Log: slog.New(slog.DiscardHandler)}
		return NewPools(prometheus.NewRegistry()).openWith(t.Context(), settings, provider, backend)
	}
}

// platformOf returns a pool of the cloud's machines, which come from that provider. lose takes a job's machine away.
func platformOf(t *testing.T, cloud *fakeCloud, provider pool.Provider, lose func(id int64)) executortest.Platform {
	runner := parseRunner(t, "capacity_per_instance = 2", keepIdle)
	return executortest.Platform{
		Runner:  runner,
		Open:    opener(t, runner, provider, cloud),
		Starts:  cloud.startsOf,
		Running: cloud.isRunning,
		Finish:  cloud.finish,
		Kill: func(id int64) {
			cloud.finish(id, job.Outcome{Failure: job.Failf(gitlab.SystemFailure, "the agent was killed")})
		},
		Objects: func(id int64) []string {
			if cloud.jobOf(id) == nil {
				return nil
			}
			return []string{"its container"}
		},
		HoldStarts: func() { cloud.with(func() { cloud.newMachines.holdsJobs = true }) },
		Lose: func(id int64) {
			cloud.with(func() { cloud.newMachines.holdsJobs = false })
			lose(id)
		},
	}
}

func TestAPoolKeepsTheExecutorContract(t *testing.T) {
	for _, c := range executortest.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			inFakeCloud(t, func(t *testing.T, cloud *fakeCloud) {
				c.Run(t, platformOf(t, cloud, cloud, func(id int64) { cloud.terminate(cloud.jobOf(id).machine.id) }))
			})
		})
	}
}

// Only the jobs' agents are fake here: SSH, the host agent and the processes are real.
func TestTheInstanceExecutorKeepsTheExecutorContract(t *testing.T) {
	t.Parallel()
	for _, c := range executortest.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			machine := newSSHMachine(t, sshtest.Options{})
			c.Run(t, executortest.Platform{
				Runner:   machine.runner,
				RealTime: true,
				Open:     opener(t, machine.runner, machine, machine.instanceBackend()),
				Starts:   machine.agents.Starts,
				Running:  machine.agents.IsRunning,
				Finish:   func(id int64, outcome job.Outcome) { machine.agents.End(t, id, outcome.Encode()) },
				Kill:     func(id int64) { machine.agents.End(t, id, nil) },
				Objects: func(id int64) []string {
					folders, _ := filepath.Glob(fmt.Sprintf("%s/.berth/jobs/*/%d", machine.Home, id))
					return folders
				},
			})
		})
	}
}
