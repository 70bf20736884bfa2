package manager

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/pause"
	"github.com/berth-ci/berth/internal/status"
)

var errClusterDown = errors.New("the cluster does not answer")

// setPaused replaces the pauses with those of these cells of the first runner. An empty name is the whole runner.
func (f *fixture) setPaused(cells ...string) {
	var pauses pause.List
	for _, cell := range cells {
		pauses = append(pauses, pause.Pause{
			Target: pause.Target{Runner: "first", Cell: cell},
			By:     "admin",
			Reason: "an upgrade",
			Since:  time.Date(2030, time.January, 1, 9, 0, 0, 0, time.UTC),
		})
	}
	f.pauses.Set(pause.FromFile, pauses)
	pass(pickupTime)
}

const upgradeWhy = "by admin since 2030-01-01 09:00 UTC: an upgrade"

func expectHealthy(t *testing.T, m *Manager) {
	t.Helper()
	check(t, m.Status().Ready())
	equal(t, "the trouble", m.Status().Trouble(), "")
}

func TestAPausedRunnerFinishesItsJobsAndAsksForNoMore(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		other := f.gitlab.AddRunner()
		m := f.start(testConfig{concurrent: 2, tail: f.runnerEntry("second", other)})
		running := f.enqueue().expectRunning()
		f.setPaused("")
		queued := f.enqueue()
		f.enqueueFor(other, gitlabsim.Spec{}).expectRunning().succeed()
		running.succeed()
		pass(time.Hour)
		queued.expectState(gitlabsim.Pending)
		equal(t, "why", f.expectCell(m, "", status.Paused).Why, upgradeWhy)
		expectHealthy(t, m)

		f.setPaused()
		queued.expectRunning().succeed()
		equal(t, "lines about the pause", f.logged(`runner=first by=admin reason="an upgrade" since=2030-01-01T09:00`), 1)
		equal(t, "lines about its end", f.logged("msg=Resumed runner=first"), 1)
	})
}

func TestAManagerThatStartsPausedSendsNoJobRequestAndStillAdopts(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		first := f.start(testConfig{})
		running := f.enqueue().expectRunning()
		f.stop(first)
		f.setPaused("")
		before := f.gitlab.Requests()
		queued := f.enqueue()
		second := f.start(testConfig{})
		equal(t, "job requests", f.gitlab.Requests(), before)
		queued.expectState(gitlabsim.Pending)
		equal(t, "the verdict", second.Status().Verdict(), status.VerdictPaused)
		running.succeed()
		running.expectRemoved(true)
	})
}

func TestAPauseKeepsAnAnsweredRequestFromBeingFollowedByALongPoll(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		release := f.delayNextJobRequest()
		f.start(testConfig{})
		f.setPaused("")
		release()
		pass(time.Hour)
		equal(t, "job requests", f.gitlab.Requests(), 1)
	})
}

func TestAPauseDuringASlowReservationSendsNoRequest(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("", fakeCell{reserveDelay: time.Minute})
		f.start(testConfig{})
		f.setPaused("")
		pass(time.Hour)
		equal(t, "job requests", f.gitlab.Requests(), 0)
	})
}

func TestAJobThatAnOpenRequestBringsIsRun(t *testing.T) {
	for name, each := range map[string]struct {
		paused []string
		want   string
	}{
		"in its cell, if the runner is paused":   {[]string{""}, "a"},
		"in another cell, if its own is paused":  {[]string{"a"}, "b"},
		"in its cell, if all of them are paused": {[]string{"a", "b"}, "a"},
	} {
		runWithFixture(t, name, func(_ *testing.T, f *fixture) {
			release := f.delayNextJobRequest()
			f.start(withCells("a", "b"))
			f.setPaused(each.paused...)
			brought := f.enqueue()
			release()
			pass(pickupTime)
			brought.expectRunning(each.want).succeed()
		})
	}
}

func TestAJobForAPausedCellWaitsForRoomInAnother(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.start(withCells("a limit = 1", "b"))
		first := f.enqueue().expectRunning("a")
		release := f.delayNextJobRequest()
		brought := f.enqueue()
		f.setPaused("b")
		release()
		pass(pickupTime)
		brought.expectUnplaced()
		first.succeed()
		brought.expectRunning("a").succeed()
	})
}

func TestAPausedRunnersJobStillMovesToAnotherCell(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.cluster.set("a", fakeCell{pending: true})
		f.start(withCells("a", "b"))
		moved := f.enqueue()
		f.setPaused("")
		moved.evict()
		moved.expectRunning("a", "b").succeed()
	})
}

func TestACellThatIsDownCanBePaused(t *testing.T) {
	for name, down := range map[string]fakeCell{"it has started": {readyErr: errClusterDown}, "it cannot start": {openErr: errClusterDown}} {
		runWithFixture(t, name, func(t *testing.T, f *fixture) {
			f.cluster.set("a", down)
			m := f.start(withCells("a", "b"))
			f.expectCell(m, "a", status.Down)
			f.setPaused("a")
			why := f.expectCell(m, "a", status.Paused).Why
			contains(t, "why", why, upgradeWhy+" (it is also down: ")
			contains(t, "why", why, errClusterDown.Error())
			expectHealthy(t, m)

			f.cluster.set("a", fakeCell{})
			pass(reopenInterval)
			equal(t, "why, once it is back", f.expectCell(m, "a", status.Paused).Why, upgradeWhy)
			f.enqueue().expectRunning("b").succeed()
			f.setPaused()
			f.enqueue().expectRunning("a").succeed()
		})
	}
}

func TestTheConfigPausesACellWhoseNewSettingsCannotStart(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		m := f.start(withCells("a", "b"))
		f.cluster.set("a", fakeCell{openErr: errClusterDown})
		f.reload(m, withCells("a paused = true", "b"))
		f.expectCell(m, "a", status.Paused)
		expectHealthy(t, m)
		f.enqueue().expectRunning("b").succeed()
	})
}

func TestAManagerStartsIfAllThatIsDownIsPaused(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("a", fakeCell{openErr: errClusterDown})
		f.cluster.set("b", fakeCell{openErr: errClusterDown})
		f.setPaused("a")
		if _, err := f.tryStart(withCells("a", "b")); !errors.Is(err, errClusterDown) {
			t.Fatalf("with b down and not paused, the start ended with %v", err)
		}
		f.setPaused("")
		m := f.start(withCells("a", "b"))
		expectHealthy(t, m)

		f.setPaused()
		f.expectCell(m, "a", status.Down)
		f.cluster.set("b", fakeCell{})
		pass(reopenInterval)
		f.enqueue().expectRunning("b").succeed()
	})
}

func TestFailedRequestsFromBeforeAPauseAreNoTrouble(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.intercept(func(w http.ResponseWriter, r *http.Request, gitlab http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/jobs/request") {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			gitlab.ServeHTTP(w, r)
		})
		m := f.start(testConfig{})
		contains(t, "the trouble", m.Status().Trouble(), "502")
		f.setPaused("")
		expectHealthy(t, m)
	})
}

func TestAManagerHasTheTargetsOfItsConfig(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("a", fakeCell{openErr: errClusterDown})
		m := f.start(withCells("a", "b"))
		for target, want := range map[pause.Target]bool{
			{Runner: "first"}:            true,
			{Runner: "first", Cell: "a"}: true,
			{Runner: "first", Cell: "c"}: false,
			{Runner: "second"}:           false,
		} {
			equal(t, target.String(), m.Has(target), want)
		}
	})
}
