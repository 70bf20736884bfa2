package intake

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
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

// These tests run managers in this process, where the race detector sees them. Those of test/manager run the program.

// TestMain is also the agent, since the shell executor starts the running program.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "agent" {
		os.Exit(agent.Main(os.Args[2:]))
	}
	m.Run()
}

func newRig(t *testing.T) *rig.Rig {
	t.Parallel()
	// The hold is long enough to count as one, and short enough for a stop to wait out.
	return rig.New(t, gitlabsim.Options{LongPoll: shortestHold + 200*time.Millisecond})
}

func parse(r *rig.Rig, settings rig.Config) *config.Config {
	r.T.Helper()
	settings.Runner += fmt.Sprintf("\nbuilds_dir = %q", filepath.Join(r.Dir, "builds"))
	cfg, _, err := config.Parse(filepath.Join(r.Dir, "config.toml"), []byte(r.TOML(settings)))
	if err != nil {
		r.T.Fatal(err)
	}
	return cfg
}

// faults change how the shell executor behaves. Any may be nil.
type faults struct {
	// only limits them to one cell.
	only                 string
	open, ready, reserve func() error
	place                func(context.Context) error
	closed               func()
}

type faulty struct {
	executor.Executor
	faults
}

func (f faulty) Ready() error {
	if f.ready != nil {
		return f.ready()
	}
	return nil
}

func (f faulty) Reserve(ctx context.Context) (executor.Reservation, error) {
	if f.reserve != nil {
		return nil, f.reserve()
	}
	return f.Executor.Reserve(ctx)
}

func (f faulty) Close() {
	if f.Executor.Close(); f.closed != nil {
		f.closed()
	}
}

func (f faulty) Place(ctx context.Context, order executor.Order) (executor.Placement, error) {
	if f.place != nil {
		if err := f.place(ctx); err != nil {
			return nil, err
		}
	}
	return f.Executor.Place(ctx, order)
}

func start(r *rig.Rig, settings rig.Config, given faults) *Manager {
	r.T.Helper()
	return startWith(r, settings, given, Options{})
}

// startWith fills in the options' executor and log.
func startWith(r *rig.Rig, settings rig.Config, given faults, options Options) *Manager {
	r.T.Helper()
	options.Open = func(_ context.Context, settings executor.Settings) (executor.Executor, error) {
		var faults faults
		if given.only == "" || given.only == settings.Runner.Cell.Name {
			faults = given
		}
		if faults.open != nil {
			if err := faults.open(); err != nil {
				return nil, err
			}
		}
		opened, err := shell.Open(settings, shell.Options{StateDir: filepath.Join(r.Dir, "state")})
		return faulty{opened, faults}, err
	}
	// Not the test's own output: after Quit, a request may still end, and log.
	log, err := os.CreateTemp(r.Dir, "log")
	if err != nil {
		r.T.Fatal(err)
	}
	options.Log = slog.New(slog.NewTextHandler(log, nil))
	m, err := Start(r.T.Context(), parse(r, settings), options)
	if err != nil {
		r.T.Fatal(err)
	}
	r.T.Cleanup(func() {
		m.Stop()
		await(r.T, m.Done(), "the manager to stop")
		_ = log.Close()
		if text, _ := os.ReadFile(log.Name()); r.T.Failed() {
			r.T.Logf("the manager's log:\n%s", text)
		}
	})
	return m
}

func await(t *testing.T, event <-chan struct{}, what string) {
	t.Helper()
	select {
	case <-event:
	case <-time.After(rig.Patience):
		t.Fatalf("waited in vain for %s", what)
	}
}

func reload(r *rig.Rig, m *Manager, settings rig.Config) {
	r.T.Helper()
	if err := m.Reload(parse(r, settings)); err != nil {
		r.T.Fatal(err)
	}
}

