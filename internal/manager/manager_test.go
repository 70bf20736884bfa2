package manager

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/status"
)

func TestStartFailsWithTheCause(t *testing.T) {
	for want, breakIt := range map[string]func(*fixture){
		"runner first: GitLab does not accept the token": func(f *fixture) { f.gitlab.RevokeRunner(f.runner.Token) },
		"runner first: a proxy or firewall refuses": func(f *fixture) {
			f.intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				http.Error(w, "<html>Blocked</html>", http.StatusForbidden)
			})
		},
		"runners/verify: dial":            func(f *fixture) { f.gitlab.Close() },
		"runner first: no such namespace": func(f *fixture) { f.cluster.set("", fakeCell{openErr: errors.New("no such namespace")}) },
	} {
		runWithFixture(t, want, func(t *testing.T, f *fixture) {
			breakIt(f)
			began := time.Now()
			_, err := f.tryStart(testConfig{})
			contains(t, "the error", fmt.Sprint(err), want)
			if took := time.Since(began); took > 10*time.Second {
				t.Errorf("it took %s to fail", took)
			}
			equal(t, "errors that were logged as well", f.logged("level=ERROR"), 0)
		})
	}
}

func TestStartWaitsOutAnOutage(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.gitlab.SetOutage(gitlabsim.BadGateway)
		time.AfterFunc(5*time.Minute, func() { f.gitlab.SetOutage(gitlabsim.None) })
		f.start(testConfig{})
		f.enqueue().expectRunning()
		equal(t, "log lines", []int{f.logged("Waiting for GitLab"), f.logged("GitLab is back")}, []int{1, 1})
	})
}

func TestStartEndsWithItsContext(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.gitlab.SetOutage(gitlabsim.BadGateway)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := Start(ctx, f.config(testConfig{}), f.options()); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the context's error", err)
		}
	})
}

func TestARevokedRunnerDoesNotStopTheOthers(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		revoked := f.gitlab.AddRunner()
		f.gitlab.RevokeRunner(revoked.Token)
		m := f.start(testConfig{tail: f.runnerEntry("revoked", revoked)})
		f.enqueue().expectRunning()
		pass(time.Minute)
		contains(t, "the revoked runner's trouble", m.Status().Runners[1].Trouble, "does not accept the token")
		equal(t, "log lines", f.logged("Runner cannot start"), 1)
	})
}

func TestDrainTakesNoMoreJobsAndEndsAfterTheLast(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		m := f.start(testConfig{})
		running := f.enqueue().expectRunning()
		m.Drain()
		queued := f.enqueue()
		f.reload(m, withCells("new"))
		pass(10 * time.Minute)
		queued.expectState(gitlabsim.Pending)
		equal(t, "phase", m.Status().Managers[0].Phase, status.Draining)
		equal(t, "done", isClosed(m.Done()), false)

		running.evict()
		running.expectFailed(gitlab.SystemFailure, "evicted")
		running.expectRemoved(true)
		equal(t, "done", isClosed(m.Done()), true)
		equal(t, "vacated cells", f.cluster.vacated, nil)
	})
}

func TestStopEndsADrainAndLeavesTheJobsRunning(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		m := f.start(testConfig{})
		running := f.enqueue()
		m.Drain()
		pass(time.Minute)
		f.stop(m)
		m.Drain()
		equal(t, "phase", m.Status().Managers[0].Phase, status.Stopping)
		running.expectRunning().expectRemoved(false)
	})
}

func TestStopWaitsForAnOpenRequestAndPlacesItsJob(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		answer := f.delayNextJobRequest()
		m := f.start(testConfig{})
		m.Stop()
		late := f.enqueue()
		pass(40 * time.Second)
		equal(t, "done", isClosed(m.Done()), false)

		answer()
		pass(time.Second)
		late.expectRunning()
		equal(t, "done", isClosed(m.Done()), true)
	})
}

func TestStopFailsAJobThatCannotBePlacedInTime(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("", stuck)
		m := f.start(testConfig{concurrent: 1})
		waiting := f.enqueue()
		m.Stop()
		pass(14 * time.Second)
		waiting.expectUnplaced()
		pass(2 * time.Second)
		waiting.expectFailed(gitlab.SystemFailure, "manager was stopped")
		equal(t, "done", isClosed(m.Done()), true)
	})
}

func TestQuitDoesNotWaitForAnOpenRequest(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		m := f.start(testConfig{})
		m.Quit()
		pass(0)
		equal(t, "done", isClosed(m.Done()), true)
		equal(t, "open requests", f.gitlab.OpenRequests(), 1)
	})
}

func TestQuitStillPlacesAJobThatHasArrived(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("", placingAfter(pickupTime+time.Second))
		m := f.start(testConfig{})
		arrived := f.enqueue().expectUnplaced()
		m.Quit()
		pass(time.Second)
		arrived.expectRunning()
		equal(t, "done", isClosed(m.Done()), true)
	})
}

func TestQuitGivesUpOnAJobAfterTwoSeconds(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("", stuck)
		m := f.start(testConfig{})
		f.enqueue()
		m.Quit()
		pass(2 * time.Second)
		equal(t, "done", isClosed(m.Done()), true)
	})
}
