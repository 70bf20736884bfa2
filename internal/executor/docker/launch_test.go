package docker

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

func TestPlaceRecordsTheJobAndStartsNothing(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		placed, err := d.open().place()
		must(t, err)
		record, err := job.DecodeRecord([]byte(d.helperFile(jobspec.RecordFile)))
		must(t, err)
		equal(t, "the stored record", record, placed.Record())
		equal(t, "the stored plan's job", d.agentsPlan().Record.ID, jobID)
		equal(t, "pulls", d.count("pull"), 0)
		equal(t, "starts", d.startsOf(jobID), 0)
		equal(t, "NeverRan", placed.NeverRan(), true)
	})
}

func TestAJobRunsInTheImageThatWasPulledWithItsLimits(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		m := d.open(`cpus = "1.5"`, `memory = "1g"`)
		running := m.start()
		equal(t, "the build container's image", d.container(jobspec.BuildRole).Image, "sha256:alpine")
		equal(t, "the size", executor.SizeOf(running.Placement), executor.Size{MilliCPU: 1500, MemoryBytes: 1 << 30})
		equal(t, "the job's log", m.jobLog.String(), "Pulling alpine:3...\nThe image alpine:3 is sha256:alpine\n")
		running.succeed()
		equal(t, "the node", running.Node(), fakeHost)
	})
}

func TestTheAgentIsToldTheImagesEntrypoint(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		d.pullable[buildImage] = imageOf(t, "sha256:alpine", `{"Entrypoint": ["/init", "--"]}`)
		running := d.open().start()
		equal(t, "the entrypoint", d.agentsLaunch().Entrypoint, []string{"/init", "--"})
		running.succeed()
	})
}

func TestNoContainersConfigShowsTheJobsToken(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		running := d.open().start(withService, withVariable("PASSWORD", jobToken))
		for _, role := range []string{jobspec.HelperRole, jobspec.BuildRole, jobspec.ServiceRole} {
			shown, err := json.Marshal(d.container(role).CreateRequest)
			must(t, err)
			if strings.Contains(string(shown), jobToken) {
				t.Errorf("the %s container shows it: %s", role, shown)
			}
		}
		files := d.container(jobspec.ServiceRole).files
		equal(t, "the service's copy of the agent", files[job.ServiceAgent], fakeAgentProgram)
		contains(t, "the service's process", files[job.ServiceProcessFile], "postgres", jobToken)
		running.succeed()
	})
}

func TestAPlaceThatTheDaemonRefusesLeavesNothingAndMayBeTriedElsewhere(t *testing.T) {
	for step, want := range map[string]string{
		"create network": "creating the job's network",
		"create helper":  "creating the job's helper container",
		"write helper":   "copying the job into its helper container",
	} {
		t.Run(step, func(t *testing.T) {
			onDocker(t, func(t *testing.T, d *fakeDaemon) {
				m := d.open()
				d.fail(step, always, "no space left on device")
				_, err := m.place(withService)
				if err == nil {
					t.Fatal("the job was placed")
				}
				contains(t, "the error", err.Error(), want, "no space left on device")
				equal(t, "what is left", d.objectsOf(jobID), nil)
				equal(t, "the concurrent ids", m.UsedConcurrentIDs().Len(), 0)
			})
		})
	}
}

func TestAFailedPlaceIsNoProofWhileItsHelperRemains(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		m := d.open()
		d.fail("write helper", always, "input/output error")
		d.fail("remove helper", always, "input/output error")
		placed, err := m.place()
		if _, failed := placed.(executor.UnconfirmedStart); !failed {
			t.Errorf("got %T and %v, want a UnconfirmedStart", placed, err)
		}
	})
}

func TestAContainerThatCannotStartFailsTheJobWithWhoseFaultItIs(t *testing.T) {
	const noShell = `unable to start container process: exec: "sh": executable file not found in $PATH: unknown`
	for _, c := range []struct {
		step, message string
		reason        gitlab.FailureReason
		want          string
		neverRan      bool
	}{
		{"start build", noShell, gitlab.ConfigurationError, "the image \"alpine:3\" has no `sh` on its PATH", false},
		{"create build", "no space left on device", gitlab.SystemFailure, "the build container (alpine:3) cannot start", true},
		{"start service", "unable to find user pg", gitlab.ConfigurationError, "the service (postgres:17) cannot start", true},
		{"start helper", "cgroup is full", gitlab.SystemFailure, "starting the job's helper container", false},
	} {
		t.Run(c.step, func(t *testing.T) {
			onDocker(t, func(t *testing.T, d *fakeDaemon) {
				d.fail(c.step, always, c.message)
				failed := d.open().run(withService)
				failed.wantFailure(c.reason, c.want)
				equal(t, "NeverRan", failed.NeverRan(), c.neverRan)
				equal(t, "whether the helper runs", d.container(jobspec.HelperRole).state.Running, false)
				failed.removeAll()
			})
		})
	}
}

