package manager

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
	"github.com/berth-ci/berth/internal/pause"
	"github.com/berth-ci/berth/internal/status"
)

// pickupTime is enough for a manager with room to take a queued job, and to do all else that needs no timer.
const pickupTime = 4 * time.Second

// fixture runs real managers on a fake clock, between an in-memory GitLab and a fake cluster.
type fixture struct {
	t       *testing.T
	gitlab  *gitlabsim.Server
	runner  gitlabsim.Runner
	cluster *fakeCluster
	// agents is the client with which the test reports jobs' results.
	agents *gitlab.Client
	// metrics are those of the newest manager.
	metrics  *prometheus.Registry
	managers []*Manager
	jobs     []testJob
	// hasJournal gives the managers that start from now on a journal for their cells.
	hasJournal bool
	// pauses are those of all managers.
	pauses pause.Active
	// suspendedFor is how far the managers' wall clock is ahead, as it would be after pauses.
	suspendedFor atomic.Int64

	mu          sync.Mutex
	log         strings.Builder
	interceptor interceptor
}

// An interceptor sees each request before GitLab does. It passes on those that it does not answer.
type interceptor func(w http.ResponseWriter, r *http.Request, gitlab http.Handler)

// withFixture runs the test, stops its managers, and checks that they have leaked nothing.
func withFixture(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, cluster: newFakeCluster(t)}
		f.gitlab = gitlabsim.StartInMemory(gitlabsim.Options{LongPoll: usualLongPoll, Wrap: f.wrap})
		f.runner = f.gitlab.AddRunner()
		var err error
		f.agents, err = gitlab.NewClient(gitlab.Endpoint{URL: f.gitlab.URL()})
		check(t, err)
		f.agents.DialWith(f.gitlab.DialContext)
		defer f.close()
		test(t, f)
	})
}

// runWithFixture is withFixture in a subtest.
func runWithFixture(t *testing.T, name string, test func(*testing.T, *fixture)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { withFixture(t, test) })
}

func (f *fixture) close() {
	for _, m := range f.managers {
		m.Stop()
	}
	time.Sleep(time.Hour)
	f.agents.Close()
	f.gitlab.Close()
	synctest.Wait()

	for _, m := range f.managers {
		if !isClosed(m.Done()) {
			f.t.Error("a manager has not shut down")
		}
		f.checkNoCapacityIsHeld(m)
	}
	for cell, held := range f.cluster.reservations {
		if held != 0 {
			f.t.Errorf("%d reservations in cell %q were not released", held, cell)
		}
	}
	equal(f.t, "closed executors", slices.Sorted(slices.Values(f.cluster.closed)), slices.Sorted(slices.Values(f.cluster.opened)))
	equal(f.t, "runner tokens in the log", f.logged(f.runner.Token), 0)
	for _, each := range f.jobs {
		equal(f.t, "job tokens in the log", f.logged(each.Token()), 0)
	}
	if f.t.Failed() {
		f.t.Logf("the managers' log:\n%s", f.log.String())
	}
}

func (f *fixture) checkNoCapacityIsHeld(m *Manager) {
	equal(f.t, "slots in use", m.limiter.slotsInUse, 0)
	for _, usage := range m.limiter.cells {
		equal(f.t, "a cell's load", usage.load(), 0)
	}
	equal(f.t, "jobs in the status", m.Status().JobCount(), 0)
}

func (f *fixture) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		intercept := f.interceptor
		f.mu.Unlock()
		if intercept == nil {
			next.ServeHTTP(w, r)
			return
		}
		intercept(w, r, next)
	})
}

func (f *fixture) intercept(with interceptor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.interceptor = with
}

// delayNextJobRequest keeps the next job request from GitLab until release is called.
func (f *fixture) delayNextJobRequest() (release func()) {
	released := make(chan struct{})
	f.intercept(func(w http.ResponseWriter, r *http.Request, gitlab http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/jobs/request") {
			f.intercept(nil)
			select {
			case <-released:
			case <-time.After(30 * time.Minute): // the test has failed
			}
		}
		gitlab.ServeHTTP(w, r)
	})
	return func() { close(released) }
}

// Write takes the managers' log.
func (f *fixture) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(line)
}

// logged counts the text in the managers' log.
func (f *fixture) logged(text string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Count(f.log.String(), text)
}

// testConfig is the part of a config file that a test cares about.
type testConfig struct {
	// concurrent is 20 if it is 0.
	concurrent int
	// runner is more lines for the first [[runners]] entry, and tail follows that entry's cells.
	runner, tail string
	// cells are each a name, and then any more lines after a space.
	cells []string
}

func withCells(cells ...string) testConfig { return testConfig{cells: cells} }

