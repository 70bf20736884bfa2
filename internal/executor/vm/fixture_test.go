package vm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/executortest"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/pool"
)

// settleTime is enough for a manager to create, list and reach a fake machine, or to delete one and see it go.
const settleTime = 10 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got the error %v, want one that says %q", err, part)
	}
}

// inFakeCloud runs a test on the fake clock.
func inFakeCloud(t *testing.T, test func(*testing.T, *fakeCloud)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newFakeCloud(t)) })
}

// parseRunner returns an entry with its defaults filled in. The lines go into [runners.autoscaler].
func parseRunner(t *testing.T, lines ...string) *config.Runner {
	t.Helper()
	text := fmt.Sprintf(`[[runners]]
name = "pool"
url = "https://gitlab.example.com"
token = "glrt-0123456789abcdefghij"
executor = "instance"
[runners.autoscaler]
plugin = "command"
plugin_config.program = "provider"
connector_config.password = "password"
%s`, strings.Join(lines, "\n"))
	parsed, _, err := config.Parse(t.TempDir()+"/config.toml", []byte(text))
	must(t, err)
	return &parsed.Runners[0]
}

// keepIdle is a policy that creates no spare machine, and keeps those that there are.
const keepIdle = `policy = [{idle_time = "1h"}]`

// textLog is a log that several goroutines may use.
type textLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *textLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *textLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// testManager uses an executor as a manager does. It exits when its test ends.
type testManager struct {
	*Executor
	t        *testing.T
	output   textLog
	registry *prometheus.Registry
	// running ends when the manager exits, and jobs counts its calls of Wait.
	running context.Context
	jobs    sync.WaitGroup
	exit    func()
}

func startManager(t *testing.T, cloud *fakeCloud, autoscalerLines ...string) *testManager {
	t.Helper()
	return startManagerOf(t, executor.Settings{Runner: parseRunner(t, autoscalerLines...), Owner: "runner"}, cloud, cloud)
}

func startManagerOf(t *testing.T, settings executor.Settings, provider pool.Provider, backend backend) *testManager {
	t.Helper()
	m := &testManager{t: t, registry: prometheus.NewRegistry()}
	settings.Log = slog.New(slog.NewTextHandler(&m.output, &slog.HandlerOptions{Level: slog.LevelDebug}))
	var err error
	m.Executor, err = NewPools(m.registry).openWith(t.Context(), settings, provider, backend)
	must(t, err)
	running, stop := context.WithCancel(context.Background())
	m.running = running
	m.exit = sync.OnceFunc(func() {
		stop()
		m.jobs.Wait()
		m.Close()
	})
	t.Cleanup(func() {
		m.exit()
		if t.Failed() {
			t.Logf("the manager's log:\n%s", &m.output)
		}
	})
	return m
}

func (m *testManager) reserve() executor.Reservation {
	m.t.Helper()
	reservation, err := m.Reserve(m.running)
	must(m.t, err)
	return reservation
}

// expectNoRoom returns the channel that is closed when there may be room.
func (m *testManager) expectNoRoom() <-chan struct{} {
	m.t.Helper()
	_, err := m.Reserve(m.running)
	noRoom, ok := errors.AsType[*executor.NoRoomError](err)
	if !ok {
		m.t.Fatalf("Reserve returned %v, want no room", err)
	}
	return noRoom.Changed
}

func (m *testManager) expectLogged(part string, times int) {
	m.t.Helper()
	if got := strings.Count(m.output.String(), part); got != times {
		m.t.Errorf("the log has %q %d times, want %d", part, got, times)
	}
}

// testJob is a job, and what has become of it.
type testJob struct {
	t         *testing.T
	order     executor.PlaceRequest
	output    textLog
	observer  executortest.Observer
	placement executor.Placement
	stop      context.CancelCauseFunc
	// done is closed when Wait has returned outcome and ended.
	done    chan struct{}
	outcome job.Outcome
	ended   bool
}

func newJob(t *testing.T, id int64, reservation executor.Reservation) *testJob {
	record := job.Record{Version: 1, ID: id, Token: "job-token", ConcurrentIDs: job.ConcurrentIDs{Number: int(id)}, Deadline: time.Now().Add(time.Hour)}
	j := &testJob{t: t}
	j.order = executor.PlaceRequest{
		Plan:        &job.Plan{Record: record},
		Reservation: reservation,
		Move:        func() bool { return false },
		Confirm:     func(context.Context) error { return nil },
		Log:         func(line string) { fmt.Fprintln(&j.output, line) },
		Observer:    &j.observer,
		Replan:      func(planner.ExecutorInfo) error { return nil },
	}
	return j
}

// run reserves room for a job, places it, and calls Wait in the background.
func (m *testManager) run(id int64) *testJob {
	m.t.Helper()
	return m.start(newJob(m.t, id, m.reserve()))
}

func (m *testManager) start(j *testJob) *testJob {
	m.t.Helper()
	var err error
	j.placement, err = m.Place(m.running, j.order)
	must(m.t, err)
	ctx, stop := context.WithCancelCause(m.running)
	j.stop = stop
	j.done = make(chan struct{})
	m.jobs.Go(func() {
		defer close(j.done)
		j.outcome, j.ended = executortest.WaitWithRetries(ctx, j.placement, &j.observer)
	})
	return j
}

// await returns the job's outcome.
func (j *testJob) await() job.Outcome {
	j.t.Helper()
	select {
	case <-j.done:
	case <-time.After(5 * time.Minute):
		j.t.Fatal("the job has not ended")
	}
	if !j.ended {
		j.t.Fatal("the job was left to another manager")
	}
	return j.outcome
}

func (j *testJob) expectFailure(cause job.Cause, part string) {
	j.t.Helper()
	failure := j.await().Failure
	if failure == nil || failure.Cause != cause || !strings.Contains(failure.Message, part) {
		j.t.Errorf("got the failure %#v, want the cause %q and a message with %q", failure, cause, part)
	}
}

// succeed ends a running job, checks that it ran once, and removes it.
func (c *fakeCloud) succeed(j *testJob) {
	j.t.Helper()
	id := j.order.Plan.Record.ID
	time.Sleep(time.Second)
	c.finish(id, job.Outcome{Reported: true})
	if outcome := j.await(); !outcome.Reported || c.startsOf(id) != 1 {
		j.t.Errorf("job %d started %d times, and ended with %+v", id, c.startsOf(id), outcome)
	}
	must(j.t, j.placement.Remove(j.t.Context()))
}

// expectMachines checks how many machines were ever made, and which of them a manager has deleted.
func (c *fakeCloud) expectMachines(t *testing.T, made int, deleted ...string) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if got := slices.Sorted(slices.Values(c.deleted)); c.made != made || !slices.Equal(got, deleted) {
		t.Errorf("%d machines were made and %q deleted, want %d and %q", c.made, got, made, deleted)
	}
}
