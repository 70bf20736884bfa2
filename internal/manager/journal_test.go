package manager

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
)

var quotaDelay = job.Delay{For: "quota", Detail: "quota ci is short by 1", Cause: job.CauseNoCapacity}

// waitingForQuota is a cell with a journal of its own, in which Place waits until the job is stopped.
var waitingForQuota = fakeCell{hasJournal: true, beforePlace: func(ctx context.Context, order executor.PlaceRequest) error {
	order.Observer.SaveToJournal()
	order.Observer.Waiting(quotaDelay)
	<-ctx.Done()
	return ctx.Err()
}}

func (j testJob) expectJournals(want ...string) {
	j.f.t.Helper()
	equal(j.f.t, "the journals that have the job", j.f.cluster.journals.places(j.ID()), want)
}

// expectRanOnce lets the job succeed, and checks that it has had one pod, and has a whole log and no entry.
func (j testJob) expectRanOnce() {
	j.f.t.Helper()
	j.expectState(gitlab.Running).expectJournals()
	equal(j.f.t, "the plan's preamble", string(j.pod().order.Plan.Preamble), string(j.Snapshot().Trace))
	j.succeed()
	j.expectState(gitlab.Success).expectLogged("Running with berth")
	equal(j.f.t, "pods", len(j.f.cluster.podsOf(j.ID())), 1)
}

// appendAsAgent adds a line to the job's log, as an agent does before it runs anything.
func (j testJob) appendAsAgent() {
	j.f.t.Helper()
	_, err := j.f.agents.Job(j.ID(), j.Token()).AppendLog(j.f.t.Context(), int64(len(j.Snapshot().Trace)), []byte("Starting the job\n"), false)
	check(j.f.t, err)
}

func TestAJobIsInTheJournalBeforeAnythingElseHappens(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.hasJournal = true
		first := f.enqueue()
		f.cluster.set("", fakeCell{beforePlace: func(_ context.Context, order executor.PlaceRequest) error {
			equal(t, "the journals during Place", f.cluster.journals.places(order.Plan.Record.ID), []string{fallbackPlace})
			equal(t, "the log during Place", len(first.Snapshot().Trace), 0)
			return nil
		}})
		f.start(testConfig{})
		first.expectRanOnce()
	})
}

func TestAJobThatMeetsNoWaitInAClusterSkipsTheJournal(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("", fakeCell{hasJournal: true})
		f.start(testConfig{})
		f.enqueue().expectRanOnce()
		equal(t, "entries written", f.cluster.journals.puts, 0)
	})
}

func TestTheNextManagerRunsAJobThatWasWaiting(t *testing.T) {
	slow := stuck
	slow.hasJournal = true
	for name, test := range map[string]struct {
		cell fakeCell
		end  func(*fixture, *Manager)
	}{
		"for quota, after a kill":           {waitingForQuota, (*fixture).kill},
		"for quota, after a stop":           {waitingForQuota, (*fixture).stop},
		"for a slow executor, after a kill": {slow, (*fixture).kill},
		"for quota, after a second signal": {waitingForQuota, func(_ *fixture, m *Manager) {
			m.Quit()
			<-m.Done()
		}},
	} {
		runWithFixture(t, name, func(t *testing.T, f *fixture) {
			f.cluster.set("", test.cell)
			m := f.start(testConfig{})
			waiting := f.enqueueSpec(gitlabsim.Spec{Variables: []gitlab.Variable{{Key: "PASSWORD", Value: "hunter2hunter2", Masked: true}}})
			test.end(f, m)
			waiting.expectUnplaced().expectJournals("")

			f.cluster.set("", fakeCell{hasJournal: true})
			f.start(testConfig{})
			waiting.expectLogged("Waiting for", "The job has a new manager")
			equal(t, "the masked value", waiting.pod().record.Mask("hunter2hunter2"), "[MASKED]")
			equal(t, "the order's try", waiting.pod().order.Failovers, 0)
			waiting.expectRanOnce()
		})
	}
}

func TestAStoppingManagerFailsAWaitingJobThatTheNextWouldNotFind(t *testing.T) {
	for name, spoil := range map[string]func(*fakeJournals){
		"the next has another journal":  func(all *fakeJournals) { all.cannotHandOver = true },
		"the journal cannot be written": func(all *fakeJournals) { all.putErr = errors.New("forbidden") },
	} {
		runWithFixture(t, name, func(_ *testing.T, f *fixture) {
			spoil(&f.cluster.journals)
			f.cluster.set("", waitingForQuota)
			m := f.start(testConfig{})
			waiting := f.enqueue()
			f.stop(m)
			waiting.expectFailed(gitlab.SystemFailure, "Waiting for quota", "manager was stopped")
			waiting.expectJournals()
		})
	}
}

