package hostagent

import (
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

// A job's name tells the fake job agent what to do.
const (
	succeeds         = "succeeds"
	runsUntilStopped = "runs until stopped"
)

// TestMain lets this program be a job's agent, which the shell executor starts as "berth agent host".
func TestMain(m *testing.M) {
	if !slices.Equal(os.Args[1:], []string{"agent", "host"}) {
		os.Exit(m.Run())
	}
	plan, err := job.DecodePlan(os.Stdin)
	if err != nil {
		panic(err)
	}
	if plan.Record.Name == runsUntilStopped {
		time.Sleep(2 * time.Minute)
	}
	_, _ = os.NewFile(3, "outcome").Write(job.Outcome{Reported: true}.Encode())
	syscall.Exit(0) // os.Exit takes a second under the race detector
}

func startJob(t *testing.T, session *Session, id int64, name string) {
	t.Helper()
	plan := &job.Plan{Record: job.Record{Version: 1, ID: id, Token: "job-token", Name: name}}
	encoded, err := plan.Encode()
	must(t, err)
	expect(t, session, OpAssign, id, nil)
	_, err = session.Call(t.Context(), Request{Op: OpStart, Plan: encoded})
	must(t, err)
}

// eventually polls, since a job's agent is a process and so knows no fake clock.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for !holds() {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func awaitOutcome(t *testing.T, session *Session, id int64) *job.Outcome {
	t.Helper()
	var outcome *job.Outcome
	eventually(t, "the job's outcome", func() bool {
		outcome = expect(t, session, OpPing, 0, nil).Watched[id]
		return outcome != nil
	})
	return outcome
}

func TestAJobsSlotIsFreeOnlyOnceTheJobIsRemoved(t *testing.T) {
	session, _ := mustConnect(t, t.TempDir(), "manager")
	startJob(t, session, 7, succeeds)
	if outcome := awaitOutcome(t, session, 7); !outcome.Reported {
		t.Errorf("got %+v", outcome)
	}
	expect(t, session, OpRelease, 7, ErrRefused)
	expect(t, session, OpRemove, 7, nil)
	expect(t, session, OpRemove, 7, nil)
	if state := expect(t, session, OpRelease, 7, nil); len(state.Slots)+len(state.Watched) != 0 {
		t.Errorf("got %+v", state)
	}
}

func TestAJobOutlivesItsManagerAndTheNextCanStopIt(t *testing.T) {
	dir := t.TempDir()
	first, disconnect := mustConnect(t, dir, "first")
	second, _ := mustConnect(t, dir, "second")
	startJob(t, first, 7, runsUntilStopped)
	if state := expect(t, second, OpAdopt, 0, nil); len(state.Watched) != 0 {
		t.Errorf("the job was taken from a manager that is connected: %+v", state)
	}

	disconnect()
	eventually(t, "the job to be adopted", func() bool {
		return expect(t, second, OpAdopt, 0, nil).SlotOf(7).Manager == "second"
	})
	_, err := second.Call(t.Context(), Request{Op: OpStop, Slot: Slot{Job: 7}, Cause: job.Canceled()})
	must(t, err)
	if outcome := awaitOutcome(t, second, 7); outcome.Reported || outcome.Failure.Cause != job.CauseCanceled {
		t.Errorf("got %+v", outcome)
	}
	expect(t, second, OpRemove, 7, nil)
}

func TestAPlanThatCannotBeReadFailsOnlyItsRequest(t *testing.T) {
	session, _ := mustConnect(t, t.TempDir(), "manager")
	_, err := session.Call(t.Context(), Request{Op: OpStart, Plan: []byte("not a plan")})
	expectError(t, err, "reading the job's plan")
	expect(t, session, OpPing, 0, nil)
}
