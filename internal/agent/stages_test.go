package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/agent/usage"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

func TestStagesRunInGitLabRunnersOrder(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Steps = append(j.plan.Steps, gitlab.Step{Name: "release", Script: []string{"release"}})
		j.plan.Caches = []job.Cache{cacheOf("deps", "main")}
		j.plan.Dependencies = []gitlab.Dependency{{ID: 5, Name: "compile"}}
		j.plan.Artifacts = []gitlab.Artifact{{Paths: []string{"out"}}}
		j.gitlab.downloads = map[int64][][]byte{5: {zipOf(t, "out/app=binary")}}
		j.run()

		j.expectSuccess()
		j.expectRan("build", "release", "clean up")
		expectEqual(t, "sections", []string{
			"prepare_script", "get_sources", "restore_cache", "download_artifacts", "step_script", "step_release", "after_script",
			"archive_cache", "upload_artifacts_on_success", "job_usage",
		}, j.sections())
		if !strings.HasSuffix(j.log(), "Job succeeded\n") {
			t.Errorf("the log does not end with the result:\n%s", j.log())
		}
	})
}

func TestAFailingStepSkipsTheNextButNotAfterScript(t *testing.T) {
	withJob(t, func(_ *testing.T, j *testJob) {
		j.plan.Steps = append(j.plan.Steps, gitlab.Step{Name: "release", Script: []string{"release"}})
		j.on("build", exitsWith(3))
		j.run()

		j.expectFailure(gitlab.ScriptFailure, 3)
		j.expectRan("build", "clean up")
		j.expectLog("ERROR: Job failed: exit code 3")
	})
}

func TestAfterScriptSeesHowTheScriptEnded(t *testing.T) {
	for status, build := range map[string]func(*testJob) fakeScript{
		"success":  func(*testJob) fakeScript { return exitsWith(0) },
		"failed":   func(*testJob) fakeScript { return exitsWith(1) },
		"timedout": func(*testJob) fakeScript { return hangs },
		"canceled": func(j *testJob) fakeScript { return doesAndHangs(func() { j.gitlab.setState(gitlab.Canceling) }) },
	} {
		t.Run(status, func(t *testing.T) {
			withJob(t, func(t *testing.T, j *testJob) {
				j.plan.ScriptTimeout = 10 * time.Minute
				j.on("build", build(j))
				j.run()

				expectEqual(t, "status in the script", "running", j.runner.variable("build", "CI_JOB_STATUS"))
				expectEqual(t, "status in after_script", status, j.runner.variable("clean up", "CI_JOB_STATUS"))
			})
		})
	}
}

func TestAFailingAfterScriptOnlyWarns(t *testing.T) {
	withJob(t, func(_ *testing.T, j *testJob) {
		j.on("clean up", exitsWith(4))
		j.run()

		j.expectSuccess()
		j.expectLog("WARNING: after_script failed, which does not fail the job: exit code 4")
	})
}

func TestAnAfterScriptThatCountsFailsTheJobUnlessTheScriptDidFirst(t *testing.T) {
	for scriptExitCode, want := range map[int]int{0: 4, 3: 3} {
		withJob(t, func(_ *testing.T, j *testJob) {
			j.plan.AfterScriptCounts = true
			j.on("build", exitsWith(scriptExitCode))
			j.on("clean up", exitsWith(4))
			j.run()

			j.expectFailure(gitlab.ScriptFailure, want)
		})
	}
}

func TestTheScriptTimeoutLeavesTimeForAfterScriptAndArtifacts(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.ScriptTimeout = 10 * time.Minute
		j.plan.Artifacts = []gitlab.Artifact{{Paths: []string{"dump"}, When: gitlab.OnFailure}}
		j.on("build", hangs)
		j.on("clean up", j.writes(map[string]string{"dump": "stack"}))
		j.run()

		j.expectFailure(gitlab.ExecutionTimeout, 0)
		j.expectTook(10*time.Minute, 10*time.Minute)
		j.expectLog("the script took longer than 10m0s (RUNNER_SCRIPT_TIMEOUT)")
		expectEqual(t, "uploads", 1, len(j.gitlab.uploads))
	})
}

func TestAfterScriptIsStoppedAtItsOwnTimeout(t *testing.T) {
	withJob(t, func(_ *testing.T, j *testJob) {
		j.plan.AfterScriptTimeout = 5 * time.Minute
		j.on("clean up", hangs)
		j.run()

		j.expectSuccess()
		j.expectTook(5*time.Minute, 5*time.Minute)
		j.expectLog("after_script took longer than 5m0s (RUNNER_AFTER_SCRIPT_TIMEOUT)")
	})
}

func TestTheLogSaysWhenAProcessRanOutOfMemory(t *testing.T) {
	const explanation = "the build container ran out of memory at its limit of 1Gi. Raise it."
	killed := func(exitCode int) fakeScript {
		return func(context.Context) (script.Result, error) {
			return script.Result{ExitCode: exitCode, Usage: usage.Usage{Kills: 1, MemoryLimit: 1 << 30}}, nil
		}
	}
	t.Run("as the cause of a failure", func(t *testing.T) {
		withJob(t, func(t *testing.T, j *testJob) {
			j.plan.MemoryAdvice = "Raise it."
			j.on("build", killed(137))
			j.run()

			j.expectFailure(gitlab.ScriptFailure, 137)
			j.expectLog("Job failed: exit code 137: " + explanation)
			expectEqual(t, "cause", job.CauseOutOfMemory, j.outcome.Failure.Cause)
		})
	})
	t.Run("once, as a warning, if the script succeeds", func(t *testing.T) {
		withJob(t, func(t *testing.T, j *testJob) {
			j.plan.MemoryAdvice = "Raise it."
			j.on("build", killed(0))
			j.on("clean up", killed(0)) // the count is that of all scripts so far
			j.run()

			j.expectSuccess()
			expectEqual(t, "warnings", 1, strings.Count(j.log(), "WARNING: A process was killed: "+explanation))
		})
	})
}

