package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/executortest"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
)

const testOwner job.Owner = "0123456789"

const (
	testAgentImage = "berth:1"
	testGitLab     = "https://gitlab.example.com"
	// pollTimeout is the default of poll_timeout.
	pollTimeout = 180 * time.Second
)

var succeeded = job.Outcome{Reported: true}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want it to contain %q", got, want)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", want)
	}
	wantText(t, err.Error(), want)
}

func wantFailure(t *testing.T, outcome job.Outcome, cause job.Cause, want string) {
	t.Helper()
	if outcome.Reported || outcome.Failure == nil {
		t.Fatalf("got the outcome %+v, want a failure with %q for the manager to report", outcome, want)
	}
	wantEqual(t, "the failure's cause", outcome.Failure.Cause, cause)
	wantText(t, outcome.Failure.Message, want)
}

// loadRunner returns an entry for the fake cluster, with those further lines in [runners.kubernetes].
func loadRunner(t *testing.T, settings ...string) *config.Runner {
	t.Helper()
	text := `
[[runners]]
name = "fleet"
executor = "kubernetes"
token = "glrt-abcdefghijkl"
[runners.kubernetes]
host = "http://cluster.invalid"
namespace = "ci"
image = "alpine:3"
cpu_request = "1"
` + strings.Join(settings, "\n")
	loaded, findings, err := config.ParseTemplate("config.toml", []byte(text))
	if err != nil || slices.ContainsFunc(findings, func(f config.Finding) bool { return f.Code == config.CodeUnknownKey }) {
		t.Fatal(err, findings)
	}
	return &loaded.Runners[0]
}

// textBuffer collects a log. It is safe for concurrent use.
type textBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *textBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *textBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// fakeManager is one manager process with one runner entry. It calls the executor as a real one does.
type fakeManager struct {
	*Executor
	t      *testing.T
	runner *config.Runner
	api    *kubefake.Connection

	shared  *Clusters
	metrics *prometheus.Registry
	// managerLog is the manager's own log, and jobLog what it has added to its jobs' logs.
	managerLog, jobLog textBuffer
	// observer is that of all its jobs.
	observer executortest.Observer
	paused   atomic.Bool
	// exit closes the executor, once.
	exit func()
}

// newManager returns a manager that has made no call yet.
func (c *fakeCluster) newManager(settings ...string) *fakeManager {
	c.t.Helper()
	m := &fakeManager{t: c.t, runner: loadRunner(c.t, settings...), api: c.Connect(), metrics: prometheus.NewRegistry()}
	m.shared = NewClusters(slog.New(slog.NewTextHandler(&m.managerLog, nil)), m.metrics)
	m.shared.UseTransport(m.api)
	return m
}

func (m *fakeManager) openExecutor(owner job.Owner) (*Executor, error) {
	return m.shared.Open(m.t.Context(), executor.Settings{
		Runner:        m.runner,
		AgentImage:    testAgentImage,
		Owner:         owner,
		CheckInterval: 3 * time.Second,
		Log:           m.shared.log,
		Paused:        m.paused.Load,
	})
}

// open opens the manager's executor until the test ends, and waits for its watches.
func (m *fakeManager) open() *fakeManager {
	m.t.Helper()
	opened, err := m.openExecutor(testOwner)
	must(m.t, err)
	m.Executor = opened
	m.exit = sync.OnceFunc(opened.Close)
	m.t.Cleanup(m.exit)
	advance(time.Second)
	return m
}

func (c *fakeCluster) startManager(settings ...string) *fakeManager {
	c.t.Helper()
	return c.newManager(settings...).open()
}

// deny takes away the manager's rights to those resources.
func (m *fakeManager) deny(resources ...string) *fakeManager {
	m.api.Deny(func(r kubefake.Request) bool { return slices.Contains(resources, r.Resource) })
	return m
}

// requests returns the requests since the last call, less the renewals of the manager's own Lease.
func (m *fakeManager) requests() []string {
	var requests []string
	for _, r := range m.api.TakeRequests() {
		if r.Verb != "patch" || r.Name != m.managerName {
			requests = append(requests, r.String())
		}
	}
	return requests
}

