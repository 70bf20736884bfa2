//go:build e2e && release

package e2e

import (
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/berth-ci/berth/test/figure"
	"github.com/berth-ci/berth/test/rig"
)

const benchCostTable = "What a job costs"

// The rows that are also given as a share of gitlab-runner's.
const (
	benchMemoryRow = "Manager memory for each running job"
	benchCPURow    = "Manager CPU for each job"
)

// benchLoad is one manager with jobs that all run at once, and each print a line a second.
type benchLoad struct {
	*benchRig
	manager *rig.Manager
	jobs    []rig.Job
	queued  time.Time
	// idle is from before the first job, busy from while all run, and done from after their clean-up.
	idle, busy, done rig.Usage
}

// benchCost starts each contender's jobs while those of the one before only wait.
func benchCost(t *testing.T) {
	var loads []*benchLoad
	for _, who := range contenders(benchBerth) {
		loads = append(loads, startBenchLoad(t, who))
	}
	t.Parallel()
	for _, load := range loads {
		load.finish()
	}
	if len(loads) == 2 {
		berth, upstream := loads[0], loads[1]
		const column = "Berth's share"
		figure.Record(t, benchCostTable, benchMemoryRow, column, "%.1f%%", 100*berth.mibForEachJob()/upstream.mibForEachJob())
		figure.Record(t, benchCostTable, benchCPURow, column, "%.1f%%", 100*berth.cpuForEachJob().Seconds()/upstream.cpuForEachJob().Seconds())
	}
}

// startBenchLoad returns once all jobs run, and their memory is measured. gitlab-runner keeps its default poll intervals, which cost it least.
func startBenchLoad(t *testing.T, who contender) *benchLoad {
	count, seconds := benchSize(30, 2), benchSize(60, 2)
	l := &benchLoad{benchRig: newBenchRig(t, "kubernetes", who)}
	l.manager = l.start(rig.Config{Concurrent: count, Runner: "request_concurrency = 4"})
	time.Sleep(benchSize(3*time.Second, 0))
	l.idle, l.queued = l.manager.Usage(), time.Now()
	l.record(benchCostTable, "Memory of an idle manager", "%.1f MiB", l.idle.ResidentMiB)

	// On a slow machine, the first job could end before the last has started. So none ends until the memory is measured.
	for number := range count {
		l.jobs = append(l.jobs, l.Script(l.mark(number), fmt.Sprintf("for i in $(seq %d); do echo line $i; sleep 1; done", seconds), l.fetch("/hold")))
	}
	for number := range count {
		l.markedAt(number)
	}
	time.Sleep(benchSize(5*time.Second, 0))
	l.busy = l.manager.Usage()
	l.record(benchCostTable, benchMemoryRow, "%.2f MiB", l.mibForEachJob())
	l.record(benchCostTable, "Memory in each job's pod", "%.1f MiB", l.mibInPods()/float64(count))
	close(l.released)
	return l
}

func (l *benchLoad) finish() {
	for _, job := range l.jobs {
		benchSuccess(l.T, job)
	}
	l.cluster.eventually("the pods to be deleted", func() bool { return l.calls()["delete pods"] >= len(l.jobs) })
	time.Sleep(time.Second) // for what follows the last deletion
	l.done = l.manager.Usage()
	l.record(benchCostTable, benchCPURow, "%.1f ms", l.cpuForEachJob().Seconds()*1000)

	calls, total := l.calls(), 0
	for _, count := range calls {
		total += count
	}
	l.T.Logf("the requests of %s: %v", l.who.name, calls)
	l.record(benchCostTable, "API requests for each job", "%.1f", float64(total)/float64(len(l.jobs)))
	l.record(benchCostTable, "Those of them that renew the manager's Lease", "%.1f", float64(calls["patch leases"])/float64(len(l.jobs)))
	l.record(benchCostTable, "Size of the program that runs in the pod", "%.1f MB", float64(l.agentSize())/1e6)
}

func (l *benchLoad) mibForEachJob() float64 {
	return (l.busy.ResidentMiB - l.idle.ResidentMiB) / float64(len(l.jobs))
}

func (l *benchLoad) cpuForEachJob() time.Duration {
	return (l.done.CPU - l.idle.CPU) / time.Duration(len(l.jobs))
}

func (l *benchLoad) calls() map[string]int {
	calls := map[string]int{}
	for _, request := range l.apiRequests(l.queued) {
		calls[request.call()]++
	}
	return calls
}

func (l *benchLoad) mibInPods() float64 {
	var uids []string
	for _, pod := range l.cluster.pods() {
		uids = append(uids, string(pod.UID))
	}
	size, err := rig.PodMemory(os.DirFS("/sys/fs/cgroup"), uids)
	if err != nil || len(uids) != len(l.jobs) {
		l.T.Fatalf("reading the memory of %d pods for %d jobs: %v", len(uids), len(l.jobs), err)
	}
	return float64(size) / (1 << 20)
}

// agentSize looks in the image, since that may be all that there is of gitlab-runner's helper.
func (l *benchLoad) agentSize() int {
	image, program := agentImage, "berth-agent"
	if l.who.isUpstream {
		image, program = *gitlabRunnerHelper, "gitlab-runner-helper"
	}
	size, err := strconv.Atoi(command(l.T, "docker", "run", "--rm", "--network=none", "--entrypoint=sh", image, "-c", `wc -c <"$(command -v "$0")"`, program))
	if err != nil {
		l.T.Fatal(err)
	}
	return size
}
