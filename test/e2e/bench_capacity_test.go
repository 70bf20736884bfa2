//go:build e2e && release

package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/test/rig"
)

// benchCapacity has three managers that could take 24 jobs share a quota for 5, and replaces them all under load.
func benchCapacity(t *testing.T) {
	for _, who := range contenders(benchBerth) {
		t.Run(who.name, func(t *testing.T) { newBenchRig(t, "kubernetes", who).overfillQuota() })
	}
}

func (b *benchRig) overfillQuota() {
	const slots, managers = 5, 3
	count := benchSize(30, slots+2)
	b.cluster.quota("ci", fmt.Sprintf("requests.memory: %dMi, pods: 100", slots*256), "")
	config := rig.Config{Concurrent: 8, Runner: "request_concurrency = 4", Table: "memory_request = '192Mi'\nhelper_memory_request = '64Mi'"}

	launched := time.Now()
	var old []*rig.Manager
	for range managers {
		old = append(old, b.start(config))
	}
	time.Sleep(benchSize(2*time.Second, 0))
	var jobs []rig.Job
	for number := range count {
		jobs = append(jobs, b.Script(b.mark(number), fmt.Sprint("sleep ", benchSize(3+number%3, 1))))
	}
	time.Sleep(benchSize(8*time.Second, time.Second))
	for range managers {
		b.Launch(b.TOML(config))
	}
	for _, manager := range old {
		manager.Signal(syscall.SIGQUIT)
	}

	var (
		failed                  int
		longestWait, allEndedIn time.Duration
	)
	for number, job := range jobs {
		got := benchEnd(b.T, job)
		allEndedIn = max(allEndedIn, got.Finished.Sub(got.Queued))
		if got.State == gitlab.Success {
			longestWait = max(longestWait, b.markedAt(number).Sub(got.Accepted))
		} else {
			failed++
		}
	}
	requests, rejected := b.apiRequests(launched), 0
	for _, request := range requests {
		if request.isOverQuota() {
			rejected++
		}
	}

	table := fmt.Sprintf("Capacity: %d jobs, and room for %d", count, slots)
	b.record(table, "Jobs that were accepted at once", "%d", peak(jobs, one))
	b.record(table, "Jobs that failed", "%d", failed)
	b.record(table, "Pods that the quota rejected", "%d", rejected)
	b.record(table, "Longest wait from accept to script", "%.1f s", longestWait.Seconds())
	b.record(table, "Time until all jobs had ended", "%.0f s", allEndedIn.Seconds())
	b.record(table, "API requests for each job, with the start of six managers", "%.1f", float64(len(requests))/float64(count))
	if failed > 0 && !b.who.isUpstream {
		b.T.Errorf("%d jobs failed", failed)
	}
}