// killAfterPlace leaves a job both in the journal and in cell a, as a kill between the two writes does.
func (f *fixture) killAfterPlace(c testConfig) testJob {
	f.hasJournal = true
	f.cluster.set("a", fakeCell{beforePlace: func(context.Context, executor.PlaceRequest) error {
		f.cluster.journals.opened[0].Close()
		return nil
	}})
	m := f.start(c)
	placed := f.enqueue()
	f.kill(m)
	placed.expectJournals(fallbackPlace)
	f.cluster.set("a", fakeCell{})
	return placed
}

func TestAnExecutorsRecordWinsOverTheJournal(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		placed := f.killAfterPlace(withCells("a", "b"))
		f.start(withCells("a", "b"))
		placed.expectRanOnce()
	})
}

func TestAJobThatHasEndedIsNotRunFromTheJournal(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		placed := f.killAfterPlace(withCells("a"))
		placed.succeed()
		check(t, placed.pod().Remove(t.Context()))
		f.start(withCells("a"))
		placed.expectJournals()
		equal(t, "pods", len(f.cluster.podsOf(placed.ID())), 1)
		equal(t, "log lines", f.logged("recovered"), 0)
	})
}

func TestAJobWhoseAgentHasWrittenIsFailedRatherThanRunAgain(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		placed := f.killAfterPlace(withCells("a"))
		placed.appendAsAgent()
		check(t, placed.pod().Remove(t.Context()))
		f.start(withCells("a"))
		placed.expectFailed(gitlab.SystemFailure, "went, and so did its manager")
		placed.expectJournals()
		equal(t, "pods", len(f.cluster.podsOf(placed.ID())), 1)
	})
}

func TestAJobFromTheJournalWaitsUntilEveryCellHasAnswered(t *testing.T) {
	for name, silent := range map[string]fakeCell{
		"cell b: the view is stale":    {findErr: errors.New("the view is stale")},
		`the cell "b" has not started`: {openErr: errors.New("no route")},
	} {
		runWithFixture(t, name, func(t *testing.T, f *fixture) {
			f.cluster.set("a", waitingForQuota)
			m := f.start(withCells("a", "b"))
			waiting := f.enqueue()
			f.kill(m)

			f.cluster.set("a", fakeCell{hasJournal: true})
			f.cluster.set("b", silent)
			next := f.start(withCells("a", "b"))
			pass(10 * time.Minute)
			waiting.expectUnplaced().expectLogged(name)
			contains(t, "the status", next.Status().Runners[0].Jobs[0].Waiting, name)

			f.cluster.set("b", fakeCell{})
			pass(reopenInterval + pickupTime)
			waiting.expectRanOnce()
		})
	}
}

func TestAJobFromTheJournalFailsAtItsTimeoutIfACellNeverAnswers(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.cluster.set("a", waitingForQuota)
		m := f.start(withCells("a", "b"))
		waiting := f.enqueueSpec(gitlabsim.Spec{Timeout: 10 * time.Minute})
		f.kill(m)
		f.cluster.set("b", fakeCell{findErr: errors.New("the view is stale")})
		f.start(withCells("a", "b"))
		pass(11 * time.Minute)
		waiting.expectFailed(gitlab.SystemFailure, "It was waiting for proof that it has not started already")
		waiting.expectJournals()
	})
}

func TestADrainingManagerStillRunsAJobThatItHasTakenFromTheJournal(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.cluster.set("a", waitingForQuota)
		m := f.start(withCells("a", "b"))
		waiting := f.enqueue()
		f.kill(m)
		f.cluster.set("a", fakeCell{hasJournal: true})
		f.cluster.set("b", fakeCell{findErr: errors.New("the view is stale")})
		f.start(withCells("a", "b")).Drain()
		pass(time.Minute)
		f.cluster.set("b", fakeCell{})
		pass(pickupTime)
		waiting.expectRanOnce()
	})
}

func TestAStaleEntryDoesNotFailAJobThatWaitsInAnotherCell(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.cluster.set("a", fakeCell{hasJournal: true, beforePlace: func(_ context.Context, order executor.PlaceRequest) error {
			order.Observer.Waiting(quotaDelay)
			for _, each := range f.cluster.journals.opened {
				if each.place == "a" {
					each.Close() // the manager has lost that cluster
				}
			}
			return errors.New("the API server does not answer")
		}})
		slow := placingAfter(5 * time.Minute)
		slow.hasJournal = true
		f.cluster.set("b", slow)
		f.start(withCells("a", "b"))
		moved := f.enqueue()
		moved.expectJournals("a", "b")
		f.start(withCells("a", "b"))
		pass(6 * time.Minute)
		moved.expectRunning("a", "b").expectJournals()
	})
}

// firstWrites are the ways in which an entry comes to be stored. The value is that of storesLate.
var firstWrites = map[string]bool{"the entry was stored at once": false, "the entry was stored late": true}

