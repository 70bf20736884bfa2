//go:build e2e && release

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/figure"
	"github.com/berth-ci/berth/test/rig"
)

const (
	benchLatencyTable = "A one-line job"
	// benchPause lets the last job be cleaned up. It is no whole second, so that jobs meet the kubelet's tick at different points.
	benchPause = 1300 * time.Millisecond
)

func benchLatencyRounds() int { return benchSize(5, 1) }

// benchLatency times a job that checks out a small repository and runs one command.
func benchLatency(t *testing.T) {
	t.Run("kubernetes", func(t *testing.T) {
		bare := benchBarePod(t)
		recordToScript := func(b *benchRig, row string, took time.Duration) {
			b.record(benchLatencyTable, row, "%.2f s, or %.1f times a bare pod", took.Seconds(), took.Seconds()/bare.Seconds())
		}
		for _, who := range contenders(benchBerth) {
			t.Run(who.name, func(t *testing.T) {
				b := newBenchRig(t, "kubernetes", who)
				b.start(b.timedConfig())
				got := b.timeJobs(func() { time.Sleep(benchPause) })
				b.record(benchLatencyTable, "Pickup: from when a job is queued until the manager has it", "%d ms", got.pickup.Round(time.Millisecond).Milliseconds())
				recordToScript(b, "Kubernetes, accept to script", got.toScript)
				b.record(benchLatencyTable, "Kubernetes, accept to result", "%.2f s", got.toResult.Seconds())
			})
		}
		t.Run("warm", func(t *testing.T) {
			b := newBenchRig(t, "kubernetes", benchBerth)
			manager := b.Start(rig.Config{Table: "warm_pods = 2"}, withMetrics...)
			got := b.timeJobs(func() {
				awaitWarm(t, manager, 2)
				time.Sleep(benchPause) // the kubelet is still busy with a pod that has only just started
			})
			// A busy kubelet can miss a claim. The median stands as long as it is that of a warm pod.
			t.Logf("%d of %d jobs had a warm pod", got.warmJobs, benchLatencyRounds())
			if *fullScale && 2*got.warmJobs <= benchLatencyRounds() {
				t.Fatal("that is too few")
			}
			recordToScript(b, "In a warm pod, accept to script", got.toScript)
			b.record(benchLatencyTable, "In a warm pod, accept to result", "%.2f s", got.toResult.Seconds())
		})
	})
	for _, title := range []string{"Docker", "Shell"} {
		executor := strings.ToLower(title)
		for _, who := range contenders(benchBerth) {
			t.Run(executor+"/"+who.name, func(t *testing.T) {
				b := newBenchRig(t, executor, who)
				b.start(b.timedConfig())
				got := b.timeJobs(func() { time.Sleep(benchPause / 2) })
				b.record(benchLatencyTable, title+", accept to result", "%.2f s", got.toResult.Seconds())
			})
		}
	}
}

// benchTimes are medians.
type benchTimes struct {
	pickup, toScript, toResult time.Duration
	warmJobs                   int
}

// timeJobs runs jobs one by one, each after a call of settle.
func (b *benchRig) timeJobs(settle func()) benchTimes {
	var (
		pickup, toScript, toResult []time.Duration
		warmJobs                   int
	)
	for round := range benchLatencyRounds() {
		settle()
		got := benchSuccess(b.T, b.Enqueue(gitlabsim.Spec{Script: []string{b.mark(round)}}))
		pickup = append(pickup, got.Accepted.Sub(got.Queued))
		toScript = append(toScript, b.markedAt(round).Sub(got.Accepted))
		toResult = append(toResult, got.Finished.Sub(got.Accepted))
		if slices.Contains(got.Lines(), warmLine) {
			warmJobs++
		}
	}
	return benchTimes{pickup: median(pickup), toScript: median(toScript), toResult: median(toResult), warmJobs: warmJobs}
}

// benchBarePod returns how long Kubernetes alone takes from a pod's creation to its first command.
func benchBarePod(t *testing.T) time.Duration {
	b := newBenchRig(t, "kubernetes", benchBerth)
	var times []time.Duration
	for round := range benchLatencyRounds() {
		time.Sleep(benchPause)
		run := []string{"run", fmt.Sprint("bare", round), "--image", toolsImage, "--restart", "Never", "--command", "--"}
		b.cluster.kubectl(append(run, strings.Fields(b.mark(round))...)...)
		created := time.Now()
		times = append(times, b.markedAt(round).Sub(created))
	}
	figure.Record(t, "The run", "A bare pod, from its creation to its first command", "Value", "%.2f s", median(times).Seconds())
	return median(times)
}
