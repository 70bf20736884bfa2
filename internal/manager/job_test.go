package manager

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/status"
)

func TestAJobIsPlacedWatchedAndRemoved(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		cell := placingAfter(time.Minute)
		cell.pending = true
		f.cluster.set("", cell)
		m := f.start(testConfig{})
		expectShown := func(phase status.JobPhase, running bool, node string) {
			t.Helper()
			shown := m.Status().Runners[0].Jobs[0]
			if shown.Phase != phase || shown.Running != running || shown.Node != node {
				t.Errorf("the status shows %+v, want phase %s, running %t and node %q", shown, phase, running, node)
			}
		}

		taken := f.enqueue()
		expectShown(status.JobPlacing, false, "")
		taken.expectLogged("Running with berth", `Preparing the "shell" executor`)
		pass(time.Minute)
		expectShown(status.JobStarting, false, "node-1")
		taken.expectLogged("Waiting for its executor to answer...")

		taken.pod().start()
		pass(0)
		expectShown(status.JobRunning, true, "node-1")
		equal(t, "heartbeats before the agent started", taken.Snapshot().Updates, 3)
		pass(10 * time.Minute)
		equal(t, "heartbeats in all", taken.Snapshot().Updates, 3)

		taken.succeed()
		taken.expectRemoved(true)
		equal(t, "jobs in the status", m.Status().JobCount(), 0)
		equal(t, "jobs counted", f.metric("gitlab_runner_jobs_total"), 1)
		equal(t, "durations counted", f.metric("gitlab_runner_job_duration_seconds"), 1)
		for _, phase := range []string{"plan", "place", "start"} {
			equal(t, "times of phase "+phase, f.metric("berth_job_start_seconds", phase), 1)
		}
	})
}

func TestAFailureThatTheAgentReportedIsOnlyCounted(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		m := f.start(testConfig{})
		failed := f.enqueue()
		calls := f.metric("gitlab_runner_api_request_statuses_total", "patch_trace")
		failed.report(job.Failf(gitlab.ScriptFailure, "exit status 1"))
		failed.expectRemoved(true)
		equal(t, "the manager's appends", f.metric("gitlab_runner_api_request_statuses_total", "patch_trace"), calls)
		equal(t, "the manager's updates", f.metric("gitlab_runner_api_request_statuses_total", "update_job"), 0)
		equal(t, "failures counted", f.metric("berth_job_failures_total", "script"), 1)
		equal(t, "failures in the status", len(m.Status().Runners[0].Failures), 1)
		pass(status.Recent)
		equal(t, "failures in the status an hour later", len(m.Status().Runners[0].Failures), 0)
	})
}

func TestAJobThatEndsBeforeItIsSeenToStartCountsAsStarted(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("a", fakeCell{pending: true})
		f.start(withCells("a", "b"))
		short := f.enqueue()
		short.report(job.Failf(gitlab.SystemFailure, "the disk is full"))
		equal(t, "cells tried", short.cellsTried(), []string{"a"})
		equal(t, "start times counted", f.metric("berth_job_start_seconds", "start"), 1)
	})
}

func TestAJobThatCannotBePlacedFailsWithTheCause(t *testing.T) {
	for name, test := range map[string]struct {
		cell   fakeCell
		spec   gitlabsim.Spec
		reason gitlab.FailureReason
		text   string
	}{
		"its payload is cut short": {
			spec:   gitlabsim.Spec{Corrupt: func(payload []byte) []byte { return payload[:len(payload)/2] }},
			reason: gitlab.SystemFailure, text: "cannot read the job",
		},
		"it asks for a secret with a login that Berth lacks": {
			spec: gitlabsim.Spec{Edit: func(payload *gitlab.Payload) {
				payload.Secrets = map[string]gitlab.Secret{"PASSWORD": {Vault: &gitlab.VaultSecret{}}}
			}},
			reason: gitlab.ConfigurationError, text: "PASSWORD",
		},
		"the executor rejects its plan": {
			cell:   fakeCell{reviewErr: job.Failf(gitlab.ConfigurationError, "it asks for too much memory")},
			reason: gitlab.ConfigurationError, text: "too much memory",
		},
		"the executor refuses it": {cell: refusing, reason: gitlab.SystemFailure, text: "refused the pod"},
	} {
		runWithFixture(t, name, func(_ *testing.T, f *fixture) {
			f.cluster.set("", test.cell)
			f.start(testConfig{})
			f.enqueueSpec(test.spec).expectFailed(test.reason, test.text)
		})
	}
}

func TestAFailuresMessageIsMaskedInBothLogs(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		const secret = "correct-horse-battery"
		f.cluster.set("a", refuseWith(errors.New("cannot move "+secret)))
		f.cluster.set("b", refuseWith(errors.New("cannot use "+secret)))
		f.start(withCells("a", "b"))
		failed := f.enqueueSpec(gitlabsim.Spec{Variables: []gitlab.Variable{{Key: "PASSWORD", Value: secret, Masked: true}}})
		failed.expectFailed(gitlab.SystemFailure, "cannot move [MASKED]", "cannot use [MASKED]")
		equal(t, "secrets in the manager's log", f.logged(secret), 0)
	})
}

