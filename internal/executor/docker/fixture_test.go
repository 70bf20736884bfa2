package docker

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/moby/moby/api/types/system"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/executor/executortest"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
)

const (
	jobID    int64 = 9
	jobToken       = "the-jobs-token"
	// fakeHost is never dialled: a link leads to the fake daemon.
	fakeHost = "unix:///fake/docker.sock"
)

var errLeaving = errors.New("the manager is leaving")

// TestMain keeps the tests from the registry logins of whoever runs them.
func TestMain(m *testing.M) {
	empty, err := os.MkdirTemp("", "berth-test")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.Remove(empty) }()
	err = errors.Join(os.Setenv("HOME", empty), os.Unsetenv("DOCKER_CONFIG"), os.Unsetenv("DOCKER_AUTH_CONFIG"))
	if err != nil {
		panic(err)
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, what, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%s", what, want, got)
		}
	}
}

// onDocker runs a test in a synctest bubble, with a fake daemon.
func onDocker(t *testing.T, test func(*testing.T, *fakeDaemon)) {
	t.Helper()
	onDaemon(t, dockerVersion(), test)
}

func onDaemon(t *testing.T, version system.VersionResponse, test func(*testing.T, *fakeDaemon)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newFakeDaemon(t, version)) })
}

// forEachEngine runs a subtest for Docker and one for Podman.
func forEachEngine(t *testing.T, test func(*testing.T, system.VersionResponse)) {
	t.Run("Docker", func(t *testing.T) { test(t, dockerVersion()) })
	t.Run("Podman", func(t *testing.T) { test(t, podmanVersion()) })
}

// runnerWith returns a runner that has those lines in its [runners.docker].
func runnerWith(t *testing.T, lines ...string) *config.Runner {
	t.Helper()
	text := "[[runners]]\nexecutor = 'docker'\ntoken = 'glrt-abcdefghijkl'\n[runners.docker]\n" + strings.Join(lines, "\n")
	loaded, _, err := config.ParseTemplate("config.toml", []byte(text))
	must(t, err)
	runner := &loaded.Runners[0]
	runner.Docker.Host = fakeHost
	return runner
}

func settingsOf(runner *config.Runner) executor.Settings {
	return executor.Settings{Runner: runner, AgentImage: agentImage, Owner: "owner", Log: slog.New(slog.DiscardHandler)}
}

// lines is a log that is safe for concurrent use.
type lines struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lines) add(line string) { _, _ = l.Write([]byte(line + "\n")) }