// metric returns the sum of a gauge's or a counter's series that have all those label values.
func (m *fakeManager) metric(name string, labelValues ...string) float64 {
	m.t.Helper()
	families, err := m.metrics.Gather()
	must(m.t, err)
	for _, family := range families {
		if family.GetName() != name {
			continue
		}
		var sum float64
		for _, series := range family.GetMetric() {
			missing := slices.Clone(labelValues)
			for _, label := range series.GetLabel() {
				missing = slices.DeleteFunc(missing, func(value string) bool { return value == label.GetValue() })
			}
			if len(missing) == 0 {
				sum += series.GetGauge().GetValue() + series.GetCounter().GetValue()
			}
		}
		return sum
	}
	m.t.Fatalf("there is no metric %s", name)
	return 0
}

// jobOption changes a job's payload.
type jobOption func(*gitlab.Payload)

func withVariable(key, value string) jobOption {
	return func(payload *gitlab.Payload) {
		payload.Variables = append(payload.Variables, gitlab.Variable{Key: key, Value: value, Public: true})
	}
}

func withDatabase(payload *gitlab.Payload) {
	payload.Services = append(payload.Services, gitlab.Image{Name: "postgres:17", Alias: "db"})
}

func tokenOf(jobID int64) string { return fmt.Sprintf("token-of-job-%d", jobID) }

// order plans a job, which has no reservation and no other cell to move to.
func (m *fakeManager) order(jobID int64, options ...jobOption) executor.PlaceRequest {
	m.t.Helper()
	payload := &gitlab.Payload{
		ID:      jobID,
		Token:   tokenOf(jobID),
		GitInfo: gitlab.GitInfo{RepoURL: testGitLab + "/group/app.git", SHA: strings.Repeat("a", 40)},
		Steps:   []gitlab.Step{{Name: "script", Script: []string{"true"}}},
	}
	for _, option := range options {
		option(payload)
	}
	record := job.NewRecord(payload, testGitLab, time.Now())
	record.ConcurrentIDs.ProjectID = payload.JobInfo.ProjectID
	plan, err := planner.Build(planner.Input{Payload: payload, Record: record, Runner: m.runner, ExecutorInfo: m.ExecutorInfo()})
	must(m.t, err)
	must(m.t, m.Validate(plan))
	return executor.PlaceRequest{
		Plan: plan,
		Move: func() bool { return false },
		Log:  func(line string) { fmt.Fprintln(&m.jobLog, line) },

		Observer: &m.observer,
	}
}

// place places a job, and calls Wait for it.
func (m *fakeManager) place(jobID int64, options ...jobOption) *fakeJob {
	m.t.Helper()
	return m.placeOrder(m.order(jobID, options...))
}

func (m *fakeManager) placeOrder(order executor.PlaceRequest) *fakeJob {
	m.t.Helper()
	placement, err := m.Place(m.t.Context(), order)
	must(m.t, err)
	return m.wait(placement)
}

// run places a job, and gives it time to start.
func (m *fakeManager) run(jobID int64, options ...jobOption) *fakeJob {
	m.t.Helper()
	placed := m.place(jobID, options...)
	advance(time.Second)
	return placed
}

// placeInBackground calls Place. The function that it returns waits for the result.
func (m *fakeManager) placeInBackground(order executor.PlaceRequest) func() (executor.Placement, error) {
	var (
		placement executor.Placement
		err       error
		placing   sync.WaitGroup
	)
	placing.Go(func() { placement, err = m.Place(m.t.Context(), order) })
	m.t.Cleanup(placing.Wait)
	synctest.Wait()
	return func() (executor.Placement, error) {
		placing.Wait()
		return placement, err
	}
}

// tryReserve returns nil if there is no room, once the executor no longer says that this is brief.
func (m *fakeManager) tryReserve() executor.Reservation {
	m.t.Helper()
	for {
		reservation, err := m.Reserve(m.t.Context())
		if err == nil {
			return reservation
		}
		noRoom, ok := errors.AsType[*executor.NoRoomError](err)
		if !ok {
			m.t.Fatalf("Reserve failed with other than a NoRoomError: %v", err)
		}
		if !noRoom.Brief {
			return nil
		}
		noRoom.Wait(m.t.Context())
	}
}

