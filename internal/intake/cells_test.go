package intake

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/status"
	"github.com/berth-ci/berth/test/rig"
)

// withCells takes each cell as its name, and any further lines after a space.
func withCells(runner string, cells ...string) rig.Config {
	config := rig.Config{Concurrent: 20, Runner: runner}
	for _, cell := range cells {
		name, rest, _ := strings.Cut(cell, " ")
		config.Tail += fmt.Sprintf("[[runners.cells]]\nname = %q\n%s\n", name, rest)
	}
	return config
}

// held runs until release.
func held(r *rig.Rig) (_ rig.Job, release func()) {
	job := r.Script("echo waiting", fmt.Sprintf(`until [ -e "%s/go-$CI_JOB_ID" ]; do sleep 0.1; done`, r.Dir))
	return job, func() {
		r.T.Helper()
		if err := os.WriteFile(filepath.Join(r.Dir, fmt.Sprint("go-", job.ID())), nil, 0o600); err != nil {
			r.T.Fatal(err)
		}
		job.Expect(rig.Want{Once: []string{"Job succeeded"}})
	}
}

func heldIn(r *rig.Rig, cell string) (release func()) {
	r.T.Helper()
	job, release := held(r)
	r.T.Cleanup(release)
	if got := job.AwaitLine("waiting").Cells(); !slices.Equal(got, []string{cell}) {
		r.T.Fatalf("job %d went to %q, want %s", job.ID(), got, cell)
	}
	return release
}

func awaitState(t *testing.T, m *Manager, cell string, want status.State) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint("cell ", cell, " to be ", want), func() bool {
		return slices.ContainsFunc(m.Status().Runners[0].Cells, func(c status.Cell) bool { return c.Name == cell && c.State == want })
	})
}

func TestJobsFillCellsInOrderAndThenStayQueued(t *testing.T) {
	r := newRig(t)
	m := start(r, withCells("request_concurrency = 3", "first limit = 2", "off paused = true", "vms count = 2\nlimit = 2"), faults{})
	var releases []func()
	for _, cell := range []string{"first", "first", "vms-1", "vms-2", "vms-1", "vms-2"} {
		releases = append(releases, heldIn(r, cell))
	}
	queued := r.Script("true")
	awaitState(t, m, "vms-2", status.Full)
	if time.Sleep(time.Second); queued.Snapshot().State != gitlabsim.Pending {
		t.Fatal("a job was taken while every cell was full")
	}
	releases[3]()
	queued.Expect(rig.Want{Lines: []string{"Using cell vms-2"}})
}

func TestSpreadCellsTakeTurns(t *testing.T) {
	r := newRig(t)
	start(r, withCells(`cell_policy = "spread"`, "a", "b count = 2"), faults{})
	for _, cell := range []string{"a", "b-1", "b-2", "a", "b-1", "b-2"} {
		heldIn(r, cell)
	}
}

func TestACellThatFailsItsJobsIsSetAsideProbedAndBroughtBack(t *testing.T) {
	r := newRig(t)
	var mended atomic.Bool
	m := start(r, withCells("", "bad", "good"), faults{only: "bad", place: func(context.Context) error {
		if mended.Load() {
			return nil
		}
		return executor.Unstarted(errors.New("no room at the inn"))
	}})
	for range strikes {
		moved := r.Script("echo 'ran' once")
		if moved.Expect(rig.Want{Once: []string{"ran once", "no room at the inn", "Running with berth"}}); !slices.Equal(moved.Cells(), []string{"bad", "good"}) {
			t.Fatalf("the job went to %q", moved.Cells())
		}
	}
	awaitState(t, m, "bad", status.Aside)
	r.Script("true").Expect(rig.Want{Lacks: []string{"cell bad"}})

	mended.Store(true)
	awaitState(t, m, "bad", status.Probing)
	time.Sleep(time.Second) // for the request that is open in the other cell
	heldIn(r, "bad")
	awaitState(t, m, "bad", status.Taking)
}

func TestAJobMovesOnlyOnProofAndOnlyIfAnotherCellCouldDoBetter(t *testing.T) {
	for name, c := range map[string]struct {
		err   error
		cells string
	}{
		"it may have started":  {errors.New("the reply was lost"), "a"},
		"its image is wrong":   {executor.Unstarted(job.Failf(gitlab.ImagePullFailure, "no such image")), "a"},
		"every cell fails it":  {executor.Unstarted(errors.New("refused")), "aaa"},
		"it fits no such cell": {executor.Unstarted(job.Failf(gitlab.ConfigurationError, "too large")), "ab"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			start(r, withCells("", "a count = 5", "b"), faults{place: func(context.Context) error { return c.err }})
			failed := r.Script("true")
			failed.Expect(rig.Want{State: gitlab.Failed})
			var groups strings.Builder
			for _, cell := range slices.Compact(failed.Cells()) {
				groups.WriteByte(cell[0])
			}
			if groups.String() != c.cells {
				t.Errorf("it was tried in %q, want one of each in %q", failed.Cells(), c.cells)
			}
		})
	}
}