func TestALineWaitsForTheJournalSoThatTheJobCanStillBeRun(t *testing.T) {
	for name, storesLate := range firstWrites {
		runWithFixture(t, name, func(_ *testing.T, f *fixture) {
			f.cluster.journals.storesLate = storesLate
			f.cluster.set("", fakeCell{hasJournal: true, beforePlace: func(ctx context.Context, order executor.PlaceRequest) error {
				order.Observer.SaveToJournal()
				f.cluster.journals.locked(func() { f.cluster.journals.putErr = errors.New("the API server is away") })
				return waitingForQuota.beforePlace(ctx, order)
			}})
			m := f.start(testConfig{})
			waiting := f.enqueue()
			f.kill(m)
			f.cluster.set("", fakeCell{hasJournal: true})
			f.start(testConfig{})
			waiting.expectRanOnce()
		})
	}
}

func TestAJobStaysInACellWhoseLeaseIsInDoubt(t *testing.T) {
	for name, storesLate := range firstWrites {
		runWithFixture(t, name, func(_ *testing.T, f *fixture) {
			f.cluster.journals.storesLate = storesLate
			f.cluster.set("a", fakeCell{hasJournal: true, beforePlace: func(_ context.Context, order executor.PlaceRequest) error {
				order.Observer.SaveToJournal()
				f.cluster.journals.locked(func() {
					for _, each := range f.cluster.journals.opened {
						each.leaseErr = errors.New("not renewed")
					}
				})
				return errors.New("the API server does not answer")
			}})
			f.start(withCells("a", "b"))
			f.enqueue().expectFailed(gitlab.SystemFailure, "does not answer")
		})
	}
}

func TestAStartThatAStopHasCutShortIsLeftToTheNextManager(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.cluster.set("", fakeCell{hasJournal: true, beforePlace: func(ctx context.Context, _ executor.PlaceRequest) error {
			<-ctx.Done()
			return errNoAnswer
		}})
		m := f.start(testConfig{})
		waiting := f.enqueue()
		f.stop(m)
		f.cluster.set("", fakeCell{hasJournal: true})
		f.start(testConfig{})
		waiting.expectRanOnce()
	})
}

func TestAnEntryMovesWithItsJob(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		first := refusing
		first.hasJournal = true
		f.cluster.set("a", first)
		f.cluster.set("b", waitingForQuota)
		m := f.start(withCells("a", "b"))
		moved := f.enqueue()
		moved.expectJournals("b")
		f.kill(m)

		f.cluster.set("a", fakeCell{hasJournal: true})
		f.cluster.set("b", fakeCell{hasJournal: true})
		f.start(withCells("a", "b"))
		moved.expectLogged("Leaving cell a")
		moved.expectRanOnce()
	})
}

func TestAJobIsInTheJournalWhileItIsPlacedAgain(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		first := f.enqueue()
		f.cluster.set("", fakeCell{hasJournal: true, retries: retries{lostTries: 1, placeAgain: func(context.Context) error {
			first.expectJournals("")
			return nil
		}}})
		f.start(testConfig{})
		first.expectRanOnce()
		equal(t, "entries written", f.cluster.journals.puts, 1)
	})
}

func TestAFailureThatGitLabHasNotTakenOutlivesItsPodAndItsManager(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("", fakeCell{hasJournal: true})
		m := f.start(testConfig{})
		evicted := f.enqueue()
		f.gitlab.SetOutage(gitlabsim.BadGateway)
		evicted.evict()
		check(t, evicted.pod().Remove(t.Context()))
		f.kill(m)

		f.gitlab.SetOutage(gitlabsim.None)
		f.start(testConfig{})
		evicted.expectFailed(gitlab.SystemFailure, "the pod was evicted")
		evicted.expectJournals()
	})
}

func TestTheNextManagerFailsAJobThatWasTooLargeToKeep(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.cluster.set("", waitingForQuota)
		m := f.start(testConfig{})
		large := f.enqueueSpec(gitlabsim.Spec{Variables: []gitlab.Variable{{Key: "KEYS", Value: strings.Repeat("x", 3<<20), File: true}}})
		f.kill(m)
		f.start(testConfig{})
		large.expectFailed(gitlab.SystemFailure, "too large to keep in the journal")
	})
}

func TestAJobFromTheJournalIsNotRunUntilGitLabShowsItsLog(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.cluster.set("", waitingForQuota)
		m := f.start(testConfig{})
		waiting := f.enqueue()
		f.kill(m)

		f.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == http.MethodPatch {
				http.Error(w, "", http.StatusBadGateway)
				return
			}
			next.ServeHTTP(w, r)
		})
		f.cluster.set("", fakeCell{hasJournal: true})
		f.start(testConfig{})
		pass(time.Minute)
		waiting.expectUnplaced()
		f.intercept(nil)
		pass(2 * pickupTime)
		waiting.expectRanOnce()
	})
}
