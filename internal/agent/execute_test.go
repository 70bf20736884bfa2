package agent

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

var (
	errBadGateway  = &gitlab.StatusError{Code: http.StatusBadGateway}
	errUnreachable = &gitlab.NetworkError{Err: syscall.ECONNREFUSED}
)

func TestTheLogFollowsThePreambleMaskedAndWithItsChecksum(t *testing.T) {
	const preamble = "Running with Berth\n"
	for _, alreadyStored := range []string{"", preamble} {
		withJob(t, func(t *testing.T, j *testJob) {
			j.plan.Preamble = []byte(preamble)
			j.plan.Record.Masks = []string{"hunter2"}
			j.gitlab.log = []byte(alreadyStored)
			j.on("build", does(func() { j.backend.log.Printf("the password is hunter2") }))
			j.run()

			j.expectLog(preamble, "the password is [MASKED]")
			expectEqual(t, "preambles", 1, strings.Count(j.log(), preamble))
			want := gitlab.Output{Checksum: fmt.Sprintf("crc32:%08x", crc32.ChecksumIEEE(j.gitlab.log)), Bytesize: int64(len(j.gitlab.log))}
			expectEqual(t, "output", want, j.gitlab.final.Output)
		})
	}
}

func TestNothingRunsWithoutARouteToGitLab(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.gitlab.startOutage(errUnreachable, jobTimeout)
		j.run()

		j.expectLeftToManager(job.ErrNoRoute.Error())
		j.expectRan()
		j.expectTook(j.plan.ContactTimeout, j.plan.ContactTimeout+5*time.Second)
		expectEqual(t, "cause", job.CauseNoRoute, j.outcome.Failure.Cause)
	})
}

func TestAJobWaitsToStartForAsLongAsGitLabAnswersWithErrors(t *testing.T) {
	withJob(t, func(_ *testing.T, j *testJob) {
		j.gitlab.startOutage(errBadGateway, 10*time.Minute)
		j.run()

		j.expectSuccess()
		j.expectTook(10*time.Minute, 11*time.Minute)
	})
}

func TestAJobThatGitLabHasEndedDoesNotStart(t *testing.T) {
	for state, message := range map[gitlab.State]string{gitlab.Canceled: "canceled", gitlab.Failed: "the job's agent was refused"} {
		withJob(t, func(_ *testing.T, j *testJob) {
			j.gitlab.setState(state)
			j.run()

			j.expectLeftToManager(message)
			j.expectRan()
		})
	}
}

func TestAJobThatIsCanceledBeforeItStartsRunsNoScript(t *testing.T) {
	withJob(t, func(_ *testing.T, j *testJob) {
		j.gitlab.setState(gitlab.Canceling)
		j.run()

		j.expectFailure(gitlab.UnknownFailure, 0)
		j.expectRan()
	})
}

func TestACancelStopsTheScriptAndLetsAfterScriptFinish(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.on("build", doesAndHangs(func() {
			time.Sleep(10 * time.Minute)
			j.gitlab.setState(gitlab.Canceling)
		}))
		j.on("clean up", func(ctx context.Context) (script.Result, error) {
			time.Sleep(time.Minute)
			expectEqual(t, "after_script was stopped", false, ctx.Err() != nil)
			return script.Result{}, nil
		})
		j.run()

		j.expectFailure(gitlab.UnknownFailure, 0)
		j.expectRan("build", "clean up")
		j.expectTook(11*time.Minute, 11*time.Minute+30*time.Second)
		expectEqual(t, "cause", job.CauseCanceled, j.outcome.Failure.Cause)
	})
}

func TestAForcedCancelStopsEverything(t *testing.T) {
	withJob(t, func(_ *testing.T, j *testJob) {
		j.on("build", doesAndHangs(func() { j.gitlab.setState(gitlab.Canceled) }))
		j.run()

		j.expectLeftToManager("canceled")
		j.expectRan("build")
		j.expectTook(0, 30*time.Second)
	})
}

func TestTheJobsTimeoutStopsEverything(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Artifacts = []gitlab.Artifact{{Paths: []string{"out"}, When: gitlab.Always}}
		writeFiles(t, j.plan.ProjectDir, map[string]string{"out": "half"})
		j.on("build", hangs)
		j.run()

		j.expectFailure(gitlab.ExecutionTimeout, 0)
		j.expectRan("build")
		j.expectTook(jobTimeout, jobTimeout)
		j.expectLog("execution took longer than the job's timeout of 1h0m0s")
		expectEqual(t, "uploads", 0, j.gitlab.uploadTries)
	})
}

