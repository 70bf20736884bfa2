package manager

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/agent"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/shell"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// TestMain is also the agent, since the shell executor starts the running program.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "agent" {
		os.Exit(agent.Main(os.Args[2:]))
	}
	m.Run()
}

// This test runs a manager with a real executor and real agents in this process, where the race detector sees the manager.
// The other tests here use a fake executor, and those of test/manager run the program.
func TestEveryShellJobRunsOnceThroughReloadsAndRestarts(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	var jobs []rig.Job
	for range 6 {
		jobs = append(jobs, r.Enqueue(gitlabsim.Spec{
			Script:    []string{"echo $((6 * 7))-ran"},
			Variables: []gitlab.Variable{{Key: "GIT_STRATEGY", Value: "none"}},
		}))
	}
	revision := func(n int) *config.Config {
		return parseConfig(t, r.TOML(rig.Config{
			Concurrent: 2 + n%2,
			Global:     "check_interval = 1",
			Runner:     fmt.Sprintf("request_concurrency = 3\noutput_limit = %d\nbuilds_dir = %q", 1000+n, filepath.Join(r.Dir, "builds")),
			Tail:       "[[runners.cells]]\nname = \"cell\"\ncount = 2",
		}))
	}
	start := func(n int) *Manager {
		m, err := Start(t.Context(), revision(n), Options{
			Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
			Open: func(_ context.Context, settings executor.Settings) (executor.Executor, error) {
				return shell.Open(settings, shell.Options{StateDir: filepath.Join(r.Dir, "state")})
			},
		})
		check(t, err)
		t.Cleanup(func() {
			m.Stop()
			<-m.Done()
		})
		return m
	}
	awaitDone := func(m *Manager) {
		select {
		case <-m.Done():
		case <-time.After(rig.Patience):
			t.Fatal("the manager has not shut down")
		}
	}

	m := start(0)
	for n, each := range jobs {
		each.Expect(rig.Want{Once: []string{"42-ran"}})
		check(t, m.Reload(revision(n)))
		if n%3 == 1 {
			m.Stop()
			awaitDone(m)
			m = start(n)
		}
	}
	rig.Eventually(t, "the records to be removed", func() bool {
		left, _ := filepath.Glob(filepath.Join(r.Dir, "state", "jobs", "*", "*"))
		return len(left) == 0
	})
	m.Drain()
	awaitDone(m)
}