func TestOnlyAJobThatSucceedsIsToldToChangeItsRequest(t *testing.T) {
	for exitCode, want := range map[int]bool{0: true, 1: false} {
		withJob(t, func(t *testing.T, j *testJob) {
			j.plan.Requests = job.Requests{Memory: 4 << 30, MemorySetting: "memory_request"}
			j.on("build", func(context.Context) (script.Result, error) {
				return script.Result{ExitCode: exitCode, Usage: usage.Usage{PeakMemory: 100 << 20}}, nil
			})
			j.run()

			j.expectLog("peak 100 MiB (request 4096 MiB)")
			expectEqual(t, "suggestion", want, strings.Contains(j.log(), "set memory_request"))
		})
	}
}

func TestAVariableThatKeepsProgramsFromStartingIsNamed(t *testing.T) {
	withJob(t, func(_ *testing.T, j *testJob) {
		j.plan.Variables = []job.Variable{{Key: "HUGE", Value: strings.Repeat("x", job.MaxVariableSize)}}
		j.on("build", exitsWith(126))
		j.run()

		j.expectLog("exit code 126: no program can start while the variable HUGE is over 128 KiB")
	})
}

func TestWhatAScriptWritesToGitLabEnvReachesTheNext(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Variables = []job.Variable{{Key: "VERSION", Value: "1"}}
		j.on("build", does(func() {
			must(t, os.WriteFile(j.runner.variable("build", "GITLAB_ENV"), []byte("VERSION=2\nnot a name=3\n"), 0o600))
		}))
		j.run()

		expectEqual(t, "in the script", "1", j.runner.variable("build", "VERSION"))
		expectEqual(t, "in after_script", "2", j.runner.variable("clean up", "VERSION"))
		expectEqual(t, "a bad name", "", j.runner.variable("clean up", "not a name"))
	})
}

func TestAFileVariableIsRestoredForEachScriptAndRemovedAtTheEnd(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.plan.Variables = []job.Variable{{Key: "KUBECONFIG", Value: "the key", File: true}}
		j.on("build", does(func() {
			file := j.runner.variable("build", "KUBECONFIG")
			expectEqual(t, "content", "the key", readJobFile(file))
			must(t, os.Remove(file))
		}))
		j.run()

		j.expectSuccess()
		for entry, want := range map[string]bool{"build": false, "clean up": true} {
			expectEqual(t, entry+" writes the file", want, strings.Contains(string(j.runner.commands[entry].Text), "the key"))
		}
		if exists(j.plan.TempDir) {
			t.Error("the temporary folder is left")
		}
	})
}

func TestOnlyTheEmptyStrategyClearsTheFolderWithoutACheckout(t *testing.T) {
	earlier := map[string]string{"old": "file"}
	for strategy, want := range map[job.Strategy]map[string]string{job.None: earlier, job.Empty: nil} {
		withJob(t, func(t *testing.T, j *testJob) {
			j.plan.Source.Strategy = strategy
			writeFiles(t, j.plan.ProjectDir, earlier)
			j.run()

			j.expectSuccess()
			expectEqual(t, string(strategy), want, j.projectFiles())
		})
	}
}

func TestAJobWaitsForItsFolderUnlessBothJobsShareIt(t *testing.T) {
	for _, c := range []struct {
		firstShares, secondShares bool
		waits                     bool
	}{{false, false, true}, {true, false, true}, {false, true, true}, {true, true, false}} {
		withJob(t, func(t *testing.T, first *testJob) {
			second := newTestJob(t)
			second.plan.ProjectDir = first.plan.ProjectDir
			second.plan.TempDir = filepath.Join(first.plan.TempDir, "2")
			first.plan.TempDir = filepath.Join(first.plan.TempDir, "1")
			first.plan.SharesProjectDir = c.firstShares
			second.plan.SharesProjectDir = c.secondShares

			secondEnded := make(chan struct{})
			first.on("build", does(func() {
				go func() {
					defer close(secondEnded)
					second.run()
				}()
				time.Sleep(time.Minute)
			}))
			first.run()
			<-secondEnded

			second.expectSuccess()
			if waited := second.took >= time.Minute; waited != c.waits {
				t.Errorf("%+v: the second job took %s", c, second.took)
			}
			if exists(filepath.Dir(first.plan.TempDir)) {
				t.Errorf("%+v: the folder that held both temporary folders is left", c)
			}
		})
	}
}

func TestTheOutcomeHasTheTimeOfEachStageThatRan(t *testing.T) {
	withJob(t, func(t *testing.T, j *testJob) {
		j.on("build", does(func() { time.Sleep(time.Minute) }))
		j.run()

		var stages []string
		for stage, took := range j.outcome.Stages.All() {
			stages = append(stages, stage+" "+took.Round(time.Second).String())
		}
		if want := []string{"prepare_script 0s", "get_sources 0s", "step_script 1m0s", "after_script 0s"}; !slices.Equal(stages, want) {
			t.Errorf("got %q, want %q", stages, want)
		}
	})
}