func TestUploadsOutliveTheTimeoutOnlyWhileGitLabIsDownAndTheTokenLasts(t *testing.T) {
	run := func(j *testJob, outage time.Duration) {
		j.plan.Artifacts = []gitlab.Artifact{{Paths: []string{"out"}}}
		writeFiles(j.t, j.plan.ProjectDir, map[string]string{"out": "whole"})
		j.on("build", does(func() {
			time.Sleep(jobTimeout - time.Minute)
			j.gitlab.startOutage(errBadGateway, outage)
		}))
		j.run()
	}
	withJob(t, func(t *testing.T, j *testJob) {
		run(j, 3*time.Minute)
		j.expectSuccess()
		expectEqual(t, "uploads", 1, len(j.gitlab.uploads))
	})
	withJob(t, func(_ *testing.T, j *testJob) {
		run(j, time.Hour)
		j.expectLeftToManager("the job's result could not be sent")
		j.expectTook(jobTimeout+gitlab.TokenGrace, jobTimeout+gitlab.TokenGrace)
	})
}

func TestTheResultAndTheWholeLogArriveAfterAnOutage(t *testing.T) {
	withJob(t, func(_ *testing.T, j *testJob) {
		j.on("build", does(func() {
			j.gitlab.startOutage(errUnreachable, 20*time.Minute)
			j.backend.log.Printf("printed during the outage")
		}))
		j.run()

		j.expectSuccess()
		j.expectLog("printed during the outage", "Job succeeded")
		j.expectTook(20*time.Minute, 21*time.Minute)
	})
}

func TestWhatOnlyTheManagerCanExplainIsLeftToItWithTheLogSent(t *testing.T) {
	for want, arrange := range map[error]func(*testJob){
		job.ErrInterrupted: func(j *testJob) { j.on("build", doesAndHangs(j.interrupt)) },
		errNotStarted:      func(j *testJob) { j.backend.startErr = errNotStarted },
		script.ErrBuildContainerGone: func(j *testJob) {
			j.on("build", func(context.Context) (script.Result, error) { return script.Result{}, script.ErrBuildContainerGone })
		},
	} {
		t.Run(want.Error(), func(t *testing.T) {
			withJob(t, func(t *testing.T, j *testJob) {
				arrange(j)
				j.run()

				j.expectLeftToManager(want.Error())
				j.expectLog("Time and resources")
				_, ranAfterScript := j.runner.commands["clean up"]
				if !j.outcome.Interrupted || ranAfterScript || strings.Contains(j.log(), "Job failed") {
					t.Errorf("the outcome is %s after %q\n%s", j.outcome.Encode(), j.runner.ran, j.log())
				}
			})
		})
	}
}

func TestASignalEndsTheWaitForFirstContact(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.gitlab.startOutage(errBadGateway, jobTimeout)
		time.AfterFunc(time.Minute, j.interrupt)
		j.run()

		j.expectLeftToManager(job.ErrInterrupted.Error())
		j.expectTook(time.Minute, time.Minute)
		expectEqual(t, "interrupted", true, j.outcome.Interrupted)
	})
}

func TestAfterASignalTheResultIsTriedForTenSecondsMore(t *testing.T) {
	run := func(j *testJob, outage time.Duration) {
		j.on("build", does(func() { j.gitlab.startOutage(errBadGateway, outage) }))
		time.AfterFunc(time.Minute, j.interrupt)
		j.run()
	}
	withJob(t, func(_ *testing.T, j *testJob) {
		run(j, time.Minute+2*time.Second)
		j.expectSuccess()
	})
	withJob(t, func(_ *testing.T, j *testJob) {
		run(j, time.Hour)
		j.expectLeftToManager("the job's result could not be sent")
		j.expectTook(70*time.Second, 70*time.Second)
	})
}

func TestAScriptThatCannotBeStartedIsASystemFailure(t *testing.T) {
	withJob(t, func(_ *testing.T, j *testJob) {
		j.on("build", func(context.Context) (script.Result, error) { return script.Result{}, errors.New("shell not found") })
		j.run()

		j.expectFailure(gitlab.SystemFailure, 0)
		j.expectLog("Job failed (system failure): shell not found")
	})
}