func (m *fakeManager) reserve() executor.Reservation {
	m.t.Helper()
	reservation := m.tryReserve()
	if reservation == nil {
		m.t.Fatalf("there is no room: %s", &m.managerLog)
	}
	return reservation
}

func (m *fakeManager) wantNoRoom() {
	m.t.Helper()
	if m.tryReserve() != nil {
		m.t.Fatal("room was reserved, and there should be none")
	}
}

// adoptFor has the managers call Adopt at the same time, once a second for that long. It calls Wait for the jobs that they return.
func adoptFor(d time.Duration, managers ...*fakeManager) []*fakeJob {
	var adopted []*fakeJob
	for range d / time.Second {
		found := make([][]executor.Placement, len(managers))
		var calls sync.WaitGroup
		for i, m := range managers {
			calls.Go(func() { found[i] = m.Adopt(m.t.Context()) })
		}
		calls.Wait()
		for i, placements := range found {
			for _, placement := range placements {
				adopted = append(adopted, managers[i].wait(placement))
			}
		}
		advance(time.Second)
	}
	return adopted
}

// wantJobs stops the test unless these are exactly the jobs, in any order.
func wantJobs(t *testing.T, jobs []*fakeJob, want ...int64) {
	t.Helper()
	var got []int64
	for _, j := range jobs {
		got = append(got, j.Record().ID)
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Fatalf("got the jobs %v, want %v", got, want)
	}
}

// fakeJob is a placement whose Wait runs in the background.
type fakeJob struct {
	executor.Placement
	t       *testing.T
	manager *fakeManager
	cancel  context.CancelCauseFunc
	// returned is closed once outcome and ended hold Wait's results.
	returned chan struct{}
	outcome  job.Outcome
	ended    bool
}

func (m *fakeManager) wait(placement executor.Placement) *fakeJob {
	ctx, cancel := context.WithCancelCause(m.t.Context())
	j := &fakeJob{Placement: placement, t: m.t, manager: m, cancel: cancel, returned: make(chan struct{})}
	go func() {
		defer close(j.returned)
		j.outcome, j.ended = executortest.WaitWithRetries(ctx, placement, &m.observer)
	}()
	m.t.Cleanup(func() { <-j.returned })
	return j
}

// result waits for the job to end.
func (j *fakeJob) result() job.Outcome {
	j.t.Helper()
	select {
	case <-j.returned:
	case <-time.After(2 * pollTimeout):
		j.t.Fatal("Wait does not return")
	}
	if !j.ended {
		j.t.Fatal("Wait left the job to another manager")
	}
	return j.outcome
}

func (j *fakeJob) wantStillWaiting() {
	j.t.Helper()
	synctest.Wait()
	select {
	case <-j.returned:
		j.t.Fatalf("Wait has returned, with the failure %v", j.outcome.Failure)
	default:
	}
}

// leave ends Wait as a manager that exits does.
func (j *fakeJob) leave() {
	j.cancel(nil)
	<-j.returned
}

func (j *fakeJob) remove() {
	j.t.Helper()
	must(j.t, j.Remove(j.t.Context()))
	synctest.Wait()
}

// complete lets a job succeed and removes it. It checks that the job ran once, and has left nothing.
func (c *fakeCluster) complete(j *fakeJob) {
	c.t.Helper()
	id := j.Record().ID
	c.finish(id, succeeded)
	wantEqual(c.t, "the outcome", j.result(), succeeded)
	j.remove()
	wantEqual(c.t, "the job's starts", c.startsOf(id), 1)
	c.wantNoObjects(id)
}

// kill makes a manager vanish from the cluster, as if its process were killed.
func (m *fakeManager) kill(jobs ...*fakeJob) {
	m.api.Disconnect()
	for _, j := range jobs {
		j.leave()
	}
}
