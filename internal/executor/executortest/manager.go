package executortest

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
)

const gitlabURL = "https://gitlab.example.com"

// errLeaving ends a Wait as a manager that exits does.
var errLeaving = errors.New("the manager is leaving")

func tokenOf(jobID int64) string { return fmt.Sprintf("token-of-job-%d", jobID) }

func concurrentIDsOf(jobID int64) job.ConcurrentIDs {
	number := int(jobID-firstJob) + 1
	return job.ConcurrentIDs{ProjectID: 7, Number: number, InProject: number}
}

// manager calls one executor as a real manager does.
type manager struct {
	*fixture
	executor executor.Executor
	jobs     []*runningJob
	closed   bool
}

// close leaves the jobs that still run, and closes the executor unless it is closed already.
func (m *manager) close() {
	if m.closed {
		return
	}
	m.closed = true
	for _, running := range m.jobs {
		running.cancel(errLeaving)
		if !m.poll(running.returned.Load) {
			m.t.Errorf("Wait for job %d outlasts its context", running.id)
		}
	}
	m.executor.Close()
}

func (m *manager) listsFirstJobsIDs() bool {
	return m.executor.UsedConcurrentIDs().Has(concurrentIDsOf(firstJob))
}

// findJob calls Adopt and FindJob as a manager does, until the executor can tell. No job may be free to adopt.
func (m *manager) findJob(jobID int64) (found bool) {
	m.t.Helper()
	since := time.Now()
	var err error
	told := m.poll(func() bool {
		if len(m.executor.Adopt(m.t.Context())) > 0 {
			m.t.Fatal("a job was adopted")
		}
		found, err = m.executor.FindJob(m.t.Context(), jobID, since)
		return err == nil
	})
	if !told {
		m.t.Fatalf("FindJob cannot tell: %v", err)
	}
	return found
}

// reserve waits until the executor is ready and has room.
func (m *manager) reserve() executor.Reservation {
	m.t.Helper()
	var (
		reservation executor.Reservation
		err         error
	)
	reserved := m.poll(func() bool {
		if err = m.executor.Ready(); err != nil {
			return false
		}
		reservation, err = m.executor.Reserve(m.t.Context())
		if _, noRoom := errors.AsType[*executor.NoRoomError](err); err != nil && !noRoom {
			m.t.Fatalf("Reserve failed with other than a NoRoomError: %v", err)
		}
		return err == nil
	})
	if !reserved {
		m.t.Fatalf("no room could be reserved: %v", err)
	}
	return reservation
}

func (m *manager) plan(jobID int64, executorInfo planner.ExecutorInfo) (*job.Plan, error) {
	payload := &gitlab.Payload{
		ID:      jobID,
		Token:   tokenOf(jobID),
		Image:   gitlab.Image{Name: "alpine:3"},
		GitInfo: gitlab.GitInfo{RepoURL: gitlabURL + "/group/app.git", SHA: "0123456789abcdef0123456789abcdef01234567"},
		Steps:   []gitlab.Step{{Name: "script", Script: []string{"true"}}},
	}
	record := job.NewRecord(payload, gitlabURL, time.Now())
	record.ConcurrentIDs = concurrentIDsOf(jobID)
	plan, err := planner.Build(planner.Input{Payload: payload, Record: record, Runner: m.platform.Runner, ExecutorInfo: executorInfo})
	if err != nil {
		return nil, err
	}
	return plan, m.executor.Validate(plan)
}

// place plans a job and places it. It then releases the reservation, which must not take the room from the job.
func (m *manager) place(jobID int64, reservation executor.Reservation) executor.Placement {
	m.t.Helper()
	plan, err := m.plan(jobID, m.executor.ExecutorInfo())
	if err != nil {
		m.t.Fatalf("planning job %d: %v", jobID, err)
	}
	placement, err := m.executor.Place(m.t.Context(), executor.PlaceRequest{
		Plan:        plan,
		Reservation: reservation,
		Move:        func() bool { return false },
		Confirm:     func(context.Context) error { return nil },
		Observer:    &Observer{},
		Log: func(line string) {
			if m.platform.Starts(jobID) > 0 {
				m.t.Errorf("the manager wrote %q to the log after the agent had started", line)
			}
		},
		Replan: func(executorInfo planner.ExecutorInfo) error {
			replanned, err := m.plan(jobID, executorInfo)
			if err == nil {
				*plan = *replanned
			}
			return err
		},
	})
	if err != nil {
		m.t.Fatalf("placing job %d: %v", jobID, err)
	}
	if reservation != nil {
		reservation.Release()
	}
	if !placement.IsRecorded() {
		m.t.Errorf("job %d was placed, and is not recorded", jobID)
	}
	if got := placement.Record().ID; got != jobID {
		m.t.Fatalf("the placement of job %d has the record of job %d", jobID, got)
	}
	return placement
}

