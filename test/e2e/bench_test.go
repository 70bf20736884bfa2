//go:build e2e && release

package e2e

import (
	"flag"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/test/figure"
	"github.com/berth-ci/berth/test/rig"
)

var (
	gitlabRunner       = flag.String("gitlab-runner", "", "a gitlab-runner for TestBench to measure too")
	gitlabRunnerHelper = flag.String("gitlab-runner-helper", "", "its helper image, which the test bed must have")
)

// TestBench measures the figures of the docs. docs/performance.md has the method.
// It fails if a job goes wrong, and never on a time. Without -scale it is small, and only shows that the measurements work.
func TestBench(t *testing.T) {
	t.Run("setup", benchSetup)
	t.Run("latency", benchLatency)
	t.Run("bulk", benchBulk)
	t.Run("pipeline", benchPipeline)
	t.Run("capacity", benchCapacity)
	// These spend most of a minute waiting, so they share it. Each starts alone, up to its call of t.Parallel.
	t.Run("waiting", func(t *testing.T) {
		t.Run("cost", benchCost)
		t.Run("outage", benchOutage)
		t.Run("kill", benchKill)
		t.Run("bucket", benchSilentBucket)
		t.Run("faults", benchFaults)
	})
}

// benchSetup records what the figures are of.
func benchSetup(t *testing.T) {
	record := func(row, value string) { figure.Record(t, "The run", row, "Value", "%s", value) }
	record("Berth", benchVersion(t, rig.Program))
	if *gitlabRunner != "" {
		record("gitlab-runner", benchVersion(t, *gitlabRunner))
	}
	figure.Record(t, "The run", "Cores", "Value", "%d", runtime.NumCPU())
	record("Node", command(t, "kubectl", "get", "node", "node", "-o", "jsonpath=Kubernetes {.status.nodeInfo.kubeletVersion} on Linux {.status.nodeInfo.kernelVersion}"))
	record("Docker", command(t, "docker", "info", "--format", "{{.ServerVersion}}, with cgroup v{{.CgroupVersion}}"))
	load, err := os.ReadFile("/proc/loadavg")
	if err != nil {
		t.Fatal(err)
	}
	record("Load over the five minutes before", strings.Fields(string(load))[1])
}

// benchVersion returns the start of what a program says of itself.
func benchVersion(t *testing.T, program string) string {
	words := strings.Fields(command(t, program, "--version"))
	return strings.Join(words[:min(len(words), 5)], " ")
}

// benchSize chooses between the size for the docs and that for a trial.
func benchSize[T any](full, small T) T {
	if *fullScale {
		return full
	}
	return small
}

func median[T time.Duration | int64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
