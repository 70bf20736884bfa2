package manager

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/status"
)

func TestJobsFillCellsInOrderAndThenStayQueued(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		m := f.start(withCells("first limit = 2", "off paused = true", "vms count = 2\nlimit = 2"))
		var jobs []testJob
		for _, cell := range []string{"first", "first", "vms-1", "vms-2", "vms-1", "vms-2"} {
			jobs = append(jobs, f.enqueue().expectRunning(cell))
		}
		queued := f.enqueue()
		pass(5 * time.Minute)
		queued.expectState(gitlabsim.Pending)
		f.expectCell(m, "off", status.Paused)
		f.expectCell(m, "vms-2", status.Full)

		jobs[3].succeed()
		queued.expectRunning("vms-2")
	})
}

func TestSpreadCellsTakeTurns(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.start(testConfig{runner: `cell_policy = "spread"`, cells: []string{"a", "b count = 2"}})
		for _, cell := range []string{"a", "b-1", "b-2", "a", "b-1", "b-2"} {
			f.enqueue().expectRunning(cell).succeed()
		}
	})
}

func TestJobsSpillOverOnlyFromACellThatIsFull(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.cluster.set("a", fakeCell{quota: new(0), brief: true})
		f.start(withCells("a", "b"))
		queued := f.enqueue()
		pass(time.Minute)
		queued.expectState(gitlabsim.Pending)

		f.cluster.set("a", fakeCell{quota: new(0)})
		pass(pickupTime)
		queued.expectRunning("b")
	})
}

func TestAJobTakesTheBestCellAmongTheOpenRequests(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		queued := f.enqueue()
		answerFirst := f.delayNextJobRequest()
		// The first request has reserved the better cell, and GitLab gives the job to the second.
		f.cluster.set("b", fakeCell{reserveDelay: time.Second})
		f.start(testConfig{runner: "request_concurrency = 2", cells: []string{"a limit = 1", "b"}})
		queued.expectRunning("a")

		f.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/jobs/request") {
				w.WriteHeader(http.StatusNoContent)
				return
			}
			next.ServeHTTP(w, r)
		})
		next := f.enqueue()
		answerFirst()
		pass(time.Second)
		next.expectRunning("b")
	})
}

func TestACellThatHangsDelaysNoOther(t *testing.T) {
	for name, test := range map[string]struct {
		cell fakeCell
		want status.State
	}{
		"in opening":   {fakeCell{openDelay: 10 * time.Minute}, status.Down},
		"in reserving": {fakeCell{reserveDelay: 10 * time.Minute}, status.CircuitOpen},
	} {
		runWithFixture(t, name, func(_ *testing.T, f *fixture) {
			f.cluster.set("hung", test.cell)
			m := f.start(withCells("hung", "good"))
			f.enqueue().expectRunning("good")
			f.expectCell(m, "hung", test.want)
		})
	}
}

func TestACellThatCannotStartIsTriedAgain(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("a", fakeCell{openErr: errors.New("no such namespace")})
		m := f.start(withCells("a", "b"))
		f.enqueue().expectRunning("b")
		equal(t, "why the cell is down", f.expectCell(m, "a", status.Down).Why, "cell a: no such namespace")

		f.cluster.set("a", fakeCell{})
		pass(reopenInterval)
		f.enqueue().expectRunning("a")
		equal(t, "log lines", []int{f.logged("Cell cannot start"), f.logged("Cell has started")}, []int{1, 1})
	})
}

// BenchmarkChoosingACell reserves in the last of 50 cells, which is the only one that has room.
func BenchmarkChoosingACell(b *testing.B) {
	r := &runner{limiter: newLimiter()}
	for i := range 50 {
		c := &cell{name: fmt.Sprint(i), rank: i, runner: r, usage: &cellUsage{}, executor: unlimitedExecutor{}}
		if i < 49 {
			c.noRoom = &executor.NoRoomError{}
		}
		r.cells = append(r.cells, c)
	}
	for b.Loop() {
		reservation, _ := r.reserve(b.Context(), anyCell)
		reservation.release()
	}
}

type unlimitedExecutor struct{ executor.Executor }

func (unlimitedExecutor) Ready() error { return nil }

func (unlimitedExecutor) Reserve(context.Context) (executor.Reservation, error) {
	return executor.Unlimited{}, nil
}
