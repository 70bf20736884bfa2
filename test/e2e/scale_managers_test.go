//go:build e2e && release

package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-ci/berth/test/figure"
	"github.com/berth-ci/berth/test/rig"
)

// managerGroup is the managers whose costs are added up.
type managerGroup struct {
	*cluster
	managers []*rig.Manager
}

// cost is what a managerGroup uses for something.
type cost struct {
	cpu time.Duration
	// requests leaves out the renewals of Leases, which go by the clock.
	requests float64
}

func (c cost) dividedBy(n float64) cost {
	return cost{cpu: time.Duration(float64(c.cpu) / n), requests: c.requests / n}
}

func (c cost) milliseconds() float64 { return c.cpu.Seconds() * 1000 }

// cpu reads the processes' own clocks. Usage counts in steps of 10 ms, which is too coarse for an idle manager.
func (g managerGroup) cpu() (sum time.Duration) {
	const schedulerClock = 2 // as clock_getcpuclockid(3) makes it
	for _, manager := range g.managers {
		var used unix.Timespec
		if err := unix.ClockGettime(int32(^manager.PID()<<3|schedulerClock), &used); err != nil {
			g.T.Fatal(err)
		}
		sum += time.Duration(used.Nano())
	}
	return sum
}

func (g managerGroup) gauge(name string) (sum float64) {
	for _, manager := range g.managers {
		sum += gauge(manager, name)
	}
	return sum
}

func (g managerGroup) residentMiB() (sum float64) {
	for _, manager := range g.managers {
		sum += manager.Usage().ResidentMiB
	}
	return sum
}

// costOf returns what the managers use while work runs, and how long that takes.
func (g managerGroup) costOf(work func()) (cost, time.Duration) {
	cpu, began := g.cpu(), time.Now()
	work()
	total, took := cost{cpu: g.cpu() - cpu}, time.Since(began)
	for _, request := range g.requests(began) {
		if isRenewal := request.call() == "patch leases" && request.ObjectRef.Name != "berth-claims"; !isRenewal {
			total.requests++
		}
	}
	return total, took
}

// idleCost returns the cost of a second without jobs. At full size it waits for each Lease to be renewed once.
func (g managerGroup) idleCost() cost {
	total, took := g.costOf(func() { time.Sleep(time.Duration(scaled(10)) * time.Second) })
	return total.dividedBy(took.Seconds())
}

// jobCost returns the cost of each of the jobs that run runs, and how many it gets through in a second.
func (g managerGroup) jobCost(jobs int, run func(jobs int)) (each cost, rate float64) {
	total, took := g.costOf(func() { run(jobs) })
	if failed := g.gauge("gitlab_runner_failed_jobs_total"); failed > 0 {
		g.T.Errorf("%.0f jobs failed", failed)
	}
	return total.dividedBy(float64(jobs)), float64(jobs) / took.Seconds()
}

// newSimWithoutManager is for the tests that start managers of their own.
func newSimWithoutManager(t *testing.T, jobs int) *sim {
	s := newSim(t, jobs)
	s.manager.Stop(syscall.SIGQUIT)
	return s
}

// tenthAndAll returns the two sizes of a run, which differ in a small run too.
func tenthAndAll(full int) []int { return []int{scaled(full / 10), max(scaled(full), 3)} }

// Every manager of a namespace sees every job's pod, so the figure that must not grow is the CPU of each manager for each job.
func TestScaleOfManagersOnOneQuota(t *testing.T) {
	const smallQuota = 20
	for _, count := range tenthAndAll(50) {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			jobs := scaled(150)
			s := newSimWithoutManager(t, jobs)
			s.quota("ci", fmt.Sprintf("pods: %d, requests.memory: 1Ti", smallQuota), "")
			group := managerGroup{cluster: s.cluster}
			for range count {
				config := rig.Config{Concurrent: jobs, Runner: "request_concurrency = 4", Table: smallJobs + "scheduler_name = 'none'\npoll_timeout = 900"}
				group.managers = append(group.managers, s.Start(config, "--profiling", "--listen-address", "127.0.0.1:0"))
			}
			measure := func(quota string) {
				each, rate := group.jobCost(jobs, func(jobs int) {
					s.enqueue(jobs)
					s.finish(jobs)
				})
				idle := group.idleCost()
				figure.Record(t, "At scale", fmt.Sprintf("%d managers on %s", count, quota), "Result",
					"%.0f jobs a second, each for %.1f API requests and %.2f ms of CPU in each manager; "+
						"idle, %.1f requests a second in all, and %.1f ms of CPU a second and %.0f MiB each",
					rate, each.requests, each.milliseconds()/float64(count),
					idle.requests, idle.milliseconds()/float64(count), group.residentMiB()/float64(count))
			}
			measure("a full quota")
			s.expectAtMostPods(smallQuota)

			s.kubectl("patch", "quota/ci", "--patch", `{"spec": {"hard": {"pods": "10000"}}}`)
			s.eventually("all managers to hold their requests", func() bool { return s.GitLab.OpenRequests() == 4*count })
			measure("a quota with plenty of room")
		})
	}
}
