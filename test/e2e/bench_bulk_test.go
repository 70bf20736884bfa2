//go:build e2e && release

package e2e

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

const benchBulkTable = "Caches and logs"

func benchBulkRounds() int { return benchSize(3, 1) }

// benchBulk times large caches and logs on the shell executor, with no delay on the network.
func benchBulk(t *testing.T) {
	for _, who := range contenders(benchBerth) {
		t.Run(who.name+"/cache", func(t *testing.T) { newBenchRig(t, "shell", who).timeCaches() })
		t.Run(who.name+"/log", func(t *testing.T) { newBenchRig(t, "shell", who).timeLogs() })
	}
}

// timeCaches saves each cache on one host and restores it on another, which has no copy of it.
func (b *benchRig) timeCaches() {
	tree := filepath.Join(benchGoSource(b.T), benchSize(".", "net"))
	b.start(b.timedConfig())
	other := b.otherHost()
	other.Launch(other.TOML(b.timedConfig()))

	var (
		saves, restores []time.Duration
		sizes           []int64
	)
	for round := range benchBulkRounds() {
		key := fmt.Sprint("tree", round)
		saved := benchSuccess(b.T, b.Enqueue(gitlabsim.Spec{
			// A toolchain in the module cache is read-only.
			Script: []string{fmt.Sprintf("cp -r --no-preserve=mode %q deps", tree), b.mark(key + "-copied")},
			Cache:  []gitlab.Cache{{Key: key, Paths: []string{"deps"}, Policy: "push"}},
		}))
		saves = append(saves, saved.Finished.Sub(b.markedAt(key+"-copied")))
		sizes = append(sizes, b.bucket.TakeTraffic().Up)

		restored := benchSuccess(b.T, other.Enqueue(gitlabsim.Spec{
			// The next checkout would remove the files, and that would count as restoring.
			Script: []string{b.mark(key + "-restored"), fmt.Sprintf("diff -r deps %q", tree), "rm -r deps"},
			Cache:  []gitlab.Cache{{Key: key, Paths: []string{"deps"}, Policy: "pull"}},
		}))
		restores = append(restores, b.markedAt(key+"-restored").Sub(restored.Accepted))
	}
	b.record(benchBulkTable, "Saving a cache of Go's source tree", "%.2f s, %.0f MB", median(saves).Seconds(), float64(median(sizes))/1e6)
	b.record(benchBulkTable, "Restoring it", "%.2f s", median(restores).Seconds())
}

func (b *benchRig) timeLogs() {
	lines, line := benchSize(1_000_000, 10_000), strings.Repeat("0", 99)
	config := b.timedConfig()
	config.Runner = "output_limit = 400000"
	b.start(config)

	var times []time.Duration
	for round := range benchBulkRounds() {
		got := benchSuccess(b.T, b.Script(b.mark(round), fmt.Sprintf("yes $(printf %%099d 0) | head -n %d || true", lines)))
		if count := bytes.Count(got.Trace, []byte(line)); count != lines {
			b.T.Fatalf("the log has %d of %d lines", count, lines)
		}
		times = append(times, got.Finished.Sub(b.markedAt(round)))
	}
	b.record(benchBulkTable, fmt.Sprintf("%d MB of log, masked and timestamped", lines*(len(line)+1)/1e6), "%.2f s", median(times).Seconds())
}