func (f *fixture) runnerEntry(name string, runner gitlabsim.Runner) string {
	return fmt.Sprintf("[[runners]]\nname = %q\nurl = %q\ntoken = %q\nexecutor = \"shell\"\n", name, f.gitlab.URL(), runner.Token)
}

func (f *fixture) config(c testConfig) *config.Config {
	f.t.Helper()
	var text strings.Builder
	fmt.Fprintf(&text, "concurrent = %d\n%s%s\n", cmp.Or(c.concurrent, 20), f.runnerEntry("first", f.runner), c.runner)
	for _, cell := range c.cells {
		name, rest, _ := strings.Cut(cell, " ")
		fmt.Fprintf(&text, "[[runners.cells]]\nname = %q\n%s\n", name, rest)
	}
	return parseConfig(f.t, text.String()+c.tail)
}

func parseConfig(t *testing.T, text string) *config.Config {
	t.Helper()
	cfg, _, err := config.Parse(filepath.Join(t.TempDir(), "config.toml"), []byte(text))
	check(t, err)
	return cfg
}

func (f *fixture) options() Options {
	f.metrics = prometheus.NewRegistry()
	var openJournal func(context.Context, job.Owner, *slog.Logger) (journal.Journal, error)
	if f.hasJournal {
		openJournal = func(context.Context, job.Owner, *slog.Logger) (journal.Journal, error) {
			return f.cluster.journals.open(fallbackPlace), nil
		}
	}
	return Options{
		OpenJournal: openJournal,
		Pauses:      &f.pauses,
		WallClock:   func() time.Time { return time.Now().Add(time.Duration(f.suspendedFor.Load())) },
		SystemID:    "s_0123456789ab",
		Open:        f.cluster.open,
		Log:         slog.New(slog.NewTextHandler(f, &slog.HandlerOptions{Level: slog.LevelDebug})),
		Metrics:     f.metrics,
		Dial:        f.gitlab.DialContext,
	}
}

func (f *fixture) tryStart(c testConfig) (*Manager, error) {
	f.t.Helper()
	m, err := Start(f.t.Context(), f.config(c), f.options())
	if err == nil {
		f.managers = append(f.managers, m)
	}
	return m, err
}

// start returns a manager that has had time to take the queued jobs.
func (f *fixture) start(c testConfig) *Manager {
	f.t.Helper()
	m, err := f.tryStart(c)
	check(f.t, err)
	pass(pickupTime)
	return m
}

func (f *fixture) reload(m *Manager, c testConfig) {
	f.t.Helper()
	check(f.t, m.Reload(f.config(c)))
	pass(pickupTime)
}

// stop returns once the manager has stopped. It ends the long polls, so that this takes little time.
func (f *fixture) stop(m *Manager) {
	f.t.Helper()
	m.Stop()
	synctest.Wait()
	f.gitlab.EndLongPolls()
	select {
	case <-m.Done():
	case <-time.After(time.Minute):
		f.t.Fatal("the manager has not stopped")
	}
}

// kill ends the only manager that runs, so that it makes no more calls and changes no entry.
func (f *fixture) kill(m *Manager) {
	var opened []*fakeJournal
	f.cluster.journals.locked(func() { opened = f.cluster.journals.opened })
	for _, each := range opened {
		each.Close()
	}
	_, active, _ := m.runners.current[0].state()
	m.Drain() // or it could start the runner again
	active.(*runner).shutdown.advance(phaseClosed)
	m.Quit()
	<-m.Done()
	f.gitlab.EndLongPolls()
	synctest.Wait()
}

// pass advances the clock, and lets all that was due happen.
func pass(span time.Duration) {
	time.Sleep(span)
	synctest.Wait()
}

func (f *fixture) expectCell(m *Manager, name string, want status.State) status.Cell {
	f.t.Helper()
	cells := m.Status().Runners[0].Cells
	at := slices.IndexFunc(cells, func(c status.Cell) bool { return c.Name == name })
	if at < 0 || cells[at].State != want {
		f.t.Fatalf("the cells are %+v, want %q to be %s", cells, name, want)
	}
	return cells[at]
}

// metric adds up a counter's values, or a histogram's counts, over the series that have all these label values.
func (f *fixture) metric(name string, labelValues ...string) (sum int) {
	f.t.Helper()
	families, err := f.metrics.Gather()
	check(f.t, err)
	for _, family := range families {
		if family.GetName() != name {
			continue
		}
		for _, series := range family.GetMetric() {
			missing := slices.Clone(labelValues)
			for _, label := range series.GetLabel() {
				missing = slices.DeleteFunc(missing, func(value string) bool { return value == label.GetValue() })
			}
			if len(missing) == 0 {
				sum += int(series.GetCounter().GetValue()) + int(series.GetHistogram().GetSampleCount())
			}
		}
	}
	return sum
}