func TestAnExecutorCanAddToTheLogAndPlanAgain(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("", fakeCell{beforePlace: func(_ context.Context, order executor.PlaceRequest) error {
			order.Log("Waiting for a machine")
			return order.Replan(planner.ExecutorInfo{BuildsDir: "/mnt/builds"})
		}})
		f.start(testConfig{})
		placed := f.enqueue()
		placed.expectLogged("Running with berth", "Waiting for a machine")
		plan := placed.pod().order.Plan
		contains(t, "the project's folder", plan.ProjectDir, "/mnt/builds/")
		equal(t, "the plan's preamble", plan.Preamble, placed.Snapshot().Trace)
	})
}

func TestAJobsCacheURLsAreSigned(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		// With keys and a region, signing makes no call.
		f.start(testConfig{tail: `[runners.cache]
			Type = "s3"
			[runners.cache.s3]
			ServerAddress = "s3.invalid"
			BucketName = "caches"
			BucketLocation = "us-east-1"
			AccessKey = "access-key"
			SecretKey = "secret-key"`})
		placed := f.enqueueSpec(gitlabsim.Spec{Cache: []gitlab.Cache{{Key: "modules", Paths: []string{"vendor"}}}})
		contains(t, "the upload's URL", placed.pod().order.Plan.Caches[0].Save.URL, "X-Amz-Signature=")
	})
}

func TestDeadlinesAreEnforced(t *testing.T) {
	const prepareTimeout = `prepare_timeout = "2m"`
	for name, test := range map[string]struct {
		cell   fakeCell
		runner string
		after  time.Duration
		reason gitlab.FailureReason
		text   string
	}{
		"prepare_timeout while it is being placed": {stuck, prepareTimeout, 2 * time.Minute, gitlab.SystemFailure, "It was waiting for its executor"},
		"prepare_timeout while its pod is pending": {fakeCell{pending: true}, prepareTimeout, 2 * time.Minute, gitlab.SystemFailure, "prepare_timeout"},
		"its timeout while its pod is pending":     {fakeCell{pending: true}, "", 10 * time.Minute, gitlab.SystemFailure, "timeout of 10m0s"},
		"its timeout, if its agent hangs":          {fakeCell{}, prepareTimeout, 10*time.Minute + 30*time.Second, gitlab.ExecutionTimeout, "timeout of 10m0s"},
	} {
		runWithFixture(t, name, func(t *testing.T, f *fixture) {
			f.cluster.set("", test.cell)
			f.start(testConfig{runner: test.runner})
			late := f.enqueueSpec(gitlabsim.Spec{Timeout: 10 * time.Minute})
			pass(15 * time.Minute)
			late.expectFailed(test.reason, test.text)
			equal(t, "the job's duration", late.Snapshot().Finished.Sub(late.Snapshot().Accepted), test.after)
		})
	}
}

func TestACancelStopsAJobThatHasNotStarted(t *testing.T) {
	for name, cell := range map[string]fakeCell{"while it is being placed": stuck, "while its pod is pending": {pending: true}} {
		runWithFixture(t, name, func(t *testing.T, f *fixture) {
			f.cluster.set("a", cell)
			m := f.start(withCells("a", "b"))
			canceled := f.enqueue()
			canceled.Cancel()
			pass(5 * time.Second)
			canceled.expectState(gitlab.Canceled)
			equal(t, "cells tried", canceled.cellsTried(), []string{"a"})
			equal(t, "failures counted", f.metric("gitlab_runner_failed_jobs_total"), 0)
			equal(t, "failures in the status", len(m.Status().Runners[0].Failures), 0)
		})
	}
}

func TestAPodIsRemovedOnlyOnceGitLabHasTheFinalState(t *testing.T) {
	for name, outage := range map[string]gitlabsim.Outage{
		"502": gitlabsim.BadGateway, "429": gitlabsim.Throttled, "no answer": gitlabsim.Hang, "lost replies": gitlabsim.LostReplies,
	} {
		runWithFixture(t, name, func(_ *testing.T, f *fixture) {
			f.start(testConfig{})
			evicted := f.enqueue()
			f.gitlab.SetOutage(outage)
			evicted.evict()
			pass(2 * time.Minute)
			evicted.expectRemoved(false)

			f.gitlab.SetOutage(gitlabsim.None)
			pass(15 * time.Second)
			evicted.expectFailed(gitlab.SystemFailure, "evicted")
			evicted.expectRemoved(true)
		})
	}
}

func TestAPodIsRemovedOnceItsTokenHasExpiredInAnOutage(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.start(testConfig{})
		evicted := f.enqueueSpec(gitlabsim.Spec{Timeout: time.Minute})
		f.gitlab.SetOutage(gitlabsim.BadGateway)
		evicted.evict()
		pass(time.Minute + gitlab.TokenGrace)
		evicted.expectRemoved(true)
		equal(t, "log lines", f.logged("could not be reported"), 1)
	})
}