func TestEveryJobRunsOnceThroughReloadsAndHandovers(t *testing.T) {
	r := newRig(t)
	var jobs []rig.Job
	for range 12 {
		jobs = append(jobs, r.Script("echo $((6 * 7))-ran"))
	}
	generation := func(n int) rig.Config {
		return rig.Config{Concurrent: 2 + n%2, Runner: fmt.Sprintf("request_concurrency = 3\noutput_limit = %d", 1000+n)}
	}
	m := start(r, generation(0), faults{})
	for n, each := range jobs {
		each.Expect(rig.Want{Once: []string{"42-ran"}})
		reload(r, m, generation(n))
		if n%4 == 1 {
			m.Stop()
			await(t, m.Done(), "the manager to stop")
			m = start(r, generation(n), faults{})
		}
	}
	rig.Eventually(t, "the records to go", func() bool {
		left, _ := filepath.Glob(filepath.Join(r.Dir, "state", "jobs", "*", "*"))
		return len(left) == 0
	})
	m.Drain()
	await(t, m.Done(), "the manager to drain")
}

func TestNoJobIsAskedForWhileTheExecutorIsNotReady(t *testing.T) {
	r := newRig(t)
	queued := r.Script("true")
	var looks atomic.Int32
	start(r, rig.Config{}, faults{ready: func() error {
		if looks.Add(1) > 3 {
			return nil
		}
		if requests := r.GitLab.Requests(); requests > 0 {
			t.Errorf("%d requests were made", requests)
		}
		return errors.New("the view is stale")
	}})
	queued.Expect(rig.Want{})
}

func TestAJobThatIsNotPlacedEndsWithTheCause(t *testing.T) {
	stuck := func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}
	t.Run("the executor refuses it", func(t *testing.T) {
		r := newRig(t)
		start(r, rig.Config{}, faults{place: func(context.Context) error { return errors.New("no room at the inn") }})
		r.Script("true").Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure, Once: []string{"no room at the inn"}})
	})
	t.Run("prepare_timeout passes", func(t *testing.T) {
		r := newRig(t)
		start(r, rig.Config{Runner: `prepare_timeout = "1s"`}, faults{place: stuck})
		r.Script("true").Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.ExecutionTimeout, Once: []string{"prepare_timeout"}})
	})
	t.Run("its user cancels it", func(t *testing.T) {
		r := newRig(t)
		waiting := r.Script("true")
		start(r, rig.Config{}, faults{place: func(ctx context.Context) error {
			waiting.Cancel()
			return stuck(ctx)
		}})
		waiting.Expect(rig.Want{State: gitlab.Canceled})
	})
}

func TestQuitStillPlacesAJobThatHasArrived(t *testing.T) {
	r := newRig(t)
	placing, proceed := make(chan struct{}), make(chan struct{})
	m := start(r, rig.Config{}, faults{place: func(ctx context.Context) error {
		close(placing)
		<-proceed
		return ctx.Err()
	}})
	arrived := r.Script("true")
	await(t, placing, "the job")
	m.Quit()
	close(proceed)
	arrived.Expect(rig.Want{})
}

func TestAJobThatIsStillWaitingWhenItsManagerStopsIsFailedRatherThanLost(t *testing.T) {
	r := newRig(t)
	placing := make(chan struct{})
	m := start(r, rig.Config{}, faults{place: func(ctx context.Context) error {
		close(placing)
		<-ctx.Done()
		return ctx.Err()
	}})
	waiting := r.Script("true")
	await(t, placing, "the job")
	m.Stop()
	waiting.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure, Once: []string{"manager was stopped"}})
}

func TestAnEntryWorksOnUntilASuccessorStarts(t *testing.T) {
	r := newRig(t)
	generation := func(name string) rig.Config { return rig.Config{Runner: `environment = ["GENERATION=` + name + `"]`} }
	var broken atomic.Bool
	refused := make(chan struct{}, 10)
	m := start(r, generation("first"), faults{open: func() error {
		if broken.Load() {
			refused <- struct{}{}
			return errors.New("no such namespace")
		}
		return nil
	}})

	broken.Store(true)
	for _, name := range []string{"second", "third"} {
		reload(r, m, generation(name))
		await(t, refused, "the successor's try")
		r.Script("echo $GENERATION").Expect(rig.Want{Lines: []string{"first"}})
	}

	broken.Store(false)
	reload(r, m, generation("fourth"))
	rig.Eventually(t, "the last generation to take a job", func() bool {
		return slices.Contains(r.Script("echo $GENERATION").Expect(rig.Want{}).Lines(), "fourth")
	})
}