// slowPulls makes each pull take ten seconds.
func slowPulls(d *fakeDaemon) {
	d.intercept("pull", always, func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if backoff.Sleep(r.Context(), 10*time.Second) {
			serve(w, r)
		}
	})
}

func TestImagesArePulledSideBySideWhileTheHelperRuns(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		slowPulls(d)
		m := d.open()
		began := time.Now()
		pulling := m.run(withService)
		time.Sleep(time.Second)
		equal(t, "whether the helper runs", d.container(jobspec.HelperRole).state.Running, true)
		equal(t, "pulls", d.count("pull"), 2)
		pulling.awaitStart()
		equal(t, "the wait", time.Since(began).Round(time.Second), 10*time.Second)
		pulling.succeed()
	})
}

func TestAJobWhosePullFailsAfterItsHelperStartedNeverRan(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		d.fail("pull", always, "received unexpected HTTP status: 503 Service Unavailable")
		failed := d.open().run()
		failed.wantFailure(gitlab.ImagePullFailure, "503")
		equal(t, "whether the helper runs", d.container(jobspec.HelperRole).state.Running, true)
		equal(t, "NeverRan", failed.NeverRan(), true)
		failed.removeAll()
	})
}

func TestAHelperThatIsStoppedDuringThePullIsStartedAgain(t *testing.T) {
	onDocker(t, func(_ *testing.T, d *fakeDaemon) {
		slowPulls(d)
		pulling := d.open().run()
		time.Sleep(time.Second)
		d.exit(jobID, jobspec.HelperRole, 0, "")
		pulling.succeed()
	})
}

func TestOfSeveralSlowPullsAFailingOneIsNamedFirst(t *testing.T) {
	var reported job.Delay
	delays := pullDelays{report: func(delay job.Delay) { reported = delay }, delays: make([]job.Delay, 2)}
	slow, failing := job.Delay{For: "an image"}, job.Delay{For: "the registry", Reason: gitlab.ImagePullFailure}
	for _, step := range []struct {
		position   int
		set, shown job.Delay
	}{{0, slow, slow}, {1, failing, failing}, {0, slow, failing}, {1, job.Delay{}, slow}, {0, job.Delay{}, job.Delay{}}} {
		delays.set(step.position, step.set)
		equal(t, "the delay", reported, step.shown)
	}
}

func TestAJobThatIsCanceledDuringItsPullNeverRan(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		d.intercept("pull", always, func(_ http.ResponseWriter, r *http.Request, _ http.HandlerFunc) { <-r.Context().Done() })
		pulling := d.open().run()
		synctest.Wait()
		pulling.cancel(job.Canceled())
		equal(t, "the failure", pulling.wantFailure(gitlab.UnknownFailure), *job.Canceled())
		equal(t, "NeverRan", pulling.NeverRan(), true)
		pulling.removeAll()
	})
}

func TestAnAgentThatReportsWhileItIsStoppedKeepsItsOutcome(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		running := d.open().start()
		running.cancel(job.Canceled())
		synctest.Wait() // the stop is under way
		d.finish(jobID, job.Outcome{Reported: true})
		outcome, _ := running.result()
		equal(t, "the outcome", outcome, job.Outcome{Reported: true})
	})
}

func TestAJobFallsBackToTheBridgeOnlyIfItDidNotAskForANetwork(t *testing.T) {
	const exhausted = "all predefined address pools have been fully subnetted"
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		d.fail("create network", always, exhausted)
		m := d.open()
		running := m.start(withService)
		equal(t, "the service's network", d.container(jobspec.ServiceRole).network, "")
		contains(t, "the job's log", m.jobLog.String(), "WARNING: The daemon has no network to spare")
		running.succeed()

		if _, err := m.place(withVariable("FF_NETWORK_PER_BUILD", "true")); err == nil || !strings.Contains(err.Error(), exhausted) {
			t.Errorf("a job that asked for a network got %v", err)
		}
	})
}

func TestPodmanGetsItsReusedVolumesWithTheirLabels(t *testing.T) {
	onDaemon(t, podmanVersion(), func(t *testing.T, d *fakeDaemon) {
		m := d.open()
		for range 2 {
			placed, err := m.place()
			must(t, err)
			must(t, placed.Remove(t.Context()))
		}
		d.edit(func() {
			equal(t, "volumes", len(d.volumes), 1)
			equal(t, "the volume's label", d.volumes[0].Labels[jobspec.ReusedLabel], "true")
		})
	})
}

func TestTheHelperIsRemovedLast(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		d.open().start(withService).succeed()
		removals := slices.DeleteFunc(d.stepsSoFar(), func(step string) bool { return !strings.HasPrefix(step, "remove") })
		slices.Sort(removals[:2]) // these run at the same time
		equal(t, "the removals", removals, []string{"remove build", "remove service", "remove network", "remove helper"})
	})
}