// start places a job, and returns once its agent runs.
func (m *manager) start(jobID int64) *runningJob {
	m.t.Helper()
	running := m.wait(m.place(jobID, m.reserve()), nil)
	running.awaitStart()
	return running
}

// wait calls Wait in the background. Given a cause, its context has ended with that before the call.
func (m *manager) wait(placement executor.Placement, cause error) *runningJob {
	ctx, cancel := context.WithCancelCause(m.t.Context())
	if cause != nil {
		cancel(cause)
	}
	running := &runningJob{fixture: m.fixture, id: placement.Record().ID, placement: placement, cancel: cancel}
	m.jobs = append(m.jobs, running)
	go func() {
		running.outcome, running.ended = placement.Wait(ctx, &Observer{OnStarted: func() { running.started.Store(true) }})
		running.returned.Store(true)
	}()
	return running
}

// runningJob is a placement and the call of its Wait.
type runningJob struct {
	*fixture
	id        int64
	placement executor.Placement
	cancel    context.CancelCauseFunc

	started  atomic.Bool
	returned atomic.Bool
	// outcome and ended are Wait's results, once it has returned.
	outcome job.Outcome
	ended   bool
}

func (j *runningJob) awaitStart() {
	j.t.Helper()
	j.eventually("the agent runs and Wait has called started", func() bool {
		if j.returned.Load() {
			j.t.Fatalf("Wait returned early, with the failure %v", j.outcome.Failure)
		}
		return j.started.Load() && j.platform.Running(j.id)
	})
}

// result is resultOfTry for a job that must have no other try, since it has run, or was stopped or left.
func (j *runningJob) result() (job.Outcome, bool) {
	j.t.Helper()
	outcome, ended := j.resultOfTry()
	if executor.RetrierOf(j.placement) != nil {
		j.t.Error("WorthRetrying is true")
	}
	return outcome, ended
}

// resultOfTry waits for Wait's results.
func (j *runningJob) resultOfTry() (job.Outcome, bool) {
	j.t.Helper()
	j.eventually("Wait returns", j.returned.Load)
	return j.outcome, j.ended
}

func (j *runningJob) wantOutcome(want job.Outcome) {
	j.t.Helper()
	got, ended := j.result()
	if !ended {
		j.t.Fatal("Wait left the job to another manager")
	}
	if diff := cmp.Diff(want, got); diff != "" {
		j.t.Errorf("Wait's outcome (-want +got):\n%s", diff)
	}
}

func (j *runningJob) wantLeft() {
	j.t.Helper()
	if outcome, ended := j.result(); ended {
		j.t.Fatalf("Wait ended a job that it was to leave, with the failure %v", outcome.Failure)
	}
}

// leave ends Wait as a manager that exits does.
func (j *runningJob) leave() {
	j.t.Helper()
	j.cancel(errLeaving)
	j.wantLeft()
}

// stop cancels the job, and checks that its agent can write no more when Wait returns.
func (j *runningJob) stop() {
	j.t.Helper()
	j.cancel(job.Canceled())
	j.wantOutcome(job.Outcome{Failure: job.Canceled()})
	if j.platform.Running(j.id) {
		j.t.Error("Wait returned while the agent still runs")
	}
}

// remove removes the job, and checks that nothing of it is left.
func (j *runningJob) remove() {
	j.t.Helper()
	if err := j.placement.Remove(j.t.Context()); err != nil {
		j.t.Fatalf("removing job %d: %v", j.id, err)
	}
	if !j.poll(func() bool { return len(j.platform.Objects(j.id)) == 0 }) {
		j.t.Errorf("Remove left %q", j.platform.Objects(j.id))
	}
}

// finish lets the job succeed, removes it, and checks that it ran once.
func (j *runningJob) finish() {
	j.t.Helper()
	j.platform.Finish(j.id, succeeded())
	j.wantOutcome(succeeded())
	j.remove()
	j.wantOneStart(j.id)
}
