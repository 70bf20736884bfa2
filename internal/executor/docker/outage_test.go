package docker

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/moby/moby/api/types/system"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// everyStep makes a job need each kind of request: it has a service, and gives that a secret.
func everyStep(payload *gitlab.Payload) {
	withService(payload)
	withVariable("PASSWORD", jobToken)(payload)
}

// stepsOfAJob returns the names of the requests that start a job, and of all its requests.
func stepsOfAJob(t *testing.T, version system.VersionResponse) (toStart, all []string) {
	onDaemon(t, version, func(_ *testing.T, d *fakeDaemon) {
		m := d.open()
		before := len(d.stepsSoFar())
		distinctSteps := func() []string { return slices.Compact(slices.Sorted(slices.Values(d.stepsSoFar()[before:]))) }
		running := m.start(everyStep)
		toStart = distinctSteps()
		running.succeed()
		all = distinctSteps()
	})
	return toStart, all
}

var differsOnPodman = regexp.MustCompile(`^(create|disconnect|remove network)`)

func TestAJobRunsOnceWhicheverRequestOrReplyIsLost(t *testing.T) {
	forEachEngine(t, func(t *testing.T, version system.VersionResponse) {
		_, steps := stepsOfAJob(t, version)
		for _, step := range steps {
			if len(version.Components) > 0 && !differsOnPodman.MatchString(step) {
				continue
			}
			for what, lose := range map[string]func(*fakeDaemon, string){"request": (*fakeDaemon).loseRequest, "reply": (*fakeDaemon).loseReply} {
				t.Run(what+" of "+step, func(t *testing.T) {
					onDaemon(t, version, func(_ *testing.T, d *fakeDaemon) {
						m := d.open()
						lose(d, step)
						m.run(everyStep).succeed()
					})
				})
			}
		}
	})
}

func TestAJobStartsOnADaemonThatIsSlowToInspectItsContainers(t *testing.T) {
	for _, step := range []string{"inspect helper", "inspect service"} {
		t.Run(step, func(t *testing.T) {
			onDocker(t, func(t *testing.T, d *fakeDaemon) {
				const slowStart = time.Minute
				m := d.open()
				d.intercept(step, always, func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
					select {
					case <-time.After(slowStart):
						serve(w, r)
					case <-r.Context().Done():
					}
				})
				began := time.Now()
				m.run(everyStep).succeed()
				if time.Since(began) < slowStart {
					t.Error("the job did not need that step")
				}
			})
		})
	}
}

func TestAJobRunsAndIsRemovedWheneverACopyOfItsNetworkAppears(t *testing.T) {
	_, steps := stepsOfAJob(t, dockerVersion())
	for _, step := range steps {
		if !strings.HasPrefix(step, "start") && !strings.HasPrefix(step, "remove network") {
			continue
		}
		t.Run(step, func(t *testing.T) {
			onDocker(t, func(t *testing.T, d *fakeDaemon) {
				m := d.open()
				d.intercept(step, 1, func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
					d.copyNetwork()
					serve(w, r)
				})
				m.run(everyStep).succeed()
				equal(t, "what is left", d.objectsOf(jobID), nil)
			})
		})
	}
}

func TestAJobRunsOnceAtWhicheverStepItsManagerDies(t *testing.T) {
	steps, _ := stepsOfAJob(t, dockerVersion())
	// A wait has no effect until its container ends.
	steps = slices.DeleteFunc(steps, func(step string) bool { return strings.HasPrefix(step, "wait") })
	for _, step := range steps {
		t.Run(step, func(t *testing.T) {
			onDocker(t, func(t *testing.T, d *fakeDaemon) {
				first := d.open()
				d.intercept(step, 1, func(_ http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
					serve(httptest.NewRecorder(), r)
					first.link.cut()
				})
				placed, err := first.place(everyStep)
				if _, failed := placed.(executor.UnconfirmedStart); err == nil && !failed {
					dying := first.wait(placed)
					synctest.Wait()
					dying.leave()
				}
				synctest.Wait()

				second := d.open()
				if err != nil {
					second.wantNoAdoption()
					equal(t, "what is left", d.objectsOf(jobID), nil)
					equal(t, "starts", d.startsOf(jobID), 0)
					return
				}
				second.adoptJob().succeed()
			})
		})
	}
}

func TestANetworkThatALateRequestMadeTwiceIsLeftOnce(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		m := d.open()
		d.loseReply("create network")
		d.intercept("list networks", 1, func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) { reply(w, []struct{}{}) })
		running := m.start(withService)
		equal(t, "requests", d.count("create network"), 2)
		d.edit(func() { equal(t, "networks", len(d.networks), 1) })
		running.succeed()
	})
}

func TestAContainerThatIsStillBeingCreatedIsWaitedFor(t *testing.T) {
	onDocker(t, func(_ *testing.T, d *fakeDaemon) {
		d.intercept("create build", 2, func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
			refuse(w, http.StatusConflict, "Conflict. The container name is already in use")
		})
		d.open().run().succeed()
	})
}

func TestARunningJobOutlastsAnOutageOfAnyLength(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		m := d.open()
		running := m.start()
		m.link.cut()
		m.wantNoAdoption()
		d.finish(jobID, job.Outcome{Reported: true})
		time.Sleep(5 * time.Minute)
		if m.Ready() == nil {
			t.Error("the executor is ready without its daemon")
		}

		m.link.restore()
		outcome, _ := running.result()
		equal(t, "the outcome", outcome, job.Outcome{Reported: true})
		time.Sleep(5 * time.Second)
		m.wantNoAdoption()
		must(t, m.Ready())
		running.removeAll()
	})
}

func TestAJobWhoseDaemonGoesBeforeItStartsFailsInTime(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		m := d.open()
		placed, err := m.place()
		must(t, err)
		m.link.cut()
		began := time.Now()
		failed := m.wait(placed)
		failed.wantFailure(gitlab.SystemFailure, "Cannot connect to the Docker daemon")
		equal(t, "NeverRan", failed.NeverRan(), true)
		if took := time.Since(began); took > time.Minute {
			t.Errorf("it took %s", took)
		}
	})
}

func TestAManagerKeepsItsJobsThroughAQuietHour(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		running := d.open().start()
		time.Sleep(61 * time.Minute)
		equal(t, "heartbeat containers that were started", d.count("start "+jobspec.HeartbeatRole), 1)
		d.open().wantNoAdoption()
		running.succeed()
	})
}

func TestHangUpEndsACallThatGetsNoAnswer(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		m := d.open()
		d.intercept("list", 1, func(_ http.ResponseWriter, r *http.Request, _ http.HandlerFunc) { <-r.Context().Done() })
		began := time.Now()
		time.AfterFunc(time.Second, m.AbortCalls)
		if _, err := m.HasJob(t.Context(), jobID); err == nil || time.Since(began) != time.Second {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
		_, err := m.HasJob(t.Context(), jobID)
		must(t, err)
	})
}