func TestAJobThatMovesWaitsForTheLimitOfItsNextCell(t *testing.T) {
	r := newRig(t)
	m := start(r, withCells("", "good limit = 1", "bad"), faults{only: "bad", place: func(context.Context) error { return executor.Unstarted(errors.New("refused")) }})
	release := heldIn(r, "good")
	moved := r.Script("true").AwaitLine("Using cell bad")
	if time.Sleep(time.Second); m.Status().Runners[0].Cells[0].Jobs != 1 || len(moved.Cells()) != 1 {
		t.Fatal("the limit was passed")
	}
	release()
	moved.Expect(rig.Want{Lines: []string{"Using cell good"}})
}

func TestACellThatHangsDelaysNoOther(t *testing.T) {
	for _, stage := range []string{"open", "reserve"} {
		t.Run(stage, func(t *testing.T) {
			r := newRig(t)
			hang := func() error {
				<-t.Context().Done()
				return errors.New("no answer")
			}
			hung, want := faults{only: "hung", open: hang}, status.Down
			if stage == "reserve" {
				hung, want = faults{only: "hung", reserve: hang}, status.Aside
			}
			m := start(r, withCells("", "hung", "good"), hung)
			awaitState(t, m, "hung", want)
			heldIn(r, "good")
		})
	}
}

func TestAReloadTouchesOnlyTheCellsThatChange(t *testing.T) {
	r := newRig(t)
	var opened, closed atomic.Int32
	m := start(r, withCells("", "old limit = 1", "kept limit = 2"), faults{
		open: func() error { opened.Add(1); return nil }, closed: func() { closed.Add(1) },
	})
	releaseOld := heldIn(r, "old")
	heldIn(r, "kept")

	reload(r, m, withCells("", "kept limit = 2", "new"))
	awaitState(t, m, "new", status.Taking)
	heldIn(r, "kept")
	heldIn(r, "new")
	if opened.Load() != 3 || closed.Load() != 0 || m.Status().JobCount() != 4 {
		t.Errorf("%d cells were opened and %d closed, and there are %d jobs", opened.Load(), closed.Load(), m.Status().JobCount())
	}
	releaseOld()
	rig.Eventually(t, "the removed cell to be closed", func() bool { return closed.Load() == 1 })
}

func TestAnAdoptedJobCountsAgainstItsOwnCell(t *testing.T) {
	r := newRig(t)
	config := withCells("", "a limit = 1", "b limit = 1", "c limit = 1")
	m := start(r, config, faults{})
	heldIn(r, "a")
	heldIn(r, "b")
	m.Stop()
	await(t, m.Done(), "the manager to stop")
	start(r, config, faults{}) // all three share one folder, so any may find the jobs
	heldIn(r, "c")
}

func TestARestDoublesAndAProbeLeavesOneStrike(t *testing.T) {
	var h health
	now := time.Now()
	h.fault(now, "", 1)
	h.fault(now, "", 1)
	if h.succeeded(); h.fault(now, "", 1) {
		t.Fatal("faults that were not in a row set the cell aside")
	}
	for round, want := range []float64{15, 30, 60, 120, 240, 300, 300} {
		if !h.fault(now, "", map[bool]int{true: strikes, false: 1}[round == 0]) || h.rest.Seconds() != want {
			t.Fatalf("round %d: the rest is %s", round, h.rest)
		}
		if h.succeeded(); h.fault(now, "", strikes) || h.admits(now.Add(h.rest-1)) || !h.admits(now.Add(h.rest)) {
			t.Fatalf("round %d: older jobs have changed the rest", round)
		}
		now = now.Add(h.rest)
		h.probePassed()
	}
}

// BenchmarkChoosingACell is the whole of it, with the last of 50 cells the only one that has room.
func BenchmarkChoosingACell(b *testing.B) {
	r := &runner{board: newBoard()}
	for i := range 50 {
		c := &cell{name: fmt.Sprint(i), rank: i, runner: r, tally: &tally{}, executor: roomy{}}
		if i < 49 {
			c.declined = &executor.NoRoomError{}
		}
		r.cells = append(r.cells, c)
	}
	for b.Loop() {
		berth, _ := r.reserve(b.Context(), anyCell)
		berth.leave()
	}
}

type roomy struct{ executor.Executor }

func (roomy) Ready() error { return nil }

func (roomy) Reserve(context.Context) (executor.Reservation, error) { return executor.Unlimited{}, nil }
