package manager

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/status"
)

func withOutputLimit(limit int) testConfig {
	return testConfig{runner: fmt.Sprint("output_limit = ", limit)}
}

func TestAReloadAppliesToNewJobsOnly(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		m := f.start(withOutputLimit(100))
		old := f.enqueue()
		f.reload(m, withOutputLimit(200))
		equal(t, "the new job's limit", f.enqueue().pod().runner.OutputLimit, 200)
		f.cluster.locked(func() { equal(t, "closed executors", len(f.cluster.closed), 0) })
		old.succeed()
		old.expectRemoved(true)
		f.cluster.locked(func() { equal(t, "closed executors", len(f.cluster.closed), 1) })
	})
}

func TestAReloadChangesConcurrentWithoutOpeningAnything(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		m := f.start(testConfig{concurrent: 1})
		f.enqueue().expectRunning()
		queued := f.enqueue().expectState(gitlabsim.Pending)
		f.reload(m, testConfig{concurrent: 2})
		queued.expectRunning()
		f.cluster.locked(func() { equal(t, "opened executors", len(f.cluster.opened), 1) })
	})
}

func TestALimitCountsTheJobsFromBeforeAReload(t *testing.T) {
	runWithFixture(t, "of a runner", func(_ *testing.T, f *fixture) {
		m := f.start(testConfig{runner: "limit = 1"})
		f.enqueue().expectRunning()
		f.reload(m, testConfig{runner: "limit = 2"})
		f.enqueue().expectRunning()
		f.enqueue().expectState(gitlabsim.Pending)
	})
	runWithFixture(t, "of a cell", func(_ *testing.T, f *fixture) {
		m := f.start(withCells("a limit = 1"))
		f.enqueue().expectRunning("a")
		f.reload(m, withCells("a limit = 2"))
		f.enqueue().expectRunning("a")
		f.enqueue().expectState(gitlabsim.Pending)
	})
}

func TestOldSettingsStayInUseUntilNewOnesHaveStarted(t *testing.T) {
	for name, extra := range map[string]string{"of a cell": "", "of a runner": "\nrequest_concurrency = 2"} {
		runWithFixture(t, name, func(t *testing.T, f *fixture) {
			m := f.start(withOutputLimit(100))
			f.cluster.set("", fakeCell{openErr: errors.New("no such namespace")})
			for _, limit := range []int{200, 300} {
				config := withOutputLimit(limit)
				config.runner += extra
				f.reload(m, config)
				equal(t, "a new job's limit", f.enqueue().pod().runner.OutputLimit, 100)
			}
			runner := m.Status().Runners[0]
			equal(t, "why the settings are stale", runner.Cells[0].Stale+runner.Stale != "", true)

			f.cluster.set("", fakeCell{})
			pass(reopenInterval)
			equal(t, "a new job's limit", f.enqueue().pod().runner.OutputLimit, 300)
			runner = m.Status().Runners[0]
			equal(t, "why the settings are stale", runner.Cells[0].Stale+runner.Stale, "")
		})
	}
}

func TestAReloadTouchesOnlyTheCellsThatChange(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		m := f.start(withCells("old limit = 1", "kept limit = 2"))
		inOld := f.enqueue().expectRunning("old")
		f.enqueue().expectRunning("kept")

		f.reload(m, withCells("kept limit = 2", "new"))
		f.enqueue().expectRunning("kept")
		f.enqueue().expectRunning("new")
		equal(t, "why the old cell is listed", f.expectCell(m, "old", status.Paused).Why, status.IsRemoved)
		f.cluster.locked(func() {
			equal(t, "opened executors", len(f.cluster.opened), 3)
			equal(t, "closed executors", f.cluster.closed, nil)
		})

		inOld.succeed()
		f.cluster.locked(func() {
			equal(t, "vacated cells", f.cluster.vacated, []string{"old"})
			equal(t, "closed executors", f.cluster.closed, []string{"old"})
		})
	})
}

func TestAReloadCanReorderCells(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		m := f.start(withCells("a", "b"))
		f.reload(m, withCells("b", "a"))
		f.enqueue().expectRunning("b")
		f.cluster.locked(func() { equal(t, "opened executors", len(f.cluster.opened), 2) })
	})
}

func TestARemovedRunnerTakesNoMoreJobsAndFinishesItsLast(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		m := f.start(testConfig{})
		second := f.gitlab.AddRunner()
		f.reload(m, testConfig{tail: f.runnerEntry("second", second)})
		running := f.enqueueFor(second, gitlabsim.Spec{}).expectRunning()

		f.reload(m, testConfig{})
		queued := f.enqueueFor(second, gitlabsim.Spec{})
		pass(5 * time.Minute)
		queued.expectState(gitlabsim.Pending)
		equal(t, "the removed runner's jobs", len(m.Status().Runners[1].Jobs), 1)

		running.succeed()
		running.expectRemoved(true)
		equal(t, "runners in the status", len(m.Status().Runners), 1)
	})
}

func TestAReloadWithAnUnreadableCertificateChangesNothing(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		m := f.start(testConfig{})
		broken := f.config(testConfig{concurrent: 1})
		broken.Runners[0].TLSCAFile = filepath.Join(t.TempDir(), "missing.crt")
		if err := m.Reload(broken); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("got %v, want the missing file", err)
		}
		f.enqueue().expectRunning()
		f.enqueue().expectRunning()
	})
}
