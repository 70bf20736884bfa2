package shell_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/custom"
	"github.com/berth-ci/berth/internal/executor/executortest"
	"github.com/berth-ci/berth/internal/executor/shell"
	"github.com/berth-ci/berth/internal/job"
)

// The executor starts the test binary as each job's agent. The test and that agent talk through files in the runner's builds_dir.
const (
	// startsFile gains a byte at each start.
	startsFile = "starts"
	// aliveFile is locked for as long as the agent runs.
	aliveFile = "alive"
	// exitFile ends the agent. It holds the outcome, if there is one.
	exitFile = "exit"
)

func TestMain(m *testing.M) {
	if !slices.Equal(os.Args[1:], []string{"agent", "host"}) {
		m.Run()
		return
	}
	if err := runFakeAgent(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	syscall.Exit(0) // os.Exit takes a second under the race detector
}

func agentFile(buildsDir string, jobID int64, name string) string {
	return filepath.Join(buildsDir, fmt.Sprintf("%d-%s", jobID, name))
}

// runFakeAgent runs until it finds its exit file, it gets SIGTERM, or the test's folder has gone.
func runFakeAgent() error {
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	plan, err := job.DecodePlan(os.Stdin)
	if err != nil {
		return err
	}
	dir, id := buildsDirOf(plan), plan.Record.ID
	starts, err := os.OpenFile(agentFile(dir, id, startsFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	if _, err := starts.WriteString("."); err != nil {
		return err
	}
	alive, err := syscall.Open(agentFile(dir, id, aliveFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err := syscall.Flock(alive, syscall.LOCK_EX); err != nil {
		return err
	}
	// An exit frees a process's locks in no set order, and this one must go before the executor's.
	defer func() { _ = syscall.Close(alive) }()
	for terminated.Err() == nil {
		if outcome, err := os.ReadFile(agentFile(dir, id, exitFile)); err == nil {
			_, err = os.NewFile(3, "outcome").Write(outcome)
			return err
		}
		if _, err := os.Stat(dir); err != nil {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
	return nil
}

func buildsDirOf(plan *job.Plan) string {
	if plan.Driver != nil {
		return plan.Driver.Folders.Builds
	}
	for _, variable := range plan.Variables {
		if variable.Key == "CI_BUILDS_DIR" {
			return variable.Value
		}
	}
	return ""
}

// opener is the Open of an executor that runs its agents on this host.
type opener[E executor.Executor] func(executor.Settings, shell.Options) (E, error)

func newPlatform[E executor.Executor](t *testing.T, open opener[E]) executortest.Platform {
	stateDir, dir := t.TempDir(), t.TempDir()
	runner := &config.Runner{BuildsDir: dir, Custom: config.Custom{RunExec: "true"}}
	exit := func(id int64, outcome []byte) {
		file := agentFile(dir, id, exitFile)
		must(t, os.WriteFile(file+".new", outcome, 0o600))
		must(t, os.Rename(file+".new", file))
	}
	return executortest.Platform{
		Runner:   runner,
		RealTime: true,
		Open: func(owner job.Owner) (executor.Executor, error) {
			return open(executor.Settings{Runner: runner, Owner: owner, Log: slog.New(slog.DiscardHandler)}, shell.Options{StateDir: stateDir})
		},
		Starts: func(id int64) int {
			starts, _ := os.ReadFile(agentFile(dir, id, startsFile))
			return len(starts)
		},
		Running: func(id int64) bool {
			file, err := os.Open(agentFile(dir, id, aliveFile))
			if errors.Is(err, fs.ErrNotExist) {
				return false
			}
			must(t, err)
			defer file.Close()
			return syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
		},
		Finish: func(id int64, outcome job.Outcome) { exit(id, outcome.Encode()) },
		Kill:   func(id int64) { exit(id, nil) },
		Objects: func(id int64) []string {
			paths, err := filepath.Glob(filepath.Join(stateDir, "jobs", "*", strconv.FormatInt(id, 10)))
			must(t, err)
			return paths
		},
	}
}

func TestTheExecutorContractHolds(t *testing.T) {
	t.Parallel()
	for _, c := range executortest.Cases() {
		t.Run(c.Name, func(t *testing.T) { c.Run(t, newPlatform(t, shell.Open)) })
	}
}

func TestTheExecutorContractHoldsOnCustom(t *testing.T) {
	t.Parallel()
	for _, c := range executortest.Cases() {
		t.Run(c.Name, func(t *testing.T) { c.Run(t, newPlatform(t, custom.Open)) })
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