func (l *lines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// manager is an executor on a fake daemon, with its logs.
type manager struct {
	*Executor
	t      *testing.T
	fake   *fakeDaemon
	link   *link
	runner *config.Runner
	// close closes the executor, unless it is closed already.
	close              func()
	jobLog, managerLog lines
}

func (d *fakeDaemon) open(dockerSettings ...string) *manager {
	d.t.Helper()
	m := &manager{t: d.t, fake: d, link: &link{daemon: d}, runner: runnerWith(d.t, dockerSettings...)}
	settings := settingsOf(m.runner)
	settings.Log = slog.New(slog.NewTextHandler(&m.managerLog, nil))
	var err error
	m.Executor, err = OpenOn(d.t.Context(), settings, Machine{Dial: m.link.dial})
	must(d.t, err)
	m.close = sync.OnceFunc(m.Close)
	d.t.Cleanup(m.close)
	return m
}

func withService(payload *gitlab.Payload) {
	payload.Services = []gitlab.Image{{Name: serviceImage, Alias: "db"}}
}

// withVariable adds a public variable, which services get too.
func withVariable(key, value string) func(*gitlab.Payload) {
	return func(payload *gitlab.Payload) {
		payload.Variables = append(payload.Variables, gitlab.Variable{Key: key, Value: value, Public: true})
	}
}

func (m *manager) place(edits ...func(*gitlab.Payload)) (executor.Placement, error) {
	m.t.Helper()
	payload := &gitlab.Payload{
		ID:            jobID,
		Token:         jobToken,
		AllowGitFetch: true,
		Image:         gitlab.Image{Name: buildImage},
		GitInfo:       gitlab.GitInfo{RepoURL: "https://gitlab.example.com/group/app.git", SHA: "0123456789"},
		Steps:         []gitlab.Step{{Name: "script", Script: []string{"true"}}},
	}
	for _, edit := range edits {
		edit(payload)
	}
	plan, err := planner.Build(planner.Input{Payload: payload, Record: job.NewRecord(payload, "", time.Now()), Runner: m.runner, ExecutorInfo: m.ExecutorInfo()})
	must(m.t, err)
	must(m.t, m.Validate(plan))
	return m.Place(m.t.Context(), executor.PlaceRequest{Plan: plan, Log: m.jobLog.add})
}

// run places a job, and calls its Wait.
func (m *manager) run(edits ...func(*gitlab.Payload)) *waitingJob {
	m.t.Helper()
	placed, err := m.place(edits...)
	must(m.t, err)
	return m.wait(placed)
}

// start is run, but returns only once the job's agent runs.
func (m *manager) start(edits ...func(*gitlab.Payload)) *waitingJob {
	m.t.Helper()
	waiting := m.run(edits...)
	waiting.awaitStart()
	return waiting
}

// adoptJob calls Adopt, which must return one job, and calls its Wait.
func (m *manager) adoptJob() *waitingJob {
	m.t.Helper()
	adopted := m.Adopt(m.t.Context())
	if len(adopted) != 1 {
		m.t.Fatalf("%d jobs were adopted, want 1\n%s", len(adopted), &m.managerLog)
	}
	return m.wait(adopted[0])
}

func (m *manager) wantNoAdoption() {
	m.t.Helper()
	equal(m.t, "adopted jobs", len(m.Adopt(m.t.Context())), 0)
}

// waitingJob is a placement and the call of its Wait.
type waitingJob struct {
	executor.Placement
	t        *testing.T
	fake     *fakeDaemon
	cancel   context.CancelCauseFunc
	started  chan struct{}
	observer executortest.Observer
	// done is closed when Wait has returned outcome and ended.
	done    chan struct{}
	outcome job.Outcome
	ended   bool
}

func (m *manager) wait(placed executor.Placement) *waitingJob {
	ctx, cancel := context.WithCancelCause(m.t.Context())
	j := &waitingJob{Placement: placed, t: m.t, fake: m.fake, cancel: cancel, started: make(chan struct{}), done: make(chan struct{})}
	j.observer.OnStarted = sync.OnceFunc(func() { close(j.started) })
	go func() {
		defer close(j.done)
		j.outcome, j.ended = placed.Wait(ctx, &j.observer)
	}()
	m.t.Cleanup(func() { <-j.done })
	return j
}

func (j *waitingJob) awaitStart() {
	j.t.Helper()
	select {
	case <-j.started:
		synctest.Wait()
	case <-j.done:
		j.t.Fatalf("Wait returned before the job started, with the failure %v", j.outcome.Failure)
	case <-time.After(time.Hour):
		j.t.Fatal("the job did not start")
	}
}

func (j *waitingJob) result() (job.Outcome, bool) {
	j.t.Helper()
	select {
	case <-j.done:
	case <-time.After(time.Hour):
		j.t.Fatal("Wait did not return")
	}
	return j.outcome, j.ended
}

func (j *waitingJob) wantLeft() {
	j.t.Helper()
	if outcome, ended := j.result(); ended {
		j.t.Fatalf("Wait ended the job, with the failure %v", outcome.Failure)
	}
}

func (j *waitingJob) leave() {
	j.t.Helper()
	j.cancel(errLeaving)
	j.wantLeft()
}

// wantFailure checks that the job ends with a failure for the manager to report.
func (j *waitingJob) wantFailure(reason gitlab.FailureReason, inMessage ...string) job.Failure {
	j.t.Helper()
	outcome, ended := j.result()
	if !ended || outcome.Reported || outcome.Failure == nil {
		j.t.Fatalf("Wait() = %+v, %t; want a failure", outcome, ended)
	}
	equal(j.t, "the failure's reason", outcome.Failure.Reason, reason)
	contains(j.t, "the failure", outcome.Failure.Message, inMessage...)
	return *outcome.Failure
}

// removeAll removes the job, and checks that nothing of it is left.
func (j *waitingJob) removeAll() {
	j.t.Helper()
	must(j.t, j.Remove(j.t.Context()))
	equal(j.t, "what is left of the job", j.fake.objectsOf(jobID), nil)
}

// succeed lets the job succeed and removes it. It must have started once.
func (j *waitingJob) succeed() {
	j.t.Helper()
	j.awaitStart()
	if !j.fake.isRunning(jobID) {
		j.t.Fatal("the job's containers do not run")
	}
	j.fake.finish(jobID, job.Outcome{Reported: true})
	if outcome, ended := j.result(); !ended || !outcome.Reported {
		j.t.Fatalf("Wait() = %+v, %t; want the agent's report", outcome, ended)
	}
	j.removeAll()
	equal(j.t, "starts of the agent", j.fake.startsOf(jobID), 1)
}

// helperFile returns a file of the job's helper, or "".
func (d *fakeDaemon) helperFile(name string) string {
	d.t.Helper()
	return d.container(jobspec.HelperRole).files[name]
}

// agentsPlan returns the plan that the job's agent was given.
func (d *fakeDaemon) agentsPlan() *job.Plan {
	d.t.Helper()
	plan, err := job.DecodePlan(strings.NewReader(d.helperFile(job.PlanFile)))
	must(d.t, err)
	return plan
}

// agentsLaunch returns what the job's agent was told before its build container started.
func (d *fakeDaemon) agentsLaunch() job.Launch {
	d.t.Helper()
	launch, err := job.DecodeLaunch([]byte(d.helperFile(job.LaunchFile)))
	must(d.t, err)
	return launch
}