// testJob is a job in GitLab, with assertions.
type testJob struct {
	*gitlabsim.Job
	f *fixture
}

// enqueueFor queues a job, and gives the managers time to take it.
func (f *fixture) enqueueFor(runner gitlabsim.Runner, spec gitlabsim.Spec) testJob {
	spec.Script = []string{"make"}
	spec.Timeout = cmp.Or(spec.Timeout, time.Hour)
	queued := testJob{f.gitlab.Enqueue(runner, spec), f}
	f.jobs = append(f.jobs, queued)
	pass(pickupTime)
	return queued
}

func (f *fixture) enqueueSpec(spec gitlabsim.Spec) testJob { return f.enqueueFor(f.runner, spec) }

func (f *fixture) enqueue() testJob { return f.enqueueSpec(gitlabsim.Spec{}) }

// pod returns the job's newest pod.
func (j testJob) pod() *fakePod {
	j.f.t.Helper()
	pods := j.f.cluster.podsOf(j.ID())
	if len(pods) == 0 {
		j.f.t.Fatalf("the job is %s, and has no pod. Its log:\n%s", j.Snapshot().State, j.Snapshot().Text())
	}
	return pods[len(pods)-1]
}

// cellsTried returns the cells that the job's log names, in order.
func (j testJob) cellsTried() (cells []string) {
	for _, line := range j.Snapshot().Lines() {
		if name, found := strings.CutPrefix(line, "Using cell "); found {
			cells = append(cells, name)
		}
	}
	return cells
}

// expectRunning checks that the job runs in the last of these cells, after it was tried in the others.
func (j testJob) expectRunning(cells ...string) testJob {
	j.f.t.Helper()
	j.expectState(gitlab.Running)
	equal(j.f.t, "cells tried", j.cellsTried(), cells)
	if pod := j.pod(); isClosed(pod.ended) || len(cells) > 0 && pod.record.Cell != cells[len(cells)-1] {
		j.f.t.Fatalf("the job's newest pod has ended, or is in the wrong cell %q", pod.record.Cell)
	}
	return j
}

// expectUnplaced checks that a manager has accepted the job, and has no pod for it.
func (j testJob) expectUnplaced() testJob {
	j.f.t.Helper()
	j.expectState(gitlab.Running)
	equal(j.f.t, "pods", len(j.f.cluster.podsOf(j.ID())), 0)
	return j
}

func (j testJob) expectState(want gitlab.State) testJob {
	j.f.t.Helper()
	if got := j.Snapshot(); got.State != want {
		j.f.t.Fatalf("the job is %s, want %s. Its log:\n%s", got.State, want, got.Text())
	}
	return j
}

// expectFailed checks that the job was failed once, and that its log holds each text once.
func (j testJob) expectFailed(reason gitlab.FailureReason, texts ...string) {
	j.f.t.Helper()
	j.expectState(gitlab.Failed)
	equal(j.f.t, "failure reason", j.Snapshot().FailureReason, reason)
	equal(j.f.t, "final updates", j.Snapshot().FinalUpdates, 1)
	j.expectLogged(append(texts, "Running with berth", "Job failed")...)
}

// expectLogged checks that the job's log holds each text once.
func (j testJob) expectLogged(texts ...string) {
	j.f.t.Helper()
	log := j.Snapshot().Text()
	for _, text := range texts {
		if count := strings.Count(log, text); count != 1 {
			j.f.t.Errorf("the job's log holds %q %d times, want once:\n%s", text, count, log)
		}
	}
}

func (j testJob) expectRemoved(want bool) {
	j.f.t.Helper()
	equal(j.f.t, "whether the pod was removed", j.pod().isRemoved(), want)
}

// report plays an agent that sends the job's result to GitLab and exits. A nil failure is success.
func (j testJob) report(failure *job.Failure) {
	j.f.t.Helper()
	pod := j.pod()
	check(j.f.t, j.f.agents.Job(j.ID(), j.Token()).Finish(j.f.t.Context(), pod.record.FinalUpdate(failure)))
	pod.end(job.Outcome{Reported: true, Failure: failure})
	pass(pickupTime)
}

func (j testJob) succeed() {
	j.f.t.Helper()
	j.report(nil)
}

// evict ends the job's pod, without a report to GitLab.
func (j testJob) evict() {
	j.f.t.Helper()
	j.pod().end(job.Outcome{Failure: job.Failf(gitlab.SystemFailure, "the pod was evicted").WithCause(job.CauseEvicted)})
	pass(pickupTime)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s is %q, want it to hold %q", what, got, want)
	}
}
