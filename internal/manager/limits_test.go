package manager

import (
	"errors"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/status"
)

func TestNoJobIsRequestedWithoutRoom(t *testing.T) {
	for name, test := range map[string]struct {
		config testConfig
		cell   fakeCell
		why    string
	}{
		"concurrent":         {config: testConfig{concurrent: 2, runner: "request_concurrency = 3"}, why: "concurrent is reached"},
		"the runner's limit": {config: testConfig{runner: "limit = 2\nrequest_concurrency = 3"}, why: "the runner's limit is reached"},
		"a quota":            {config: testConfig{runner: "request_concurrency = 3"}, cell: fakeCell{quota: new(2)}, why: "the quota is used up"},
	} {
		runWithFixture(t, name, func(t *testing.T, f *fixture) {
			f.cluster.set("", test.cell)
			m := f.start(test.config)
			first := f.enqueue().expectRunning()
			f.enqueue().expectRunning()
			third, fourth := f.enqueue(), f.enqueue()
			requests := f.gitlab.Requests()
			pass(10 * time.Minute)
			equal(t, "requests without room", f.gitlab.Requests()-requests, 0)
			equal(t, "why the cell is full", f.expectCell(m, "", status.Full).Why, test.why)

			first.succeed()
			third.expectRunning()
			fourth.expectState(gitlabsim.Pending)
		})
	}
}

func TestNoJobIsRequestedWhileTheExecutorIsNotReady(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("", fakeCell{readyErr: errors.New("the watch is stale")})
		m := f.start(testConfig{})
		queued := f.enqueue()
		pass(time.Minute)
		equal(t, "requests", f.gitlab.Requests(), 0)
		equal(t, "why the cell is down", f.expectCell(m, "", status.Down).Why, "the watch is stale")

		f.cluster.set("", fakeCell{})
		pass(time.Second)
		queued.expectRunning()
		equal(t, "log lines", []int{f.logged("Not asking for jobs"), f.logged("Asking for jobs again")}, []int{1, 1})
	})
}

func TestAScarceReservationIsReturnedAtOnceIfGitLabHasNoJob(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("", fakeCell{scarce: true})
		f.start(testConfig{})
		pass(time.Minute)
		equal(t, "open requests", f.gitlab.OpenRequests(), 0)
		f.cluster.locked(func() {
			equal(t, "reservations held", f.cluster.reservations[""], 0)
			equal(t, "unused reservations", f.cluster.unused, f.gitlab.Requests())
		})
		f.enqueue().expectRunning()
	})
}

func TestRunnersThatShareOneSlotDoNotWaitForEachOthersLongPolls(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		second := f.gitlab.AddRunner()
		f.start(testConfig{concurrent: 1, tail: f.runnerEntry("second", second)})
		for _, runner := range []gitlabsim.Runner{second, f.runner, f.runner, second} {
			f.enqueueFor(runner, gitlabsim.Spec{}).expectRunning().succeed()
		}
	})
}

func TestAJobGetsTheLowestFreeConcurrentID(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("", placingAfter(time.Minute)) // so that the executor does not know of the jobs yet
		f.start(testConfig{})
		first, second := f.enqueue(), f.enqueue()
		pass(time.Minute)
		first.succeed()
		third := f.enqueue()
		pass(time.Minute)
		for want, jobs := range [][]testJob{{first, third}, {second}} {
			for _, each := range jobs {
				equal(t, "ids", each.pod().record.ConcurrentIDs, job.ConcurrentIDs{ProjectID: f.gitlab.DefaultProject().ID, Number: want, InProject: want})
			}
		}
	})
}

func TestAManagerWorksOnBesideAnOverdueRequest(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		answer := f.delayNextJobRequest()
		m := f.start(testConfig{concurrent: 1})
		f.gitlab.SetOutage(gitlabsim.Hang)
		pass(time.Minute)
		contains(t, "the runner's trouble", m.Status().Runners[0].Trouble, "GitLab has not answered a job request")

		f.gitlab.SetOutage(gitlabsim.None)
		f.enqueue().expectRunning().succeed() // in the slot that the first request had
		equal(t, "overdue requests", m.Status().Runners[0].OverdueRequests, 1)
		check(t, m.Status().Ready())

		m.Drain()
		late := f.enqueue()
		equal(t, "done", isClosed(m.Done()), false)
		answer()
		pass(time.Second)
		late.expectRunning().succeed()
		equal(t, "done", isClosed(m.Done()), true)
	})
}

// An overdue request has given up its room, so the job that it brings may find none.
func TestAJobThatArrivesWithoutRoom(t *testing.T) {
	for limit, test := range map[string]struct {
		config testConfig
		cells  []string
	}{
		"concurrent":     {config: testConfig{concurrent: 1}},
		"a cell's limit": {config: withCells("only limit = 1"), cells: []string{"only"}},
	} {
		arrive := func(f *fixture) (m *Manager, running, late testJob) {
			answer := f.delayNextJobRequest()
			m = f.start(test.config)
			pass(time.Minute)
			running = f.enqueue().expectRunning(test.cells...)
			late = f.enqueue()
			answer()
			pass(2 * time.Minute)
			return m, running, late.expectUnplaced()
		}
		runWithFixture(t, limit+"/waits for room, and gets it before any request", func(_ *testing.T, f *fixture) {
			_, running, late := arrive(f)
			queued := f.enqueue()
			running.succeed()
			late.expectRunning(test.cells...)
			queued.expectState(gitlabsim.Pending)
		})
		runWithFixture(t, limit+"/runs over the limit if the manager stops", func(_ *testing.T, f *fixture) {
			m, _, late := arrive(f)
			f.stop(m)
			late.expectRunning(test.cells...)
		})
		runWithFixture(t, limit+"/can be canceled", func(_ *testing.T, f *fixture) {
			_, _, late := arrive(f)
			late.Cancel()
			pass(time.Minute)
			late.expectState(gitlab.Canceled)
		})
	}
}