func TestNoLostReplyRepeatsOrDropsALineOrAFinalState(t *testing.T) {
	// The calls are: the first lines, the executor's last line, the log's size, the failure's line, and the final state.
	for lost := range int32(5) {
		withFixture(t, func(t *testing.T, f *fixture) {
			var calls atomic.Int32
			f.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method != http.MethodPost && calls.Add(1) == lost+1 {
					f.gitlab.SetOutage(gitlabsim.LostReplies)
					defer f.gitlab.SetOutage(gitlabsim.None)
				}
				next.ServeHTTP(w, r)
			})
			f.cluster.set("", fakeCell{beforePlace: func(_ context.Context, order executor.PlaceRequest) error {
				order.Observer.Waiting(job.Delay{For: "quota"})
				order.Log("Giving up")
				return errors.New("there is no quota")
			}})
			f.start(testConfig{})
			f.enqueue().expectFailed(gitlab.SystemFailure, "Waiting for quota", "there is no quota")
			if calls.Load() <= lost {
				t.Errorf("there were only %d calls, so no reply was lost", calls.Load())
			}
		})
	}
}

func TestAJobIsPlacedAlthoughItsFirstLinesCannotBeSent(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.start(testConfig{})
		placed := f.enqueueSpec(gitlabsim.Spec{Edit: func(*gitlab.Payload) { f.gitlab.SetOutage(gitlabsim.Hang) }})
		contains(t, "the plan's preamble", string(placed.pod().order.Plan.Preamble), "Running with berth")
		f.gitlab.SetOutage(gitlabsim.None)
	})
}

func TestTheFirstLinesAreSentLateIfNoAgentEverRuns(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.cluster.set("a", refusing)
		f.cluster.set("b", refuseWith(errors.New("there is no quota")))
		f.start(withCells("a", "b"))
		failed := f.enqueueSpec(gitlabsim.Spec{Edit: func(*gitlab.Payload) { f.gitlab.SetOutage(gitlabsim.BadGateway) }})
		f.gitlab.SetOutage(gitlabsim.None)
		pass(5 * time.Second)
		failed.expectFailed(gitlab.SystemFailure, "Leaving cell a", "Using cell b", "there is no quota")
	})
}

func TestARefusedAppendIsSentThreeTimes(t *testing.T) {
	for name, test := range map[string]struct {
		code                int
		body                string
		refusals, wantTries int32
		wantStored          bool
	}{
		"a proxy refuses twice":  {http.StatusForbidden, "<html>Blocked</html>", 2, 3, true},
		"a proxy always refuses": {http.StatusForbidden, "<html>Blocked</html>", 9, 3, false},
		"the job has ended":      {http.StatusForbidden, `{"message":"403 Forbidden"}`, 9, 1, false},
		"GitLab is away":         {http.StatusBadGateway, "", 9, 1, false},
	} {
		runWithFixture(t, name, func(t *testing.T, f *fixture) {
			var tries atomic.Int32
			f.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method == http.MethodPatch && tries.Add(1) <= test.refusals {
					http.Error(w, test.body, test.code)
					return
				}
				next.ServeHTTP(w, r)
			})
			f.start(testConfig{})
			placed := f.enqueue().expectRunning()
			equal(t, "tries", tries.Load(), test.wantTries)
			equal(t, "whether the lines were stored", len(placed.Snapshot().Trace) > 0, test.wantStored)
		})
	}
}

func TestAFailuresLineFollowsAnAgentsLateAppends(t *testing.T) {
	for lateAppends, wantLine := range map[int32]bool{1: true, 5: true, 6: false} {
		withFixture(t, func(t *testing.T, f *fixture) {
			f.start(testConfig{})
			evicted := f.enqueue()
			const lateLine = "late output\n"
			var tries atomic.Int32
			f.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method == http.MethodPatch && r.ContentLength > int64(len(lateLine)) && tries.Add(1) <= lateAppends {
					end := int64(len(evicted.Snapshot().Trace))
					if _, err := f.agents.Job(evicted.ID(), evicted.Token()).AppendLog(r.Context(), end, []byte(lateLine), false); err != nil {
						t.Error(err)
					}
				}
				next.ServeHTTP(w, r)
			})
			evicted.evict()
			evicted.expectState(gitlab.Failed)
			equal(t, "whether the log ends in the failure", strings.HasSuffix(evicted.Snapshot().Text(), "evicted\n"), wantLine)
		})
	}
}

func TestAPodThatCannotBeRemovedStillFreesItsSlot(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("", fakeCell{removeErr: errors.New("forbidden")})
		f.start(testConfig{concurrent: 1})
		f.enqueue().succeed()
		f.enqueue().expectRunning()
		equal(t, "log lines", f.logged("could not be cleaned up"), 1)
	})
}
