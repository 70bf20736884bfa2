package vm

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/remote"
	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/test/figure"
)

var fullScale = flag.Bool("scale", false, "run TestScaleOfAPool with 100 and 1,000 machines")

// largeCloud is a fakeCloud whose hosts cost so little that the process's CPU time is mostly the manager's.
// Each keeps the real slot table in memory, and speaks the host agent's protocol to one manager.
type largeCloud struct {
	*fakeCloud
	jobTime time.Duration
	// refuses is a request that no host grants, whatever its slot table says.
	refuses hostagent.Op
	// requests counts those to the hosts other than pings.
	requests atomic.Int64
}

func (c *largeCloud) newRuntime(*machine) machineRuntime { return &memoryHost{cloud: c} }

type memoryHost struct {
	cloud *largeCloud
	table hostagent.SlotTable
}

func (h *memoryHost) Connect(context.Context) (io.ReadWriteCloser, error) {
	ours, theirs := net.Pipe()
	go func() {
		defer theirs.Close()
		var hello hostagent.Hello
		for requests, reports := json.NewDecoder(theirs), json.NewEncoder(theirs); ; {
			var request hostagent.Request
			if requests.Decode(&request) != nil {
				return
			}
			if request.Op == hostagent.OpHello {
				hello = request.Hello
			}
			if request.Op != hostagent.OpPing {
				h.cloud.requests.Add(1)
			}
			connected := []string{hello.Manager}
			granted := request.Op != h.cloud.refuses && h.table.Apply(hello, request, connected, time.Now())
			state := hostagent.State{SlotTable: h.table, Connected: connected}
			if reports.Encode(hostagent.Report{ID: request.ID, Refused: !granted, State: state, Now: time.Now()}) != nil {
				return
			}
		}
	}()
	return ours, nil
}

func (h *memoryHost) Place(_ context.Context, _ *remote.Host, order executor.PlaceRequest) (executor.Placement, error) {
	return timedJob{UnconfirmedStart: executor.UnconfirmedStart{Job: order.Plan.Record}, takes: h.cloud.jobTime}, nil
}

func (*memoryHost) Adopt(context.Context, *remote.Host) []executor.Placement { return nil }
func (*memoryHost) HasJob(context.Context, int64) (bool, error)              { return false, nil }
func (*memoryHost) usedByGitLabRunner(context.Context, bool) (bool, error)   { return false, nil }
func (*memoryHost) disconnect()                                              {}
func (*memoryHost) close()                                                   {}

// timedJob succeeds after a while.
type timedJob struct {
	executor.UnconfirmedStart
	takes time.Duration
}

func (j timedJob) Wait(ctx context.Context, observer executor.Observer) (job.Outcome, bool) {
	observer.Started()
	return job.Outcome{Reported: true}, backoff.Sleep(ctx, j.takes)
}

// runQueue asks for jobs as a manager does, and is given one at each interval. It returns when all have been removed.
func (m *testManager) runQueue(count int, interval time.Duration) {
	var jobs sync.WaitGroup
	for id := int64(1); id <= int64(count); {
		reservation, err := m.Reserve(m.running)
		if noRoom, ok := errors.AsType[*executor.NoRoomError](err); ok {
			noRoom.Wait(m.running)
			continue
		}
		time.Sleep(interval)
		j := newJob(m.t, id, reservation)
		j.order.Plan.Record.ConcurrentIDs = job.NewConcurrentIDSet().LowestFree(1, m.UsedConcurrentIDs())
		jobs.Go(func() {
			placement, err := m.Place(m.running, j.order)
			if err == nil {
				placement.Wait(m.running, &j.observer)
				err = placement.Remove(m.running)
			}
			if err != nil {
				m.t.Error(err)
			}
		})
		id++
	}
	jobs.Wait()
}

// cpuOf returns the milliseconds of CPU that the process uses during work.
func cpuOf(t *testing.T, work func()) float64 {
	t.Helper()
	used := func() int64 {
		var usage syscall.Rusage
		must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	before := used()
	work()
	return float64(used()-before) / 1e6
}

func liveKiB() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc+stats.StackInuse) / 1024
}

// TestScaleOfAPool runs the whole executor on a fake clock. Jobs arrive at a rate that grows with the pool, and keep most of it busy.
func TestScaleOfAPool(t *testing.T) {
	sizes := []int{10}
	if *fullScale {
		sizes = []int{100, 1000}
	}
	for _, size := range sizes {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { measurePool(t, size) })
		})
	}
}

func measurePool(t *testing.T, size int) {
	cloud := &largeCloud{fakeCloud: newFakeCloud(t), jobTime: 20 * time.Second}
	empty := liveKiB()
	runner := parseRunner(t, keepIdle, "capacity_per_instance = 1", fmt.Sprint("max_instances = ", size), "scale_throttle.limit = -1")
	m := startManagerOf(t, executor.Settings{Runner: runner, Owner: "runner"}, cloud, cloud)
	m.update(func() { m.log = slog.New(slog.DiscardHandler) })
	m.jobs.Go(func() {
		for backoff.Sleep(m.running, time.Second) {
			m.Adopt(m.running)
		}
	})
	type cost struct{ milliseconds, requests float64 }
	costOfJobs := func(count int, interval time.Duration) cost {
		cloud.requests.Store(0)
		milliseconds := cpuOf(t, func() { m.runQueue(count, interval) })
		return cost{milliseconds / float64(count), float64(cloud.requests.Load()) / float64(count)}
	}

	cold := costOfJobs(size, time.Second/time.Duration(size)) // each job waits for a new machine
	cloud.expectMachines(t, size)
	if cold.requests > 4 {
		t.Errorf("a job that waits costs %.1f requests, and should need only a greeting, its slot's assignment and its release", cold.requests)
	}
	warm := costOfJobs(2*size, 25*time.Second/time.Duration(size))
	const idleSeconds = 30
	idle := cpuOf(t, func() { time.Sleep(idleSeconds * time.Second) })
	figure.Record(t, "At scale", fmt.Sprintf("A pool of %d simulated machines", size), "Result",
		"%.2f ms of CPU and %.1f requests to hosts for each job; %.2f ms and %.1f in a burst that needs all machines made; "+
			"idle, %.0f µs of CPU a second and %.0f KiB for each machine",
		warm.milliseconds, warm.requests, cold.milliseconds, cold.requests, idle*1000/idleSeconds/float64(size), (liveKiB()-empty)/float64(size))
}
